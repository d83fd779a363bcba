"""When, how often and by whom the parts of an expression are evaluated."""

import contextlib

import psycopg
import pytest

from harness.collations import provide_collations
from harness.session import Session

ROWS = 5000


@pytest.fixture(scope="module")
def db(module_db):
    module_db.execute(
        """CREATE SEQUENCE calls;
        CREATE FUNCTION count_call() RETURNS bigint LANGUAGE sql AS $$SELECT nextval('calls')$$;
        CREATE FUNCTION counted(word text) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN PERFORM count_call(); RETURN coalesce(word::int, -1); END$$;
        CREATE FUNCTION stable_failure() RETURNS int STABLE LANGUAGE plpgsql
            AS $$BEGIN RAISE 'evaluated'; END$$"""
    )
    module_db.twins(
        f"""CREATE TABLE t AS SELECT i, (ARRAY['10', '20', 'no number', NULL])[1 + i * 7 % 4] word
            FROM generate_series(1, {ROWS}) i"""
    )
    return module_db


def calls_made_by(db, query):
    before = db.value("SELECT count_call()")
    with db.on("laser", "require", laser_threads=1):
        db.execute(query)
    return db.value("SELECT count_call()") - before - 1


def test_a_volatile_function_is_called_once_for_each_row_that_reaches_it(db):
    assert calls_made_by(db, "SELECT CASE WHEN i % 2 = 0 THEN nextval('calls') END FROM t") == 2500
    assert calls_made_by(db, "SELECT nextval('calls'), nextval('calls') FROM t") == 2 * ROWS


def test_an_immutable_function_is_called_once_for_each_value_that_a_row_needs(db):
    query = "SELECT CASE WHEN word IS DISTINCT FROM 'no number' THEN counted(word) END FROM t"
    assert calls_made_by(db, query) == 3
    db.same(query)


def test_a_constant_that_no_row_needs_is_not_evaluated(db):
    db.same("SELECT CASE WHEN i < 0 THEN stable_failure() ELSE i END FROM t")
    db.same_error(f"SELECT CASE WHEN i = {ROWS} THEN stable_failure() ELSE i END FROM t")


def test_a_long_list_is_looked_up_in(db):
    numbers = ", ".join(str(i * 7919) for i in range(-50000, 50000))
    words = ", ".join(f"'{i}'" for i in range(100000))
    db.same(f"SELECT i FROM t WHERE i * 7919::bigint IN ({numbers}) AND word NOT IN ({words})")


@pytest.mark.parametrize(
    "shape", ["({} + i)", "coalesce(nullif({}, 1), i)", "lower({}::text)::int"]
)
def test_deep_nesting_runs_or_reaches_the_stack_limit(db, shape):
    expression = "i"
    for depth in range(1, 1501):
        expression = shape.format(expression)
        query = f"SELECT {expression} FROM t WHERE i < 9"
        if depth == 100:
            db.same(query)
    with db.on("laser", "require"):
        assert db.sqlstate(query) in (None, "54001")


def test_a_function_with_a_kernel_still_takes_the_execute_privilege(db):
    with db.transaction(force_rollback=True):
        db.execute(
            """REVOKE EXECUTE ON FUNCTION reverse(text) FROM PUBLIC;
            SET LOCAL ROLE pg_read_all_data; SET LOCAL laser.mode = require"""
        )
        assert db.sqlstate("SELECT reverse(word) FROM on_laser.t") == "42501"


KEYS = {
    "numeric": "1.5, 1.50, 1.5000000000000000000000000, 1e30, 1e30 + 0.0, 1e50, 'NaN', 'NaN', -2",
    "numeric(10,2)": "1.5, 1.50, 'NaN', 'NaN', -2",
    "float8": "0, '-0', 'NaN', -('NaN'::float8), 'Infinity', -1",
    "bpchar": "'a', 'a  ', 'A', 'a\t', '', ' '",
    "interval": "'1 day', '24 hours', '1 mon', '30 days', '-1 second'",
    "text": "'a', 'A', 'a b', 'ab', 'a-c', 'é', 'e', 'f', '', '10', '9'",
    'text COLLATE "und-x-icu"': "'a', 'A', 'a b', 'ab', 'é', 'f'",
    "text COLLATE ignoring_case": "'a', 'A', 'b'",
    "jsonb": "'1.0', '1', '[1]', '{\"a\": 1.50}', '{\"a\": 1.5}'",
    "int[]": "'{1}', '{1}', '{}', '{NULL}', '{1,2}'",
    "oid": "0, 1, 4294967295",
    "varbit": "'1', '10', '1', ''",
    "inet": "'10.0.0.1', '10.0.0.1/8', '10.0.0.1', '::1'",
}


@pytest.mark.parametrize("declaration", KEYS)
def test_values_group_join_and_sort_by_their_own_operators(db, declaration):
    provide_collations(db, declaration)
    rows = ", ".join(f"({value})" for value in [*KEYS[declaration].split(", "), "NULL"])
    db.twins(
        f"""DROP TABLE IF EXISTS k; CREATE TABLE k (id serial, key {declaration});
        INSERT INTO k (key) VALUES {rows}"""
    )
    db.same("SELECT min(id), count(*) FROM k GROUP BY key")
    db.same("SELECT a.id, b.id FROM k a JOIN k b USING (key)")
    db.same("SELECT id FROM k ORDER BY key, id", ordered=True)
    db.same("SELECT id FROM k ORDER BY key DESC, id", ordered=True)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1", "EUC_JP"])
