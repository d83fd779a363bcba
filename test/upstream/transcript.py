"""Compares two outputs of one test, statement by statement."""

import difflib
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass
class Exchange:
    """An echoed line of input, the statement that it ends, and what was printed after it."""

    line: str
    statement: str
    output: list[str] = field(default_factory=list)


@dataclass
class Difference:
    test: str
    statement: str
    on_heap: list[str]
    on_laser: list[str]

    @property
    def key(self) -> str:
        return f"{self.test}:{hashlib.sha256(self.statement.encode()).hexdigest()[:6]}"

    def evident_reason(self) -> str | None:
        """Rows under an ORDER BY may differ in their ties, but only a reader can tell."""
        outputs = (self.on_heap, self.on_laser)
        if re.search(r"\bexplain", self.statement, re.IGNORECASE) and not any(
            line.startswith("ERROR:") for output in outputs for line in output
        ):
            return "plan"
        if sorted(self.on_heap) == sorted(self.on_laser) and not is_ordered(self.statement):
            return "unpromised order"
        return None

    def __str__(self) -> str:
        changes = list(difflib.unified_diff(self.on_heap, self.on_laser, lineterm="", n=2))[2:]
        return "\n".join([f"== {self.key}", self.statement, *changes, ""])


def is_ordered(statement: str) -> bool:
    replaced = 1
    while replaced:
        statement, replaced = re.subn(r"\([^()]*\)", "", statement)
    return re.search(r"\border\s+by\b", statement, re.IGNORECASE) is not None


def exchanges(transcript: str, is_input: Callable[[str], bool]) -> list[Exchange]:
    result = [Exchange("", "")]
    for line in transcript.splitlines():
        last = result[-1]
        if not is_input(line):
            last.output.append(line)
        elif last.output or re.search(r";\s*(--.*)?$|^\\|^--.*", last.statement.split("\n")[-1]):
            result.append(Exchange(line, line))
        else:
            result.append(Exchange(line, f"{last.statement}\n{line}"))
    return result


def differences(
    test: str, on_heap: str, on_laser: str, is_input: Callable[[str], bool]
) -> Iterator[Difference]:
    if on_heap == on_laser:
        return
    heap, laser = exchanges(on_heap, is_input), exchanges(on_laser, is_input)
    matcher = difflib.SequenceMatcher(None, [e.line for e in heap], [e.line for e in laser])
    for kind, heap_start, heap_end, laser_start, laser_end in matcher.get_opcodes():
        ours, theirs = laser[laser_start:laser_end], heap[heap_start:heap_end]
        if kind != "equal":
            yield Difference(test, heap[heap_start - 1].statement, flatten(theirs), flatten(ours))
            continue
        for expected, actual in zip(theirs, ours, strict=True):
            if expected.output != actual.output:
                yield Difference(test, expected.statement, expected.output, actual.output)


def flatten(stretch: list[Exchange]) -> list[str]:
    return [line for exchange in stretch for line in (exchange.line, *exchange.output)]
