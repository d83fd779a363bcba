"""Fixtures for the tests that need a server."""

import contextlib
import itertools
import os
import shutil

import pytest

from harness.cluster import Cluster
from harness.session import Session

serial = itertools.count()


@pytest.fixture(scope="session")
def cluster():
    """Shared by all tests, so none may stop or reconfigure it."""
    with Cluster(f"tests-{os.getpid()}") as shared:
        shared.psql("CREATE EXTENSION laser", "template1")
        yield shared


@pytest.fixture(autouse=True)
def server_log(cluster):
    """Shows the log beside a failure, and fails a test during which a backend crashed."""
    start = cluster.log.stat().st_size
    yield
    with cluster.log.open(errors="replace") as log:
        log.seek(start)
        news = log.read()
    print(news[-4000:])
    assert "terminated by signal" not in news
    assert " leak: " not in news and "was not closed" not in news


@contextlib.contextmanager
def new_database(cluster):
    name = f"test_{next(serial)}"
    cluster.psql(f"CREATE DATABASE {name}")
    yield name
    cluster.psql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database(cluster):
    """The name of an empty database with the extension, in en_US.UTF-8."""
    with new_database(cluster) as name:
        yield name


@pytest.fixture
def connect(cluster, database):
    """Opens one more session in the test's database."""
    with contextlib.ExitStack() as sessions:
        yield lambda: sessions.enter_context(
            contextlib.closing(Session.open(cluster.conninfo(database)))
        )


@pytest.fixture
def db(connect):
    return connect()


@pytest.fixture(scope="module")
def module_db(cluster):
    """A session in a database that a file's tests share, for data that is loaded once."""
    with new_database(cluster) as name, Session.open(cluster.conninfo(name)) as session:
        yield session


@pytest.fixture
def new_cluster(cluster):
    """Starts a cluster that the test may crash or reconfigure: new_cluster(wal_level="logical")."""
    with contextlib.ExitStack() as clusters:

        def start(**settings):
            name = f"own-{os.getpid()}-{next(serial)}"
            return clusters.enter_context(Cluster(name, settings, cluster.installation))

        yield start


@pytest.fixture
def llvm(cluster):
    """For a test that expects generated code."""
    if not list(cluster.installation.libdir.glob("laser/*.jit.so")):
        pytest.skip("laser was built without LLVM")


@pytest.fixture
def folder(cluster):
    """A folder that both the test and the server can read and write."""
    if not list(cluster.installation.libdir.glob("laser/*.lake.so")):
        pytest.skip("laser was built without Arrow")
    path = cluster.socket_folder / f"files-{next(serial)}"
    path.mkdir()
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)
