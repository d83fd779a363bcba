"""Each way of installing into the server itself runs TPC-H, and can be undone without a trace."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from bench import tpch
from bench.answers import Oracle
from bench.contenders import Postgres
from harness.cluster import Cluster
from harness.installation import CHECKOUT, PG_CONFIG, Installation, pg_config

RELEASE = os.environ.get("RELEASE", "")
SCALE = 0.01


def run(*command):
    subprocess.run(command, check=True, env=os.environ | {"MAKEFLAGS": f"-j{os.cpu_count()}"})


def from_deb(scratch):
    package = f"postgresql-{re.findall(r'[0-9]+', pg_config('--version'))[0]}-laser"
    (file,) = CHECKOUT.glob(f"build/{package}_{RELEASE.removeprefix('laser-')}_*.deb")
    run("dpkg", "--install", file)
    return ["dpkg", "--purge", package]


def from_pgxn_archive(scratch):
    arguments = ["--nosudo", "--pg_config", PG_CONFIG, CHECKOUT / "build" / f"{RELEASE}.zip"]
    run("pgxn", "install", *arguments)
    return ["pgxn", "uninstall", *arguments]


def from_git_clone(scratch):
    run("git", "clone", "-q", CHECKOUT.as_uri(), scratch / "laser")
    run("make", "-sC", scratch / "laser", "install")
    return ["make", "-sC", scratch / "laser", "uninstall"]


def installed_files():
    folders = [Path(pg_config(option)) for option in ("--pkglibdir", "--sharedir", "--docdir")]
    return {file for folder in folders for file in folder.rglob("*")}


@pytest.mark.skipif(not RELEASE, reason="make test-packages runs this")
@pytest.mark.parametrize("install", [from_deb, from_pgxn_archive, from_git_clone])
def test_it_runs_tpch_and_leaves_nothing_behind(install, tmp_path):
    before = installed_files()
    assert not any(file.name == "laser.so" for file in before), "laser is installed already"
    uninstall = install(tmp_path)
    try:
        with Cluster(f"packaged-{os.getpid()}", installation=Installation(Path("/"))) as server:
            suite = tpch.prepare(SCALE, server.folder)
            laser = Postgres(server, suite, "laser", {"laser.mode": "require"})
            stock = Postgres(server, suite, "heap", {"laser.mode": "off"})
            laser.load()
            stock.load()
            for query in suite.queries.values():
                assert laser.run(query)[1] == Oracle(stock).answer(query)
    finally:
        run(*uninstall)
    assert installed_files() == before
