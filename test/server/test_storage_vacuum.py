"""Vacuum seals, merges, reclaims and freezes, and nobody's snapshot notices."""

from harness.cluster import wait_until
from harness.session import Session

SUMMARY = "SELECT count(*), sum(id), sum(hashtext(v)) FROM t"


def load(db, rows):
    db.execute(
        f"""SET laser.mode = off;
        CREATE TABLE t USING laser WITH (autovacuum_enabled = off)
        AS SELECT g AS id, md5(g::text) AS v FROM generate_series(1, {rows}) g"""
    )


def size(db):
    return db.value("SELECT pg_relation_size('t')")


def groups(db):
    return db.rows("SELECT layout, stored_rows FROM laser.row_groups('t')")


def test_one_row_commits_become_one_group_smaller_than_heap(db):
    db.twins("CREATE TABLE t (id int, v text)")
    db.twins(
        """DO $$ BEGIN
            FOR i IN 1..5000 LOOP INSERT INTO t VALUES (i, 'row ' || i); COMMIT; END LOOP;
        END $$"""
    )
    heap = db.value("SELECT pg_relation_size('on_heap.t')")
    tids = db.rows("SELECT ctid, id FROM t")
    assert size(db) < 1.5 * heap
    db.execute("VACUUM t")
    assert groups(db) == [("columns", 5000)]
    assert size(db) < heap / 2
    assert db.rows("SELECT ctid, id FROM t") == tids


def test_few_dead_rows_are_folded_and_many_are_compacted_away(db):
    load(db, 10000)
    db.execute("DELETE FROM t WHERE id % 100 = 0")
    db.execute("VACUUM t")
    assert groups(db) == [("columns", 10000)]
    assert db.value("SELECT count(*) FROM t") == 9900
    db.execute("DELETE FROM t WHERE id % 2 = 0")
    db.execute("VACUUM t")
    assert groups(db) == [("columns", 5000)]
    assert db.rows("SELECT id FROM t") == [(i,) for i in range(1, 10000, 2)]


def test_a_failed_load_leaks_no_space(db):
    load(db, 1000)
    before = size(db)
    failing = (
        "INSERT INTO t SELECT g, md5((1 / (g - 90000) + g)::text) FROM generate_series(1, 90000) g"
    )
    assert db.sqlstate(failing) == "22012"
    assert size(db) > 4 * before
    db.execute("VACUUM t")
    assert size(db) == before


def test_space_is_reused_where_the_file_cannot_be_cut(db):
    load(db, 20000)
    first = size(db)
    for _ in range(6):
        db.execute("UPDATE t SET id = id + 1")
        db.execute("VACUUM (TRUNCATE off) t")
        db.execute("SELECT pg_current_xact_id()")
    assert size(db) < 3 * first


def test_scattered_marks_grow_a_deep_tree_that_shrinks_again(db):
    load(db, 60000)
    db.execute(
        """DO $$ DECLARE row tid; BEGIN
            FOR row IN SELECT ctid FROM t WHERE id > 10 ORDER BY v LOOP
                DELETE FROM t WHERE ctid = row;
            END LOOP;
        END $$"""
    )
    assert db.rows("SELECT id FROM t ORDER BY id") == [(i,) for i in range(1, 11)]
    assert db.rows("SELECT * FROM laser.verify('t')") == []
    db.execute("VACUUM t")
    assert db.value("SELECT count(*) FROM t") == 10
    assert size(db) <= 8 * 8192


def test_an_open_scan_outlives_compaction_and_later_writes(db, connect):
    load(db, 70000)
    db.execute("DELETE FROM t WHERE id % 3 = 0")
    expected = db.rows("SELECT id, v FROM t")
    reader = connect()
    reader.execute("SET laser.mode = off; BEGIN; DECLARE c CURSOR FOR SELECT id, v FROM t")
    seen = reader.rows("FETCH 10 c")
    for _ in range(3):
        db.execute("VACUUM t")
        db.execute("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 30000) g")
    assert groups(db)[0][1] < 65536
    assert seen + reader.rows("FETCH ALL c") == expected


