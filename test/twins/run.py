"""Writes to a laser table and a heap twin from several sessions, and kills the server meanwhile.

The tables must agree under every snapshot: by scan, by index and through the engine, before and
after each crash, and on a standby. The seed fixes each session's choices, but not their timing.
"""

import argparse
import logging
import os
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psycopg

from harness.backup import await_replay, standby_of
from harness.cluster import Cluster, wait_until
from harness.session import Session
from twins.workload import LASER, SCHEMA, Actor, check_snapshot, ignoring_conflicts

SETTINGS = {
    "autovacuum_naptime": "1s",
    "deadlock_timeout": "20ms",
    "max_parallel_workers_per_gather": "0",
    "max_standby_streaming_delay": "100ms",
    "max_wal_size": "256MB",
    "shared_buffers": "16MB",
    "statement_timeout": "60s",
    "wal_keep_size": "1GB",
}
WRITERS = 3
READY = "ready to accept connections"


def freeze(pid: int) -> bool:
    """Stops a process, so that it cannot end by itself. False if it has already."""
    stat = Path(f"/proc/{pid}/stat")

    def state() -> str:
        return stat.read_text().rpartition(")")[2].split()[0]

    try:
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: state() in "TZ", "the backend has stopped")
        return state() == "T"
    except (ProcessLookupError, FileNotFoundError):
        return False


class Trial:
    def __init__(self, primary: Cluster, standby: Cluster, seed: int) -> None:
        self.primary = primary
        self.standby = standby
        self.seed = seed
        self.random = random.Random(seed)
        self.stopping = threading.Event()
        self.steps: Counter[str] = Counter()
        self.backends_killed = 0

    def play(self, cluster: Cluster, step: Callable[[Actor], None], seed: str) -> None:
        """A standby may end a session over a recovery conflict; then it starts again."""
        while not self.stopping.is_set():
            try:
                with closing(Session.open(cluster.conninfo())) as session:
                    actor = Actor(session, seed)
                    while not session.closed and not self.stopping.is_set():
                        with ignoring_conflicts():
                            step(actor)
                            self.steps[step.__name__] += 1
            except psycopg.OperationalError:
                if not self.stopping.is_set() and cluster is self.primary:
                    raise

    def kill_a_backend(self) -> None:
        """The postmaster then ends the other backends, and recovers."""
        starts = self.primary.log.read_text(errors="replace").count(READY)
        with closing(Session.open(self.primary.conninfo())) as session:
            pids = session.rows("SELECT pid FROM pg_stat_activity WHERE datname IS NOT NULL")
            self.random.shuffle(pids)
            victim = next(pid for (pid,) in pids if freeze(pid))
            self.stopping.set()
            os.kill(victim, signal.SIGKILL)
        self.backends_killed += 1
        wait_until(
            lambda: self.primary.log.read_text(errors="replace").count(READY) > starts,
            "the server has recovered",
        )

    def kill_a_server(self, cluster: Cluster) -> None:
        self.stopping.set()
        cluster.crash()
        cluster.start()

    def crash(self) -> None:
        choice = self.random.random()
        if choice < 0.3:
            self.kill_a_backend()
            return
        self.kill_a_server(self.primary)
        if choice < 0.5:
            self.kill_a_server(self.standby)

    def settle_prepared_transactions(self) -> None:
        for name in self.primary.psql("SELECT gid FROM pg_prepared_xacts").split():
            self.primary.psql(f"{self.random.choice(['COMMIT', 'ROLLBACK'])} PREPARED '{name}'")

    def drop_unfinished_indexes(self) -> None:
        unfinished = "SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid"
        for name in self.primary.psql(unfinished).split():
            self.primary.psql(f"DROP INDEX {name}")

    def check(self) -> None:
        self.settle_prepared_transactions()
        self.drop_unfinished_indexes()
        await_replay(self.standby, self.primary)
        for cluster in (self.primary, self.standby):
            with Session.open(cluster.conninfo()) as session, ignoring_conflicts():
                check_snapshot(session)
                damage = session.rows(f"SELECT laser.verify('{LASER}')")
                assert not damage, damage
                self.steps["check of standby" if cluster is self.standby else "check"] += 1
        logs = "".join(
            each.log.read_text(errors="replace") for each in (self.primary, self.standby)
        )
        assert logs.count("terminated by signal") == self.backends_killed, logs[-3000:]

    def run_round(self, number: int, seconds: float) -> None:
        roles = [(self.primary, Actor.write)] * WRITERS
        roles += [(self.primary, Actor.maintain), (self.primary, Actor.read)]
        roles += [(self.standby, Actor.read)]
        self.stopping.clear()
        with ThreadPoolExecutor(len(roles)) as pool:
            players = [
                pool.submit(self.play, cluster, step, f"{self.seed} {number} {index}")
                for index, (cluster, step) in enumerate(roles)
            ]
            try:
                failed, _ = wait(players, seconds * self.random.uniform(0.3, 1.7), FIRST_EXCEPTION)
                if not failed:
                    self.crash()
            finally:
                self.stopping.set()
            for player in players:
                player.result()
        self.check()


def run(primary: Cluster, crashes: int, seconds: float, seed: int) -> Counter[str]:
    """Returns how many steps of each kind were completed."""
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # It warns of each lost connection.
    primary.psql(SCHEMA)
    with standby_of(primary, {"hot_standby_feedback": "off" if seed % 2 else "on"}) as standby:
        trial = Trial(primary, standby, seed)
        for number in range(1, crashes + 1):
            trial.run_round(number, seconds)
            print(f"{time.strftime('%X')} crash {number}: {dict(trial.steps)}", flush=True)
    return trial.steps


def main() -> None:
    parser = argparse.ArgumentParser("make test-crashes OPTIONS=", description=__doc__)
    parser.add_argument("--crashes", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=2, help="between crashes, on average")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    primary = Cluster("twins", SETTINGS)
    primary.destroy()
    try:
        primary.deploy()
        run(primary, options.crashes, options.seconds, options.seed)
    except Exception:
        print("The cluster is kept: test/cluster --name twins log (or: start, destroy)")
        raise
    finally:
        primary.stop("immediate")
    primary.destroy()


if __name__ == "__main__":
    main()
