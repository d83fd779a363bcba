"""However a query ends, it leaves no thread, pin or memory behind."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.cluster import wait_until
from harness.session import Session

ROWS = 200_000
KEYS = 4

# Builds a hash table, and would then find 10^10 pairs.
ENDLESS = "SELECT sum(a.n - b.n), max(b.pad) FROM t a JOIN t b USING (k)"
LATE_ERROR = f"SELECT pad, sum(1 / (n - {ROWS - 5})) FROM t GROUP BY pad"
KILOBYTES_OF_SLACK = 8192


@pytest.fixture(scope="module")
def watcher(module_db):
    module_db.execute("CREATE EXTENSION pg_buffercache")
    module_db.twins(
        f"CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT n, n % {KEYS} AS k,"
        f" md5(n::text) AS pad FROM generate_series(1, {ROWS}) n"
    )
    return module_db


@pytest.fixture
def victim(cluster, watcher):
    session = Session.open(cluster.conninfo(watcher.info.dbname))
    session.execute("SET laser.mode = require; SET laser.threads = 4; SET laser.jit = off")
    session.execute("SET statement_timeout = '60s'")
    yield session
    session.close()


def status(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def pins(watcher):
    with watcher.settings(laser_mode="off"):
        return watcher.value(
            "SELECT coalesce(sum(pinning_backends), 0) FROM pg_buffercache"
            " WHERE relfilenode = pg_relation_filenode('t')"
        )


def interrupt(watcher, victim, function):
    """Calls the function on the victim once its workers run, and returns the victim's error."""
    pid = victim.info.backend_pid
    with ThreadPoolExecutor() as background:
        outcome = background.submit(victim.sqlstate, ENDLESS)
        wait_until(lambda: outcome.done() or status(pid, "Threads") > 1, "the workers run")
        watcher.execute(f"SELECT {function}({pid})")
        return outcome.result()


def cancel(watcher, victim):
    assert interrupt(watcher, victim, "pg_cancel_backend") == "57014"


def time_out(watcher, victim):
    assert victim.sqlstate(f"SET LOCAL statement_timeout = 40; {ENDLESS}") == "57014"


def fail(watcher, victim):
    assert victim.sqlstate(LATE_ERROR) == "22012"


def fail_in_subtransaction(watcher, victim):
    victim.execute(
        f"DO $$ BEGIN PERFORM FROM ({LATE_ERROR}) q WHERE sum IS NULL; ASSERT false;"
        " EXCEPTION WHEN division_by_zero THEN END $$"
    )


def exceed_memory_limit(watcher, victim):
    query = "SELECT string_agg(pad || pad || pad, '') FROM t"
    assert victim.sqlstate(f"SET LOCAL laser.memory_limit = '1MB'; {query}") == "53200"


def abandon_cursor(watcher, victim):
    with victim.transaction(force_rollback=True):
        victim.execute("DECLARE c NO SCROLL CURSOR FOR SELECT * FROM t a JOIN t b USING (n)")
        assert len(victim.rows("FETCH 10 FROM c")) == 10


@pytest.mark.parametrize(
    "ending", [cancel, time_out, fail, fail_in_subtransaction, exceed_memory_limit, abandon_cursor]
)
def test_the_connection_is_clean_afterwards(watcher, victim, ending):
    pid = victim.info.backend_pid
    memory = []
    for _ in range(6):
        ending(watcher, victim)
        assert pins(watcher) == 0
        wait_until(lambda: status(pid, "Threads") == 1, "the workers have ended")
        memory.append(status(pid, "RssAnon"))
    assert max(memory) - memory[0] < KILOBYTES_OF_SLACK
    assert victim.value("SELECT count(*) FROM t") == ROWS


def test_workers_are_parked_before_an_error_reuses_the_stack(cluster, watcher):
    """A backend's first error goes deepest, so each round takes a new one."""
    for _ in range(15):
        with Session.open(cluster.conninfo(watcher.info.dbname)) as session:
            session.execute("SET laser.mode = require; SET laser.threads = 8; SET laser.jit = off")
            time_out(watcher, session)


def test_terminating_ends_only_that_backend(watcher, victim):
    pid = victim.info.backend_pid
    assert interrupt(watcher, victim, "pg_terminate_backend") == "57P01"
    wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the backend has gone")
    assert pins(watcher) == 0


@pytest.mark.parametrize(
    ("query", "sqlstate"),
    [
        ("SELECT sum(n * n) FROM t", "22003"),
        ("SELECT max(n::bigint * n * n * n) FROM t", "22003"),
        ("SELECT min(n::smallint) FROM t", "22003"),
        ("SELECT sum(n::numeric(7, 2)) FROM t", "22003"),
        ("SELECT sum(n / k) FROM t", "22012"),
        ("SELECT sum(n::numeric / k) FROM t", "22012"),
        ("SELECT count(*) FROM t WHERE n::float8 / k > 1", "22012"),
    ],
)
@pytest.mark.parametrize("jit", ["off", "always"])
def test_arithmetic_errors_have_the_stock_sqlstate(watcher, query, sqlstate, jit):
    assert watcher.same_error(query, laser_jit=jit) == sqlstate
