"""A throwaway cluster, which listens only on a socket in its own folder."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from harness.installation import Installation, sandbox

SUPERUSER = "postgres"
LOCALE = "en_US.UTF-8"
DEFAULT_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "fsync": "off",
    "laser.max_threads": "64",
    "max_prepared_transactions": "10",
    "shared_buffers": "256MB",
    "temp_file_limit": "4GB",
    "timezone": "UTC",
}

# PostgreSQL refuses to run as root.
SERVER_ACCOUNT = "postgres" if os.geteuid() == 0 else None


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


class Cluster:
    """As a context manager, it starts empty and is removed at the end."""

    def __init__(
        self,
        name: str,
        settings: Mapping[str, str] | None = None,
        installation: Installation | None = None,
    ) -> None:
        """Unless it is given an installation, the cluster has one of its own."""
        if not name.replace("-", "_").isidentifier():
            raise ValueError(f"{name!r} is not a name for a cluster")
        self.folder = sandbox() / name
        self.socket_folder = self.folder / "run"
        self.data = self.socket_folder / "data"
        self.log = self.socket_folder / "log"
        self.settings = {**DEFAULT_SETTINGS, **(settings or {})}
        self.installation = installation or Installation(self.folder / "install")
        self.locale = LOCALE
        self._owns_installation = installation is None

    def __enter__(self) -> "Cluster":
        self.destroy()
        try:
            self.deploy()
        except BaseException:
            self.destroy()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def environment(self) -> dict[str, str]:
        """The variables that lead PostgreSQL's programs to this cluster, and to no other."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PG") or name == "PG_CONFIG"
        }
        return inherited | {
            "PGHOST": str(self.socket_folder),
            "PGPORT": self.settings["port"],
            "PGUSER": SUPERUSER,
            "PGDATA": str(self.data),
        }

    def conninfo(self, database: str = "postgres") -> str:
        port = self.settings["port"]
        return f"host='{self.socket_folder}' port={port} user={SUPERUSER} dbname={database}"

    def run(self, program: str, *arguments: str | Path, **options: Any) -> str:
        """Runs one of PostgreSQL's programs against this cluster and returns what it prints."""
        command = [self.installation.bindir / program, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run(command, env=self.environment(), text=True, **options)
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr or ''}")
        return str(result.stdout)

    def run_as_server(self, program: str, *arguments: str | Path) -> str:
        account: dict[str, Any] = {
            "user": SERVER_ACCOUNT,
            "group": SERVER_ACCOUNT,
            "extra_groups": [],
        }
        options = account if SERVER_ACCOUNT else {}
        return self.run(program, *arguments, cwd=self.socket_folder, **options)

    def psql(self, script: str, database: str = "postgres") -> str:
        """Runs a script up to its first error, and returns the bare rows."""
        return self.run("psql", "-XqAt", "-vON_ERROR_STOP=1", "-d", database, input=script).strip()

    def make_folder(self) -> None:
        self.socket_folder.mkdir(mode=0o700, parents=True)
        if SERVER_ACCOUNT:
            shutil.chown(self.socket_folder, SERVER_ACCOUNT)

    def deploy(self) -> None:
        """Installs the current source and (re)starts the cluster, which keeps its data."""
        self.stop()
        if self._owns_installation:
            self.installation.create()
        fresh = not self.socket_folder.exists()
        if fresh:
            self.make_folder()
            self.run_as_server(
                "initdb", "-NkA", "trust", "-U", SUPERUSER, f"--locale={self.locale}", "-EUTF8"
            )
            with (self.data / "postgresql.conf").open("a") as configuration:
                configuration.write("include 'harness.conf'\n")
        self.start()
        if fresh:
            self.psql("CREATE EXTENSION laser")

    def start(self) -> None:
        settings = self.settings | {"unix_socket_directories": str(self.socket_folder)}
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self.data / "harness.conf").write_text("".join(lines))
        try:
            self.run_as_server("pg_ctl", "start", "-l", self.log)
        except RuntimeError as error:
            raise RuntimeError(f"{error}{self.log.read_text()[-2000:]}") from None

    def await_connections(self) -> None:
        """Waits for the end of crash recovery."""
        command = [str(self.installation.bindir / "pg_isready"), "-q"]
        wait_until(lambda: subprocess.call(command, env=self.environment()) == 0, "it is ready")

    def postmaster(self) -> int | None:
        """The server's process id, if it runs."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            pid = int((self.data / "postmaster.pid").read_text().partition("\n")[0])
            if is_alive(pid):
                return pid
        return None

    def stop(self, mode: str = "fast") -> None:
        if self.postmaster():
            self.run_as_server("pg_ctl", "stop", "-m", mode)

    def restart(self) -> None:
        self.stop()
        self.start()

    def crash(self) -> None:
        """Ends the postmaster and its children with SIGKILL. start() then recovers."""
        postmaster = self.postmaster()
        if postmaster is None:
            raise RuntimeError("the cluster does not run")
        os.kill(postmaster, signal.SIGSTOP)
        children = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(postmaster)])
        processes = [*map(int, children.split()), postmaster]
        for pid in processes:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, processes)), "the server has died")
        # A postmaster that nobody has reaped yet would pass for the owner of these.
        for lock in (self.data / "postmaster.pid", *self.socket_folder.glob(".s.PGSQL.*.lock")):
            lock.unlink()

    def destroy(self) -> None:
        self.stop("immediate")
        shutil.rmtree(self.folder, ignore_errors=True)


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
