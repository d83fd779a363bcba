"""A private copy of PostgreSQL's installation, with this checkout's laser in it."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def pg_config(option: str) -> str:
    program = os.environ.get("PG_CONFIG", "pg_config")
    return subprocess.check_output([program, option], text=True).strip()


def sandbox() -> Path:
    """The folder for this checkout's installations and clusters.

    It lies outside the checkout, where the server's user may have no access, and where a socket's
    path might be too long.
    """
    identity = f"{os.geteuid()} {CHECKOUT} {pg_config('--bindir')} {pg_config('--version')}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    folder = Path(tempfile.gettempdir()) / f"laser-{digest}"
    folder.mkdir(exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    folder.chmod(0o755)
    return folder


class Installation:
    """PostgreSQL finds its files relative to its binary, so a copy under a prefix works."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.bindir = self._copy_of("--bindir")
        self.libdir = self._copy_of("--pkglibdir")

    def _copy_of(self, option: str) -> Path:
        return self.root / pg_config(option).lstrip("/")

    def create(self) -> None:
        """Copies PostgreSQL, if that has not been done, and makes this build its only engine."""
        os.umask(0o022)
        complete = self.root / "copied"
        if not complete.exists():
            shutil.rmtree(self.root, ignore_errors=True)
            unwanted = shutil.ignore_patterns("laser*", "man", "*.a")
            for option in ("--bindir", "--pkglibdir", "--sharedir"):
                shutil.copytree(
                    pg_config(option), self._copy_of(option), symlinks=False, ignore=unwanted
                )
            complete.touch()
        shutil.rmtree(self.libdir / "laser", ignore_errors=True)
        self.make("install")

    def make(self, *arguments: str) -> None:
        command = ["make", "-s", "-C", str(CHECKOUT), f"DESTDIR={self.root}", *arguments]
        subprocess.run(command, check=True, env=os.environ | {"MAKEFLAGS": ""})
