"""Subqueries, limits and aggregates in forms that take more than a plain join to run in laser."""

import re

import pytest

TABLES = """
CREATE TABLE t AS
SELECT n AS id, nullif(n % 7, 3) AS a, nullif(n % 11, 5)::bigint AS b, n % 13 * 1.25 AS m,
       (ARRAY['a', 'A', 'b', '', NULL])[1 + n % 5] AS s, (n % 5)::float8 / 4 AS f,
       date '2020-01-01' + n AS day, n % 4 * interval '15 days' AS span, ARRAY[n % 3, n] AS pair
FROM generate_series(1, 200) n;
CREATE TABLE u AS
SELECT n AS id, nullif(n % 5, 2) AS a, nullif(n % 4 * 4, 4)::bigint AS b,
       timestamptz '2020-01-01' + n * interval '12 hours' AS moment
FROM generate_series(1, 20) n;
CREATE TABLE empty (id int, a int);
CREATE TABLE parts (id int, k int, v numeric) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (100);
CREATE TABLE high (v numeric, k int, id int) USING heap;
ALTER TABLE parts ATTACH PARTITION high DEFAULT;
INSERT INTO parts SELECT n, n % 7, n / 4.0 FROM generate_series(1, 200) n;
CREATE INDEX ON parts (id);
CREATE FUNCTION share(bigint) RETURNS bigint LANGUAGE sql AS 'SELECT 1000 / $1';
CREATE AGGREGATE share_of_rows(*)
    (sfunc = int8inc, stype = bigint, initcond = 0, finalfunc = share);
CREATE AGGREGATE one_more(*) (sfunc = int8inc, stype = bigint, initcond = 1);
ANALYZE t, u, parts;
"""
MATCHES = "FROM t WHERE t.b = u.b"


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(TABLES)
    return module_db


def each_row(subquery):
    return f"SELECT u.id, x.* FROM u LEFT JOIN LATERAL ({subquery}) x ON true"


def test_counts_of_limits_may_come_from_queries(db):
    db.same("SELECT id FROM t ORDER BY id OFFSET (SELECT 4) LIMIT (SELECT max(id) FROM u)")
    db.same("SELECT id FROM t LIMIT (SELECT a FROM empty)")
    db.same("SELECT id, sum(a) OVER (ORDER BY id ROWS (SELECT max(a) FROM u) PRECEDING) FROM t")
    db.same(each_row("SELECT id FROM t ORDER BY id OFFSET u.b LIMIT u.a"))
    db.same(each_row(f"SELECT id {MATCHES} ORDER BY id LIMIT (SELECT max(a) FROM u)"))


@pytest.mark.parametrize("count", ["0", "2", "(u.id % 4)"])
def test_a_correlated_limit_keeps_ties(db, count):
    db.same(each_row(f"SELECT a {MATCHES} ORDER BY a OFFSET 3 FETCH FIRST {count} ROWS WITH TIES"))


def test_a_negative_count_fails_only_where_it_is_reached(db):
    db.same("SELECT (SELECT id FROM t LIMIT -1) FROM empty")
    assert db.same_error("SELECT id FROM t LIMIT (SELECT -max(a) FROM u)") == "2201W"
    assert db.same_error(each_row("SELECT id FROM t OFFSET u.a - 1")) == "2201X"


def test_a_generic_plan_gets_the_kernels_for_its_arguments(db):
    query = each_row(f"SELECT id {MATCHES} AND a = ANY ($1) AND s ~ $2 ORDER BY id LIMIT $3")
    db.execute(f"PREPARE p (int[], text, int) AS {query}")
    for arguments in ("'{1,2,4,5}', '^a', 2", "'{0,NULL}', '', NULL"):
        db.same(f"EXECUTE p ({arguments})", plan_cache_mode="force_generic_plan")
    with db.on("laser", "require", plan_cache_mode="force_generic_plan"):
        assert "Called in PostgreSQL" not in db.explain("EXECUTE p ('{1,2,4,5}', '^a', 2)")


