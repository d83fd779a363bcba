"""Sessions that meet on the rows of a laser table."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import wait_until

MODES = ["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"]

# Stops a load after its row 500, for as long as another session holds the advisory lock.
PAUSED_LOAD = """INSERT INTO t SELECT g, g FROM generate_series(1001, 1600) g
    WHERE CASE WHEN g = 1501 THEN pg_advisory_xact_lock_shared(1)::text = '' ELSE true END"""


@pytest.fixture
def blocked(connect):
    """Starts a statement, waits until it is blocked, and returns its future SQLSTATE."""
    watcher = connect()
    with ThreadPoolExecutor(8) as threads:

        def start(session, statement):
            future = threads.submit(session.sqlstate, statement)
            query = f"SELECT pg_blocking_pids({session.info.backend_pid}) <> '{{}}'"
            wait_until(lambda: future.done() or watcher.value(query), "a lock wait")
            assert not future.done()
            return future

        yield start


@pytest.fixture(params=["rows", "columns"])
def table(request, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int) USING laser")
    db.execute("INSERT INTO t SELECT g, 0 FROM generate_series(1, 10) g")
    if request.param == "columns":
        db.execute("VACUUM t")
    assert db.value("SELECT layout FROM laser.row_groups('t')") == request.param


def test_lock_modes_conflict_as_on_heap(db, connect):
    db.twins("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    holder = connect()
    holds = [f"SELECT FROM {{}} FOR {mode}" for mode in MODES]
    holds += [
        "UPDATE {} SET n = 1",
        "UPDATE {} SET id = 2",
        "UPDATE {} SET id = id",
        "DELETE FROM {}",
    ]
    for hold, mode in itertools.product(holds, MODES):
        holder.execute(f"BEGIN; {hold.format('on_heap.t')}; {hold.format('t')}")
        heap, laser = (
            db.sqlstate(f"SELECT FROM {t} FOR {mode} NOWAIT") for t in ("on_heap.t", "t")
        )
        assert laser == heap, (hold, mode)
        holder.execute("ROLLBACK")


def test_concurrent_updates_of_one_row_both_count(db, table, connect, blocked):
    db.execute("BEGIN; UPDATE t SET n = n + 1 WHERE id = 1; UPDATE t SET n = n + 1 WHERE id = 1")
    connect().execute("UPDATE t SET n = 5 WHERE id = 2")
    second = blocked(connect(), "UPDATE t SET n = n + 10 WHERE id = 1")
    db.execute("COMMIT")
    assert second.result() is None
    assert db.rows("SELECT n FROM t WHERE id < 3 ORDER BY id") == [(12,), (5,)]


def test_skip_locked_skips_only_locked_rows(db, table, connect):
    db.execute("BEGIN; SELECT FROM t WHERE id <= 8 FOR UPDATE")
    assert connect().rows("SELECT id FROM t FOR UPDATE SKIP LOCKED") == [(9,), (10,)]


@pytest.mark.parametrize("lock_first", [True, False])
def test_a_key_share_lock_holds_on_later_versions(db, table, connect, lock_first):
    sharer = connect()
    steps = [
        (sharer, "BEGIN; SELECT FROM t WHERE id = 1 FOR KEY SHARE"),
        (db, "BEGIN; UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET n = 2 WHERE id = 1"),
    ]
    for session, statement in steps if lock_first else reversed(steps):
        session.execute(statement)
    db.execute("COMMIT")
    assert db.sqlstate("SELECT FROM t WHERE id = 1 FOR UPDATE NOWAIT") == "55P03"
    sharer.execute("COMMIT")
    db.execute("DELETE FROM t WHERE id = 1")


def test_a_deadlock_is_detected(db, table, connect, blocked):
    other = connect()
    other.execute("SET deadlock_timeout = '1min'; BEGIN; DELETE FROM t WHERE id = 2")
    db.execute("SET deadlock_timeout = 10; BEGIN; DELETE FROM t WHERE id = 1")
    waiting = blocked(other, "DELETE FROM t WHERE id = 1")
    assert db.sqlstate("DELETE FROM t WHERE id = 2") == "40P01"
    assert waiting.result() is None


@pytest.mark.parametrize("seqscan", ["on", "off"])
def test_serializable_refuses_write_skew(db, table, connect, seqscan):
    sessions = [db, connect()]
    for session in sessions:
        session.execute(f"SET enable_seqscan = {seqscan}; BEGIN ISOLATION LEVEL SERIALIZABLE")
        session.execute("SELECT sum(n) FROM t WHERE id IN (1, 2)")
    steps = [(sessions[i], f"DELETE FROM t WHERE id = {i + 1}") for i in (0, 1)]
    steps += [(session, "COMMIT") for session in sessions]
    assert "40001" in [session.sqlstate(statement) for session, statement in steps]


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize(
    ("constraint", "statement", "conflict"),
    [
        ("UNIQUE (id)", "INSERT INTO t VALUES (1400, -1)", "23505"),
        ("UNIQUE (id)", "INSERT INTO t VALUES (1400, -1) ON CONFLICT DO NOTHING", None),
        ("EXCLUDE USING hash (id WITH =)", "INSERT INTO t VALUES (1400, -1)", "23P01"),
    ],
)
def test_a_constraint_waits_for_another_sessions_buffered_row(
    db, connect, blocked, constraint, statement, conflict, end
):
    db.execute(f"CREATE TABLE t (id int, n int, {constraint}) USING laser")
    db.execute("SELECT pg_advisory_lock(1)")
    loader = connect()
    load = blocked(loader, f"BEGIN; {PAUSED_LOAD}")
    assert "reserved" in db.value("SELECT array_agg(layout) FROM laser.row_groups('t')")
    db.execute("VACUUM t")
    insert = blocked(connect(), statement)
    db.execute("SELECT pg_advisory_unlock(1)")
    assert load.result() is None
    loader.execute(end)
    assert insert.result() == (conflict if end == "COMMIT" else None)
    assert db.value("SELECT n FROM t WHERE id = 1400") == (1400 if end == "COMMIT" else -1)


def test_loads_interleave(db, table, connect, blocked):
    db.execute("SELECT pg_advisory_lock(1)")
    load = blocked(connect(), PAUSED_LOAD.replace("1600", "9000"))
    db.execute("INSERT INTO t SELECT g, g FROM generate_series(9001, 12000) g")
    db.execute("SELECT pg_advisory_unlock(1)")
    assert load.result() is None
    assert db.rows("SELECT id FROM t WHERE id = n ORDER BY id") == [
        (i,) for i in range(1001, 12001)
    ]


def test_a_concurrent_index_build_takes_in_late_rows(db, table, connect, blocked):
    db.execute("BEGIN; INSERT INTO t SELECT g, g FROM generate_series(11, 1000) g")
    build = blocked(connect(), "CREATE INDEX CONCURRENTLY by_n ON t (n)")
    db.execute("UPDATE t SET n = -1 WHERE id = 500; COMMIT")
    assert build.result() is None
    db.execute("SET enable_seqscan = off; SET laser.mode = off")
    query = "SELECT count(*) FROM t WHERE n <> 0 AND n > -5"
    assert "by_n" in db.explain(query)
    assert db.value(query) == 990


def test_bitmap_scans_reach_tids_past_the_file_also_in_a_recheck(db, connect, blocked):
    """The block numbers of these TIDs lie in a second segment, which the file does not have."""
    db.execute(
        """SET laser.mode = off; CREATE TABLE far () USING laser;
        INSERT INTO far SELECT FROM generate_series(1, 5800) a, generate_series(1, 5800) b;
        ALTER TABLE far ADD k int; INSERT INTO far SELECT generate_series(1, 3000)"""
    )
    db.execute("CREATE INDEX ON far (k) WHERE k > 0")
    db.execute("CREATE TABLE t USING laser AS SELECT 0 AS n, 0 AS above")
    other = connect()
    other.execute("SET laser.mode = off; SET enable_seqscan = off; SET enable_indexscan = off")
    update = "UPDATE t SET above = (SELECT count(k) FROM far WHERE k > 0 AND k > n)"
    assert "Bitmap Heap Scan" in other.explain(update)
    db.execute("BEGIN; UPDATE t SET n = 1000")
    waiting = blocked(other, update)
    db.execute("COMMIT")
    assert waiting.result() is None
    assert db.value("SELECT above FROM t") == 2000
