"""What a stock plan owes to its indexes, hashed subqueries and partitions is not lost in laser."""

import re

import pytest

TABLES = """
CREATE TABLE big AS
SELECT i id, i % 1000 k, i % 7 z, i * 7919 % 50021 ts, 'n' || i % 500 s, (i % 50)::numeric(10, 2) n2
FROM generate_series(1, 50000) i;
CREATE UNIQUE INDEX ON big (id);
CREATE INDEX ON big (ts);
CREATE INDEX ON big (k, ts DESC);
CREATE INDEX ON big (lower(s), ts);
CREATE TABLE small AS
SELECT i id, i % 100 k, i * 37 lo, i * 37 + 5 hi, ARRAY[i, i + 9] ids,
       (i % 50)::numeric(10, 2) n2, (i % 50)::numeric(10, 3) n3
FROM generate_series(1, 1000) i;
CREATE TABLE parts (z text, a int) PARTITION BY RANGE (a);
CREATE TABLE part_1 PARTITION OF parts FOR VALUES FROM (0) TO (1000);
CREATE TABLE part_2 PARTITION OF parts FOR VALUES FROM (1000) TO (2000);
INSERT INTO parts SELECT 'x', i * 7 % 2000 FROM generate_series(1, 6000) i;
CREATE INDEX ON part_1 (z, a);
CREATE INDEX ON part_2 (a);
CREATE TABLE documents AS SELECT i id, repeat(md5(i::text), 300) body FROM generate_series(1, 9) i;
ANALYZE big, small, parts;
"""


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(TABLES)
    return module_db


def plan(db, query, mode, options="COSTS OFF", **settings):
    with db.on("laser", mode, **settings):
        return db.explain(query, options)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT ON (lower(s)) lower(s), ts FROM big ORDER BY lower(s), ts",
        "SELECT DISTINCT ON (z, k) z, k, ts FROM big WHERE z = 1 ORDER BY z, k, ts",
        "SELECT DISTINCT ON (small.id) small.id, ts FROM big JOIN small ON small.id = big.k"
        " ORDER BY small.id, ts DESC",
    ],
)
@pytest.mark.parametrize("sorts", ["on", "off"])
def test_distinct_on_picks_the_first_row_whatever_gives_the_order(db, query, sorts):
    db.same(query, ordered=True, enable_sort=sorts)


def test_partitions_with_different_indexes_keep_the_order_of_their_groups(db):
    query = "SELECT a, count(*) FROM parts WHERE z = 'x' GROUP BY a ORDER BY a"
    db.same(query, ordered=True, enable_sort="off", enable_hashagg="off")


def test_a_runtime_filter_does_not_pass_to_a_partner_of_another_scale(db):
    assert db.same(
        "SELECT id FROM small WHERE id < 9 AND n2 IN"
        " (SELECT big.n2 FROM big JOIN small ON big.n2 = n3 WHERE small.id < 60 GROUP BY 1)"
    )


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM small JOIN big ON ts BETWEEN lo AND hi",
        "SELECT count(*) FROM small JOIN big ON big.id = ANY (ids)",
        "SELECT count(*) FROM small JOIN big ON big.id = small.id OR ts = lo",
        "SELECT sum((SELECT sum(id) FROM big WHERE ts BETWEEN lo AND hi)) FROM small",
        "SELECT sum((SELECT max(id) FROM big WHERE big.id < lo)) FROM small",
    ],
)
def test_index_probes_that_are_not_for_equality_stay_on_the_stock_executor(db, query):
    assert "Fusion Scan on big" not in plan(db, query, "auto", laser_min_cost=0)
    db.same(query, mode="auto", laser_min_cost=0)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM small JOIN big ON big.id = small.id + 1",
        "SELECT sum((SELECT ts FROM big WHERE big.id = small.id + 1)) FROM small",
        "SELECT sum((SELECT max(hi) FROM small s WHERE s.id - 1 = small.k * 2)) FROM small",
        "SELECT count(*) FROM big WHERE id + 1 NOT IN (SELECT lo FROM small)",
        "SELECT count(*) FROM big WHERE (id + 1, k) IN (SELECT lo, k FROM small) OR k = 3",
        "SELECT count(*) FROM big WHERE EXISTS (SELECT FROM small WHERE lo = big.id + 1) OR k = 3",
        "SELECT count(*) FROM big JOIN small ON big.id = (SELECT max(id) FROM big WHERE ts = lo)",
    ],
)
def test_a_computed_operand_of_an_equality_is_a_hash_key(db, query):
    db.same(query)
    text = plan(db, query, "require")
    assert text.count(" Join") == len(re.findall(r"Join\n *(Condition|Test): [^-+*\n]*\n", text))


def test_a_moving_aggregate_without_a_kernel_stays_on_the_stock_executor(db):
    query = "SELECT sum(k * interval '1 s') OVER (ORDER BY id ROWS 1000 PRECEDING) FROM big"
    assert "WindowAgg" in plan(db, query, "auto", laser_min_cost=0)


@pytest.mark.parametrize(("value", "scanned"), [(5, "part_1"), (1500, "part_2"), (-1, "part_1")])
@pytest.mark.parametrize("method", ["heap", "laser"])
def test_partitions_are_pruned_by_a_stable_function(db, method, value, scanned):
    db.configure({"test.a": str(value)})
    query = "SELECT count(*) FROM parts WHERE a = current_setting('test.a')::int"
    db.same(query, method=method)
    with db.on(method, "require"):
        assert re.findall(r"Scan on (\w+)", db.explain(query)) == [scanned]


