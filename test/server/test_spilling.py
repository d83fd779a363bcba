"""Operators whose input does not fit laser.memory_limit give the same answers from files."""

import pytest

LIMIT = {"laser_memory_limit": "16MB", "laser_threads": 2}
DIGEST = "SELECT count(*), sum(hashtext(r::text)::bigint) FROM ({}) r"


@pytest.fixture(scope="module")
def db(module_db):
    """Half of the rows have the key 7, and a few have none."""
    module_db.twins("""
        CREATE TABLE wide AS
        SELECT i AS id,
               CASE WHEN i % 2 = 0 THEN 7 WHEN i % 1001 <> 0 THEN i * 7919 % 200003 END AS key,
               md5(i::text) || repeat('x', i % 40) AS label,
               CASE WHEN i % 97 = 0 THEN i * 1e30 ELSE i / 8.0 END AS amount
        FROM generate_series(1, 140000) i;
        CREATE TABLE narrow AS
        SELECT CASE WHEN i % 5000 <> 0 THEN i END AS key, md5((i * 3)::text) AS label
        FROM generate_series(1, 150000) i;
        ANALYZE wide, narrow;
    """)
    module_db.execute("SET work_mem = '256MB'; SET jit = off")
    return module_db


def spills(db, query, operator):
    with db.on("laser", "require", **LIMIT):
        (plan,) = db.value(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}")
    pending = list(plan["Plan"]["Operators"])
    for node in pending:
        if operator in node["Operator"] and node.get("Spilled", 0) > 0:
            return True
        pending += node.get("Inputs", [])
    return False


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM wide w JOIN narrow n ON w.key = n.key",
        "SELECT * FROM wide w LEFT JOIN narrow n ON w.key = n.key AND w.label < n.label",
        "SELECT * FROM wide w RIGHT JOIN narrow n ON w.key = n.key",
        "SELECT * FROM wide w FULL JOIN narrow n ON w.key = n.key",
        "SELECT * FROM wide a FULL JOIN wide b ON a.key = b.id AND a.label < b.label",
        "SELECT * FROM wide a JOIN wide b ON a.label = b.label AND a.amount = b.amount",
        "SELECT * FROM narrow n WHERE EXISTS"
        " (SELECT FROM wide w WHERE w.key = n.key AND w.label > n.label)",
        "SELECT * FROM wide a WHERE NOT EXISTS"
        " (SELECT FROM wide b WHERE b.key = a.id AND b.label > a.label)",
        "SELECT key, label IN (SELECT label FROM wide) FROM narrow",
    ],
)
def test_join(db, query):
    db.same(DIGEST.format(query), **LIMIT)
    assert spills(db, DIGEST.format(query), "Join")


def test_a_spilled_join_keeps_its_runtime_filter(db):
    query = DIGEST.format("SELECT * FROM wide a JOIN wide b ON a.id = b.key")
    db.same(query, **LIMIT)
    assert spills(db, query, "Join")
    with db.on("laser", "require", **LIMIT):
        assert "Removed by Runtime Filters" in db.explain(query, "ANALYZE")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT label, count(*), sum(amount), min(label), avg(key) FROM wide GROUP BY 1",
        "SELECT key, count(DISTINCT label), max(amount) FROM wide GROUP BY 1",
        "SELECT DISTINCT label, amount FROM wide",
        "SELECT label, string_agg(key::text, ',' ORDER BY id) FROM wide GROUP BY 1",
        "SELECT label, json_object_agg(id, amount), jsonb_object_agg('k', key),"
        " range_agg(int4range(id, id + 2)) FROM wide GROUP BY 1",
    ],
)
def test_aggregate(db, query):
    db.same(DIGEST.format(query), **LIMIT)
    assert spills(db, DIGEST.format(query), "Aggregate")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM wide ORDER BY key DESC, amount, id",
        "SELECT * FROM wide ORDER BY label OFFSET 100000 LIMIT 30000",
    ],
)
def test_sort(db, query):
    db.same(query, ordered=True, **LIMIT)
    assert spills(db, query, "Sort")


def test_shared_cte(db):
    query = DIGEST.format("""
        WITH w AS MATERIALIZED (SELECT * FROM wide)
        SELECT * FROM w WHERE id % 3 = 0 UNION ALL SELECT * FROM w WHERE key = 7
    """)
    db.same(query, **LIMIT)
    assert spills(db, query, "Shared Result")


def test_shared_cte_of_many_small_batches(db):
    query = """WITH w AS MATERIALIZED (SELECT id, key FROM wide)
        SELECT sum(id) FROM w UNION ALL SELECT sum(key) FROM w"""
    db.same(query, laser_batch_rows=1, laser_memory_limit="16MB")


def test_temp_file_limit_holds_and_files_vanish(db):
    with db.on("laser", "require", temp_file_limit="1MB", **LIMIT):
        assert db.sqlstate("SELECT * FROM wide ORDER BY label") == "53400"
    with db.settings(laser_mode="off"):
        assert db.value("SELECT count(*) FROM pg_ls_tmpdir()") == 0


def test_remembered_results_of_functions_stay_within_the_limit(db):
    db.twins(
        """CREATE TABLE people AS SELECT n id, 'u' || n AS name FROM generate_series(1, 50000) n;
        CREATE TABLE visits AS SELECT n % 50000 id FROM generate_series(1, 400000) n"""
    )
    db.same(
        """SELECT sum(length(repeat(name, 60) || 'x')), max(md5(repeat(name, 60)))
        FROM visits JOIN people USING (id)""",
        laser_memory_limit="64MB",
        laser_threads=8,
    )
