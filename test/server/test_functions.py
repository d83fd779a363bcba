"""Every function that has a kernel gives the stock results and errors on edge values."""

import random
from pathlib import Path

import psycopg
import pytest

from harness.collations import provide_collations
from harness.edge_values import CREATE_TYPES, EDGE_VALUES, literal
from harness.function_docs import render

FIELDS = """microseconds milliseconds second minute hour day week month quarter year decade century
    millennium dow isodow doy isoyear epoch julian timezone YEARS fortnight""".split()
ZONES = ["America/New_York", "America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Apia", "UTC"]
TIME_FORMATS = ["YYYY-MM", "YYYY-MM-DD HH24:MI:SS", "YYYYMMDDHH24MISS", "DD.MM.YYYY", "SS_MI/MM"]
OTHER_TIME_FORMATS = ["", "DDDD", "SSSS", "MMM", "YYYYY", "DDTH", "HH", "yyyy-mm", "Mon YYYY"]
MOST_ROWS = 1500

FIND_FAILURES = """
CREATE FUNCTION public.failures(source text, expression text, OUT id int, OUT message text)
RETURNS SETOF record LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION pg_temp.try(t %I) RETURNS text LANGUAGE plpgsql AS %L', source,
        format('BEGIN PERFORM %s FROM (SELECT t.* OFFSET 0) s; RETURN NULL;
                EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE || SQLERRM; END', expression));
    RETURN QUERY EXECUTE format(
        'SELECT * FROM (SELECT id, pg_temp.try(t) m FROM %I t OFFSET 0) s WHERE m > %L',
        source, '');
END $$
"""


class Operands:
    """Twin tables that hold combinations of edge values in the columns a, b and c."""

    def __init__(self, db):
        self.db = db
        self.tables = {}
        self.random = random.Random(1)
        db.execute(CREATE_TYPES)
        db.execute(FIND_FAILURES)

    def table(self, types):
        key = tuple(types)
        if key not in self.tables:
            name = self.tables[key] = f"operands_{len(self.tables)}"
            sources = ", ".join(self.source(*pair) for pair in zip(types, "abc", strict=False))
            shuffle = f"md5(concat({', '.join('abc'[: len(types)])}))"
            self.db.twins(
                f"""CREATE TABLE {name} AS SELECT (row_number() OVER ())::int id, *
                    FROM (SELECT * FROM {sources} ORDER BY {shuffle} LIMIT {MOST_ROWS}) s"""
            )
        return self.tables[key]

    @staticmethod
    def source(sql_type, column):
        """A type may be followed by a colon and one with a typmod, to cast what fits to."""
        base, _, narrow = sql_type.partition(":")
        values = ", ".join(f"({literal(value, base)})" for value in [*EDGE_VALUES[base], None])
        if not narrow:
            return f"(VALUES {values}) of_{column}({column})"
        fits = "v = 'NaN' OR abs(v) < 1e5" if base == "numeric" else "true"
        return f"""(SELECT v::{narrow} FROM (VALUES {values}) s(v) WHERE v IS NULL OR {fits})
                   of_{column}({column})"""

    def error_of(self, query):
        try:
            self.db.execute(query)
        except psycopg.Error as error:
            return f"{error.sqlstate}{error.diag.message_primary}"
        return None

    def check(self, types, expression):
        """Rows that fail are kept from the expression, and some are then tried alone."""
        table = self.table(types)
        query = f"SELECT id, {expression} FROM {table}"
        with self.db.on("heap", "off"):
            failures = self.error_of(query) and self.db.rows(
                "SELECT * FROM failures(%s, %s)", [table, expression]
            )
        failing = ",".join(str(row) for row, _ in failures or [])
        # In batches of one row, each value that can take a kernel's fast path does.
        for batch_rows in (2048, 1):
            self.db.same(f"{query} WHERE id <> ALL ('{{{failing}}}')", laser_batch_rows=batch_rows)
        if failures:
            with self.db.on("laser", "require"):
                for row, message in self.random.sample(failures, min(len(failures), 6)):
                    assert self.error_of(f"{query} WHERE id = {row}") == message, (query, row)

    def check_function(self, name, types):
        columns = list("abc"[: len(types)])
        if name in ("extract", "date_part", "date_trunc", "timezone"):
            for keyword in ZONES + ["EST", "Nowhere/Land"] if name == "timezone" else FIELDS:
                self.check(types[1:], f""""{name}"('{keyword}', a)""")
            return
        if name == "to_char":
            for pattern in TIME_FORMATS + OTHER_TIME_FORMATS:
                self.check(types[:1], f"to_char(a, '{pattern}')")
            return
        self.check(types, f'"{name}"({", ".join(columns)})')
        if len(types) == 2:
            constant = literal(self.random.choice(EDGE_VALUES[types[1]]), types[1])
            self.check(types[:1], f'"{name}"(a, {constant})')


