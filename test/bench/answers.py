"""Checks rows against those of heap tables on the stock executor."""

import enum
import hashlib
import json
import re
from collections.abc import Sequence

from bench.contenders import Postgres, QueryTimeoutError
from harness.session import TextRow


class Verdict(enum.Enum):
    SAME = "same"
    SAME_BUT_TIES = "same, ties aside"
    UNCHECKED = "unchecked: the stock executor timed out"
    WRONG = "WRONG"


def with_total_order(query: str, columns: int) -> str:
    """Extends the outermost ORDER BY, so that only equal rows tie."""
    limit = re.search(r"(\sLIMIT\s+\d+)?\s*$", query, re.IGNORECASE)
    assert limit is not None
    body = outermost = query[: limit.start()]
    while (flatter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
        outermost = flatter
    joint = "," if re.search(r"\bORDER\s+BY\b", outermost, re.IGNORECASE) else "ORDER BY"
    return f"{body}\n{joint} {', '.join(str(n + 1) for n in range(columns))}{limit[0]}"


class Oracle:
    """Keeps the stock answers beside the data, because they take long to compute."""

    def __init__(self, stock: Postgres) -> None:
        self.stock = stock

    def answer(self, query: str) -> list[TextRow] | None:
        """None if the stock executor runs past its time limit."""
        suite = self.stock.suite
        identity = repr((query, suite.tables, self.stock.settings))
        file = suite.folder / f"answer-{hashlib.sha256(identity.encode()).hexdigest()}.json"
        if not file.exists():
            try:
                file.write_text(json.dumps(self.stock.run(query)[1]))
            except QueryTimeoutError:
                file.write_text("null")
        rows = json.loads(file.read_text())
        return None if rows is None else [tuple(row) for row in rows]

    def judge(self, contender: Postgres, query: str, rows: Sequence[TextRow]) -> Verdict:
        expected = self.answer(query)
        if expected is None:
            return Verdict.UNCHECKED
        if rows == expected:
            return Verdict.SAME
        if len(rows) != len(expected):
            return Verdict.WRONG
        ordered = with_total_order(query, len(rows[0]))
        if (expected := self.answer(ordered)) is None:
            return Verdict.UNCHECKED
        return Verdict.SAME_BUT_TIES if contender.run(ordered)[1] == expected else Verdict.WRONG
