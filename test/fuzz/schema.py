"""Random tables, their rows, and the writes that they have been through."""

import random
from dataclasses import dataclass

from harness.edge_values import EDGE_VALUES, literal

TEXTS = ["a", "b", "ab", "Ab", "a ", "", "é", "12", "b-a", "longer than twelve", "longer than this"]
DAYS = ["2024-01-31", "2024-02-29", "2024-03-10", "2023-12-31", "2024-11-03", "1999-01-01"]
TIMES = [f"{day} {time}" for day in DAYS[:4] for time in ("00:00", "06:30:15.25")]


@dataclass(frozen=True)
class Type:
    """A family of SQL types that expressions may mix."""

    name: str
    sql: str
    declarations: list[str]
    usual: list[str]
    weight: int = 1
    # Where equal values can print differently: a template that makes them print alike.
    canonical: str | None = None

    def value(self, generator: random.Random, wildness: float) -> str:
        edges = EDGE_VALUES.get(self.sql)
        return generator.choice(edges if edges and generator.random() < wildness else self.usual)


TYPES = {
    each.name: each
    for each in [
        Type("int", "integer", ["integer", "positive"], "1 0 2 3 4 5 7 10 -1 100".split(), 8),
        Type("big", "bigint", ["bigint"], "1 0 2 3 -5 7 4000000000 1000".split(), 2),
        Type(
            "num",
            "numeric",
            ["numeric", "numeric(12,2)", "numeric(12,2)", "numeric(7,0)", "numeric(30,10)"],
            "1 0 1.5 1.50 2.00 0.05 -3.25 7 999.99 12345.678".split(),
            4,
            "trim_scale({})",
        ),
        Type(
            "float",
            "double precision",
            ["double precision"],
            "1 0 -0 1.5 -2.25 0.1 3 1e10".split(),
            canonical="({} + 0)",
        ),
        Type("text", "text", ["text", "varchar(20)", 'text COLLATE "C"'], TEXTS, 4),
        Type("char", "character", ["char(2)", "char(2)", "char(18)"], TEXTS, 2, "{}::text::bpchar"),
        Type("bool", "boolean", ["boolean"], ["true", "false"]),
        Type("date", "date", ["date"], DAYS, 2),
        Type("time", "timestamp without time zone", ["timestamp"], TIMES),
        Type("instant", "timestamp with time zone", ["timestamptz"], TIMES),
        Type(
            "span",
            "interval",
            ["interval"],
            ["1 day", "24 hours", "1 mon", "30 days", "-90 minutes", "0"],
            canonical="justify_interval({})",
        ),
        Type("mood", "mood", ["mood"], EDGE_VALUES["mood"]),
        Type("json", "jsonb", ["jsonb"], ['{"a": 1}', '{"a": "b", "c": 2}', "[1, 2]", "null"]),
        Type("array", "integer[]", ["integer[]"], ["{1}", "{}", "{1,2,3}", "{NULL,7}"]),
    ]
}

CREATE_TYPES = """
CREATE TYPE public.mood AS ENUM ('sad', 'fine', 'happy');
CREATE DOMAIN public.positive AS integer"""


@dataclass(frozen=True)
class Column:
    sql: str
    type: str
    # Its value was chosen among equal ones, by grouping or by a tie in an order.
    is_chosen: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[Column]
    rows: int


def random_value(generator: random.Random, kind: Type, declaration: str, wildness: float) -> str:
    fits_anything = "(" not in declaration or kind.name != "num"
    value = kind.value(generator, wildness if fits_anything else 0)
    return literal(
        "NaN" if not fits_anything and generator.random() < wildness / 8 else value, kind.sql
    )