def test_a_generic_plan_is_pruned_anew_for_each_execution(db):
    with db.on("laser", "require", plan_cache_mode="force_generic_plan"):
        db.execute("PREPARE from_a (int) AS SELECT count(*) FROM parts WHERE a >= $1")
        counts = [db.value(f"EXECUTE from_a ({a})") for a in (1500, 500, 2500, "NULL")]
        assert counts == [1500, 4500, 0, 0]
        assert "part_1" not in db.explain("EXECUTE from_a (1500)")


def test_heap_partitions_that_a_subquery_rules_out_are_not_read(db):
    query = "SELECT count(*) FROM parts WHERE a >= (SELECT max(id) FROM small)"
    db.same(query, method="heap", mode="auto", laser_min_cost=0)
    with db.on("heap", "auto", laser_min_cost=0):
        assert "never executed" in db.explain(query, "ANALYZE")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM big WHERE z = 0 OR 100 / z IN (SELECT k FROM small)",
        "SELECT id FROM big WHERE id <= 40000 OR 100 / (id - 40000) IN (SELECT id FROM small)",
    ],
)
def test_a_row_that_skips_a_subquery_raises_no_error_of_it_however_late(db, query):
    db.same(query)
    with db.on("laser", "always"):
        inserted = db.execute(f"CREATE TEMP TABLE ids (id int); INSERT INTO ids {query}")
        inserted.nextset()
        assert inserted.rowcount == len(db.rows(query))
        db.execute("DROP TABLE ids")


def test_the_stored_size_of_a_heap_value_is_its_compressed_one(db):
    db.same("SELECT sum(pg_column_size(body)) FROM documents", method="heap", mode="always")


def test_a_cursor_over_a_huge_join_starts_without_computing_it(db):
    with (
        db.on("laser", "auto", temp_file_limit="16MB", laser_memory_limit="64MB"),
        db.transaction(),
    ):
        db.execute("DECLARE pairs NO SCROLL CURSOR FOR SELECT * FROM big a JOIN big b USING (k)")
        assert len(db.rows("FETCH 10 FROM pairs")) == 10


def test_a_stock_index_scan_feeds_laser_the_columns_that_it_needs(db):
    query = "SELECT z, max(s), sum(n2) FROM big WHERE ts < 40 GROUP BY z"
    db.same(query, mode="auto", laser_min_cost=0)


@pytest.mark.parametrize(
    ("setting", "sign"),
    [("laser_fusion_scan", "Removed by Filter"), ("laser_runtime_filters", "Removed by Runtime")],
)
def test_a_technique_can_be_switched_off(db, setting, sign):
    query = "SELECT count(*) FROM big JOIN small ON small.lo = big.ts WHERE z = 3"
    assert sign in plan(db, query, "require", "ANALYZE")
    assert sign not in plan(db, query, "require", "ANALYZE", **{setting: "off"})
    db.same(query, **{setting: "off"})


def test_a_join_of_heap_tables_is_estimated_from_their_distinct_counts(db):
    with db.on("heap", "require"):
        text = db.explain("SELECT ts, lo FROM big JOIN small USING (id)", "COSTS ON")
    assert "Hash Join  (rows=1000)" in text


@pytest.mark.parametrize("key", ["id", "k"])  # unique in small, and not
@pytest.mark.parametrize("grouped", ["small.{key}", "big.k", "z"])
def test_keys_of_a_build_side_are_dropped_only_where_its_own_key_fixes_them(db, key, grouped):
    db.same(f"""SELECT {grouped.format(key=key)}, lo, n3, ids, stddev(ts)
        FROM big JOIN small ON small.{key} = big.k WHERE big.id % 9 = 0 GROUP BY 1, 2, 3, 4""")


@pytest.mark.parametrize(("test", "is_lifted"), [("big.id < lo", False), ("big.z = small.k", True)])
def test_a_limit_stays_on_the_stock_executor_if_laser_would_compare_all_pairs(db, test, is_lifted):
    query = f"SELECT id > 0 FROM small WHERE (SELECT sum(z) FROM big WHERE {test}) > 5 LIMIT 3"
    scans = {"enable_indexscan": "off", "enable_bitmapscan": "off", "laser_min_cost": 0}
    assert plan(db, query, "auto", **scans).startswith("Custom Scan") == is_lifted
    db.same(query, mode="auto", **scans)


@pytest.mark.parametrize("method", ["heap", "laser"])
def test_a_scan_under_a_stock_join_decodes_only_what_the_join_reads(db, method):
    query = (
        "SELECT small.id, ts FROM small JOIN big ON ts BETWEEN lo AND hi AND z > n3"
        " WHERE small.k <> 3"
    )
    assert db.same(query, method=method, mode="auto", laser_min_cost=0)
    with db.on(method, "auto", laser_min_cost=0):
        (decoded,) = re.findall("Rows Decoded: (.*)", db.explain(query, "ANALYZE"))
    assert set(re.findall(r"(\w+)=", decoded)) == {"id", "lo", "hi", "n3"}


def test_a_nested_loop_that_a_limit_and_missing_statistics_suggest_is_taken_over(db):
    db.twins(
        """CREATE TABLE heads WITH (autovacuum_enabled = off) AS
        SELECT i id, i * 7919 % 100003 price FROM generate_series(1, 100000) i;
        CREATE TABLE lines WITH (autovacuum_enabled = off) AS
        SELECT i head FROM generate_series(1, 200000) i"""
    )
    query = """SELECT id FROM (SELECT * FROM heads ORDER BY price) h JOIN lines ON head = id
        ORDER BY price LIMIT 3"""
    assert plan(db, query, "off").startswith("Limit\n  ->  Nested Loop")
    assert "Nested Loop" not in plan(db, query, "auto")
    db.same(query, ordered=True, mode="auto")
