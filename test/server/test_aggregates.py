"""Aggregate functions give PostgreSQL's digits and errors, however the rows are grouped."""

import pytest

# No key, dictionary codes, a few integers, and a group for every few rows.
GROUPINGS = ["", "GROUP BY colour", "GROUP BY id % 5", "GROUP BY id / 3"]

SCRIPT = """
CREATE TABLE t AS
SELECT id,
    (ARRAY['red', 'green', 'blue', NULL])[1 + id % 4] AS colour,
    nullif(hashint4(id) % 30000, id % 7)::int2 AS small,
    CASE WHEN id % 11 <> 0 THEN hashint4(id) END AS medium,
    CASE WHEN id % 13 <> 0 THEN hashint4extended(id, 1) END AS big,
    (hashint4(id) / 100.0)::numeric(15, 2) AS price,
    CASE WHEN id % 9 <> 0 THEN round(hashint4(id) / 7000.0, id % 6) END AS mixed,
    hashint4extended(id, 2) * 10::numeric ^ (id % 45) AS huge,
    round(id / 7e30, 20 + id % 40) AS tiny,
    CASE id WHEN 10 THEN 'NaN' WHEN 21 THEN 'Infinity' WHEN 22 THEN '-Infinity'
        WHEN 2300 THEN 'Infinity' ELSE id / 8.0 END::numeric AS odd,
    (hashint4(id) / 1e4)::float4 AS single,
    CASE WHEN id % 17 <> 0 THEN hashint4(id) / 7.0 END::float8 AS double,
    CASE id WHEN 10 THEN 'NaN' WHEN 21 THEN 'Infinity' WHEN 22 THEN '-Infinity'
        WHEN 30 THEN '-0' WHEN 31 THEN '-0' WHEN 32 THEN '-0' ELSE id::text END::float8 AS edge,
    CASE WHEN id % 19 <> 0 THEN id % 50 <> 0 END AS flag,
    CASE WHEN id % 23 <> 0 THEN initcap(left(md5(id::text), id % 30)) || 'é' END AS words,
    date '2000-01-01' + hashint4(id) % 9000 AS day,
    make_interval(days => id % 40, secs => id) AS span,
    (id * 1.25)::money AS cash
FROM generate_series(1, 2500) id;
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
CREATE FUNCTION longer(text, text) RETURNS text STRICT IMMUTABLE LANGUAGE sql
    AS 'SELECT CASE WHEN length($2) > length($1) THEN $2 ELSE $1 END';
CREATE AGGREGATE longest(text) (sfunc = longer, stype = text);
CREATE FUNCTION note(seen int[], a int, b text) RETURNS int[] LANGUAGE plpgsql
    AS 'BEGIN seen[1] = seen[1] + coalesce(a % 10, 100); seen[2] = length(b); RETURN seen; END';
CREATE AGGREGATE notes(int, text) (sfunc = note, stype = int[], initcond = '{0,0}');
CREATE AGGREGATE listed(date) (sfunc = array_append, stype = date[],
    finalfunc = cardinality);
"""

BOTH = ("off", "always")
EXACT = ["small", "medium", "big", "price", "mixed", "huge", "tiny", "odd"]
FLOATS = ["single", "double", "edge"]
VARIANCES = ["var_pop", "var_samp", "variance", "stddev_pop", "stddev_samp", "stddev"]


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    module_db.execute("SET enable_sort = off")  # it would shuffle the rows of a group
    return module_db


def calls(functions, arguments):
    return ", ".join(f"{function}({argument})" for function in functions for argument in arguments)


def same_in_every_grouping(db, targets, jits=("off",), **settings):
    for grouping in GROUPINGS:
        for jit in jits:
            db.same(f"SELECT {targets} FROM t {grouping}", laser_jit=jit, **settings)


@pytest.mark.parametrize("column", EXACT)
def test_exact_sums_and_averages_keep_every_digit(db, column):
    same_in_every_grouping(db, calls(["count", "sum", "avg", "min", "max"], [column]), BOTH)


@pytest.mark.parametrize("column", EXACT)
def test_exact_variances_round_as_numeric_does(db, column):
    same_in_every_grouping(db, calls(VARIANCES, [column]))


@pytest.mark.parametrize("value", ["id + 8e100000", "id * 1e-400 - id * id * 1e-16000"])
def test_variances_whose_squares_pass_numeric_get_the_stock_answer(db, value):
    db.same(f"SELECT variance({value}) FROM t WHERE id < 6", mode="always")
    db.same(f"SELECT stddev({value}) OVER () FROM t WHERE id < 6", mode="always")


def test_floats_on_one_thread_round_as_stock(db):
    targets = calls(["sum", "avg", "min", "max", *VARIANCES], FLOATS)
    same_in_every_grouping(db, targets, laser_threads=1)


def test_regressions_on_one_thread_round_as_stock(db):
    functions = ["corr", "covar_pop", "covar_samp", "regr_avgx", "regr_avgy", "regr_intercept"]
    functions += ["regr_r2", "regr_slope", "regr_sxx", "regr_sxy", "regr_syy"]
    targets = calls(functions, ["double, medium", "edge, single", "small, edge"])
    same_in_every_grouping(db, targets, laser_threads=1)