def column_filler(generator: random.Random, kind: Type, declaration: str, wildness: float) -> str:
    """An expression of the row number n: values in runs, skewed or evenly spread."""
    values = [
        random_value(generator, kind, declaration, wildness)
        for _ in range(generator.choice([1, 3, 6, 12, 12]))
    ]
    values += ["NULL"] * generator.choice([0, 0, 1, 1, 6])
    values += values[:1] * generator.choice([0, 0, 0, 20])
    scattered = f"abs(hashint4(n + {generator.randrange(10**6)}) / 2)"
    place = generator.choice([scattered, scattered, scattered, "n / 7"])
    arms = " ".join(f"WHEN {i} THEN {value}" for i, value in enumerate(values))
    filler = f"CASE {place} % {len(values)} {arms} END"
    if kind.name in ("int", "big", "num", "date") and wildness == 0 and generator.random() < 0.3:
        filler += f" + {scattered} % 997 % {generator.choice([5, 60, 900])}"
    elif kind.name == "text" and generator.random() < 0.3:
        filler += f" || {scattered} % 499"
    return f"({filler})::{declaration.partition(' COLLATE')[0]}"


def random_writes(generator: random.Random, name: str, rows: int, fillers: list[str]) -> list[str]:
    def some() -> str:
        return f"id % {generator.choice([2, 7, 50])} = {generator.randrange(2)}"

    changed = generator.randrange(len(fillers))
    more = f"SELECT n, {', '.join(fillers)} FROM generate_series({rows + 1}, {rows + 5}) n"
    writes = [
        f"DELETE FROM {name} WHERE {some()}",
        f"""UPDATE {name} SET c{changed} = (SELECT {fillers[changed]} FROM (SELECT id + 1 n) s)
            WHERE {some()}""",
        f"INSERT INTO {name} {more}",
        f"BEGIN; DELETE FROM {name} WHERE {some()}; INSERT INTO {name} {more}; ROLLBACK",
        f"VACUUM {name}",
        f"ANALYZE {name}",
        f"CREATE INDEX ON {name} ({generator.choice(['id', 'c0', 'c0, id'])})",
    ]
    return generator.sample(writes, generator.choice([0, 1, 2, 4]))


def random_table(
    generator: random.Random, name: str, rows: int, wildness: float
) -> tuple[Table, list[str]]:
    weights = [kind.weight for kind in TYPES.values()]
    kinds = [TYPES["int"], *generator.choices(list(TYPES.values()), weights, k=7)]
    declarations = [generator.choice(kind.declarations) for kind in kinds]
    fillers = [
        column_filler(generator, *pair, wildness) for pair in zip(kinds, declarations, strict=True)
    ]
    columns = ", ".join(f"c{i} {declaration}" for i, declaration in enumerate(declarations))
    create = f"CREATE TABLE {name} (id integer NOT NULL, {columns})"
    script = [create]
    if generator.random() < 0.1:
        script = [
            f"{create} PARTITION BY RANGE (id)",
            f"CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES FROM (0) TO ({rows // 3 + 1})",
            f"CREATE TABLE {name}_high PARTITION OF {name} DEFAULT",
        ]
    script.append(
        f"INSERT INTO {name} SELECT n, {', '.join(fillers)} FROM generate_series(1, {rows}) n"
    )
    # Few rows are stored row-wise until a rewrite.
    script += [f"VACUUM FULL {name}"] * (generator.random() < 0.7)
    script += random_writes(generator, name, rows, fillers)
    described = [Column("id", "int"), *(Column(f"c{i}", kind.name) for i, kind in enumerate(kinds))]
    if generator.random() < 0.15:
        script.append(
            f"ALTER TABLE {name} ADD late integer DEFAULT {generator.choice(['NULL', '3'])}"
        )
        described.append(Column("late", "int"))
    return Table(name, described, rows + 5), script


def random_schema(generator: random.Random) -> tuple[list[Table], list[str]]:
    """Tables from the smallest to the largest, and the statements that make them."""
    wildness = generator.choice([0, 0, 0.05, 0.5])
    sizes = [[0, 1, 4, 6, 9], [12, 20], [40, 70], [300, 300, 2500, 5000]]
    made = [
        random_table(generator, f"t{i}", generator.choice(choice), wildness)
        for i, choice in enumerate(sizes)
    ]
    return [table for table, _ in made], [statement for _, script in made for statement in script]