@pytest.fixture(scope="module")
def operands(module_db):
    return Operands(module_db)


@pytest.fixture(scope="module")
def signatures(module_db):
    """Those that take a typmod or four arguments have tests of their own."""
    rows = module_db.rows(
        """SELECT proname::text, proargtypes::oid[]::regtype[]::text[], provolatile = 's'
           FROM unnest(laser.native_functions()) f JOIN pg_proc ON oid = f
           WHERE pronargs < 4
             AND NOT (pronargs > 1 AND proname IN ('numeric', 'bpchar', 'varchar'))"""
    )
    return [
        (name, [each.replace("anyenum", "mood") for each in types], is_zoned)
        for name, types, is_zoned in rows
    ]


def test_every_kernel_agrees_with_its_function(operands, signatures):
    assert len(signatures) > 400
    for name, types, _ in signatures:
        operands.check_function(name, types)


@pytest.mark.parametrize("zone", ZONES[:-1])
def test_kernels_follow_the_time_zone(operands, signatures, zone):
    with operands.db.settings(timezone=zone):
        for name, types, is_zoned in signatures:
            if is_zoned and not any(test in name for test in ("_ne_", "_le_", "_ge_", "_gt_")):
                operands.check_function(name, types)


@pytest.mark.parametrize("collation", ["C", "C.utf8", "und-x-icu", "tr-x-icu", "ignoring_case"])
def test_kernels_follow_the_collation(operands, collation):
    provide_collations(operands.db, collation)
    a = f'a COLLATE "{collation}"'
    for expression in (f"{a} = b", f"{a} < b", f"{a} ILIKE b", f"{a} IN ('a', 'É', 'ab ', '')"):
        operands.check(["text", "text"], expression)
        operands.check(["character", "character"], expression)
    operands.check(["text", "text"], f"strpos({a}, b)")
    operands.check(["text"], f"lower({a}), upper({a})")


