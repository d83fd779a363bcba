"""Random queries whose rows, as a multiset, are the same under every plan."""

from dataclasses import dataclass, field, replace

from fuzz import templates
from fuzz.choices import Choices
from fuzz.expressions import Scope, aggregate, any_expression, expression, fill, settled, some_type
from fuzz.schema import Column, Table

# About how many combinations of rows the stock executor may be made to go through.
WORK = 30000
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
COMPARISONS = ["=", "<", ">=", "<>"]


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: list[Column]
    rows: int
    # The positions of the columns whose order is promised.
    ordered_by: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Context:
    depth: int
    budget: int = WORK
    outer: list[Column] = field(default_factory=list)
    shared: list[Table] = field(default_factory=list)


def select(outputs: list[Column], rest: str, rows: int, prefix: str = "") -> Relation:
    names = [replace(output, sql=f"o{i}") for i, output in enumerate(outputs)]
    items = ", ".join(f"{output.sql} AS o{i}" for i, output in enumerate(outputs))
    return Relation(f"SELECT {prefix}{items} {rest}", names, rows)


def chosen(columns: list[Column]) -> list[Column]:
    return [replace(column, is_chosen=True) for column in columns]


def listed(columns: list[Column]) -> str:
    return ", ".join(column.sql for column in columns)


