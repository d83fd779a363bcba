"""What index scans remember of windows and of deleted rows never changes an answer."""

import pytest

BUMP = "UPDATE t SET n = n + 1 WHERE id = 1"
READ = "SELECT n FROM t WHERE id = 1"


@pytest.fixture(autouse=True)
def table(db):
    db.execute(
        """SET laser.mode = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
        CREATE TABLE t (id int PRIMARY KEY, n int) USING laser WITH (autovacuum_enabled = off);
        INSERT INTO t VALUES (1, 0), (2, 0)"""
    )


def test_a_rollback_brings_back_a_version_that_was_met_as_deleted(db):
    for undo in ("ROLLBACK TO s", "ROLLBACK; BEGIN"):
        db.execute(f"BEGIN; SAVEPOINT s; {BUMP}; {BUMP}; {READ}; {undo}")
        assert db.rows(READ) == [(0,)]
        assert db.sqlstate("INSERT INTO t VALUES (1, 5)") == "23505"
        db.execute("ROLLBACK")


@pytest.mark.parametrize("by_self", [True, False])
def test_an_older_cursor_sees_a_version_that_was_met_as_deleted(db, connect, by_self):
    db.execute(f"BEGIN; DECLARE old CURSOR FOR {READ}")
    (db if by_self else connect()).execute(f"{BUMP}; {BUMP}")
    assert db.rows(READ) == [(2,)]
    assert db.rows("FETCH ALL FROM old") == [(0,)]


def test_a_truncated_table_has_no_deleted_rows(db):
    for _ in range(2):
        db.execute(f"BEGIN; TRUNCATE t; INSERT INTO t VALUES (1, 0); {BUMP}; {READ}")
        db.execute("TRUNCATE t; INSERT INTO t VALUES (1, 7)")
        assert db.rows(READ) == [(7,)]
        db.execute("COMMIT")


def test_old_versions_of_a_hot_row_are_read_once(db, connect):
    connect().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute(f"DO $$ BEGIN FOR i IN 1..500 LOOP {BUMP}; COMMIT; END LOOP; END $$")
    pages = "SELECT pg_stat_get_xact_blocks_fetched('t'::regclass)"
    with db.transaction():
        before = db.value(pages)
        assert db.rows(READ) == [(500,)]
        assert db.value(pages) - before < 50


def test_a_scan_keeps_the_entries_of_rows_that_came_after_it_read_their_window(db, connect):
    scan = "SELECT id FROM t ORDER BY repeat(md5(id::text), 30) || id"
    db.execute("INSERT INTO t SELECT generate_series(3, 30), 0")
    db.execute("CREATE INDEX ON t ((repeat(md5(id::text), 30) || id)) WITH (fillfactor = 10)")
    db.execute(f"BEGIN; DECLARE early CURSOR FOR {scan}; FETCH early")
    connect().execute("INSERT INTO t SELECT generate_series(31, 60), 0")
    assert len(db.rows("FETCH ALL FROM early")) == 29
    db.execute("COMMIT")
    assert len(db.rows(scan)) == 60


def test_an_index_forgets_no_row_whose_deletion_a_crash_could_undo(db):
    def fetches():
        return db.explain("SELECT id FROM t WHERE id = 1", "ANALYZE").split("Heap Fetches: ")[1][0]

    db.execute("SET synchronous_commit = off")
    db.execute("DELETE FROM t WHERE id = 1")
    committed = db.value("SELECT pg_current_wal_insert_lsn()")
    db.execute("SELECT pg_current_xact_id()")
    fetches()
    assert fetches() == "1" or db.value("SELECT pg_current_wal_flush_lsn() >= %s", [committed])
    db.execute("SET synchronous_commit = on; DELETE FROM t WHERE id = 2")
    fetches()
    assert fetches() == "0"
