"""Times TPC-H over files that DuckDB wrote, beside DuckDB on the same files, and their import.

The answers are compared with those of heap tables on the stock executor. The files are also read
over S3 if "make test-s3" has installed the server.
"""

import argparse
import contextlib
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow.orc  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from bench import tpch
from bench.answers import Oracle, Verdict
from bench.contenders import Postgres
from bench.report import Report
from bench.server import CORES, describe_machine, tuned_cluster
from bench.suite import Suite
from harness import object_store
from harness.installation import sandbox
from harness.session import TextRow

# As in bench.run, whose answers are filed under their settings.
STOCK_SETTINGS = {"statement_timeout": "60s", "laser.mode": "off"}


class LoadedOnDemand(Postgres):
    is_loaded = False

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        if not self.is_loaded:
            self.load()
            self.is_loaded = True
        return super().run(query)


def borrow(kept: Path, folder: Path) -> None:
    """Spares generating the CSV files and computing the heap answers again."""
    folder.mkdir()
    for file in kept.glob("*.csv"):
        (folder / file.name).symlink_to(file.resolve())
    for file in kept.glob("answer-*.json"):
        shutil.copy(file, folder)


def write_files(suite: Suite, peer: duckdb.DuckDBPyConnection) -> None:
    for table, columns in suite.tables.items():
        path = suite.csv(table).with_suffix(".parquet")
        peer.execute(f"CREATE TABLE staged ({columns})")
        peer.execute("COPY staged FROM ? (HEADER)", [str(suite.csv(table))])
        peer.table("staged").write_parquet(str(path))
        peer.execute("DROP TABLE staged")
        peer.read_parquet(str(path)).create_view(table)
        pyarrow.orc.write_table(pyarrow.parquet.read_table(path), path.with_suffix(".orc"))


def upload_files(suite: Suite, port: int) -> None:
    store = object_store.client(port)
    for path in suite.folder.glob("*.parquet"):
        with store.open_output_stream(f"{object_store.BUCKET}/{path.name}") as stream:
            stream.write(path.read_bytes())


def attach_files(laser: Postgres, schema: str, pattern: str, server: str = "laser_files") -> None:
    laser.session.execute(f"CREATE SCHEMA {schema}")
    for table, columns in laser.suite.tables.items():
        path = pattern.replace("*", table).replace("'", "''")
        laser.session.execute(f"""CREATE FOREIGN TABLE {schema}.{table} ({columns})
            SERVER {server} OPTIONS (path '{path}')""")


def time_peer(peer: duckdb.DuckDBPyConnection, query: str) -> float:
    start = time.perf_counter()
    peer.execute(query).fetchall()
    return time.perf_counter() - start


def compare_queries(
    laser: Postgres, peer: duckdb.DuckDBPyConnection, schemas: list[str], runs: int
) -> bool:
    oracle = Oracle(LoadedOnDemand(laser.cluster, laser.suite, "heap", STOCK_SETTINGS))
    report = Report(["duckdb", *schemas])
    all_right = True
    report.header()
    for number, query in laser.suite.queries.items():
        seconds = {"duckdb": min(time_peer(peer, query) for _ in range(runs))}
        notes = []
        for schema in schemas:
            with laser.session.settings(search_path=schema, laser_mode="require"):
                results = [laser.run(query) for _ in range(runs if schema == "parquet" else 1)]
                verdict = oracle.judge(laser, query, results[0][1])
            seconds[schema] = min(taken for taken, _ in results)
            notes += [f"{schema}: {verdict.value}"] if verdict is not Verdict.SAME else []
            all_right &= verdict is not Verdict.WRONG
        report.query(number, seconds, "; ".join(notes))
    report.summary()
    print("\nNo answer differs from heap's." if all_right else "\nSome answers are WRONG.")
    return all_right


def compare_imports(laser: Postgres) -> None:
    from_csv = laser.load().seconds
    laser.session.execute(f"TRUNCATE {', '.join(laser.suite.tables)}; CHECKPOINT")
    start = time.perf_counter()
    for table in laser.suite.tables:
        laser.session.execute(f"INSERT INTO {table} TABLE parquet.{table}")
    taken = time.perf_counter() - start
    print(f"Import: {taken:.2f} s from Parquet, {from_csv:.2f} s from CSV: {from_csv / taken:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser("make bench SUITE=files OPTIONS=", description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("-r", "--runs", type=int, default=3, help="of Parquet; the others run once")
    parser.add_argument(
        "--kept", type=Path, help="the CSV files and answers; default: those of 'bench --keep'"
    )
    options = parser.parse_args()
    kept = options.kept or sandbox() / f"tpch-{options.scale:g}".replace(".", "_") / "tpch"
    peer = duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})
    peer.execute("SET enable_progress_bar = false")
    with tuned_cluster("files") as cluster, contextlib.ExitStack() as servers:
        if kept.exists():
            borrow(kept, cluster.folder / "tpch")
        suite = tpch.prepare(options.scale, cluster.folder)
        laser = Postgres(cluster, suite, "laser", {})
        write_files(suite, peer)
        schemas = ["parquet", "orc"]
        for schema in schemas:
            attach_files(laser, schema, f"{suite.folder}/*.{schema}")
        if program := object_store.find_program():
            port = servers.enter_context(object_store.object_store(program))
            upload_files(suite, port)
            laser.session.execute(object_store.server_definition("store", port))
            attach_files(laser, "s3", f"s3://{object_store.BUCKET}/*.parquet", "store")
            schemas.append("s3")
        print(f"{suite.title} over files, {CORES} threads, on {describe_machine()}\n")
        all_right = compare_queries(laser, peer, schemas, options.runs)
        servers.close()
        compare_imports(laser)
    return not all_right


if __name__ == "__main__":
    sys.exit(main())
