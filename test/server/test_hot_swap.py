"""Installing engines beside a running server, and moving its connections between them."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from harness.backup import await_replay, standby_of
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


def test_a_pin_keeps_to_its_file_when_the_build_name_is_installed_again(server):
    current = "SELECT file FROM laser.engines WHERE current AND pinned"
    server.psql("SELECT laser.reload('old')")
    first = server.psql(current)
    server.installation.make("install", "LASER_BUILD=old", "LLVM_CONFIG=none", "ARROW=none")
    server.restart()
    assert server.psql(current) == first
    server.psql("SELECT laser.reload('old')")
    assert server.psql(current) == (server.installation.libdir / "laser/old.so").resolve().name
    server.psql(f"SELECT laser.reload('{first}')")
    assert server.psql(current) == first


def test_an_engine_installed_after_an_uninstall_becomes_current(server):
    server.psql("SELECT laser.reload('old')")
    server.installation.make("uninstall")
    assert set(server.installation.root.rglob("laser*")) <= set(server.installation.libdir.parents)
    install(server, "new")
    assert server.psql("SELECT name, pinned FROM laser.engines WHERE current") == "new|f"
    assert "WARNING" not in server.log.read_text().rpartition("ready to accept")[2]


def test_a_standby_has_its_own_choice(server):
    server.psql("CREATE TABLE replayed USING laser AS SELECT generate_series(1, 1000) n")
    with standby_of(server) as standby:
        await_replay(standby, server)
        session = connect(standby)
        session.execute("SET laser.mode = require; PREPARE total AS SELECT sum(n) FROM replayed")
        install(server, "new")
        for build in ("old", "new", "old"):
            session.execute("SELECT laser.reload(%s)", [build])
            assert (session.value("EXECUTE total"), build_of(session)) == (500500, build)
        standby.restart()
        assert build_of(connect(standby)) == "old"
    assert server.psql("SELECT name, pinned FROM laser.engines WHERE current") == "old|f"


def test_a_subscription_moves_to_the_new_engine_while_it_applies(server, new_cluster):
    publisher = new_cluster(wal_level="logical")
    table = "CREATE TABLE copied (n int PRIMARY KEY, k int)"
    total = "SELECT count(*), sum(k) FROM copied"
    publisher.psql(f"{table}; CREATE PUBLICATION p FOR TABLE copied")
    server.psql(
        f"{table} USING laser;"
        f"CREATE SUBSCRIPTION s CONNECTION $${publisher.conninfo()}$$ PUBLICATION p"
    )
    install(server, "new")
    for turn, build in enumerate(["old", "new"] * 3):
        publisher.psql(
            f"INSERT INTO copied SELECT 6 * n + {turn}, 0 FROM generate_series(1, 500) n"
        )
        server.psql(f"SELECT laser.reload('{build}')")
        publisher.psql("UPDATE copied SET k = k + 1; DELETE FROM copied WHERE n % 7 = k")
        wait_until(lambda: server.psql(total) == publisher.psql(total), "it has caught up")
    left_behind = "SELECT connections FROM laser.engines WHERE name = 'old'"
    wait_until(lambda: server.psql(left_behind) == "0", "the worker has moved")
    assert server.psql("SELECT apply_error_count FROM pg_stat_subscription_stats") == "0"
    server.psql("DROP SUBSCRIPTION s")


def test_a_foreign_table_moves_to_the_new_engine(server):
    if not [*server.installation.libdir.glob("laser/*.lake.so")]:
        pytest.skip("laser was built without Arrow")
    session, file = connect(server), server.socket_folder / "rows.parquet"
    session.execute(f"SELECT laser.export('SELECT 1 AS n', '{file}'), laser.attach('f', '{file}')")
    session.execute("SET laser.mode = off; SELECT * FROM f")
    install(server, "new")
    session.execute("SELECT laser.reload()")
    assert session.rows("SELECT * FROM f") == [(1,)]
    assert re.search(r"new@\w+\.lake", Path(f"/proc/{session.info.backend_pid}/maps").read_text())


def test_tables_work_after_the_lock_table_has_taken_all_spare_shared_memory(server):
    server.restart()
    with Session.connect(server.conninfo()) as without_laser:
        greedy = "SELECT pg_advisory_xact_lock(n) FROM generate_series(1, 1000000) n"
        assert without_laser.sqlstate(greedy) == "53200"
    session = connect(server)
    session.twins("CREATE TABLE t AS SELECT generate_series(1, 1000) n")
    session.same("SELECT sum(n) FROM t")
    assert session.sqlstate("SELECT laser.reload()") == "53200"


def test_only_superusers_may_swap(server):
    session = connect(server)
    session.execute("SET ROLE pg_monitor")
    assert session.sqlstate("SELECT laser.reload()") == "42501"


def test_reload_takes_only_names_of_installed_engines(server):
    for name in ["absent", "", "../laser", "../laser/old", "x" * 5000, "a@b.engine.so"]:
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


def test_an_unfit_engine_can_be_mended_from_the_connection_that_refused_it(server):
    session = connect(server)
    DAMAGE["not a laser engine"](install(server, "new"))
    assert session.sqlstate("SELECT laser.reload()") == NOT_IN_PREREQUISITE_STATE
    install(server, "new")
    session.execute("SELECT laser.reload()")
    assert build_of(session) == "new"


def test_without_any_engine_heap_tables_work_and_reload_mends_it(server):
    install(server, "old").unlink()
    session = connect(server)
    assert session.value("SELECT count(*) > 0 FROM pg_class")
    assert session.sqlstate("CREATE TABLE t (a int) USING laser") == NOT_IN_PREREQUISITE_STATE
    install(server, "new")
    session.execute("SELECT laser.reload()")
    assert build_of(session) == "new"
