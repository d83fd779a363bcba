"""A function that fails or has effects meets no row that the stock plan keeps from it."""

import pytest

TABLES = """
CREATE TABLE t AS SELECT n AS id, n % 7 AS k, CASE WHEN n <= 50 THEN n::text ELSE 'x' END AS s
FROM generate_series(1, 5000) n;
CREATE INDEX ON t (id);
CREATE TABLE u AS SELECT n AS id, n % 7 AS k FROM generate_series(1, 20) n;
CREATE TABLE empty (id int);
CREATE SEQUENCE calls;
CREATE TYPE size AS ENUM ('small');
CREATE TABLE notes AS SELECT 1 AS id, 'small'::size AS size, date '2020-01-01' AS day;
CREATE FUNCTION early(int) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN IF $1 > 50 THEN RAISE ''too late''; END IF; RETURN $1; END';
CREATE FUNCTION depth(int) RETURNS bigint STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT coalesce(max(depth($1 - id)) + 1, 0)
        FROM u WHERE id = 1 AND $1 > 0); END';
ANALYZE t, u;
"""


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(TABLES)
    return module_db


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM u UNION ALL SELECT sum({}) FROM t LIMIT 3",
        "SELECT id, sum({}) FROM t GROUP BY id ORDER BY id LIMIT 3",
        "SELECT id, sum({}) OVER (ORDER BY id) FROM t ORDER BY id LIMIT 3",
        "SELECT * FROM (SELECT sum({}) OVER w, rank() OVER w FROM t WINDOW w AS (ORDER BY id)) x"
        " WHERE rank < 5",
        "SELECT id, (SELECT id FROM t WHERE k = u.k AND {} <> 99 LIMIT 1) FROM u",
    ],
)
@pytest.mark.parametrize("value", ["1 / (id - 60)", "s::int", "early(id)"])
def test_rows_past_a_limit_raise_no_error(db, query, value):
    assert db.same(query.format(value), mode="always")


@pytest.mark.parametrize("value", ["size::text::int", "day::text::int", "to_char(day, 'Mon')::int"])
def test_a_join_raises_no_error_of_an_input_that_the_stock_plan_never_reads(db, value):
    query = f"""SELECT u.id, v FROM u JOIN t ON t.id = u.id + 9000
        LEFT JOIN (SELECT id, {value} AS v FROM notes ORDER BY v LIMIT 1) n ON n.id = t.k"""
    with db.settings(join_collapse_limit=1, enable_hashjoin="off", enable_mergejoin="off"):
        assert db.same(query) == []


def test_a_cursor_raises_no_error_of_a_skipped_subquery_after_its_first_rows(db):
    query = "SELECT id FROM t WHERE id > 4000 OR id + 2147479000 IN (SELECT id FROM u)"
    with db.on("laser", "require"), db.transaction():
        db.execute(f"DECLARE c CURSOR FOR {query}")
        assert len(db.rows("FETCH 2000 c")) == 1000


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM (SELECT sum({0}) FROM u GROUP BY k) x",
        "SELECT sum({0}), sum({0}) FROM u",
        "SELECT k, sum({0}) FROM u GROUP BY ROLLUP (k)",
        "SELECT array_agg({0} ORDER BY id DESC) FROM u",
        "SELECT lag({0}) OVER (ORDER BY id), first_value({0}) OVER (ORDER BY id) FROM u",
        "SELECT {0}, generate_series(1, 2) FROM u",
    ],
)
def test_a_volatile_function_is_called_as_by_the_stock_plan(db, query):
    def run(mode):
        with db.on("laser", mode):
            db.execute("SELECT setval('calls', 1)")
            return db.rows(query.format("nextval('calls')")), db.value("SELECT currval('calls')")

    assert run("always") == run("off")


def test_a_function_recurses_as_deep_as_on_the_stock_executor(db):
    assert db.same("SELECT depth(150)", mode="always") == [("150",)]


def test_an_endless_input_is_read_only_up_to_the_first_match(db):
    numbers = "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r)"
    query = f"{numbers} SELECT count(*) FROM t WHERE EXISTS (SELECT FROM r WHERE n > k)"
    db.same(query, mode="always", statement_timeout="20s")


def test_a_query_needs_no_right_to_functions_that_it_does_not_call(db):
    with db.transaction(force_rollback=True):
        db.twins("""
            CREATE FUNCTION hidden(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN $1; END';
            CREATE INDEX ON t (k, hidden(id));
            REVOKE ALL ON FUNCTION hidden, generate_series(bigint, bigint) FROM PUBLIC""")
        db.execute("CREATE ROLE reader IN ROLE pg_read_all_data; SET LOCAL ROLE reader")
        db.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
        db.same("SELECT s FROM t WHERE k = 3", mode="always")
        db.same("SELECT k FROM u INTERSECT ALL SELECT id FROM u", mode="always")


def test_a_volatile_input_is_read_only_up_to_the_first_match(db):
    query = "SELECT id FROM u WHERE EXISTS (SELECT FROM (SELECT nextval('calls') n FROM t) x"
    calls = []
    for method, mode in (("heap", "off"), ("laser", "always")):
        with db.on(method, mode):
            db.execute(f"SELECT setval('calls', 1); {query} WHERE n > k)")
            calls.append(db.value("SELECT currval('calls')"))
    assert calls[0] == calls[1] < 20


def test_a_row_sees_the_setting_that_it_has_changed(db):
    query = "SELECT set_config('test.k', k::text, true), current_setting('test.k') FROM u"
    db.same(query, mode="always")
