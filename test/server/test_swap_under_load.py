"""Connections notice nothing while the cluster swaps engines under them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster, wait_until
from harness.session import Session

SWAPS = 50
CLIENTS = 8
ROWS = 20_000
TOTALS = f"SELECT count(*), sum(balance) FROM accounts WHERE id <= {ROWS}"
PAIRS = f"""SELECT count(*), sum(a.balance + b.balance) FROM accounts a
    JOIN accounts b ON b.id = a.id + 1 WHERE a.id % 2 = 1 AND a.id < {ROWS}"""


def read(session, client):
    assert session.rows("EXECUTE totals") == [(ROWS, 0)]
    assert session.rows(PAIRS) == [(ROWS // 2, 0)]


def write(session, client):
    """Keeps the totals: moves an amount between two rows, and adds and removes another."""
    with session.transaction():
        session.execute(
            "UPDATE accounts SET balance = balance + id - %s WHERE id IN (%s, %s)",
            [client * 10 + 2, client * 10 + 1, client * 10 + 3],
        )
        session.execute("INSERT INTO accounts VALUES (%s, 0)", [ROWS + 1 + client])
        assert session.execute("DELETE FROM accounts WHERE id > %s", [ROWS]).rowcount == 1


def page_through_cursor(session, client):
    with session.transaction():
        session.execute("DECLARE c CURSOR FOR SELECT id FROM accounts ORDER BY -id")
        for page in range(4):
            assert session.rows("FETCH 1 FROM c") == [(ROWS - page * 1000,)]
            session.execute("MOVE 999 IN c")


def page_through_held_cursor(session, client):
    session.execute("DECLARE h CURSOR WITH HOLD FOR SELECT count(*) FROM accounts GROUP BY id % 2")
    assert session.rows("FETCH h") == session.rows("FETCH h") == [(ROWS // 2,)]
    session.execute("CLOSE h")


WORKLOADS = [read, write, page_through_cursor, page_through_held_cursor]


def test_fifty_swaps_give_no_error_wrong_answer_or_dropped_connection():
    with Cluster(f"load-{os.getpid()}", {"laser.mode": "always", "laser.jit": "always"}) as cluster:
        cluster.installation.make("install", "LASER_BUILD=blue")
        cluster.installation.make("install", "LASER_BUILD=green", "LLVM_CONFIG=none", "ARROW=none")
        cluster.psql(
            f"CREATE TABLE accounts USING laser AS SELECT id, 0 AS balance"
            f" FROM generate_series(1, {ROWS}) id; CREATE UNIQUE INDEX ON accounts (id)"
        )
        postmaster = cluster.postmaster()
        seen = [None] * CLIENTS
        done = threading.Event()

        def work(client):
            with Session.open(cluster.conninfo()) as session:
                session.execute(f"PREPARE totals AS {TOTALS}")
                while not done.is_set():
                    version = session.value("SELECT laser.version()")
                    WORKLOADS[client % len(WORKLOADS)](session, client)
                    seen[client] = version

        with ThreadPoolExecutor(CLIENTS) as pool, Session.open(cluster.conninfo()) as admin:
            clients = [pool.submit(work, client) for client in range(CLIENTS)]
            try:
                for swap in range(SWAPS):
                    version = admin.value("SELECT laser.reload(%s)", [("blue", "green")[swap % 2]])
                    wait_until(
                        lambda v=version: set(seen) == {v} or any(c.done() for c in clients),
                        "every client has worked on the new engine",
                    )
            finally:
                done.set()
            for client in clients:
                client.result()
        assert cluster.postmaster() == postmaster
        assert int(cluster.psql("SELECT queries FROM laser.stat_engine WHERE routed")) > SWAPS
