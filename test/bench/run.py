"""Times a suite's queries on each contender in turn, with equal threads, and checks the answers.

A time is the best of several runs, after one that warms the caches and measures memory.
"""

import argparse
import dataclasses
import json
import re
import statistics
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb

from bench import chart, events, star, tpcds, tpch
from bench.answers import Oracle, Verdict
from bench.contenders import Contender, DuckDB, Load, Postgres, QueryError, QueryTimeoutError
from bench.peers import ClickHouse, Hyper
from bench.report import Report
from bench.server import CORES, MEGABYTE, describe_machine, tuned_cluster
from bench.suite import Suite
from harness.cluster import LOCALE, Cluster
from harness.session import TextRow

SUITES = {
    "tpch": tpch.prepare,
    "tpcds": tpcds.prepare,
    "star": star.prepare,
    "events": events.prepare,
}
PEERS: dict[str, Callable[[Suite, int], Contender]] = {
    "duckdb": DuckDB,
    "hyper": Hyper,
    "clickhouse": ClickHouse,
}
VARIANTS = {
    "no-jit": {"laser.jit": "off"},
    "no-fusion": {"laser.fusion_scan": "off"},
    "no-filters": {"laser.runtime_filters": "off"},
    "no-simd": {"laser.simd": "baseline"},
    "one-thread": {"laser.threads": "1"},
    "no-vectors": {"laser.batch_rows": "1"},
    "256MB": {"laser.memory_limit": "256MB"},
}
CONTENDERS = ["laser", "heap", "heap+laser", "indexed", "indexed+laser", *PEERS, *VARIANTS]
SAMPLING_SECONDS = 0.002


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench OPTIONS=", description=__doc__)
    option = parser.add_argument
    option("--suite", choices=SUITES, default="tpch")
    option("--scale", type=float, default=1)
    option("-e", "--engines", nargs="+", choices=CONTENDERS, default=["laser", "heap", "duckdb"])
    option("-q", "--queries", nargs="+", type=int, help="default: all")
    option("-r", "--runs", type=int, default=3)
    option("--threads", type=int, default=CORES)
    option("--timeout", type=int, default=60, help="seconds per query in PostgreSQL")
    option("--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings for laser's runs")
    option("--locale", default=LOCALE, help="of the database, when it is created")
    option("--shared-buffers", metavar="SIZE", help="default: a quarter of the memory")
    option("--cold", action="store_true", help="also time each query with its data on disk only")
    option("--chart", type=Path, metavar="FILE.svg")
    option("--explain", action="store_true", help="print laser's EXPLAIN ANALYZE")
    option("--keep", action="store_true", help="reuse the loaded cluster, and leave it running")
    option("--reload", action="store_true", help="with --keep: load the laser tables again")
    return parser.parse_args()


@contextmanager
def watching_memory(pid: int, samples: list[float]) -> Iterator[None]:
    """Samples a process's private resident memory, in MiB."""
    done = threading.Event()

    def watch() -> None:
        try:
            while True:
                status = Path(f"/proc/{pid}/status").read_text()
                samples.extend(int(kb) / 1024 for kb in re.findall(r"RssAnon:\s*(\d+)", status))
                if done.wait(SAMPLING_SECONDS):
                    return
        except OSError:
            return  # The backend died, which its query reports.

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


