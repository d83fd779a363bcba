"""Measures small reads and writes with pgbench, on laser tables beside heap tables."""

import argparse
import re
import statistics
from collections.abc import Callable, Sequence

from bench.server import MEGABYTE, describe_machine, tuned_cluster
from harness.cluster import Cluster

METHODS = ["heap", "laser"]  # and the names of their databases
SINGLE_INSERTS = 20_000
ROUNDS = 5


def print_line(label: str, base: float, other: float) -> None:
    print(f"{label:<52}{base:>12.2f}{other:>12.2f}{other / base:>9.2f}x", flush=True)


class Pgbench:
    def __init__(self, cluster: Cluster, seconds: int) -> None:
        self.cluster = cluster
        self.duration = f"-T{seconds}"

    def rate(self, database: str, *options: str, script: str | None = None) -> float:
        source = ["-f-"] if script else []
        output = self.cluster.run("pgbench", "-n", *options, *source, database, input=script)
        return float(re.findall(r"tps = ([\d.]+)", output)[0])

    def compare(self, label: str, cases: Sequence[str], measure: Callable[[str], float]) -> None:
        """Alternates the two cases, so that a drift in the machine's speed meets both."""
        rounds = [[measure(case) for case in cases] for _ in range(ROUNDS)]
        print_line(label, *map(statistics.median, zip(*rounds, strict=True)))

    def overhead(self) -> None:
        def select_rate(libraries: str) -> float:
            self.cluster.psql(f"ALTER DATABASE heap SET session_preload_libraries = {libraries}")
            return self.rate("heap", "-S", self.duration)

        print(f"\n{'On heap tables':<52}{'not loaded':>12}{'loaded':>12}")
        self.compare("pgbench -S, per second", ["plpgsql", "laser"], select_rate)

    def inserts(self) -> None:
        def sizes() -> list[float]:
            query = "SELECT pg_table_size('trickle')"
            return [int(self.cluster.psql(query, method)) / MEGABYTE for method in METHODS]

        def insert_rate(method: str) -> float:
            self.cluster.psql("TRUNCATE trickle", method)
            insert = "\\set n random(1, 1000000)\nINSERT INTO trickle VALUES (:n, now(), 'a note')"
            return self.rate(method, f"-t{SINGLE_INSERTS}", script=insert)

        self.on_both("CREATE TABLE trickle (n int, at timestamptz, note text)")
        self.on_both("ALTER TABLE trickle SET (autovacuum_enabled = off)")
        print_line("One-row INSERTs, per second", *map(insert_rate, METHODS))
        print_line(f"Size after {SINGLE_INSERTS:,} of them, MiB", *sizes())
        self.on_both("VACUUM trickle")
        print_line("Size once vacuumed, MiB", *sizes())

    def transactions(self) -> None:
        self.compare(
            "Primary-key look-up, microseconds",
            METHODS,
            lambda method: 1e6 / self.rate(method, "-S", self.duration),
        )
        for durable in ("on", "off"):
            self.cluster.psql(f"ALTER ROLE CURRENT_USER SET synchronous_commit = {durable}")
            self.compare(
                f"TPC-B, 4 clients, synchronous_commit {durable}, per second",
                METHODS,
                lambda method: self.rate(method, "-c4", self.duration),
            )

    def on_both(self, statement: str) -> None:
        for method in METHODS:
            self.cluster.psql(statement, method)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=3, help="per run")
    options = parser.parse_args()

    with tuned_cluster("oltp") as cluster:
        print(f"pgbench at scale {options.scale}, with foreign keys, on {describe_machine()}")
        for method in METHODS:
            cluster.psql(f"CREATE DATABASE {method}")
            cluster.psql("CREATE EXTENSION laser", method)
            cluster.psql(
                f"ALTER DATABASE {method} SET default_table_access_method = {method}", method
            )
            cluster.run("pgbench", "-iq", f"-s{options.scale}", "--foreign-keys", method)
        cluster.psql("CHECKPOINT")
        pgbench = Pgbench(cluster, options.seconds)
        pgbench.overhead()
        print(f"\n{'':<52}{'heap':>12}{'laser':>12}")
        pgbench.inserts()
        pgbench.transactions()


if __name__ == "__main__":
    main()