class QueryMaker:
    def __init__(self, tables: list[Table]) -> None:
        self.tables = tables
        self.aliases = 0

    def alias(self) -> str:
        self.aliases += 1
        return f"r{self.aliases}"

    def named(self, source: str, columns: list[Column], rows: int) -> Relation:
        alias = self.alias()
        renamed = [replace(column, sql=f"{alias}.{column.sql}") for column in columns]
        return Relation(f"{source} {alias}", renamed, max(rows, 1))

    def derived(self, query: Relation, prefix: str = "") -> Relation:
        return self.named(f"{prefix}({query.sql})", query.columns, query.rows)

    def scope(self, context: Context, source: Relation) -> Scope:
        def subquery(choices: Choices, scope: Scope, name: str) -> str:
            inner = Context(context.depth - 1, context.budget // source.rows, [], context.shared)
            return self.subquery(choices, inner, scope, name)

        columns = source.columns * (3 if context.outer else 1) + context.outer
        return Scope(columns, subquery=subquery if context.depth > 0 else None)

    def subquery(self, choices: Choices, context: Context, scope: Scope, name: str) -> str:
        correlated = replace(context, outer=scope.columns) if choices.chance(0.6) else context
        form = choices.below(5) if name == "bool" else 0
        if form == 0:
            query = self.total(choices.part("total"), correlated, name)
            if choices.chance(0.2):
                query = self.query(choices, correlated, [name])
                query = replace(query, sql=f"SELECT o0 FROM ({query.sql}) s ORDER BY 1 LIMIT 1")
            elif choices.chance(0.1):
                query = self.query(choices, correlated, [name])
            elif name == "array" and choices.chance(0.7):
                items = self.query(choices, correlated, ["int"])
                return f"ARRAY(SELECT o0::int FROM ({items.sql}) s ORDER BY 1)"
            return settled(Column(f"({query.sql})", name, is_chosen=True))
        if form <= 2:
            return f"({'NOT ' * (form == 2)}EXISTS ({self.query(choices, correlated).sql}))"
        types = [some_type(choices, scope) for _ in range(1 + choices.chance(0.15))]
        left = ", ".join(expression(choices, scope, each) for each in types)
        test = choices.pick(["IN", "IN", "IN", "NOT IN", "NOT IN", "< ANY", ">= ALL"])
        right = self.query(choices, correlated if choices.chance(0.4) else context, types)
        return f"(({left}) {test} ({right.sql}))"

    def source(self, parent: Choices, context: Context, left: Relation | None = None) -> Relation:
        choices = parent.part("source")
        form = choices.weighted(
            (20, "table"), (5, "query"), (2, "lateral"), (1, "function"), (1, "values")
        )
        inner = replace(context, depth=context.depth - 1)
        if form == "function":
            function = choices.pick(["generate_series(1, 4)", "unnest('{2,NULL,7,7}'::int[])"])
            return self.derived(select([Column("v", "int")], f"FROM {function} v", 4))
        if form == "values":
            scope = Scope(context.outer, depth=1)
            name = some_type(choices, scope)
            rows = [
                f"({expression(part, scope, 'int')}, {expression(part, scope, name)})"
                for part in choices.parts("row", 2, 3)
            ]
            columns = [Column("column1", "int"), Column("column2", name)]
            return self.named(f"(VALUES {', '.join(rows)})", columns, len(rows))
        if form == "lateral" and left and context.depth > 0:
            inner = replace(inner, outer=left.columns, budget=context.budget // left.rows)
            return self.derived(self.query(choices, inner), "LATERAL ")
        if form == "query" and context.depth > 0:
            return self.derived(self.query(choices, inner))
        tables = [table for table in self.tables if table.rows <= context.budget] or self.tables[:1]
        table = choices.pick(tables + context.shared * 3)
        if table in tables and choices.chance(0.01):
            # Laser leaves this scan to the stock executor.
            sample = f"(SELECT * FROM {table.name} TABLESAMPLE SYSTEM (100))"
            return self.named(sample, table.columns, table.rows)
        return self.named(table.name, table.columns, table.rows)

    def link(self, parent: Choices, left: list[Column], right: list[Column], test: str) -> str:
        """Compares the two sides, on columns of one type if there are any."""
        choices = parent.part("link")
        types = [a.type for a in left if any(b.type == a.type for b in right)] or ["int"]
        name = choices.pick(types)
        depth = int(choices.chance(0.3))
        a, b = (expression(choices, Scope(side, depth), name, 0) for side in (left, right))
        return f"{a} {test} {b}"

    def join(self, choices: Choices, context: Context, left: Relation) -> Relation:
        kind = choices.weighted((10, ""), (6, "LEFT "), (2, "RIGHT "), (2, "FULL "), (1, "CROSS "))
        context = replace(context, budget=context.budget // left.rows)
        right = self.source(choices, context, None if kind in ("RIGHT ", "FULL ") else left)
        if choices.chance(0.15) and not right.sql.startswith("LATERAL"):
            nested = self.join(choices.part("join"), context, right)
            right = replace(nested, sql=f"({nested.sql})")
        joined = Relation(
            f"{left.sql} {kind}JOIN {right.sql}",
            left.columns + right.columns,
            left.rows * right.rows,
        )
        if kind == "CROSS ":
            return joined
        test = choices.pick(COMPARISONS) if choices.chance(0.15) and kind != "FULL " else "="
        conditions = [self.link(choices, left.columns, right.columns, test)]
        if choices.chance(0.15):
            conditions.append(self.link(choices, left.columns, right.columns, "="))
        if choices.chance(0.3):
            conditions.append(expression(choices, self.scope(context, joined), "bool"))
        rows = max(left.rows, right.rows, joined.rows // (8 if test == "=" else 1))
        return Relation(f"{joined.sql} ON {' AND '.join(conditions)}", joined.columns, rows)

    def rows(self, parent: Choices, context: Context) -> Relation:
        """FROM and WHERE."""
        choices = parent.part("rows")
        source = self.source(choices, context)
        for _ in range(choices.below(4, [10, 7, 3, 1] if context.depth > 0 else [8, 2, 0, 0])):
            source = self.join(choices.part("join"), context, source)
        scope = self.scope(context, source)
        count = choices.below(3, [5, 5, 1])
        conditions = [expression(choices, scope, "bool") for _ in range(count)]
        if context.outer and choices.chance(0.8):
            test = choices.pick(COMPARISONS) if choices.chance(0.25) else "="
            conditions.append(self.link(choices, source.columns, context.outer, test))
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return replace(source, sql=f"FROM {source.sql}{where}")

    def outputs(self, choices: Choices, scope: Scope, types: list[str] | None) -> list[Column]:
        if types is None:
            return [any_expression(part, scope) for part in choices.parts("output", 1, 4)]
        return [Column(expression(choices, scope, name), name) for name in types]

    def projection(self, choices: Choices, context: Context, types: list[str] | None) -> Relation:
        source = self.rows(choices, context)
        outputs = self.outputs(choices, self.scope(context, source), types)
        if choices.chance(0.15):
            return select(chosen(outputs), source.sql, source.rows, "DISTINCT ")
        return select(outputs, source.sql, source.rows)

    def total(self, choices: Choices, context: Context, name: str) -> Relation:
        source = self.rows(choices, context)
        return select([aggregate(choices, Scope(source.columns), name)], source.sql, 1)

    def grouping(self, choices: Choices, context: Context) -> Relation:
        source = self.rows(choices, context)
        scope = replace(self.scope(replace(context, outer=[]), source), depth=1)
        keys = chosen([any_expression(part, scope) for part in choices.parts("key", 0, 3)])
        calls = [aggregate(part, scope, None) for part in choices.parts("call", 1, 3)]
        # A subquery may read the keys that are plain columns, and nothing else of a group.
        plain = [key for key in keys if key.sql.replace(".", "").isalnum()]
        above = self.scope(context, Relation("", plain, source.rows))
        if choices.chance(0.2):
            calls.append(any_expression(choices, above))
        form = choices.weighted(
            (16, "{}"), (2, "ROLLUP ({})"), (1, "CUBE ({})"), (1, "GROUPING SETS ({0}, ({0}), ())")
        )
        rest = source.sql + (f" GROUP BY {form.format(listed(keys))}" if keys else "")
        if choices.chance(0.2):
            tested = choices.pick([Scope(calls, depth=1), above])
            rest += f" HAVING {expression(choices, tested, 'bool')}"
        if keys and form != "{}" and choices.chance(0.5):
            calls.append(Column(f"grouping({listed(keys)})", "int"))
        return select(keys + calls, rest, max(source.rows // 2, 1) if keys else 1)

    def window(self, choices: Choices, context: Context) -> Relation:
        source = self.derived(self.projection(choices, replace(context, budget=400), None))
        scope = Scope(chosen(source.columns), depth=1)
        partition = [part.pick(source.columns) for part in choices.parts("key", 0, 2)]
        order = [choices.pick(source.columns).sql + choices.pick(DIRECTIONS)]
        by_row = choices.chance(0.5)
        calls = [self.window_call(part, scope, by_row) for part in choices.parts("call", 1, 3)]
        frame = choices.pick(templates.ROW_FRAMES if by_row else templates.PEER_FRAMES)
        if by_row:
            order.append(listed(source.columns))
        elif source.columns[0].type in ("int", "num") and choices.chance(0.4):
            order, frame = [source.columns[0].sql], "RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING"
        window = f"PARTITION BY {listed(partition)} " * bool(partition)
        window += f"ORDER BY {', '.join(order)} {frame}"
        outputs = [replace(call, sql=f"{call.sql} OVER w") for call in calls]
        rest = f"FROM {source.sql} WINDOW w AS ({window})"
        return select(chosen(source.columns + outputs), rest, source.rows)

    def window_call(self, choices: Choices, scope: Scope, by_row: bool) -> Column:
        form = choices.below(3)
        if form == 0:
            return aggregate(choices, scope, None, in_window=True)
        if form == 1 and by_row:
            name = some_type(choices, scope)
            return Column(fill(choices, scope, choices.pick(templates.VALUE_WINDOWS), name), name)
        functions = templates.ROW_WINDOWS if by_row else templates.PEER_WINDOWS
        name = choices.pick(list(functions))
        return Column(choices.pick(functions[name]), name)

    def combination(self, choices: Choices, context: Context) -> Relation:
        left = self.query(choices, context)
        right = self.query(choices, context, [column.type for column in left.columns])
        operation = choices.pick(["UNION", "UNION", "INTERSECT", "EXCEPT"])
        operation += choices.pick([" ALL", ""])
        sql = f"({left.sql}) {operation} ({right.sql})"
        return Relation(sql, chosen(left.columns), left.rows + right.rows)

    def with_shared(self, choices: Choices, context: Context) -> Relation:
        inner = self.query(choices, replace(context, budget=min(context.budget, 200)))
        table = Table(self.alias(), inner.columns, inner.rows)
        body = self.query(choices, replace(context, shared=[*context.shared, table]))
        hint = choices.pick(["", "MATERIALIZED ", "NOT MATERIALIZED "])
        sql = f"WITH {table.name} AS {hint}({inner.sql}) SELECT * FROM ({body.sql}) s"
        return Relation(sql, body.columns, body.rows)

    def ordered(self, choices: Choices, query: Relation) -> Relation:
        """Where the order decides which rows are kept, it goes on through all the columns."""
        positions = list(range(len(query.columns)))
        keys = list(dict.fromkeys(part.pick(positions) for part in choices.parts("key", 1, 2)))
        form = choices.weighted((3, "order"), (5, "limit"), (1, "ties"), (1, "first"))
        rest = [i for i in positions if i not in keys] if form in ("limit", "first") else []
        order = ", ".join(f"o{i}{choices.pick(DIRECTIONS)}" for i in keys + rest)
        count = choices.pick([1, 3, 10, 100, 0])
        prefix = f"DISTINCT ON ({', '.join(f'o{i}' for i in keys)}) " * (form == "first")
        suffix = {
            "limit": f" LIMIT {count}{choices.pick(['', '', ' OFFSET 2'])}",
            "ties": f" FETCH FIRST {count} ROWS WITH TIES",
        }.get(form, "")
        sql = f"SELECT {prefix}* FROM ({query.sql}) s ORDER BY {order}{suffix}"
        return Relation(sql, chosen(query.columns), query.rows, keys + rest)

    def query(self, parent: Choices, context: Context, types: list[str] | None = None) -> Relation:
        choices = parent.part("query")
        form = choices.weighted((9, "plain"), (6, "group"), (2, "window"), (2, "set"), (1, "with"))
        inner = replace(context, depth=context.depth - 1)
        if types is not None or form == "plain" or (form != "group" and context.depth <= 0):
            query = self.projection(choices, context, types)
        elif form == "group":
            query = self.grouping(choices, context)
        else:
            makers = {"window": self.window, "set": self.combination, "with": self.with_shared}
            query = makers[form](choices, inner)
        return self.ordered(choices.part("order"), query) if choices.chance(0.2) else query


def random_query(choices: Choices, tables: list[Table]) -> Relation:
    depth = choices.weighted((1, 0), (5, 1), (4, 2), (1, 3))
    return QueryMaker(tables).query(choices, Context(depth))
