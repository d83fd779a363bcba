"""Grouping sets, set operations, and aggregate calls that want their rows in different ways."""

import pytest

SCRIPT = """
CREATE TABLE t AS
SELECT id,
    nullif(id % 4, 3) AS a,
    CASE WHEN id % 9 <> 0 THEN 'b' || id % 5 END AS b,
    (id % 7)::numeric(5, 1) AS c,
    CASE WHEN id % 4 <> 2 THEN round(hashint4(id) / 7000.0, id % 3) END AS amount,
    nullif(id % 50, 7)::int2 AS small,
    hashint4extended(id, 1) AS big
FROM generate_series(1, 3000) id;
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = 0);
"""

SETS = [
    "ROLLUP (a, b, c)",
    "CUBE (a, b)",
    "GROUPING SETS ((a), (b), (), (), (a))",
    "a, ROLLUP ((b, c), id % 2)",
]


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    return module_db


@pytest.mark.parametrize("sets", SETS)
@pytest.mark.parametrize("where", ["true", "id % 2 = 5"])
@pytest.mark.parametrize("hashes", ["on", "off"])
def test_coarse_sets_come_from_finer_ones(db, sets, where, hashes):
    calls = """count(*), count(amount), sum(small), sum(big), sum(amount), avg(small), avg(amount),
        avg(big) FILTER (WHERE small > 40), max(b), min(amount), bool_and(small > 0), bit_xor(id)"""
    query = f"SELECT a, b, grouping(b, a), {calls} FROM t WHERE {where} GROUP BY {sets}"
    db.same(query, enable_hashagg=hashes)
    db.same(f"{query} HAVING sum(id) % 3 = 1 OR grouping(a) = 1", enable_hashagg=hashes)


@pytest.mark.parametrize("sets", SETS)
def test_sets_whose_calls_cannot_be_merged(db, sets):
    calls = "count(DISTINCT small), stddev(amount), total(id), array_agg(id ORDER BY big)"
    db.same(f"SELECT a, b, {calls} FROM t GROUP BY {sets}")


@pytest.mark.parametrize("operation", ["INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"])
@pytest.mark.parametrize("hashes", ["on", "off"])
def test_set_operations_count_duplicates_and_nulls(db, operation, hashes):
    left, right = "SELECT a, b FROM t WHERE id < 300", "SELECT a, b FROM t WHERE small < 3"
    db.same(f"{left} {operation} {right}", enable_hashagg=hashes)
    db.same(f"{right} {operation} {left} ORDER BY 1, 2", ordered=True, enable_hashagg=hashes)


@pytest.mark.parametrize(
    "calls",
    [
        "array_agg(id ORDER BY big), array_agg(id ORDER BY id DESC), sum(id)",
        "string_agg(DISTINCT b, ','), array_agg(DISTINCT small), count(DISTINCT c), count(*)",
        "count(DISTINCT b), total(small), string_agg(b, '' ORDER BY id), sum(id ORDER BY big)",
        "count(DISTINCT b), percentile_disc(ARRAY[0.5]) WITHIN GROUP (ORDER BY big)",
        "count(DISTINCT b), mode() WITHIN GROUP (ORDER BY small)",
        "array_agg(id ORDER BY 90 / small, id) FILTER (WHERE small > 0), array_agg(b ORDER BY id)",
    ],
)
@pytest.mark.parametrize("rest", ["", "WHERE id < 0", "GROUP BY a, c HAVING min(id) > 2"])
def test_calls_with_different_orders_and_distincts(db, calls, rest):
    db.same(f"SELECT {calls} FROM t {rest}")


@pytest.mark.parametrize("limit", ["LIMIT 3", "LIMIT 1 OFFSET 2", "OFFSET 590", "LIMIT 0"])
def test_a_correlated_limit_counts_for_each_outer_row(db, limit):
    for source in ["t", "(SELECT * FROM t ORDER BY big OFFSET 0)"]:
        order = "ORDER BY big" if source == "t" else ""
        inner = f"SELECT id FROM {source} i WHERE i.b = o.b {order} {limit}"
        db.same(f"SELECT o.id, s.id FROM t o LEFT JOIN LATERAL ({inner}) s ON true WHERE o.id < 20")
        db.same(f"SELECT id, ARRAY({inner}) FROM t o WHERE id < 20")
