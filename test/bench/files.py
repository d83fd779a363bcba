"""Times TPC-H over files that DuckDB wrote, beside DuckDB on the same files, and their import.

The answers are compared with those from laser tables that were loaded from the CSV files.
"""

import argparse
import sys
import time

import duckdb
import pyarrow.orc  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from bench import tpch
from bench.contenders import Postgres
from bench.report import Report
from bench.server import CORES, describe_machine, tuned_cluster
from bench.suite import Suite

RUNS = 3


def write_files(suite: Suite, peer: duckdb.DuckDBPyConnection) -> None:
    for table, columns in suite.tables.items():
        path = suite.csv(table).with_suffix(".parquet")
        peer.execute(f"CREATE TABLE staged ({columns})")
        peer.execute("COPY staged FROM ? (HEADER)", [str(suite.csv(table))])
        peer.table("staged").write_parquet(str(path))
        peer.execute("DROP TABLE staged")
        peer.read_parquet(str(path)).create_view(table)
        pyarrow.orc.write_table(pyarrow.parquet.read_table(path), path.with_suffix(".orc"))


def attach_files(laser: Postgres, extension: str) -> None:
    laser.session.execute(f"CREATE SCHEMA {extension}")
    for table, columns in laser.suite.tables.items():
        path = str(laser.suite.csv(table).with_suffix(f".{extension}")).replace("'", "''")
        laser.session.execute(f"""CREATE FOREIGN TABLE {extension}.{table} ({columns})
            SERVER laser_files OPTIONS (path '{path}')""")


def time_peer(peer: duckdb.DuckDBPyConnection, query: str) -> float:
    start = time.perf_counter()
    peer.execute(query).fetchall()
    return time.perf_counter() - start


def compare_queries(laser: Postgres, peer: duckdb.DuckDBPyConnection) -> bool:
    report = Report(["parquet", "orc", "duckdb"])
    all_right = True
    report.header()
    for number, query in laser.suite.queries.items():
        _, expected = laser.run(query)
        seconds = {"duckdb": min(time_peer(peer, query) for _ in range(RUNS))}
        wrong = []
        for extension in ("parquet", "orc"):
            with laser.session.settings(search_path=extension, laser_mode="require"):
                runs = [laser.run(query) for _ in range(RUNS)]
            seconds[extension] = min(taken for taken, _ in runs)
            wrong += [f"{extension}: WRONG"] if runs[0][1] != expected else []
        report.query(number, seconds, "; ".join(wrong))
        all_right &= not wrong
    report.summary()
    return all_right


def main() -> int:
    parser = argparse.ArgumentParser("make bench SUITE=files OPTIONS=", description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    peer = duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})
    with tuned_cluster("files") as cluster:
        suite = tpch.prepare(options.scale, cluster.folder)
        laser = Postgres(cluster, suite, "laser", {})
        write_files(suite, peer)
        from_csv = laser.load().seconds
        for extension in ("parquet", "orc"):
            attach_files(laser, extension)
        print(f"{suite.title} over files, {CORES} threads, on {describe_machine()}\n")
        all_right = compare_queries(laser, peer)
        start = time.perf_counter()
        for table in suite.tables:
            laser.session.execute(f"TRUNCATE {table}; INSERT INTO {table} TABLE parquet.{table}")
        print(
            f"Import: {time.perf_counter() - start:.2f} s from Parquet, {from_csv:.2f} s from CSV"
        )
    return not all_right


if __name__ == "__main__":
    sys.exit(main())