class Benchmark:
    def __init__(self, cluster: Cluster, suite: Suite, options: argparse.Namespace) -> None:
        self.suite = suite
        self.options = options
        timeout = {"statement_timeout": f"{options.timeout}s"}
        chosen = dict(setting.split("=", 1) for setting in options.set)
        engine = timeout | {"laser.threads": str(options.threads)} | chosen
        stock = timeout | suite.stock_settings | {"laser.mode": "off"}
        self.stock = Postgres(cluster, suite, "heap", stock)
        everyone: dict[str, Callable[[], Contender]] = {
            "laser": partial(Postgres, cluster, suite, "laser", engine),
            "heap": lambda: self.stock,
            "heap+laser": partial(Postgres, cluster, suite, "heap", suite.stock_settings | engine),
            "indexed": partial(Postgres, cluster, suite, "indexed", stock),
            "indexed+laser": partial(
                Postgres, cluster, suite, "indexed", suite.stock_settings | engine
            ),
        }
        for name, peer in PEERS.items():
            everyone[name] = partial(peer, suite, options.threads)
        for name, change in VARIANTS.items():
            everyone[name] = partial(Postgres, cluster, suite, "laser", engine | change)
        self.contenders = {name: everyone[name]() for name in options.engines}
        self.first_runs: dict[str, list[float]] = defaultdict(list)
        self.oracle = Oracle(self.stock)
        self.memory: dict[str, list[float]] = defaultdict(list)
        self.failed = False

    def load(self, contender: Contender, again: bool = False) -> Load:
        record = self.suite.folder / f"load-{contender.storage}.json"
        if again or not record.exists():
            print(f"Loading the {contender.storage} tables", flush=True)
            record.unlink(missing_ok=True)
            record.write_text(json.dumps(dataclasses.asdict(contender.load())))
        return Load(**json.loads(record.read_text()))

    def remarks(self, contender: Contender, query: str, rows: Sequence[TextRow]) -> Iterator[str]:
        if not isinstance(contender, Postgres):
            # Its types and collation differ, and so does the text of its rows.
            expected = self.oracle.answer(query)
            if expected is not None and len(rows) != len(expected):
                yield f"{len(rows)} rows, not {len(expected)}"
            return
        verdict = self.oracle.judge(contender, query, rows)
        self.failed |= verdict is Verdict.WRONG
        if verdict is not Verdict.SAME:
            yield verdict.value
        if contender.settings.get("laser.mode") == "off":
            return
        try:
            with contender.session.settings(laser_mode="require"):
                contender.run(query)
        except QueryError as error:
            yield f"partly on the stock executor: {error}"
        if self.options.explain:
            print(contender.session.explain(query, "ANALYZE"))

    def measure(self, query: str) -> tuple[dict[str, float], str]:
        seconds = {}
        notes: list[str] = []
        for name, contender in self.contenders.items():
            try:
                with watching_memory(contender.process_id(), self.memory[name]):
                    first_run, rows = contender.run(query)
                self.first_runs[name].append(first_run * 1000)
                seconds[name] = min(contender.run(query)[0] for _ in range(self.options.runs))
                if contender is not self.stock:
                    notes += (f"{name}: {note}" for note in self.remarks(contender, query, rows))
            except QueryError as error:
                self.failed |= name not in PEERS and not isinstance(error, QueryTimeoutError)
                notes.append(f"{name}: {error}")
        return seconds, "; ".join(notes)

    def cold_time(self, contender: Contender, queries: Sequence[str]) -> float:
        times = []
        for query in queries:
            contender.empty_caches()
            with suppress(QueryError):  # The warm runs have reported it.
                times.append(contender.run(query)[0] * 1000)
        return statistics.geometric_mean(times)

    def run(self) -> None:
        self.load(self.stock)
        loads = {
            name: self.load(contender, again=self.options.reload and name == "laser")
            for name, contender in self.contenders.items()
        }
        title = f"{self.suite.title}, {self.options.threads} threads, on {describe_machine()}"
        print(f"\n{title}")
        server = self.stock.session.value("SHOW server_version").split()[0]
        laser = self.stock.session.value("SELECT laser.version()")
        print(f"{laser}, PostgreSQL {server}, DuckDB {duckdb.__version__}\n")

        report = Report(list(self.contenders))
        report.header()
        queries = {n: self.suite.queries[n] for n in self.options.queries or self.suite.queries}
        for number, query in queries.items():
            report.query(number, *self.measure(query))
        report.summary()
        firsts = {name: statistics.geometric_mean(runs) for name, runs in self.first_runs.items()}
        report.figures("first run", firsts, "geometric mean")
        if self.options.cold:
            texts = list(queries.values())
            colds = {name: self.cold_time(it, texts) for name, it in self.contenders.items()}
            report.figures("cold", colds, "geometric mean")
        report.figures("load, s", {name: load.seconds for name, load in loads.items()})
        report.figures("size, MiB", {name: load.size / MEGABYTE for name, load in loads.items()})
        peaks = {name: max(samples, default=0) for name, samples in self.memory.items()}
        report.figures("memory, MiB", peaks, "private peak of one process; DuckDB's has its cache")
        if self.options.chart:
            self.options.chart.write_text(chart.draw(title, list(self.contenders), report.lines))
        print("\nSome queries FAILED." if self.failed else "\nNo answer differs from heap's.")


def main() -> int:
    options = parse_options()
    name = f"{options.suite}-{options.scale:g}".replace(".", "_")
    cluster = tuned_cluster(name, options.threads)
    cluster.locale = options.locale
    if options.shared_buffers:
        cluster.settings["shared_buffers"] = options.shared_buffers
    if not options.keep:
        cluster.destroy()
    try:
        cluster.deploy()
        benchmark = Benchmark(
            cluster, SUITES[options.suite](options.scale, cluster.folder), options
        )
        benchmark.run()
    finally:
        if options.keep:
            print(f"The cluster is kept: test/cluster --name {name} psql (or: destroy)")
        else:
            cluster.destroy()
    return benchmark.failed


if __name__ == "__main__":
    sys.exit(main())