CHAR_3 = "character:char(3)"
PRICE = "numeric:numeric(12,2)"
EXPRESSIONS = [
    (["numeric"], "a::numeric(5,2)"),
    (["numeric"], "a::numeric(38,10)"),
    (["numeric"], "a::numeric(3,-2)"),
    (["numeric"], "round(a), round(a, 2), trunc(a, -1), round(a, 30), ceil(a)"),
    (["text"], "a::char(3), a::varchar(2), a::char(20), a::name"),
    (["bigint"], "a::text, a::varchar, a / 7, a % 10, a / 2147483647"),
    (["integer", "integer"], "a::bigint * b, a / 3 - b % 5, a::numeric * b + 0.5"),
    ([PRICE, PRICE], "a * (1 - b) * (1 + b), a - 0.001, a + 1e14, -a, a > 1, a = 1.500, a / 4"),
    ([PRICE, "numeric"], "a IN (0, 1.5, 3.000, 'NaN', 1e39), b NOT IN (1, 1.5, 1e20, 1e400)"),
    ([CHAR_3, CHAR_3], "a = b, a < b, a = 'a', a <> 'é    ', a = 'abcd', a || b, a LIKE 'a_ '"),
    ([CHAR_3, "character"], "a = b, a IN ('a', 'abc ', 'abcd', '日本語'), b IN ('a', ' ', NULL)"),
    (["date"], "a < timestamp '2000-01-01', a >= timestamp '1999-12-31 01:00', a = now()"),
    (["date"], "a = ANY ('{2000-01-01,2024-02-29 01:00,infinity,1900-03-01}'::timestamp[])"),
    (["integer", "integer"], "a IN (b, 1, NULL), a NOT IN (1, 2, 3, 100), a < ALL (ARRAY[b, 7])"),
    (["integer"], "a = ANY ('{}'), a <> ALL (NULL), a = ANY ('{{1,2},{7,-2147483648}}')"),
    (["double precision"], "a IN (0, 'NaN', 1.5, 3), a NOT IN ('-0', 1, 0.1, NULL)"),
    (["interval"], "a IN ('1 day', '720 hours'), a * 2"),
    (["text"], "a LIKE ANY ('{a%,%c}'), a ~ '^a.', length(md5(a || 'x')) + 1, concat(a, 1)"),
    (["text", "text"], "greatest(a, b), least(a, b, 'b'), nullif(a, b), a IS DISTINCT FROM b"),
    (["numeric", "numeric"], "greatest(a, b), nullif(a, b), coalesce(a, b, 0), a IS NULL"),
    (["boolean", "boolean"], "a AND b, a OR b, NOT a, a IS NOT TRUE, b IS FALSE, a IS UNKNOWN"),
    (["integer", "integer"], "CASE WHEN b <> 0 THEN a::bigint / b WHEN a > 0 THEN 1 END"),
    (["integer", "integer"], "b = 0 OR a / b > 1"),
    (["integer", "integer"], "b <> 0 AND a % b = 1"),
    (["integer", "integer"], "coalesce(nullif(a, 1), 1 / b)"),
    (["integer", "text"], "CASE a WHEN 1 THEN b WHEN 2 THEN CASE b WHEN 'a' THEN 'x' END END"),
    (["integer", "text"], "CASE WHEN a = 7 THEN b::int END"),
    (["integer", "text"], "ARRAY[a, 1], ROW(a, b), to_jsonb(b) ->> 0, (ARRAY[b])[a], a::oid"),
    (["mood", "mood"], "a < b, a IN ('sad', 'happy'), a::text, greatest(a, b)"),
]


@pytest.mark.parametrize(("types", "expression"), EXPRESSIONS)
def test_expression_agrees_with_stock(operands, types, expression):
    operands.check(types, expression)


@pytest.mark.parametrize("simd", ["baseline", "avx2"])
def test_like_finds_a_word_at_every_place(db, simd):
    if db.sqlstate(f"SET laser.simd = {simd}"):
        pytest.skip(f"this CPU has no {simd}")
    db.twins(
        """CREATE TABLE t AS SELECT repeat('n', i) || word || repeat('e', j) s
           FROM generate_series(0, 70) i, generate_series(0, 70, 3) j,
                unnest('{needle,nee.le,né}'::text[]) word"""
    )
    query = "SELECT s, s LIKE '%needle%', s LIKE '%nn%le%ee', s LIKE '%n_e%', s LIKE '%d%' FROM t"
    db.same(query)
    db.same(query, laser_simd="auto")


def test_the_list_of_functions_in_the_docs_is_current(module_db):
    page = Path(__file__).parents[2] / "docs" / "functions.md"
    assert render(module_db, page.read_text()) == page.read_text(), "run: make docs"


def test_numeric_arithmetic_has_the_stock_digits_at_any_size(db):
    generator = random.Random(2)

    def number():
        digits = generator.randrange(1, 10 ** generator.choice([1, 3, 5, 9, 16, 18, 22, 30, 38]))
        return f"{generator.choice('+-')}{digits}e-{generator.choice([0, 0, 1, 2, 4, 7, 16, 30])}"

    pairs = ", ".join(f"({number()}::numeric, {number()}::numeric)" for _ in range(3000))
    db.twins(f"CREATE TABLE t AS SELECT * FROM (VALUES {pairs}) s(a, b)")
    db.same("SELECT a + b, a - b, a * b, a / b, a % b, a < b, round(a, 3), a::float8 FROM t")


def test_calendar_fields_hold_through_four_centuries(db):
    db.twins("CREATE TABLE t AS SELECT date '1800-01-01' + i d FROM generate_series(0, 146500) i")
    fields = " + ".join(
        f"extract({field} FROM d) * {1000**i}"
        for i, field in enumerate("day month week doy dow isoyear year".split())
    )
    db.same(f"SELECT {fields}, d + interval '1 month' FROM t WHERE (d - '1800-01-01') % 5 = 0")
