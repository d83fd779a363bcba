"""Over a table in the order of a key, groups are delivered early and are still whole."""

import re

import pytest

# Three row groups. A key of `few` spans all of the second, and `day` goes on past each one's end.
SCRIPT = """
CREATE TABLE t AS
SELECT CASE WHEN id % 1000 <> 0 THEN id / 7 END AS key,
    id * 1000003::int8 - 99999999999 AS sparse,
    CASE WHEN id BETWEEN 60000 AND 135000 THEN 60000 ELSE id END AS few,
    timestamp '2020-01-01' + id / 5 * interval '1 min' AS moment,
    abs(hashint4(id)) % 20000 AS shuffled,
    id % 3 AS third,
    (hashint4(id) / 100.0)::numeric(15, 2) AS price,
    hashint4extended(id, 2) * 10::numeric ^ (id % 30) AS huge,
    left(md5(id::text), id % 32) AS words
FROM generate_series(1, 160000) id;
ANALYZE t;
"""

TOTALS = "SELECT key, count(*), sum(price), max(words) FROM t GROUP BY key"


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    return module_db


def early_groups(db, query, **settings):
    with db.on("laser", "require", **settings):
        plan = db.explain(query, "ANALYZE")
    return sum(map(int, re.findall(r"Groups Finished Early: (\d+)", plan)))


@pytest.mark.parametrize(
    "query",
    [
        TOTALS,
        "SELECT sparse, min(third) FROM t GROUP BY sparse",
        "SELECT few, count(*), avg(price) FROM t GROUP BY few",
        "SELECT moment, third, sum(huge) FROM t GROUP BY third, moment",
        "SELECT key, words, count(*) FROM t WHERE third <> 1 GROUP BY words, key",
        "SELECT DISTINCT key, third FROM t",
        "SELECT key, count(DISTINCT third) FROM t GROUP BY key",
        "SELECT key, percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM t GROUP BY key",
        "SELECT key FROM t GROUP BY key HAVING sum(price) > 5e7",
        "SELECT count(*), sum(a.price) FROM t a JOIN (SELECT key, max(price) AS price FROM t"
        " GROUP BY key) b ON b.key = a.shuffled AND b.price < a.price",
    ],
)
def test_groups_are_whole(db, query):
    assert early_groups(db, query) > 10000
    db.same(query)


@pytest.mark.parametrize(
    "settings",
    [
        {"laser_threads": 1},
        {"laser_threads": 5},
        {"laser_batch_rows": 7},
        {"laser_jit": "always"},
    ],
)
def test_groups_are_whole_however_the_engine_is_set(db, settings):
    assert early_groups(db, TOTALS, **settings) > 10000
    db.same(TOTALS, **settings)


@pytest.mark.parametrize("memory", ["16MB", "32MB", "64MB"])
def test_groups_are_whole_when_memory_is_short(db, memory):
    db.same("SELECT few, words, sum(huge) FROM t GROUP BY few, words", laser_memory_limit=memory)


@pytest.mark.parametrize("keys", ["key", "key, third"])
def test_a_row_group_whose_groups_do_not_fit_leaves_some_for_the_end(db, keys):
    query = f"SELECT {keys}, count(*), max(repeat(words, 150)) FROM t GROUP BY {keys}"
    query = f"SELECT count(*), sum(hashtext(g::text)) FROM ({query}) g"
    assert 0 < early_groups(db, query, laser_memory_limit="128MB") < early_groups(db, query)
    db.same(query, laser_memory_limit="128MB")


def test_a_key_in_no_order_waits_for_the_end(db):
    query = "SELECT shuffled, count(*) FROM t GROUP BY shuffled"
    assert early_groups(db, query) == 0
    db.same(query)


def test_a_limit_takes_whole_groups(db):
    db.same(f"{TOTALS} ORDER BY sum(price), key LIMIT 10", ordered=True)
    everything = set(db.same(TOTALS))
    with db.on("laser", "require"):
        some = set(db.text_rows(f"{TOTALS} LIMIT 15000"))
    assert len(some) == 15000 and some <= everything


def test_a_cursor_takes_every_group_once(db):
    expected = db.same(TOTALS)
    with db.on("laser", "require"), db.transaction():
        db.execute(f"DECLARE totals NO SCROLL CURSOR FOR {TOTALS}")
        fetched = [row for _ in range(8) for row in db.text_rows("FETCH 3000 FROM totals")]
    assert len(fetched) == len(expected) and set(fetched) == set(expected)


@pytest.mark.parametrize(
    ("change", "is_still_in_order"),
    [
        ("DELETE FROM t WHERE third = 0 OR key BETWEEN 9000 AND 9500", True),
        ("INSERT INTO t (key, price) VALUES (30000, 1), (NULL, 2), (22857, 3)", True),
        ("INSERT INTO t (key, price) VALUES (100, 1)", False),
        ("UPDATE t SET price = 0 WHERE key = 12000", False),
        ("INSERT INTO t SELECT * FROM t WHERE key < 12000", False),
    ],
)
def test_groups_are_whole_after_writes(db, change, is_still_in_order):
    with db.transaction(force_rollback=True):
        db.twins(change)
        assert (early_groups(db, TOTALS) > 0) == is_still_in_order
        db.same(TOTALS)


def test_groups_are_whole_when_the_memory_limit_rises_under_a_cursor(db):
    wide = ", ".join(["repeat('y', 2000) || n"] * 3)
    db.twins(
        f"""CREATE TABLE ends_wide (key, a, b, c) AS
        SELECT n, 'x', '', '' FROM generate_series(1, 196608) n UNION ALL
        SELECT 300000 + n % 5000, {wide} FROM generate_series(1, 11000) n; ANALYZE ends_wide"""
    )
    query = "SELECT key, count(a) FROM ends_wide GROUP BY key"
    expected = db.same(query)
    tight = {"laser_memory_limit": "64MB", "laser_threads": 1, "enable_sort": "off"}
    assert early_groups(db, query, **tight) > 0
    with db.on("laser", "require", **tight), db.transaction():
        db.execute(f"DECLARE totals NO SCROLL CURSOR FOR {query}")
        first = db.text_rows("FETCH 1 FROM totals")
        db.execute("SET LOCAL laser.memory_limit = '1GB'")
        assert sorted(first + db.text_rows("FETCH ALL FROM totals")) == sorted(expected)


def test_rows_are_counted_once_in_the_statistics(db):
    read = "SELECT pg_stat_get_xact_tuples_returned('t'::regclass)"
    with db.transaction(force_rollback=True), db.on("laser", "auto"):
        db.execute("INSERT INTO t (key) VALUES (30000), (30001)")
        before = db.value(read)
        assert early_groups(db, TOTALS) > 0
        assert db.value(read) - before == 160002
