"""Compares what a test printed for laser tables with what it printed for heap tables."""

import difflib
import re

# A result, which no echoed statement interrupts.
TABLE = re.compile(
    r"^(?P<header>(?!--).*[^;\n])\n(?P<rule>-+(?:\+-+)*)\n"
    r"(?P<rows>(?:(?!\S.*;\n).*\n)*?)(?P<footer>\(\d+ rows?\))$",
    re.MULTILINE,
)


def normalized(transcript: str) -> list[str]:
    """Drops plans, and sorts the rows of a statement that has no ORDER BY."""
    lines: list[str] = []
    position = 0
    for table in TABLE.finditer(transcript):
        statements = transcript[position : table.start()]
        position = table.end()
        lines += statements.splitlines()
        if table["header"].strip() == "QUERY PLAN":
            continue
        rows = table["rows"].splitlines()
        ordered = "order by" in statements.lower()
        lines += [table["header"], table["rule"], *(rows if ordered else sorted(rows))]
        lines.append(table["footer"])
    return lines + transcript[position:].splitlines()


def differences(heap: str, laser: str) -> str:
    return "\n".join(
        difflib.unified_diff(normalized(heap), normalized(laser), "heap", "laser", n=6, lineterm="")
    )