@pytest.mark.parametrize(
    "rows",
    [
        "SELECT a, b FROM u",
        "SELECT a, b FROM u WHERE a + b IS NOT NULL",
        "SELECT a, b FROM u WHERE u.id < t.id",
        "SELECT id, a FROM empty",
    ],
)
def test_in_over_several_columns_is_three_valued(db, rows):
    db.same(f"SELECT id, (a, b) IN ({rows}), (a + 1, m) NOT IN ({rows}) FROM t")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT t.id, u.id FROM t LEFT JOIN u ON t.a = u.a AND {}",
        "SELECT t.id, u.id FROM t RIGHT JOIN u ON t.a = u.a AND {}",
        "SELECT id FROM t WHERE EXISTS (SELECT FROM u WHERE t.a = u.a AND {})",
        "SELECT id FROM t WHERE NOT EXISTS (SELECT FROM u WHERE t.a = u.a AND {})",
    ],
)
def test_a_join_condition_may_have_a_subquery_that_reads_both_sides(db, query):
    # The division fails for the pairs that the equality rejects.
    subquery = "SELECT k / (t.a - u.a + 1) FROM parts p WHERE p.id = t.id + 1 AND p.id > u.id"
    assert db.same(query.format(f"u.b < ({subquery})"))


@pytest.mark.parametrize(
    "subquery",
    [
        f"SELECT a, s, grouping(a, s), array_agg(s ORDER BY id) {MATCHES} GROUP BY CUBE (a, s)",
        f"SELECT array_agg(a ORDER BY id), array_agg(s ORDER BY -id), sum(DISTINCT a) {MATCHES}",
        f"SELECT sum(span), regr_count(a, b), jsonb_object_agg(id, a), one_more(*) {MATCHES}",
        f"SELECT rank(u.id * 9) WITHIN GROUP (ORDER BY id) {MATCHES}",
        "SELECT share_of_rows(*) FROM t WHERE t.id <= u.id",
        f"SELECT * FROM (SELECT a {MATCHES}) l FULL JOIN low ON k = a AND id < u.id",
        f"SELECT ARRAY(SELECT pair {MATCHES} ORDER BY id)",
        f"""SELECT max((SELECT sum(n) FROM (SELECT count(*) n {MATCHES} AND a = k
                GROUP BY ROLLUP (s)) g)) FROM low WHERE id < u.id""",
    ],
)
def test_any_aggregate_or_join_may_be_correlated(db, subquery):
    db.same(each_row(subquery))


def test_ordered_sets_take_keys_of_the_group_and_several_columns(db):
    db.same("""
        SELECT k, percentile_disc(k) WITHIN GROUP (ORDER BY s),
               percentile_cont(ARRAY[k, k / 2]) WITHIN GROUP (ORDER BY f) FILTER (WHERE a > 2),
               rank(3, k::text) WITHIN GROUP (ORDER BY a DESC, s)
        FROM t, generate_series(0.1, 1, 0.3) k GROUP BY k""")
    db.same_error("SELECT percentile_cont(a) WITHIN GROUP (ORDER BY f) FROM t GROUP BY a")


def test_distinct_rows_are_told_apart_by_their_fields(db):
    db.same("""
        SELECT a, count(DISTINCT (b, s)), array_agg(DISTINCT (b, f)), count(*),
               count(DISTINCT (m, 1 / b)) FILTER (WHERE b <> 0)
        FROM t GROUP BY a""")


@pytest.mark.parametrize("hashes", ["on", "off"])
def test_partitions_may_be_aggregated_one_by_one(db, hashes):
    query = """SELECT k, avg(v), count(*), sum(10 / (id - 5)) FILTER (WHERE id <> 5)
               FROM parts GROUP BY k"""
    with db.on("laser", "off", enable_partitionwise_aggregate="on", enable_hashagg=hashes):
        assert "Partial" in db.explain(query)
    db.same(query, enable_partitionwise_aggregate="on", enable_hashagg=hashes)


def test_partitions_may_be_pruned_by_a_subquery_of_the_outer_row(db):
    query = """SELECT u.id, count(*) FROM u, parts p
               WHERE p.id > 10 * (SELECT count(*) FROM t WHERE t.b = u.b)::int GROUP BY 1"""
    db.same(query, enable_material="off", enable_seqscan="off", jit="off")


@pytest.mark.parametrize(
    "condition", ["t.day = u.moment", "u.moment = t.day::timestamp", "t.s::name = chr(96 + u.id)"]
)
def test_keys_of_two_types_are_hashed(db, condition):
    db.same(f"SELECT t.id, u.id FROM t FULL JOIN u ON {condition}")


def test_whole_rows_of_functions_and_rows_without_columns(db):
    db.same("SELECT e, to_jsonb(e) FROM u, jsonb_each(to_jsonb(u)) WITH ORDINALITY e")
    with db.on("laser", "require"):
        assert db.value("SELECT count(*) FROM (SELECT FROM t EXCEPT ALL SELECT FROM u) x") == 180


