"""Huge and deeply nested queries run, or get PostgreSQL's own error, and never take for ever."""

import pytest

# Far more than any of these needs: it only ends a run that has become exponential.
PATIENCE = "60s"


def nested(shape, depth, innermost):
    for level in range(depth):
        innermost = shape.format(innermost, n=level)
    return innermost


def chain(kind, count, condition="t{i}.k = t{before}.k"):
    joins = (
        f"{kind} JOIN t t{i} ON {condition.format(i=i, before=i - 1)}" for i in range(1, count)
    )
    return f"SELECT count(*), sum(t{count - 1}.v) FROM t t0 {' '.join(joins)}"


def doubling_ctes(count):
    steps = (
        f"c{i} AS (SELECT a.k, b.v / 2 v FROM c{i - 1} a JOIN c{i - 1} b USING (k))"
        for i in range(1, count)
    )
    return f"WITH c0 AS (TABLE t), {', '.join(steps)} TABLE c{count - 1}"


QUERIES = {
    "inner joins": chain("", 100),
    "left joins": chain("LEFT", 100),
    "full joins": chain("FULL", 60),
    "star": chain("", 100, "t{i}.k = t0.v + {i} % 3"),
    "doubling ctes": doubling_ctes(40),
    "unions": " UNION ALL ".join(f"SELECT k, {i} FROM t WHERE v = {i % 9}" for i in range(1000)),
    "distinct unions": " UNION ".join(f"SELECT k + {i} FROM t" for i in range(300)),
    "nested groups": nested("SELECT k, max(v) v FROM ({}) s GROUP BY k", 200, "TABLE t"),
    "nested limits": nested("SELECT * FROM ({}) s ORDER BY k LIMIT 15", 300, "TABLE t"),
    "nested in": nested("SELECT k FROM t WHERE k IN ({})", 100, "SELECT v FROM t"),
    "nested scalars": nested("SELECT max(k) FROM t WHERE k <= ({})", 200, "SELECT 9"),
    "nested correlation": "SELECT ({}) FROM t t25".format(
        nested("SELECT max(({})) FROM t t{n} WHERE t{n}.k = t25.v", 25, "SELECT t0.v").replace(
            "max((", "max(k + ("
        )
    ),
    "many subqueries": "SELECT {} FROM t".format(
        ", ".join(f"(SELECT sum(v) FROM t s WHERE s.k = t.v + {i})" for i in range(200))
    ),
    "many conditions": "SELECT * FROM t WHERE "
    + " AND ".join(f"k + v <> {i}" for i in range(20, 3000)),
    "many alternatives": "SELECT * FROM t WHERE "
    + " OR ".join(f"(k = {i} AND v < {i % 7})" for i in range(5000)),
    "many arms": "SELECT CASE {} END FROM t".format(
        " ".join(f"WHEN k = {i} THEN 100 / (v + {i})" for i in range(5000))
    ),
    "many columns": "SELECT {} FROM t".format(", ".join(f"k * {i}" for i in range(1600))),
    "many aggregates": "SELECT v, {} FROM t GROUP BY v".format(
        ", ".join(f"sum(k + {i})" for i in range(1500))
    ),
    "many distincts": "SELECT {} FROM t".format(
        ", ".join(f"count(DISTINCT k % {i})" for i in range(1, 300))
    ),
    "many values": "SELECT count(*) FROM t JOIN (VALUES {}) s(k) USING (k)".format(
        ", ".join(f"({i})" for i in range(50000))
    ),
    "large cube": "SELECT count(*) FROM t GROUP BY CUBE ({})".format(
        ", ".join(f"k % {i}" for i in range(2, 12))
    ),
}


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins("CREATE TABLE t AS SELECT k, k % 7 v FROM generate_series(1, 20) k; ANALYZE t")
    module_db.configure({"statement_timeout": PATIENCE, "jit": "off"})
    return module_db


@pytest.mark.parametrize("name", QUERIES)
def test_a_huge_query_gives_the_stock_answer(db, name):
    db.same(QUERIES[name], mode="always", laser_threads=2)


@pytest.mark.parametrize(
    "shape",
    [
        "SELECT k FROM ({}) s GROUP BY k",
        "SELECT k + 1 k FROM ({}) s WHERE k > 0 OFFSET 1 - 1 + 0 * length(user)",
        "SELECT k FROM ({} OFFSET 0) s JOIN t USING (k)",
        "SELECT k FROM t WHERE k = (SELECT min(k) FROM ({}) s)",
    ],
)
def test_nesting_up_to_the_stack_limit_never_crashes(db, shape):
    with db.on("laser", "always", laser_threads=2, max_stack_depth="200kB"):
        outcomes = [db.sqlstate(nested(shape, depth, "TABLE t")) for depth in range(30, 400, 60)]
    assert set(outcomes) == {None, "54001"}


def test_queries_nest_through_functions(db):
    db.execute(
        """CREATE FUNCTION public.descend(depth int) RETURNS bigint STABLE LANGUAGE plpgsql
           AS $$BEGIN
           RETURN (SELECT sum(CASE WHEN k = 1 AND depth > 0 THEN descend(depth - k) ELSE k END)
                   FROM t);
           END$$"""
    )
    db.same("SELECT descend(30)")
    assert db.same_error("SELECT descend(100000)") == "54001"