def test_text_is_counted_in_the_characters_of_the_database(cluster, encoding):
    name = f"in_{encoding.lower()}"
    cluster.psql(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'")
    cluster.psql("CREATE EXTENSION laser", name)
    with contextlib.closing(Session.open(f"{cluster.conninfo(name)} client_encoding=UTF8")) as db:
        db.twins("CREATE TABLE t AS SELECT unnest('{a§b±c,§,×÷,abc}'::text[]) s")
        db.same(
            """SELECT length(s), s LIKE '_', s ILIKE 'A_B%', strpos(s, 'c'), s < 'b', upper(s),
                      md5(substr(s, 2, 2)), md5(reverse(s)), md5(s::char(4)) FROM t"""
        )
    cluster.psql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("key", ["a.word::int", "10 / (a.i - 4000)"])
def test_a_join_with_an_empty_side_raises_no_error_for_the_other(db, key):
    with db.settings(enable_mergejoin="off", enable_nestloop="off"):
        db.same(f"SELECT a.i FROM t b LEFT JOIN t a ON {key} = b.i WHERE b.i = -1")


def test_a_correlated_subquery_can_give_a_numeric(db):
    db.same("SELECT (SELECT i / 2.0 FROM t b WHERE b.i = a.i) FROM t a WHERE i < 9")


def test_a_failed_subquery_counts_only_where_postgresql_reads_it(db):
    query = "SELECT (i, (SELECT i FROM t)) < ({}, 0) FROM t"
    db.same(query.format(0))
    assert db.same_error(query.format(7)) == "21000"


def test_variables_of_a_function_reach_what_postgresql_evaluates(db):
    db.execute(
        """CREATE FUNCTION public.matches(pattern text) RETURNS bigint LANGUAGE plpgsql AS
           $$BEGIN RETURN count(*) FROM t WHERE word ~ (pattern || (SELECT min(i) - 1 FROM t));
           END$$"""
    )
    assert db.same("SELECT matches('^2') FROM generate_series(1, 9)") == [("1250",)] * 9


@pytest.mark.parametrize(
    "subquery",
    [
        "SELECT i FROM t",
        "SELECT min(1 / (i - 1)) FROM t",
        "SELECT extract(day FROM sum(make_interval(days => 2000000000 + i))) FROM t",
        "SELECT min(1 / (i - 1)) FROM t TABLESAMPLE SYSTEM (100)",
    ],
)
def test_a_subquery_that_no_row_reaches_raises_no_error(db, subquery):
    db.same(
        f"SELECT i FROM t WHERE i IN (SELECT -i FROM t) IS TRUE AND i > ({subquery})",
        mode="always",
    )
    db.same_error(
        f"SELECT count(*) FROM t a JOIN t b USING (i) WHERE a.i > ({subquery})", mode="always"
    )


@pytest.mark.parametrize(
    "failing",
    [
        "SELECT i FROM t TABLESAMPLE SYSTEM (100) WHERE 1 / (i - 1) = 0",
        "SELECT max(1 / (i - 1)) i FROM t TABLESAMPLE SYSTEM (100)",
        "SELECT 1 / (i - 1) i FROM t TABLESAMPLE SYSTEM (100) WHERE i = 1 OFFSET 0",
    ],
)
def test_a_sample_that_is_joined_with_nothing_raises_no_error(db, failing):
    query = (
        f"SELECT count(f.i) FROM t LEFT JOIN ({failing}) f USING (i) WHERE t.i IN ({{}}) IS TRUE"
    )
    with db.settings(enable_nestloop="off", enable_mergejoin="off"):
        db.same(query.format("SELECT -i FROM t"), mode="always")
        db.same_error(query.format("SELECT i FROM t"), mode="always")


def test_a_filter_reads_no_value_of_a_column_that_is_all_null(db):
    db.twins("CREATE TABLE spans AS SELECT i, NULL::interval span FROM generate_series(1, 99) i")
    db.same("SELECT i FROM spans WHERE span = '1 day'")


@pytest.mark.parametrize(
    "bound", ["timestamp '2000-01-05 06:00'", "timestamptz '2000-01-05 06:00'"]
)
def test_a_bound_on_dates_holds_between_the_infinities(db, bound):
    db.twins(
        """CREATE TABLE IF NOT EXISTS days AS SELECT date '2000-01-01' + generate_series(0, 9) d
           UNION ALL VALUES ('-infinity'::date), ('infinity')"""
    )
    for test in ("<=", ">"):
        db.same(f"SELECT d FROM days WHERE d {test} {bound}")


def test_an_error_that_was_held_back_keeps_its_detail(db):
    for expression in ("word::jsonb", "(i * 1.0)::numeric(2,0)"):
        with db.on("laser", "require"), pytest.raises(psycopg.DataError) as caught:
            db.execute(f"SELECT (SELECT count({expression}) FROM t)")
        assert caught.value.diag.message_detail
