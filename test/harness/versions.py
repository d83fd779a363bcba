"""Prints the pg_config of a major version of PostgreSQL: Debian's, or else conda-forge's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.installation import temporary_folder


def conda_pg_config(major: int) -> str:
    prefix = temporary_folder(f"servers-{os.geteuid()}") / str(major)
    program = prefix / "bin" / "pg_config"
    if not program.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"PostgreSQL {major} comes from conda-forge: put micromamba on the PATH.")
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*create, f"postgresql={major}"], check=True, stdout=sys.stderr, umask=0o022)
    return str(program)


def pg_config_of(major: int) -> str:
    if Path(f"/usr/include/postgresql/{major}/server/postgres.h").exists():
        return f"/usr/lib/postgresql/{major}/bin/pg_config"
    return conda_pg_config(major)


if __name__ == "__main__":
    print(pg_config_of(int(sys.argv[1])))
