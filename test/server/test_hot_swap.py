"""Installing engines beside a running server, and moving its connections between them."""

import os
import re
import subprocess

import psycopg
import pytest

from harness.cluster import Cluster, wait_until
from harness.installation import pg_config
from harness.session import Session

NOT_IN_PREREQUISITE_STATE = "55000"


@pytest.fixture(scope="module")
def module_server():
    with Cluster(f"swap-{os.getpid()}") as cluster:
        yield cluster


@pytest.fixture
def server(module_server):
    """Runs the build "old", and has no other."""
    module_server.stop()
    for file in [*module_server.installation.libdir.glob("laser/*.so")]:
        file.unlink()
    (module_server.data / "laser.pinned").unlink(missing_ok=True)
    install(module_server, "old")
    module_server.start()
    assert build_of(connect(module_server)) == "old"
    return module_server


def install(server, build):
    """Returns the engine's file."""
    server.installation.make("install", f"LASER_BUILD={build}")
    return (server.installation.libdir / "laser" / f"{build}.so").resolve()


def connect(server):
    return Session.open(server.conninfo())


def build_of(session):
    return re.search(r"\(build (.*)\)", session.value("SELECT laser.version()"))[1]


def test_installing_changes_nothing_until_reload_moves_every_connection(server):
    admin, bystander = connect(server), connect(server)
    install(server, "new")
    assert [build_of(admin), build_of(bystander), build_of(connect(server))] == ["old"] * 3
    assert "(build new)" in admin.value("SELECT laser.reload()")
    assert [build_of(admin), build_of(bystander), build_of(connect(server))] == ["new"] * 3


def test_a_transaction_stays_on_its_engine_and_is_counted_there(server):
    admin, busy = connect(server), connect(server)
    install(server, "new")
    with busy.transaction():
        assert build_of(busy) == "old"
        admin.execute("SELECT laser.reload()")
        assert build_of(busy) == "old"
        listing = "SELECT name, current, connections FROM laser.engines"
        wait_until(lambda: admin.rows(listing) == [("new", True, 1), ("old", False, 1)], "counted")
    assert build_of(busy) == "new"


def test_a_connection_moves_after_a_failed_transaction(server):
    admin, failing = connect(server), connect(server)
    install(server, "new")
    failing.execute("BEGIN")
    assert failing.sqlstate("SELECT 1 / 0") == "22012"
    failing.execute("ROLLBACK")
    admin.execute("SELECT laser.reload()")
    assert build_of(failing) == "new"


def test_parallel_workers_run_their_leaders_engine(server):
    admin, leader = connect(server), connect(server)
    install(server, "new")
    with leader.transaction(force_rollback=True):
        leader.execute("ALTER FUNCTION laser.version PARALLEL SAFE")
        leader.execute(
            "SELECT set_config(name, 'on', true) FROM pg_settings"
            " WHERE name IN ('force_parallel_mode', 'debug_parallel_query')"
        )
        admin.execute("SELECT laser.reload()")
        assert "Workers Launched: 1" in leader.explain("SELECT laser.version()", "ANALYZE")
        assert build_of(leader) == "old"


def test_a_restart_takes_the_engine_installed_last_unless_one_is_pinned(server):
    def build_after_restart():
        server.restart()
        return build_of(connect(server))

    install(server, "new")
    assert build_after_restart() == "new"
    install(server, "old")
    assert build_after_restart() == "old"
    server.psql("SELECT laser.reload('new')")
    assert build_after_restart() == "new"
    assert server.psql("SELECT name FROM laser.engines WHERE pinned") == "new"
    server.psql("SELECT laser.reload()")
    assert build_after_restart() == "old"


def test_only_superusers_may_swap(server):
    session = connect(server)
    session.execute("SET ROLE pg_monitor")
    assert session.sqlstate("SELECT laser.reload()") == "42501"


def test_reload_takes_only_names_of_installed_engines(server):
    for name in ["absent", "", "../laser", "../laser/old", "x" * 5000]:
        with pytest.raises(psycopg.errors.UndefinedObject):
            connect(server).execute("SELECT laser.reload(%s)", [name])


def test_install_refuses_a_build_name_that_is_not_a_plain_word(server):
    for name in ["../up", "a b", "a@b", ".hidden", "x" * 64]:
        with pytest.raises(subprocess.CalledProcessError):
            install(server, name)


def compile_library(file, source):
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", file], input=source, text=True, check=True)


MAJOR = re.search(r"\d+", pg_config("--version"))[0]
DAMAGE = {
    "No such file": lambda file: file.unlink(),
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 20),
    "not a library": lambda file: file.write_text("text"),
    "not a laser engine": lambda file: compile_library(file, "int other;"),
    "for PostgreSQL 9": lambda file: compile_library(file, "int laser_engine[] = {1, 9};"),
    "interface 999": lambda file: compile_library(file, f"int laser_engine[] = {{999, {MAJOR}}};"),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_an_unfit_engine_is_refused_and_a_restart_passes_over_it(server, complaint):
    session = connect(server)
    DAMAGE[complaint](install(server, "new"))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=complaint):
        session.execute("SELECT laser.reload()")
    assert [build_of(session), build_of(connect(server))] == ["old", "old"]
    server.restart()
    assert build_of(connect(server)) == "old"


def test_without_any_engine_heap_tables_work_and_reload_mends_it(server):
    install(server, "old").unlink()
    session = connect(server)
    assert session.value("SELECT count(*) > 0 FROM pg_class")
    assert session.sqlstate("CREATE TABLE t (a int) USING laser") == NOT_IN_PREREQUISITE_STATE
    install(server, "new")
    session.execute("SELECT laser.reload()")
    assert build_of(session) == "new"
