"""What one session can do to a laser table, beside a heap twin."""

import random

import pytest

SEALED = "SELECT count(*) FROM laser.row_groups('t') WHERE layout = 'columns'"

TOAST_TABLES = "SELECT count(*) FROM pg_class WHERE relkind = 't'"

# Hardly compressible, and the same in both twins.
NOISE = "(SELECT string_agg(md5(({0} * 100000 + n)::text), '') FROM generate_series(1, {1}) n)"


def same(db, query, **options):
    return db.same(query, mode="off", **options)


def random_statement(rng, serial):
    low = rng.randrange(6000)
    rows = rng.choice(
        [f"k BETWEEN {low} AND {low + rng.choice([0, 40, 900])}", f"k % 7 = {low % 7}"]
    )
    count = rng.choice([1, 3, 254, 255, 256, 257, 1500])
    series = f"FROM generate_series({serial * 2000}, {serial * 2000 + count - 1}) g"
    upsert = f"FROM generate_series({serial * 2000 - 2005}, {serial * 2000 - 1990}) g"
    return rng.choice(
        [
            f"INSERT INTO t SELECT g, (g * 31) % 6000, nullif(g % 9, 0) || 'x', g / 8.0 {series}",
            f"INSERT INTO t VALUES ({serial * 2000}, {low}, {NOISE.format(serial, 400)}, 'NaN')",
            f"INSERT INTO t SELECT g, 1, 'new' {upsert} ON CONFLICT (id) DO UPDATE SET v = 'met'",
            f"UPDATE t SET k = (k + {low}) % 6000, n = n + 1 WHERE {rows}",
            f"UPDATE t SET v = left(v, 5) || 'u' WHERE {rows}",
            f"DELETE FROM t WHERE {rows}",
            f"SELECT FROM t WHERE {rows} FOR {rng.choice(['UPDATE', 'KEY SHARE'])}",
        ]
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_random_writes_rollbacks_and_vacuums_leave_the_same_rows(db, seed):
    rng = random.Random(seed)
    db.twins("CREATE TABLE t (id int PRIMARY KEY, k int, v text, n numeric); CREATE INDEX ON t (k)")
    for turn in range(1, 40):
        first, second, third = (random_statement(rng, turn * 3 + i) for i in range(3))
        undo = rng.choice(["ROLLBACK TO s", "RELEASE s"])
        end = rng.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"])
        db.twins(f"BEGIN; {first}; SAVEPOINT s; {second}; {undo}; {third}; {end}")
        upkeep = rng.choice(["VACUUM"] * 6 + ["VACUUM FULL", "REINDEX TABLE"] + ["ANALYZE"] * 6)
        db.execute(f"{upkeep} t")
        same(db, "SELECT count(*), sum(hashtext(t::text)) FROM t")
        db.same("SELECT count(*), sum(k), max(v), sum(n), count(n) FROM t WHERE k > 100")
        by_index = "SELECT count(*), sum(hashtext(t::text)) FROM t WHERE k < 2000"
        same(db, by_index, enable_seqscan="off", enable_bitmapscan=turn % 2)
    assert db.rows("SELECT * FROM laser.verify('t')") == []


def test_small_commands_stay_row_wise_and_large_ones_are_sealed(db):
    db.execute("CREATE TABLE t (id int) USING laser; INSERT INTO t VALUES (1), (2)")
    assert db.rows("SELECT layout, stored_rows FROM laser.row_groups('t')") == [("rows", 2)]
    db.execute("INSERT INTO t SELECT generate_series(1, 70000)")
    assert db.value(SEALED) == 2
    assert db.value("SELECT sum(visible_rows) FROM laser.row_groups('t')") == 70002


def test_a_command_does_not_see_the_rows_that_it_buffers(db):
    db.twins(
        """CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 2000);
        INSERT INTO t SELECT id + 2000 FROM t; UPDATE t SET id = id + 4000"""
    )
    assert same(db, "SELECT count(*), min(id) FROM t") == [("4000", "4001")]


def test_a_trigger_sees_the_rows_that_its_command_has_buffered(db):
    db.twins(
        """CREATE TABLE t (id int PRIMARY KEY, before int);
        CREATE FUNCTION look_back() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id % 400 = 0 AND NEW.id > 0 THEN
                BEGIN
                    NEW.before := (SELECT id FROM t WHERE id = NEW.id - 1);
                    INSERT INTO t SELECT -id, count(*) OVER () FROM t;
                    RAISE division_by_zero;
                EXCEPTION WHEN division_by_zero THEN NULL; END;
            END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER look_back BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION look_back();
        INSERT INTO t SELECT generate_series(1, 2000)"""
    )
    assert same(db, "SELECT count(*), sum(before) FROM t") == [("2000", "5995")]


def test_parallel_workers_see_their_transactions_rows(db):
    db.execute("BEGIN")
    db.twins("CREATE TABLE t (id int); INSERT INTO t SELECT generate_series(1, 140000)")
    db.twins("DELETE FROM t WHERE id % 1000 = 0")
    parallel = {"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0}
    with db.settings(laser_mode="off", **parallel):
        assert "Parallel Seq Scan" in db.explain("SELECT sum(id) FROM t")
    same(db, "SELECT count(*), sum(id) FROM t", **parallel)


def test_values_larger_than_a_page_or_a_group(db):
    db.twins(
        f"""CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT g, {NOISE.format("g", "g * 100")} FROM generate_series(1, 8) g;
        INSERT INTO t VALUES (9, repeat('wide', 9000000));
        INSERT INTO t SELECT id + 10, v FROM on_heap.t WHERE id < 7;
        INSERT INTO t VALUES (8, {NOISE.format(0, 900)}) ON CONFLICT DO NOTHING;
        INSERT INTO t VALUES (20, {NOISE.format(0, 900)}) ON CONFLICT DO NOTHING;
        UPDATE t SET v = v || '!' WHERE id = 7"""
    )
    query = "SELECT id, md5(v) FROM t"
    same(db, query)
    db.execute("VACUUM ANALYZE t")
    same(db, query)


@pytest.mark.parametrize("kind", ["TABLE", "MATERIALIZED VIEW"])
def test_large_values_survive_conversion_to_heap_and_back(db, kind):
    before = db.value(TOAST_TABLES)
    db.execute(f"CREATE {kind} t USING laser AS SELECT {NOISE.format(1, 2000)} AS v")
    digest = db.value("SELECT md5(v) FROM t")
    toast = "SELECT reltoastrelid <> 0 FROM pg_class WHERE oid = 't'::regclass"
    for method in ("heap", "laser", "heap"):
        db.execute(f"ALTER {kind} t SET ACCESS METHOD {method}")
        assert db.value("SELECT md5(v) FROM t") == digest
        assert db.value(toast) == (method == "heap")
    db.execute(f"DROP {kind} t")
    assert db.value(TOAST_TABLES) == before


def test_wide_groups_are_read_within_a_small_memory_limit(db):
    db.twins(
        "CREATE TABLE t AS SELECT repeat(md5(g::text), 6) AS v FROM generate_series(1, 130000) g"
    )
    db.same("SELECT count(*), max(v) FROM t", laser_memory_limit="16MB", laser_threads=2)


def test_1600_columns(db):
    columns = ", ".join(f"c{i} int" for i in range(1600))
    values = ", ".join(f"nullif(g % {i + 2}, 1)" for i in range(1600))
    db.twins(
        f"CREATE TABLE t ({columns}); INSERT INTO t SELECT {values} FROM generate_series(1, 400) g"
    )
    db.twins("UPDATE t SET c1599 = -1 WHERE c100 = 7")
    db.execute("VACUUM t")
    same(db, "SELECT sum(hashtext(t::text)) FROM t")
    assert db.value("SELECT distinct_estimate FROM laser.column_stats('t') LIMIT 1 OFFSET 3") == 4


def test_added_columns_keep_their_defaults_through_vacuum(db):
    db.twins(
        """CREATE TABLE t AS SELECT g AS id, g::text AS gone FROM generate_series(1, 500) g;
        INSERT INTO t VALUES (501, 'row-wise');
        ALTER TABLE t ADD a text DEFAULT 'old', ADD b int, DROP gone;
        ALTER TABLE t ALTER a SET DEFAULT 'new';
        INSERT INTO t VALUES (502, NULL, 1), (503, DEFAULT, 2)"""
    )
    for upkeep in ("ANALYZE", "VACUUM", "VACUUM FULL"):
        db.execute(f"{upkeep} t")
        same(db, "SELECT * FROM t")


@pytest.mark.parametrize("index", ["btree (k)", "gist (point(k, 0))"])
def test_cluster_keeps_the_rows(db, index):
    db.twins(
        f"""CREATE TABLE t AS SELECT g * 7919 % 3001 AS k FROM generate_series(1, 3000) g;
        CREATE INDEX by_k ON t USING {index}; DELETE FROM t WHERE k % 5 = 0; CLUSTER t USING by_k"""
    )
    same(db, "SELECT k FROM t", ordered=index.startswith("btree"))


def test_tid_ranges_and_backward_scans_cross_layouts(db):
    db.execute(
        """SET laser.mode = off; CREATE TABLE t (id int) USING laser;
        INSERT INTO t SELECT generate_series(1, 3000); DELETE FROM t WHERE id / 1000 = 1"""
    )
    db.execute("VACUUM t")
    db.execute("INSERT INTO t SELECT generate_series(3001, 3400)")
    rows = db.rows("SELECT id, ctid FROM t")
    low, high = rows[300][1], rows[2200][1]
    within = f"SELECT id, ctid FROM t WHERE ctid > '{low}' AND ctid <= '{high}'"
    assert "Tid Range Scan" in db.explain(within)
    for query, expected in (("SELECT id, ctid FROM t", rows), (within, rows[301:2201])):
        with db.transaction():
            db.execute(f"DECLARE c SCROLL CURSOR FOR {query}")
            assert db.rows("FETCH ALL c") == expected
            assert db.rows("FETCH BACKWARD ALL c") == expected[::-1]


def test_an_upsert_tells_its_updates_by_xmax(db):
    db.twins("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    upsert = "INSERT INTO t VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET n = 1 RETURNING xmax = 0"
    assert same(db, upsert, ordered=True) == [("f",), ("t",)]


def test_brin_is_refused(db):
    db.execute("CREATE TABLE t (id int) USING laser")
    assert db.sqlstate("CREATE INDEX ON t USING brin (id)") == "0A000"


def test_every_way_of_publishing_is_refused(db):
    db.execute(
        """SET client_min_messages = error;
        CREATE TABLE t (id int PRIMARY KEY) USING laser; INSERT INTO t VALUES (1);
        CREATE TABLE h (id int) USING heap; CREATE PUBLICATION of_heap FOR TABLE h;
        CREATE TABLE p (id int) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p DEFAULT USING laser"""
    )
    for statement in (
        "CREATE PUBLICATION named FOR TABLE t",
        "CREATE PUBLICATION everything FOR ALL TABLES",
        "ALTER PUBLICATION of_heap ADD TABLE p",
        "ALTER PUBLICATION of_heap ADD TABLES IN SCHEMA public",
        "ALTER TABLE h SET ACCESS METHOD laser",
    ):
        assert db.sqlstate(statement) == "0A000"
    db.execute("CREATE SCHEMA on_laser; CREATE PUBLICATION later FOR TABLES IN SCHEMA on_laser")
    db.execute("ALTER TABLE t SET SCHEMA on_laser")
    for statement in ("INSERT INTO t VALUES (2)", "UPDATE t SET id = 2", "DELETE FROM t"):
        assert db.sqlstate(statement) == "0A000"
    db.execute("VACUUM FULL t")
    db.execute("DROP PUBLICATION later; INSERT INTO t VALUES (2)")


@pytest.mark.parametrize("function", ["row_groups", "column_stats", "verify"])
def test_inspection_needs_the_right_to_read_every_row(db, function):
    db.execute("CREATE TABLE t USING laser AS SELECT 1 AS id; CREATE TABLE h (id int) USING heap")
    call = f"SELECT * FROM laser.{function}"
    assert db.sqlstate(f"{call}('h')") == "42809"
    as_monitor = f"SET LOCAL ROLE pg_monitor; {call}('t')"
    assert db.sqlstate(as_monitor) == "42501"
    db.execute("GRANT SELECT ON t TO pg_monitor")
    assert db.sqlstate(as_monitor) is None
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    assert db.sqlstate(as_monitor) == "42501"


def test_long_rows_of_small_writes_are_compressed_as_on_heap(db):
    db.twins(
        """CREATE TABLE t (id int, v text, w jsonb);
        INSERT INTO t SELECT g, repeat(md5(g::text), g * 5), to_jsonb(repeat('w', 3000))
        FROM generate_series(1, 200) g;
        UPDATE t SET id = -id WHERE id % 9 = 0"""
    )
    assert db.value("SELECT pg_table_size('t') < 1.5 * pg_table_size('on_heap.t')")
    for _ in range(2):
        db.same("SELECT id, length(v), w FROM t WHERE v LIKE '%a%'")
        db.execute("VACUUM t")


def test_copy_into_many_partitions_in_turn_writes_large_groups(db):
    db.execute("CREATE TABLE t (part int, n int) PARTITION BY LIST (part)")
    for part in range(50):
        db.execute(f"CREATE TABLE t{part} PARTITION OF t FOR VALUES IN ({part}) USING laser")
    with db.cursor().copy("COPY t FROM STDIN") as target:
        target.write("".join(f"{n % 50}\t{n}\n" for n in range(20000)))
    for part in (0, 49):
        layouts = db.rows(f"SELECT layout, stored_rows FROM laser.row_groups('t{part}')")
        assert layouts == [("columns", 400)]


def test_buffered_rows_survive_a_drop_that_is_rolled_back(db, cluster, database):
    """A COPY that loads the library, and inserts row by row, leaves its rows in the buffer."""
    db.execute(
        """CREATE TABLE t (n int, luck float DEFAULT random()) USING laser;
        CREATE TABLE other WITH (parallel_workers = 1) AS SELECT 1"""
    )
    cluster.psql(
        """SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET cpu_tuple_cost = 1;
        BEGIN; COPY t (n) FROM PROGRAM 'seq 10';
        SAVEPOINT s; DROP TABLE t; SELECT count(*) FROM other; ROLLBACK TO s; COMMIT""",
        database,
    )
    assert db.value("SELECT sum(n) FROM t") == 55
