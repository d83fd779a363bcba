"""Random expressions over the columns in sight."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from fuzz import templates
from fuzz.choices import Choices
from fuzz.schema import TYPES, Column
from harness.edge_values import EDGE_VALUES, literal

PARAMETERS = {"int": "$1", "text": "$2"}


@dataclass(frozen=True)
class Scope:
    columns: list[Column]
    depth: int = 2
    # Makes a subquery of a type, where one may stand.
    subquery: Callable[[Choices, "Scope", str], str] | None = None

    def of_type(self, name: str) -> list[Column]:
        return [column for column in self.columns if column.type == name]


def settled(column: Column) -> str:
    """The column, in a form that does not show which of equal values was chosen."""
    canonical = TYPES[column.type].canonical
    return canonical.format(column.sql) if column.is_chosen and canonical else column.sql


def some_type(choices: Choices, scope: Scope) -> str:
    if choices.chance(0.15) or not scope.columns:
        return choices.weighted(*((kind.weight, name) for name, kind in TYPES.items()))
    return choices.pick(scope.columns).type


def constant(choices: Choices, name: str) -> str:
    kind = TYPES[name]
    if name in PARAMETERS and choices.chance(0.03):
        return PARAMETERS[name]
    pool = EDGE_VALUES.get(kind.sql, kind.usual) if choices.chance(0.03) else kind.usual
    value = None if choices.chance(0.03) else choices.pick(pool)
    is_bare = name == "int" and value is not None and value.isdigit()
    return f"({value} + 0)" if is_bare else literal(value, kind.sql)


def fill(choices: Choices, scope: Scope, template: str, name: str) -> str:
    common = some_type(choices, scope) if "{U}" in template else name
    filled: list[str] = []

    def operand(match: re.Match[str]) -> str:
        wanted = {"T": name, "U": common}.get(match[1], match[1])
        if wanted == "0":
            return filled[0]
        filled.append(expression(choices, scope, wanted, 0.45 if filled else 0.05))
        return filled[-1]

    return re.sub(r"\{(\w+)\}", operand, template)


def expression(parent: Choices, scope: Scope, name: str, constancy: float = 0.1) -> str:
    """`constancy` is how likely a leaf is a constant, where it could be a column."""
    choices = parent.part(name)
    columns = scope.of_type(name)
    if not choices.chance(0.9 if name == "bool" else 0.3 if columns else 0.6) or scope.depth <= 0:
        if choices.chance(constancy) or not columns:
            return constant(choices, name)
        return settled(choices.pick(columns))
    inner = replace(scope, depth=scope.depth - 1)
    if choices.chance(0.22) and scope.subquery:
        return scope.subquery(choices, inner, name)
    shapes = choices.weighted((8, templates.SCALARS[name]), (1, templates.ANY_TYPE))
    return f"({fill(choices, inner, choices.pick(shapes), name)})"


def any_expression(choices: Choices, scope: Scope) -> Column:
    name = some_type(choices, scope)
    return Column(expression(choices, scope, name, 0.03), name)


def aggregate(
    parent: Choices, scope: Scope, name: str | None, *, in_window: bool = False
) -> Column:
    choices = parent.part("aggregate")
    if name is None:
        name = choices.weighted((2, "big"), (2, "num"), (3, some_type(choices, scope)))
    if name == "json" and in_window:
        name = "big"
    shapes = templates.AGGREGATES.get(name)
    if (choices.chance(0.2) or not shapes) and name in templates.GROUP_AGGREGATES and not in_window:
        shapes = templates.GROUP_AGGREGATES[name]
    inner = replace(scope, depth=1)
    template = choices.pick(shapes or [])
    call = fill(choices, inner, template, name)
    if choices.chance(0.12):
        call += f" FILTER (WHERE {expression(choices, inner, 'bool')})"
    return Column(call, name, is_chosen=template in templates.EXTREMES)
