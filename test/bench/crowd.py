"""Runs TPC-H from more and more connections, and watches throughput, threads and memory."""

import argparse
import contextlib
import re
import statistics
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from bench import tpch
from bench.contenders import Postgres
from bench.server import describe_machine, tuned_cluster

SAMPLING_SECONDS = 0.25
BRIEF_SECONDS = 30


def threads(pids: list[int]) -> set[Path]:
    found: set[Path] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            found.update(it for it in Path(f"/proc/{pid}/task").iterdir() if it.name != str(pid))
    return found


def usage(pids: list[int]) -> tuple[int, float]:
    """The worker threads of these backends, and their private memory in MiB."""
    # Threads come and go during a pass. Those that two passes see have existed together.
    workers = len(threads(pids) & threads(pids))
    kilobytes = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{pid}/status").read_text()
            kilobytes += int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
    return workers, kilobytes / 1024


def measure(laser: Postgres, script: Path, clients: int, seconds: int) -> None:
    backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'"
    arguments = ["-n", f"-c{clients}", f"-T{seconds}", "-f", str(script), "postgres"]
    samples = []
    with ThreadPoolExecutor() as background:
        run = background.submit(laser.cluster.run, "pgbench", *arguments)
        while wait([run], SAMPLING_SECONDS).not_done:
            samples.append(usage([pid for (pid,) in laser.session.rows(backends)]))
    rate = float(re.findall(r"tps = ([\d.]+)", run.result())[0]) * len(laser.suite.queries)
    workers, memory = zip(*samples, strict=True)
    halves = memory[: len(memory) // 2], memory[len(memory) // 2 :]
    early, late = map(statistics.median, halves)
    print(f"{clients:>11}{rate:>12.1f}{max(workers):>14}{early:>17.0f}{late:>18.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    parser.add_argument("--seconds", type=int, default=600, help="with the most connections")
    options = parser.parse_args()

    with tuned_cluster("crowd") as cluster:
        suite = tpch.prepare(options.scale, cluster.folder)
        laser = Postgres(cluster, suite, "laser", {})
        laser.load()
        laser.session.execute("VACUUM ANALYZE")  # Or autovacuum would, during one of the runs.
        script = cluster.folder / "all.sql"
        script.write_text("".join(f"{query};\n" for query in suite.queries.values()))
        cap = laser.session.value("SHOW laser.max_threads")
        print(f"{suite.title}, laser.max_threads = {cap}, on {describe_machine()}\n")
        print("connections   queries/s  most workers  MiB, first half  MiB, second half")
        for clients in options.clients:
            is_most = clients == max(options.clients)
            measure(laser, script, clients, options.seconds if is_most else BRIEF_SECONDS)


if __name__ == "__main__":
    main()
