"""Hyper and ClickHouse as contenders. `make bench PEERS=1` installs their packages."""

import atexit
import json
import os
import subprocess
import time
from collections.abc import Sequence

from bench.contenders import Load, QueryError, evict
from bench.suite import Suite
from harness.session import TextRow

TIMEOUT_SECONDS = 60


class Hyper:
    storage = "hyper"

    def __init__(self, suite: Suite, threads: int) -> None:
        import tableauhyperapi as api

        self.api = api
        self.suite = suite
        self.file = suite.folder / "tables.hyper"
        self.server = api.HyperProcess(
            api.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU,
            parameters={"log_config": "", "hard_concurrent_query_thread_limit": str(threads)},
        )
        self._connect(api.CreateMode.CREATE_IF_NOT_EXISTS)
        atexit.register(self.server.close)
        atexit.register(lambda: self.connection.close())

    def _connect(self, mode: object) -> None:
        self.connection = self.api.Connection(self.server.endpoint, self.file, mode)

    def load(self) -> Load:
        self.connection.close()
        self._connect(self.api.CreateMode.CREATE_AND_REPLACE)
        start = time.perf_counter()
        for table, columns in self.suite.tables.items():
            path = self.api.escape_string_literal(str(self.suite.csv(table)))
            self.connection.execute_command(f"CREATE TABLE {table} ({columns})")
            self.connection.execute_command(f"COPY {table} FROM {path} WITH (FORMAT csv, HEADER)")
        self.connection.close()
        seconds = time.perf_counter() - start
        self._connect(self.api.CreateMode.NONE)
        return Load(seconds, self.file.stat().st_size)

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        start = time.perf_counter()
        try:
            with self.connection.execute_query(query) as result:
                seconds = time.perf_counter() - start
                return seconds, [tuple(row) for row in result]
        except self.api.HyperException as error:
            raise QueryError(str(error).splitlines()[0]) from None

    def empty_caches(self) -> None:
        self.connection.close()
        evict(self.file)
        self._connect(self.api.CreateMode.NONE)

    def process_id(self) -> int:
        return int(subprocess.check_output(["pgrep", "-P", str(os.getpid()), "hyperd"]))


class ClickHouse:
    """Its tables have no sorting key, as the others have no index."""

    storage = "clickhouse"

    def __init__(self, suite: Suite, threads: int) -> None:
        from chdb.session import Session

        self.suite = suite
        self.session = Session(str(suite.folder / "clickhouse"))
        self.session.query(
            f"SET max_threads = {threads}, max_insert_threads = {threads}, join_use_nulls = 1,"
            f" max_execution_time = {TIMEOUT_SECONDS}, prefer_column_name_to_alias = 1"
        )

    def load(self) -> Load:
        self.session.query("SET max_execution_time = 0")
        start = time.perf_counter()
        for table, columns in self.suite.tables.items():
            definition = f"{table} ({columns}) ENGINE = MergeTree ORDER BY ()"
            self.session.query(f"CREATE OR REPLACE TABLE {definition}")
            path = json.dumps(str(self.suite.csv(table)))[1:-1].replace("'", "\\'")
            self.session.query(f"INSERT INTO {table} FROM INFILE '{path}' FORMAT CSVWithNames")
        seconds = time.perf_counter() - start

        # Otherwise it would merge its parts while the queries run.
        for table in self.suite.tables:
            self.session.query(f"OPTIMIZE TABLE {table} FINAL")
        self.session.query(f"SET max_execution_time = {TIMEOUT_SECONDS}")
        _, [(size,)] = self.run("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")
        return Load(seconds, int(str(size)))

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        start = time.perf_counter()
        try:
            result = self.session.query(query, "TabSeparated")
        except RuntimeError as error:
            raise QueryError(str(error).splitlines()[0][:100]) from None
        seconds = time.perf_counter() - start
        return seconds, [tuple(line.split("\t")) for line in str(result).splitlines()]

    def empty_caches(self) -> None:
        for cache in ("MARK", "UNCOMPRESSED", "QUERY CONDITION"):
            self.session.query(f"SYSTEM DROP {cache} CACHE")
        evict(self.suite.folder / "clickhouse")

    def process_id(self) -> int:
        return os.getpid()
