"""A private copy of PostgreSQL's installation, with this checkout's laser in it."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")


def pg_config(option: str, program: str = PG_CONFIG) -> str:
    return subprocess.check_output([program, option], text=True).strip()


def sandbox() -> Path:
    """The folder for this checkout's installations and clusters.

    It lies outside the checkout, where the server's user may have no access, and where a socket's
    path might be too long.
    """
    identity = f"{os.geteuid()} {CHECKOUT} {pg_config('--bindir')} {pg_config('--version')}"
    return temporary_folder(hashlib.sha256(identity.encode()).hexdigest()[:10])


def temporary_folder(name: str) -> Path:
    """One that lasts between runs, and that the server's user can read."""
    folder = Path(tempfile.gettempdir()) / f"laser-{name}"
    folder.mkdir(exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o755)
    return folder


class Installation:
    """PostgreSQL finds its files relative to its binary, so a copy under a prefix works."""

    def __init__(self, root: Path, program: str = PG_CONFIG) -> None:
        self.root = root
        self.pg_config = program
        self.bindir = self._copy_of("--bindir")
        self.libdir = self._copy_of("--pkglibdir")

    def _copy_of(self, option: str) -> Path:
        return self.root / pg_config(option, self.pg_config).lstrip("/")

    def create(self) -> None:
        """Copies PostgreSQL, if that has not been done, and makes this build its only engine."""
        os.umask(0o022)
        complete = self.root / "copied"
        if not complete.exists():
            shutil.rmtree(self.root, ignore_errors=True)
            self._copy_server()
            complete.touch()
        shutil.rmtree(self.libdir / "laser", ignore_errors=True)
        self.make("install")

    def _copy_server(self) -> None:
        prefix = Path(pg_config("--bindir", self.pg_config)).parent
        if (prefix / "conda-meta").exists():
            # conda writes a prefix into the binaries, so only conda can move them.
            clone = ["micromamba", "create", "-qy", "--offline", "--clone", str(prefix)]
            subprocess.run([*clone, "-p", str(self.bindir.parent)], check=True)
            return
        unwanted = shutil.ignore_patterns("laser*", "man", "*.a")
        for option in ("--bindir", "--pkglibdir", "--sharedir"):
            original = pg_config(option, self.pg_config)
            shutil.copytree(original, self._copy_of(option), ignore=unwanted)

    def make(self, *arguments: str) -> None:
        command = ["make", "-s", "-C", str(CHECKOUT), f"DESTDIR={self.root}", *arguments]
        if self.pg_config != PG_CONFIG:
            command += ["BUILD=build/second-server", "ARROW=none"]
        environment = os.environ | {"MAKEFLAGS": f"-j{os.cpu_count()}", "PG_CONFIG": self.pg_config}
        subprocess.run(command, check=True, env=environment)