def test_an_order_without_a_comparison_function_is_declined(db):
    db.execute("""
        CREATE OPERATOR <<< (leftarg = int, rightarg = int, function = int4lt);
        CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq);
        CREATE OPERATOR FAMILY bare USING btree;
        ALTER OPERATOR FAMILY bare USING btree
            ADD OPERATOR 1 <<< (int, int), OPERATOR 3 === (int, int)""")
    with db.on("laser", "always"):
        assert "comparison function" in db.explain("TABLE u ORDER BY a USING <<<", "VERBOSE")


def test_the_variance_of_huge_numerics_does_not_overflow_in_their_sum(db):
    assert db.same("SELECT variance(9e131071 + id) FROM u") == [("35.0000000000000000",)]


def most_rows(db, query):
    """Of any one operator."""
    with db.on("laser", "require"):
        plan = db.explain(query, "ANALYZE, COSTS OFF, TIMING OFF")
    return max(map(int, re.findall(r"rows=(\d+)", plan)))


SMALLER = "(SELECT count(*) FROM t x WHERE x.id < t.id)"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, {SMALLER} FROM t ORDER BY m DESC, id LIMIT 3",
        f"SELECT id, 100 / (1 + {SMALLER}), a IN (SELECT a FROM u) FROM t ORDER BY -id LIMIT 2",
        f"SELECT day, {SMALLER} FROM t ORDER BY day OFFSET 5 FETCH FIRST 2 ROWS WITH TIES",
        f"SELECT {SMALLER} >= 0 FROM t LIMIT 3",
    ],
)
def test_a_subquery_is_not_run_for_the_rows_past_a_limit(db, query):
    db.same(query, ordered=True)
    assert most_rows(db, query) < 2000


def test_a_limit_waits_for_the_subquery_that_it_orders_by(db):
    db.same(f"SELECT id, {SMALLER} FROM t ORDER BY 2 DESC LIMIT 3", ordered=True)
    db.same(each_row(f"SELECT id, {SMALLER} {MATCHES} ORDER BY m, id LIMIT 2"))


@pytest.mark.parametrize(
    "value",
    [
        f"CASE WHEN id < 5 THEN {SMALLER} END",
        f"CASE WHEN id > 8 THEN 0 WHEN a = 1 THEN 1 ELSE {SMALLER} END",
        f"CASE id WHEN 1 THEN 0 WHEN 7 THEN {SMALLER} END",
        f"CASE id > 4 WHEN true THEN 0 WHEN b = 1 AND {SMALLER} > 0 THEN 1 END",
        f"coalesce(nullif(id, 9), {SMALLER})",
        f"id > 5 OR {SMALLER} > 2",
        f"nullif(id, 7) < 4 AND {SMALLER} > 9",
        f"sum({SMALLER}) FILTER (WHERE id < 5)",
        f"max(CASE WHEN id < 5 THEN 1 + {SMALLER} END)",
    ],
)
def test_a_subquery_is_not_run_for_the_rows_that_skip_it(db, value):
    db.same(f"SELECT {value} FROM t")
    assert most_rows(db, f"SELECT {value} FROM t") < 2000


def test_a_subquery_is_run_for_the_test_of_another(db):
    db.same(f"SELECT id > 150 OR {SMALLER} IN (SELECT id FROM u WHERE u.a < t.a) FROM t")


@pytest.mark.parametrize(
    "array",
    [
        "ARRAY(SELECT a FROM u)",
        "ARRAY(SELECT id * 3 FROM u)",
        "ARRAY(SELECT a FROM u WHERE a IS NULL)",
        "ARRAY(SELECT a FROM empty)",
        "(SELECT array_agg(a) FROM empty)::int[]",
        "ARRAY(SELECT pair FROM t WHERE id < 5)",
    ],
)
def test_an_array_from_a_subquery_is_looked_up_in(db, array):
    query = f"SELECT id, a = ANY ({array}), b <> ALL ({array}) FROM t"
    db.same(query)
    db.same(f"SELECT id FROM t WHERE a = ANY ({array}) OR m = ANY ({array})")
    db.same(f"SELECT id, id::text = ANY ({array}::text[]) FROM t")
    with db.on("laser", "require"):
        assert "eq" not in db.explain(query).replace("Subquery", "")


def test_a_sort_keeps_the_order_of_a_subquery_among_its_ties(db):
    rows = "FROM (SELECT * FROM t ORDER BY day DESC) s"
    month = "date_trunc('month', day)"
    for query in (
        f"SELECT {month}, (array_agg(id))[1] {rows} GROUP BY 1 ORDER BY 1 DESC",
        f"SELECT DISTINCT ON ({month}) id {rows} ORDER BY {month} DESC",
        f"SELECT id, row_number() OVER (ORDER BY {month} DESC) {rows}",
    ):
        db.same(query, ordered=True, enable_hashagg="off")
