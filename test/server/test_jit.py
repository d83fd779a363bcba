"""Generated code gives the kernels' answers and errors, and takes the rows that it is made for."""

import contextlib
import random
import re

import pytest

from harness.session import Session

pytestmark = pytest.mark.usefixtures("llvm")

ROWS = 5003

SCRIPT = f"""
CREATE TABLE t AS
SELECT id, (ARRAY['a', 'b', NULL])[1 + id % 3] AS kind,
    (hashint4(id) % 100)::int2 AS i2, nullif(hashint4(id) % 5000, id % 9) AS i4,
    CASE WHEN id % 8 <> 0 THEN hashint4(id)::int8 END AS i8,
    (hashint4(id) % 100000 / 100.0)::numeric(12, 2) AS n2,
    CASE WHEN id % 5 <> 0 THEN round(id % 1000 / 1000.0, 3) END AS n3,
    CASE WHEN id % 7 <> 0 THEN (id % 64 / 8.0)::float8 END AS f8,
    CASE id WHEN 3000 THEN 'NaN' ELSE round(id / 4.0, id / 2500 + 1) END AS changing
FROM generate_series(1, {ROWS}) id
"""

GROUPINGS = ["", "GROUP BY kind", "GROUP BY id / 2"]


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    return module_db


def compiled_rows(db, query, jit="always", **settings):
    with db.on("laser", "require", laser_jit=jit, **settings):
        plan = db.explain(query, "ANALYZE")
    return sum(map(int, re.findall(r"Rows Through JIT Code: (\d+)", plan)))


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("batch_rows", [5, 2048])
def test_every_row_goes_through_generated_code(db, grouping, batch_rows):
    query = f"""SELECT sum(n2 * (1 - n3)), avg(i4), count(*), max(i8), sum(f8 * 2),
        count(*) FILTER (WHERE kind = 'a' AND i2 > 0) FROM t {grouping}"""
    db.same(query, laser_jit="always", laser_batch_rows=batch_rows)
    assert compiled_rows(db, query, laser_batch_rows=batch_rows) == ROWS


def test_a_case_keeps_the_scale_of_the_branches_taken(db):
    query = """SELECT kind, sum(CASE WHEN kind = 'a' THEN n2 * n3 WHEN i2 > 0 THEN n2 ELSE 0 END),
        sum(2.0 * CASE WHEN id < 0 THEN n3 ELSE 1 END + 1) FROM t GROUP BY kind"""
    db.same(query, laser_jit="always")
    assert compiled_rows(db, query) == ROWS


def test_batches_that_code_cannot_take_go_to_the_kernels(db):
    query = "SELECT kind, sum(changing * 2), max(changing), count(*) FROM t GROUP BY kind"
    db.same(query, laser_jit="always", laser_batch_rows=100)
    assert ROWS / 2 < compiled_rows(db, query, laser_batch_rows=100) < ROWS


@pytest.mark.parametrize(
    ("argument", "sqlstate"),
    [
        ("i2 * 400::int2", "22003"),
        ("id * id * 100", "22003"),
        ("i8 * i8 * i8", "22003"),
        ("f8 * 1e308", "22003"),
        ("f8 * 1e-300 * 1e-300", "22003"),
        ("1 / f8", "22012"),
    ],
)
def test_errors_are_raised_only_for_rows_that_count(db, argument, sqlstate):
    assert db.same_error(f"SELECT count({argument}) FROM t", laser_jit="always") == sqlstate
    harmless = "f8 IS NULL AND i8 IS NULL AND abs(i2) < 80 AND id < 900"
    db.same(f"SELECT count({argument}) FILTER (WHERE {harmless}) FROM t", laser_jit="always")


def test_a_short_query_is_not_compiled_unless_asked(db):
    query = "SELECT sum(n2 + 1) FROM t"
    assert compiled_rows(db, query, jit="off") == compiled_rows(db, query, jit="auto") == 0


def number(chooser, depth):
    if depth == 0:
        return chooser.choice(["i2", "i4", "i8", "n2", "n3", "3", "-0.25", "NULL::numeric"])
    a, b = number(chooser, depth - 1), number(chooser, chooser.randrange(depth))
    return chooser.choice(
        [
            f"({a}::int8 + {b})",
            f"({a} - {b}::numeric)",
            f"({a}::numeric * {b})",
            f"coalesce({a}, {b})",
            f"CASE WHEN {condition(chooser, depth - 1)} THEN {a} ELSE {b} END",
            f"CASE WHEN {condition(chooser, depth - 1)} THEN {a} END",
        ][depth > 1 :]
    )


def condition(chooser, depth):
    operator = chooser.choice(["=", "<>", "<", "<=", ">", ">="])
    if depth == 0:
        tests = [f"{number(chooser, 0)} {operator} {number(chooser, 0)}", f"f8 {operator} i2"]
        return chooser.choice([*tests, "kind = 'b'", "kind IS NULL", "n3 IS NOT NULL"])
    a, b = condition(chooser, depth - 1), condition(chooser, depth - 1)
    return chooser.choice(
        [f"({a} AND {b})", f"({a} OR {b})", f"NOT ({a} AND {b})", f"({a}) IS NOT FALSE"]
    )


@pytest.mark.parametrize("seed", range(2))
def test_random_aggregations_match_stock(db, seed):
    chooser = random.Random(seed)
    compiled = 0
    for _ in range(15):
        function = chooser.choice(["sum", "avg", "count"])
        query = f"""SELECT {function}({number(chooser, 2)}), bool_or({condition(chooser, 2)}),
            sum({number(chooser, 1)}) FILTER (WHERE {condition(chooser, 1)}), min(n2 - i4)
            FROM t {chooser.choice(GROUPINGS)}"""
        simd = chooser.choice(["baseline", "auto"])
        db.same(query, laser_jit="always", laser_simd=simd)
        compiled += compiled_rows(db, query, laser_simd=simd) > 0
    assert compiled >= 5


def test_a_connection_can_end_while_its_code_is_compiled(db, cluster):
    for delay in range(1, 60, 8):
        with contextlib.closing(Session.open(cluster.conninfo(db.info.dbname))) as fresh:
            fresh.execute("SET laser.mode = require; SET laser.jit = always")
            fresh.execute(f"SET statement_timeout = {delay}")
            assert fresh.sqlstate("SELECT sum(n2 * n3) FROM t") in (None, "57014")
    assert db.value("SELECT count(*) FROM t") == ROWS