def test_an_old_snapshot_survives_vacuum_and_vacuum_full(db, connect):
    load(db, 2000)
    expected = db.rows(SUMMARY)
    reader = connect()
    reader.execute("SET laser.mode = off; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("UPDATE t SET v = 'new' WHERE id % 2 = 0; DELETE FROM t WHERE id % 3 = 0")
    now = db.rows(SUMMARY)
    db.execute("VACUUM t")
    db.execute("VACUUM FULL t")
    assert db.rows(SUMMARY) == now
    assert reader.rows(SUMMARY) == expected
    assert reader.sqlstate("UPDATE t SET v = '' WHERE id = 2") == "40001"


def test_a_row_is_sealed_under_its_updater(db, connect):
    load(db, 1)
    db.execute("INSERT INTO t VALUES (2, 'row-wise'); INSERT INTO t SELECT generate_series(3, 900)")
    writer = connect()
    writer.execute("BEGIN; DELETE FROM t WHERE id = 2; SELECT FROM t WHERE id = 3 FOR SHARE")
    db.execute("VACUUM t")
    assert groups(db) == [("columns", 900)]
    assert db.sqlstate("SELECT FROM t WHERE id = 3 FOR UPDATE NOWAIT") == "55P03"
    writer.execute("COMMIT")
    assert db.value("SELECT count(*) FROM t") == 899


def test_vacuum_empties_indexes_of_dead_rows(db):
    load(db, 5000)
    db.execute("CREATE INDEX by_id ON t (id); DELETE FROM t WHERE id > 100")
    db.execute("BEGIN; INSERT INTO t SELECT generate_series(1, 3000); ROLLBACK")
    db.execute("VACUUM t")
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 'by_id'") == 100


def test_no_old_transaction_is_named_after_vacuum(db):
    load(db, 500)
    db.execute("INSERT INTO t VALUES (0, ''); SELECT FROM t FOR KEY SHARE")
    db.execute("BEGIN; DELETE FROM t; ROLLBACK")
    db.execute("VACUUM t")
    assert db.rows("SELECT DISTINCT xmin::text, xmax::text FROM t") == [("2", "0")]


def test_estimates_follow_writes_without_analyze(db):
    load(db, 50000)
    db.execute("INSERT INTO t SELECT g % 10, NULL FROM generate_series(1, 50000) g")
    assert "rows=100000 " in db.explain("SELECT * FROM t", "COSTS")
    for (distinct,) in db.rows("SELECT distinct_estimate FROM laser.column_stats('t')"):
        assert 42000 < distinct < 58000
    db.execute("DELETE FROM t WHERE v IS NULL")
    db.execute("VACUUM t")
    assert "rows=50000 " in db.explain("SELECT * FROM t", "COSTS")


def test_a_later_vacuum_removes_the_index_entries_that_one_left(db):
    load(db, 5000)
    db.execute("CREATE INDEX by_id ON t (id); DELETE FROM t WHERE id > 100")
    db.execute("SELECT pg_stat_force_next_flush()")
    entries = "SELECT reltuples FROM pg_class WHERE relname = 'by_id'"
    db.execute("VACUUM (INDEX_CLEANUP off) t")
    assert db.value(entries) == 5000
    db.execute("VACUUM t")
    assert db.value(entries) == 100


def test_autovacuum_seals_a_trickle_into_a_large_table(new_cluster):
    server = new_cluster(autovacuum="on", autovacuum_naptime=1)
    with Session.open(server.conninfo()) as db:
        db.execute("CREATE TABLE t USING laser AS SELECT generate_series(1, 300000) AS id")
        db.execute("SELECT pg_stat_force_next_flush()")
        db.execute("VACUUM ANALYZE t")
        for _ in range(25):
            db.execute("INSERT INTO t SELECT generate_series(1, 200)")
        wait_until(lambda: len(groups(db)) < 15, "autovacuum")


def test_autovacuum_is_called_back_for_pages_that_a_snapshot_kept_unsealed(db, connect):
    load(db, 10)
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("INSERT INTO t SELECT g, repeat('v', 500) FROM generate_series(1, 100) g")
    db.execute("SELECT pg_stat_force_next_flush()")
    urge = "SELECT pg_stat_get_ins_since_vacuum('t'::regclass)"
    db.execute("VACUUM t")
    assert db.value(urge) > 1000
    reader.execute("COMMIT")
    db.execute("VACUUM t")
    assert db.value(urge) == 0


def test_compaction_does_not_copy_a_long_default_into_every_old_row(db):
    db.twins(
        """CREATE TABLE t AS SELECT generate_series(1, 20000) AS id;
        ALTER TABLE t ADD long text DEFAULT repeat('long', 1000); DELETE FROM t WHERE id % 2 = 0;
        INSERT INTO t SELECT -g, 'short' FROM generate_series(1, 5000) g"""
    )
    db.execute("VACUUM t")
    assert groups(db) == [("columns", 10000), ("columns", 5000)]
    chunks = "SELECT chunks FROM laser.column_stats('t')"
    assert db.rows(chunks) == [(2,), (1,)]
    db.same("SELECT count(*), sum(id), sum(length(long)) FROM t")


def test_near_wraparound_vacuum_only_freezes_and_drops(db):
    load(db, 1000)
    db.execute("INSERT INTO t VALUES (0, ''); DELETE FROM t WHERE id % 2 = 1")
    db.execute("BEGIN; INSERT INTO t SELECT generate_series(1, 3000); ROLLBACK")
    db.execute("SET vacuum_failsafe_age = 0")
    db.execute("VACUUM t")
    assert groups(db)[0] == ("columns", 1000) and [kind for kind, _ in groups(db)[1:]] == ["rows"]
    assert db.rows("SELECT DISTINCT xmin::text, xmax::text FROM t") == [("2", "0")]


def test_every_kind_of_index_is_vacuumed_under_logical_wal(new_cluster):
    """From PostgreSQL 16 on, an index then asks whether its table is a catalog."""
    server = new_cluster(wal_level="logical")
    kinds = ["btree (id)", "hash (id)", "gin ((ARRAY[id]))", "gist (point(id, 0))", "spgist (v)"]
    with Session.open(server.conninfo()) as db:
        load(db, 0)
        for kind in kinds:
            db.execute(f"CREATE INDEX ON t USING {kind}")
        db.execute("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 5000) g")
        db.execute("DELETE FROM t WHERE id > 10")
        for _ in range(2):
            db.execute("VACUUM t")
        assert db.rows("SELECT DISTINCT reltuples FROM pg_class WHERE relname ~ '^t_'") == [(10,)]
