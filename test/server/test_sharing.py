"""What an administrator can see of the engine, and how they bound it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.cluster import wait_until
from harness.session import Session

TABLE = "CREATE TABLE t AS SELECT n, n % 4 AS k FROM generate_series(1, 200000) n"
ENDLESS = "SELECT sum(a.n - b.n) FROM t a JOIN t b USING (k)"
QUICK = "SELECT k, sum(n) FROM t GROUP BY k"


@contextlib.contextmanager
def running_endlessly(session):
    with ThreadPoolExecutor() as background:
        outcome = background.submit(session.sqlstate, f"SET laser.mode = require; {ENDLESS}")
        try:
            yield session.info.backend_pid
        finally:
            wait_until(lambda: outcome.done() or session.cancel(), "the query is cancelled")
        assert outcome.result() == "57014"


def workers_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return len([*Path(f"/proc/{pid}/task").iterdir()]) - 1
    return 0


def test_max_threads_caps_the_workers_of_all_connections(new_cluster):
    cluster = new_cluster(**{"laser.max_threads": "2", "laser.threads": "8", "laser.jit": "off"})
    first, second = Session.open(cluster.conninfo()), Session.open(cluster.conninfo())
    first.twins(TABLE)
    with running_endlessly(first) as pid:
        wait_until(lambda: workers_of(pid) == 2, "the first query has both workers")
        second.same(QUICK)
        assert [workers_of(pid), workers_of(second.info.backend_pid)] == [2, 0]
    wait_until(lambda: workers_of(pid) == 0, "the idle connection has given them back")
    with running_endlessly(second) as pid:
        wait_until(lambda: workers_of(pid) == 2, "the second query has both workers")


def test_the_compiler_takes_no_thread_beyond_the_cap(new_cluster):
    session = Session.open(new_cluster(**{"laser.max_threads": "0"}).conninfo())
    session.twins(TABLE)
    pid, most = session.info.backend_pid, 0
    with ThreadPoolExecutor() as background:
        query = background.submit(session.same, QUICK, laser_jit="always")
        while not query.done():
            most = max(most, workers_of(pid))
    assert query.result() and most == 0


def test_a_backend_that_is_terminated_gives_its_threads_back(new_cluster):
    cluster = new_cluster(**{"laser.max_threads": "2", "laser.threads": "8", "laser.jit": "off"})
    admin = Session.open(cluster.conninfo())
    admin.twins(TABLE)
    with ThreadPoolExecutor() as background:
        for victim in [Session.open(cluster.conninfo()) for _ in range(3)]:
            pid = victim.info.backend_pid
            outcome = background.submit(victim.sqlstate, f"SET laser.mode = require; {ENDLESS}")
            try:
                wait_until(lambda pid=pid: workers_of(pid) == 2, "it has both workers", 20)
            finally:
                admin.execute(f"SELECT pg_terminate_backend({pid})")
            assert outcome.result() == "57P01"
            wait_until(lambda pid=pid: workers_of(pid) == 0, "the workers have ended")


def test_an_idle_connection_holds_no_query_memory(db):
    db.twins(TABLE)
    db.execute(f"SET laser.mode = require; SET laser.jit = off; {QUICK}")
    before = db.private_kilobytes()
    large = "SELECT count(*) FROM (SELECT DISTINCT repeat(n::text, 40) AS s FROM t) d"
    db.execute(large)
    assert db.sqlstate(f"{large} HAVING 1 / (count(*) - 200000) > 0") == "22012"
    assert db.private_kilobytes() < before + 4096


def test_stat_engine_counts_routed_and_declined_queries(db):
    def counts():
        with db.settings(laser_mode="off"):
            return dict(db.rows("SELECT routed, sum(queries) FROM laser.stat_engine GROUP BY 1"))

    db.twins(TABLE)
    before = counts()
    db.execute(f"SET laser.mode = always; {QUICK}; {QUICK}; EXPLAIN {QUICK}")
    db.execute(f"SET laser.mode = auto; SET laser.min_cost = 1e9; {QUICK}; SET laser.mode = off")
    after = counts()
    assert after[True] - before[True] == 2
    assert after[False] > before.get(False, 0)


def test_progress_shows_a_running_query_to_those_who_may_see_it(db, connect):
    db.twins(TABLE)
    stranger = connect()
    stranger.execute("SET ROLE pg_signal_backend")
    with running_endlessly(connect()) as pid:
        query = f"SELECT FROM laser.progress WHERE pid = {pid} AND rows_scanned >= 200000"
        wait_until(lambda: db.rows(query), "the build side has been scanned")
        assert stranger.rows(query) == []
    assert db.rows(f"SELECT FROM laser.progress WHERE pid = {pid}") == []


def test_progress_shows_a_query_that_waits_and_forgets_it_when_it_fails(db, connect):
    db.twins(TABLE)
    db.execute("SELECT pg_advisory_lock(1)")
    waiter = connect()
    waiter.execute("SET laser.mode = always; BEGIN; SAVEPOINT s")
    progress = f"SELECT rows_to_scan FROM laser.progress WHERE pid = {waiter.info.backend_pid}"
    with ThreadPoolExecutor() as background:
        query = "SELECT (SELECT count(pg_advisory_lock(1)) FROM t WHERE k = 1)"
        outcome = background.submit(waiter.sqlstate, query)
        try:
            wait_until(lambda: db.rows(progress) == [(200000,)], "the query is shown", 20)
        finally:
            wait_until(lambda: outcome.done() or waiter.cancel(), "the query is cancelled")
    assert db.rows(progress) == []


def test_table_statistics_count_what_they_count_for_heap_tables(db):
    counted = """SELECT seq_scan, seq_tup_read, n_tup_ins, n_tup_upd, n_tup_del, n_live_tup
        FROM pg_stat_user_tables WHERE relname = 't'"""
    db.execute("SET max_parallel_workers_per_gather = 0")
    db.twins(f"{TABLE}; DELETE FROM t WHERE n < 10; UPDATE t SET k = 0 WHERE n < 30")
    db.same("SELECT sum(n) FROM t WHERE k = 1")
    db.execute("SELECT pg_stat_force_next_flush()")
    heap, laser = db.rows(counted)
    assert laser == heap


@pytest.mark.parametrize(
    "libraries", ["laser,pg_stat_statements,auto_explain", "auto_explain,pg_stat_statements,laser"]
)
def test_other_hooks_work_in_either_load_order(new_cluster, libraries):
    cluster = new_cluster(shared_preload_libraries=libraries)
    session = Session.open(cluster.conninfo())
    session.execute("CREATE EXTENSION pg_stat_statements")
    session.twins(TABLE)
    session.execute("SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on")
    session.execute(f"SET laser.mode = always; {QUICK}")
    statistics = "SELECT calls, rows FROM pg_stat_statements WHERE query = %s"
    assert session.rows(statistics, [QUICK]) == [(1, 4)]
    assert "Custom Scan (Laser)" in cluster.log.read_text()


def test_a_laser_table_loads_the_library_in_time_for_its_first_query(cluster, database, db):
    db.twins(TABLE)
    query = "SET laser.mode = require; EXPLAIN SELECT sum(n) FROM on_laser.t"
    assert "Custom Scan (Laser)" in cluster.psql(query, database)


def test_privileges_and_row_security_hold_in_the_engine(db, database):
    db.twins(
        f"""{TABLE};
        ALTER TABLE t ADD secret int DEFAULT 1;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON t USING (k <> 0);
        GRANT SELECT (n, k) ON t TO PUBLIC;
        CREATE VIEW barrier WITH (security_barrier) AS SELECT k FROM t WHERE k > 1;
        GRANT SELECT ON barrier TO PUBLIC;
        CREATE TABLE closed AS SELECT 1 AS n"""
    )
    db.execute("GRANT USAGE ON SCHEMA on_heap, on_laser TO PUBLIC; SET ROLE pg_signal_backend")
    assert db.same("SELECT count(*), min(k) FROM t WHERE 1 / k >= 0") == [("150000", "1")]
    assert db.same("SELECT count(*) FROM barrier WHERE 5 / (k - 1) > 0") == [("100000",)]
    assert db.same_error("SELECT max(secret) FROM t") == "42501"
    assert db.same_error("SELECT count(*) FROM closed") == "42501"
