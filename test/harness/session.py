"""A connection that can compare laser with heap tables on the stock executor."""

import contextlib
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import TupleRow

from harness.cluster import SERVER_ACCOUNT

TextRow = tuple[str | None, ...]

# Twin tables have one name, in two schemas.
HEAP_SCHEMA = "on_heap"
LASER_SCHEMA = "on_laser"
SCHEMAS = {"heap": HEAP_SCHEMA, "laser": LASER_SCHEMA}


def as_text(cursor: psycopg.Cursor[TupleRow]) -> list[TextRow]:
    result = cursor.pgresult
    assert result is not None
    cells = (
        (result.get_value(row, column) for column in range(result.nfields))
        for row in range(result.ntuples)
    )
    return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]


class Session(psycopg.Connection[TupleRow]):
    @classmethod
    def open(cls, conninfo: str) -> "Session":
        """In autocommit mode, with laser loaded; the laser twins are those in sight."""
        session = cls.connect(conninfo, autocommit=True, prepare_threshold=None)
        session.execute(f"LOAD 'laser'; SET search_path = public, {LASER_SCHEMA}")
        return session

    def rows(self, query: str, parameters: Sequence[Any] | None = None) -> list[TupleRow]:
        return self.execute(query, parameters).fetchall()

    def value(self, query: str, parameters: Sequence[Any] | None = None) -> Any:
        ((value,),) = self.rows(query, parameters)
        return value

    def text_rows(self, query: str) -> list[TextRow]:
        """The rows as the server prints them, so that 1.5 differs from 1.50."""
        return as_text(self.execute(query))

    def sqlstate(self, statement: str) -> str | None:
        """Runs a statement and returns its error's code, or None."""
        try:
            self.execute(statement)
        except psycopg.Error as error:
            if error.sqlstate is None:
                raise
            return error.sqlstate
        return None

    def explain(self, query: str, options: str = "COSTS OFF") -> str:
        return "\n".join(line for (line,) in self.rows(f"EXPLAIN ({options}) {query}"))

    def private_kilobytes(self) -> int:
        status = Path(f"/proc/{self.info.backend_pid}/status").read_text()
        return int(re.findall(r"RssAnon:\s*(\d+)", status)[0])

    def limit_file_size(self, size: int) -> None:
        """Writes past this size then fail in the backend, as they do on a full disk."""
        command = ["prlimit", f"--pid={self.info.backend_pid}", f"--fsize={size}:"]
        subprocess.run(command, check=True, user=SERVER_ACCOUNT, group=SERVER_ACCOUNT)

    @contextlib.contextmanager
    def settings(self, **values: object) -> Iterator[None]:
        """Changes settings for a block. Write laser_jit for laser.jit."""
        changed = {name.replace("laser_", "laser."): str(value) for name, value in values.items()}
        before = {name: self.value("SELECT current_setting(%s)", [name]) for name in changed}
        self.configure(changed)
        try:
            yield
        finally:
            if self.info.transaction_status.name in ("IDLE", "INTRANS"):
                self.configure(before)

    def configure(self, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            self.execute("SELECT set_config(%s, %s, false)", [name, value])

    def on(self, method: str, mode: str, **settings: object) -> Any:
        """A block in which the tables seen and created are those of one access method."""
        return self.settings(
            search_path=f"{SCHEMAS[method]}, public",
            default_table_access_method=method,
            laser_mode=mode,
            **settings,
        )

    def twins(self, script: str) -> None:
        """Runs a script twice on the stock executor: for the heap and for the laser tables."""
        for method, schema in SCHEMAS.items():
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            with self.on(method, "off"):
                self.execute(script)

    def same(
        self,
        query: str,
        *,
        ordered: bool = False,
        mode: str = "require",
        method: str = "laser",
        **settings: object,
    ) -> list[TextRow]:
        """Asserts that the engine gives the stock rows, and returns them."""
        with self.on("heap", "off"):
            expected = self.text_rows(query)
        with self.on(method, mode, **settings):
            actual = self.text_rows(query)
        missing = list((Counter(expected) - Counter(actual)).elements())
        extra = list((Counter(actual) - Counter(expected)).elements())
        assert not missing and not extra, (
            f"{query}\n{len(missing)} of {len(expected)} rows are missing: {missing[:5]}\n"
            f"{len(extra)} are extra: {extra[:5]}"
        )
        assert not ordered or actual == expected, f"{query}\nthe order differs"
        return expected

    def same_error(self, query: str, *, mode: str = "require", **settings: object) -> str:
        """Asserts that the engine fails as the stock executor does, and returns the SQLSTATE."""
        with self.on("heap", "off"):
            expected = self.sqlstate(query)
        with self.on("laser", mode, **settings):
            actual = self.sqlstate(query)
        assert expected is not None, f"{query}\nthe stock executor raises no error"
        assert actual == expected, f"{query}\nraises {actual}, not {expected}"
        return expected
