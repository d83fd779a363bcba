"""The random choices behind a query, kept as a tree so that a failing one can be made smaller."""

import copy
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class Record:
    label: str
    draws: list[int] = field(default_factory=list)
    parts: list["Record"] = field(default_factory=list)

    def all(self) -> Iterator["Record"]:
        yield self
        for part in self.parts:
            yield from part.all()

    def size(self) -> tuple[int, int]:
        draws = [draw for record in self.all() for draw in record.draws]
        return sum(draw > 0 for draw in draws), sum(draws)

    def reductions(self, index: int) -> Iterator["Record"]:
        """Copies of the tree in which its record number `index` is simpler."""
        target = list(self.all())[index]
        replacements = [Record(target.label)]
        replacements += [inner for inner in list(target.all())[1:] if inner.label == target.label]
        for i, draw in enumerate(target.draws):
            if draw > 0:
                draws = [*target.draws[:i], 0, *target.draws[i + 1 :]]
                replacements.append(Record(target.label, draws, target.parts))
        for replacement in replacements:
            tree = copy.deepcopy(self)
            place = list(tree.all())[index]
            place.draws, place.parts = replacement.draws, replacement.parts
            yield tree


class Choices:
    """Draws at random, or replays a record. Generators list their simplest option first."""

    def __init__(self, source: random.Random | Record, label: str = "") -> None:
        self.source = source
        self.record = Record(label)

    def below(self, limit: int, weights: Sequence[float] | None = None) -> int:
        position = len(self.record.draws)
        if isinstance(self.source, random.Random):
            draw = self.source.choices(range(limit), weights)[0]
        else:
            draw = self.source.draws[position] % limit if position < len(self.source.draws) else 0
        self.record.draws.append(draw)
        return draw

    def chance(self, probability: float) -> bool:
        return self.below(2, [1 - probability, probability]) == 1

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def weighted(self, *options: tuple[float, Item]) -> Item:
        return options[self.below(len(options), [weight for weight, _ in options])][1]

    def part(self, label: str) -> "Choices":
        source = self.source
        if isinstance(source, Record):
            position = sum(part.label == label for part in self.record.parts)
            alike = [part for part in source.parts if part.label == label]
            source = alike[position] if position < len(alike) else Record(label)
        part = Choices(source, label)
        self.record.parts.append(part.record)
        return part

    def parts(self, label: str, least: int, most: int) -> list["Choices"]:
        return [self.part(label) for _ in range(least + self.below(most - least + 1))]