def test_states_of_several_threads_combine(db):
    db.twins("CREATE TABLE many AS SELECT t.* FROM t, generate_series(1, 30)")
    targets = calls(["count", "sum", "avg", "stddev", "min"], ["big", "mixed", "huge", "odd"])
    targets += ", max(words), min(edge), sum(edge), bit_xor(big), bool_and(flag)"
    targets += ", round(stddev(double)::numeric), mode() WITHIN GROUP (ORDER BY small)"
    targets += ", round(covar_pop(double, small)::numeric)"
    for grouping in ["", "GROUP BY id / 3"]:
        db.same(f"SELECT {targets} FROM many {grouping}", laser_threads=4)


def test_extremes_follow_each_type_and_collation(db):
    arguments = ["words", 'words COLLATE "C"', "words::char(12)", "day", "span", "cash"]
    arguments += ["medium::oid", "ARRAY[small, 1]", "(enum_range(NULL::mood))[1 + id % 3]"]
    same_in_every_grouping(db, calls(["min", "max"], arguments))


def test_bool_bit_money_and_interval_aggregates(db):
    bits = calls(["bit_and", "bit_or", "bit_xor"], ["small", "medium", "big"])
    bools = calls(["bool_and", "bool_or", "every"], ["flag", "NOT flag"])
    same_in_every_grouping(db, f"{bits}, {bools}, sum(cash)", BOTH)
    same_in_every_grouping(db, "sum(span), avg(span), regr_count(double, big), count(*)")


def test_filter_keeps_rows_from_a_call_and_its_argument(db):
    same_in_every_grouping(
        db,
        """count(*) FILTER (WHERE flag), count(medium) FILTER (WHERE flag), count(*), count(big),
        avg(100 / (id % 3)) FILTER (WHERE id % 3 <> 0), max(words) FILTER (WHERE small < 0),
        sum(price) FILTER (WHERE false), sum(price) FILTER (WHERE NULL), avg(price)""",
        BOTH,
    )


def test_no_rows_give_zero_or_null(db):
    targets = calls(["count", "sum", "avg", "min", "stddev"], ["small", "price", "double"])
    targets += ", array_agg(id), string_agg(words, ','), notes(id, words), longest(words)"
    targets += (
        ", percentile_cont(0.5) WITHIN GROUP (ORDER BY id), rank(1) WITHIN GROUP (ORDER BY id)"
    )
    db.same(f"SELECT {targets} FROM t WHERE id % 2 = 5")


@pytest.mark.parametrize(
    "call",
    [
        "sum(1e305 * id::float8 / 10)",
        "sum((1e34 * id)::float4)",
        "avg(1e200 * (id % 2)::float8)",
        "stddev(1e200 * (id % 2)::float8)",
        "corr(id, 1e200 * (id % 2)::float8)",
        "sum((9e16 + id)::money)",
    ],
)
def test_overflow_is_an_error(db, call):
    assert db.same_error(f"SELECT {call} FROM t") == "22003"


def test_lists_keep_the_order_of_the_rows(db):
    same_in_every_grouping(
        db,
        """string_agg(words, colour), string_agg(words::bytea, NULL), string_agg('', ''),
        array_agg(words), array_agg(huge), array_agg(ARRAY[id, small]), json_agg(single),
        jsonb_object_agg(id, flag)""",
    )
    same_in_every_grouping(db, "string_agg(words, ',' ORDER BY day, id)")


@pytest.mark.parametrize("order", ["small", "mixed DESC", "huge", "edge", "words DESC", "span"])
def test_percentiles_and_mode(db, order):
    functions = ["mode()", "percentile_disc(ARRAY[0.1, NULL, 1])"]
    functions += [f"percentile_disc({fraction})" for fraction in [0, 0.3, 1, "NULL::float8"]]
    same_in_every_grouping(db, ", ".join(f"{f} WITHIN GROUP (ORDER BY {order})" for f in functions))


def test_continuous_and_hypothetical_sets(db):
    same_in_every_grouping(
        db,
        """percentile_cont(0.37) WITHIN GROUP (ORDER BY double DESC) FILTER (WHERE flag),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY edge),
        percentile_cont(0.37) WITHIN GROUP (ORDER BY span),
        cume_dist(0) WITHIN GROUP (ORDER BY medium NULLS FIRST)""",
    )
    assert db.same_error("SELECT percentile_cont(2) WITHIN GROUP (ORDER BY id) FROM t") == "22003"


def test_a_users_aggregate_runs_its_own_functions(db):
    same_in_every_grouping(db, "longest(words), notes(medium, words), listed(day), sum(price)")


def test_an_aggregate_needs_its_privilege(db):
    db.execute(
        """CREATE ROLE counter; GRANT USAGE ON SCHEMA on_heap, on_laser TO counter;
        GRANT SELECT ON on_heap.t, on_laser.t TO counter;
        REVOKE EXECUTE ON FUNCTION bit_xor(int2) FROM PUBLIC"""
    )
    with db.settings(role="counter"):
        assert db.same_error("SELECT bit_xor(small) FROM t", mode="always") == "42501"


def test_states_that_postgres_keeps_are_held_to_the_memory_limit(db):
    query = (
        "SELECT count(jsonb_object_agg) FROM (SELECT jsonb_object_agg(n.id, repeat(t.words, 30))"
    )
    query += " FROM t, t n WHERE n.id < 100 GROUP BY t.colour) s"
    with db.on("laser", "require", laser_memory_limit="16MB"):
        assert db.sqlstate(query) == "53200"
