"""Prints times side by side, a line as soon as it is known."""

import statistics
from collections.abc import Mapping, Sequence

WIDTH = 13


class Report:
    """Each contender after the first also gets a column for its time over the first one's."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.complete: list[Mapping[str, float]] = []
        self.lines: dict[str, Mapping[str, float]] = {}
        self.incomplete = 0

    def line(self, label: str, cells: Sequence[str], note: str = "") -> None:
        text = "".join(f"{cell:>{WIDTH}}" for cell in cells)
        print(f"{label:<14}{text}  {note}".rstrip(), flush=True)

    def header(self) -> None:
        first, *others = self.names
        self.line("", [*self.names, *(f"{name} /" for name in others)])
        self.line("", ["ms"] * len(self.names) + [first] * len(others))

    def _times(self, label: str, seconds: Mapping[str, float], note: str = "") -> None:
        first, *others = self.names
        times = [f"{seconds[name] * 1000:.1f}" if name in seconds else "-" for name in self.names]
        ratios = [
            f"{seconds[name] / seconds[first]:.2f}x" if {name, first} <= seconds.keys() else "-"
            for name in others
        ]
        self.line(label, times + ratios, note)

    def query(self, number: int, seconds: Mapping[str, float], note: str) -> None:
        self._times(f"Q{number}", seconds, note)
        self.lines[f"Q{number}"] = seconds
        if len(seconds) == len(self.names):
            self.complete.append(seconds)
        else:
            self.incomplete += 1

    def summary(self) -> None:
        if not self.complete:
            return
        columns = {name: [row[name] for row in self.complete] for name in self.names}
        note = f"without {self.incomplete} that some did not finish" if self.incomplete else ""
        means = {name: statistics.geometric_mean(times) for name, times in columns.items()}
        self._times("geometric mean", means, note)
        self.lines["mean"] = means
        self._times("total", {name: sum(times) for name, times in columns.items()}, note)

    def figures(self, label: str, values: Mapping[str, float], note: str = "") -> None:
        cells = [f"{values[name]:.1f}" if name in values else "-" for name in self.names]
        self.line(label, cells, note)
