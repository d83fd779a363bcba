"""The systems that run a suite."""

import csv
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import duckdb
import psycopg

from bench.suite import Suite
from harness.cluster import Cluster
from harness.session import SCHEMAS, Session, TextRow, as_text

# Each kind of PostgreSQL tables: their schema, their access method, and whether they have indexes.
STORAGES = {
    "heap": (SCHEMAS["heap"], "heap", True),
    "laser": (SCHEMAS["laser"], "laser", False),
    "indexed": ("indexed", "laser", True),
}


class QueryError(Exception):
    pass


class QueryTimeoutError(QueryError):
    pass


@dataclass
class Load:
    seconds: float  # without indexing and vacuuming
    size: int  # in bytes, without indexes


def evict(path: Path) -> None:
    """Drops a file, or a folder's files, from the operating system's cache."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Contender(Protocol):
    storage: str  # contenders with the same storage share their tables

    def load(self) -> Load: ...

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        """The seconds that the query took, and its rows, whose way into Python is not timed."""

    def empty_caches(self) -> None:
        """Leaves its tables on disk only."""

    def process_id(self) -> int: ...


class Postgres:
    def __init__(
        self,
        cluster: Cluster,
        suite: Suite,
        storage: str,
        settings: Mapping[str, str],
        database: str = "postgres",
    ) -> None:
        self.cluster = cluster
        self.suite = suite
        self.storage = storage
        self.database = database
        self.settings = {"search_path": STORAGES[storage][0], **settings}
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        if self._session is None or self._session.closed:
            self.cluster.await_connections()
            self._session = Session.open(self.cluster.conninfo(self.database))
            self._session.configure(self.settings)
        return self._session

    def load(self) -> Load:
        schema, method, is_indexed = STORAGES[self.storage]
        tables = self.suite.tables
        with self.session.settings(statement_timeout=0, laser_mode="auto"):
            execute = self.session.execute
            execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}")
            for table, columns in tables.items():
                execute(f"CREATE TABLE {table} ({columns}) USING {method}")
            start = time.perf_counter()
            for table in tables:
                path = psycopg.sql.quote(str(self.suite.csv(table)))
                execute(f"COPY {table} FROM {path} (FORMAT csv, HEADER)")
            seconds = time.perf_counter() - start
            if is_indexed:
                for statement in [*self.suite.indexes, f"VACUUM ANALYZE {', '.join(tables)}"]:
                    execute(statement)
            execute("CHECKPOINT")
        sizes = (self.session.value("SELECT pg_table_size(%s)", [table]) for table in tables)
        return Load(seconds, sum(sizes))

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        session = self.session
        start = time.perf_counter()
        try:
            cursor = session.execute(query)
        except psycopg.errors.QueryCanceled:
            raise QueryTimeoutError("timed out") from None
        except psycopg.Error as error:
            raise QueryError(" ".join(str(error).split())) from None
        return time.perf_counter() - start, as_text(cursor)

    def empty_caches(self) -> None:
        self._session = None
        self.cluster.restart()
        evict(self.cluster.data / "base")

    def process_id(self) -> int:
        return self.session.info.backend_pid

    def close(self) -> None:
        self.session.close()


class Psql(Postgres):
    """Runs each query in a psql of its own: once to warm up, and once more under \\timing."""

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        settings = "".join(f"SET {name} = '{value}';" for name, value in self.settings.items())
        script = f"{settings}\n{query} \\g /dev/null\n\\timing on\n{query};"
        try:
            output = self.cluster.run(
                "psql", "-Xqt", "--csv", "-vON_ERROR_STOP=1", "-d", self.database, input=script
            )
        except RuntimeError as error:
            raise QueryError(" ".join(str(error).split())) from None
        *lines, timing = output.splitlines()
        milliseconds = float(re.findall(r"[\d.]+", timing)[0])
        return milliseconds / 1000, [tuple(row) for row in csv.reader(lines)]


class DuckDB:
    storage = "duckdb"

    def __init__(self, suite: Suite, threads: int) -> None:
        self.suite = suite
        self.threads = threads
        self.file = suite.folder / "tables.duckdb"
        self.connection = self._connect()

    def _connect(self) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(
            self.file, config={"threads": self.threads, "autoinstall_known_extensions": False}
        )
        return connection.execute("SET enable_progress_bar = false")

    def load(self) -> Load:
        self.connection.close()
        self.file.unlink()
        self.connection = self._connect()
        start = time.perf_counter()
        for table, columns in self.suite.tables.items():
            self.connection.execute(f"CREATE TABLE {table} ({columns})")
            self.connection.execute(f"COPY {table} FROM ? (HEADER)", [str(self.suite.csv(table))])
        self.connection.close()
        seconds = time.perf_counter() - start
        self.connection = self._connect()
        return Load(seconds, self.file.stat().st_size)

    def run(self, query: str) -> tuple[float, Sequence[TextRow]]:
        start = time.perf_counter()
        try:
            result = self.connection.execute(query)
        except duckdb.Error as error:
            raise QueryError(str(error).splitlines()[0]) from None
        return time.perf_counter() - start, result.fetchall()

    def empty_caches(self) -> None:
        self.connection.close()
        evict(self.file)
        self.connection = self._connect()

    def process_id(self) -> int:
        return os.getpid()
