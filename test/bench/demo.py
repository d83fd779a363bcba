"""Runs TPC-H through psql on laser tables and on indexed heap tables, and compares them."""

import argparse
import sys

from bench import tpch
from bench.contenders import Psql, QueryError
from bench.report import Report
from bench.server import MEGABYTE, tuned_cluster

FAREWELL = """
The server is still running. To explore:

    test/cluster --name demo psql
    \\i {queries}/3.sql
    EXPLAIN ANALYZE SELECT l_shipmode, sum(l_quantity) FROM lineitem GROUP BY 1;
    SET search_path = on_heap;  -- the heap tables; the laser tables are in on_laser
    SET laser.mode = off;       -- the stock executor

To stop it and remove its data: test/cluster --name demo destroy"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale

    print("Starting a throwaway cluster", flush=True)
    cluster = tuned_cluster("demo")
    cluster.destroy()
    cluster.deploy()
    print(f"Generating TPC-H at scale factor {scale:g}", flush=True)
    suite = tpch.prepare(scale, cluster.folder)
    contenders = {
        "laser": Psql(cluster, suite, "laser", {"laser.mode": "require"}),
        "heap": Psql(cluster, suite, "heap", {"laser.mode": "off"}),
    }
    for name, indexes in (("laser", "no indexes"), ("heap", "then indexing them")):
        print(f"Loading {name} tables, {indexes}: ", end="", flush=True)
        load = contenders[name].load()
        print(f"COPY took {load.seconds:.1f} s, for {load.size / MEGABYTE:.0f} MiB", flush=True)

    print()
    report = Report(list(contenders))
    report.header()
    same = 0
    for number, query in suite.queries.items():
        try:
            results = {name: contender.run(query) for name, contender in contenders.items()}
        except QueryError as error:
            report.query(number, {}, str(error))
            continue
        agree = results["laser"][1] == results["heap"][1]
        same += agree
        times = {name: seconds for name, (seconds, _) in results.items()}
        report.query(number, times, "same answer" if agree else "DIFFERENT ANSWER")
    report.summary()
    print(f"\n{same} of {len(suite.queries)} answers are those of the heap tables, byte for byte.")
    print(FAREWELL.format(queries=cluster.folder / "tpch-queries"))
    return same != len(suite.queries)


if __name__ == "__main__":
    sys.exit(main())
