"""A laser table comes through backups, replication and faults with the rows of its heap twin."""

import psycopg
import pytest

from harness.backup import await_replay, base_backup, standby_of
from harness.cluster import wait_until
from harness.session import Session

PAGE = 8192
DISK_LIMIT = 20 << 20  # more than a WAL segment

COLUMNS = "(id int PRIMARY KEY, price numeric, note text)"


def rows(first, last):
    return f"""SELECT n, n % 900 * 0.25, nullif(repeat(md5(n::text), n % 3), '')
        FROM generate_series({first}, {last}) n"""


def changes(first):
    """Leaves sealed rows, rows from small writes, updated and deleted ones."""
    return f"""
        INSERT INTO t {rows(first, first + 9999)};
        INSERT INTO t {rows(first + 10000, first + 10009)};
        UPDATE t SET price = price + 1 WHERE id % 97 = 0;
        DELETE FROM t WHERE id % 101 = {first % 97};
    """


LOAD = f"CREATE TABLE t {COLUMNS}; {changes(1)}"


def session_of(cluster, database="postgres"):
    return Session.open(cluster.conninfo(database))


def apply(cluster, script):
    with session_of(cluster) as db:
        db.twins(script)


def assert_twins_agree(cluster, database="postgres"):
    with session_of(cluster, database) as db:
        method = "SELECT amname FROM pg_class JOIN pg_am a ON a.oid = relam WHERE pg_class.oid ="
        assert db.value(f"{method} 'on_laser.t'::regclass") == "laser"
        assert db.rows("SELECT laser.verify('on_laser.t')") == []
        db.same("SELECT * FROM t WHERE id % 7 = 0 ORDER BY id", mode="off", enable_seqscan="off")
        db.same("SELECT count(note), sum(price) FROM t")
        return len(db.same("SELECT * FROM t", mode="off"))


def test_base_backup_taken_during_a_load_has_the_committed_rows(new_cluster):
    source = new_cluster()
    apply(source, LOAD)
    committed = assert_twins_agree(source)
    with session_of(source) as loader, loader.transaction():
        loader.execute(f"INSERT INTO t {rows(100_000, 200_000)}")
        with base_backup(source) as copy:
            copy.start()
            assert assert_twins_agree(copy) == committed
            apply(copy, changes(100_000))
            assert_twins_agree(copy)
            copy.stop()
            copy.run_as_server("pg_checksums", "--check")


def test_recovery_stops_at_the_chosen_point(new_cluster):
    source = new_cluster(wal_keep_size="1GB")
    apply(source, LOAD)
    recovery = {
        "restore_command": f'cp "{source.data}/pg_wal/%f" "%p"',
        "recovery_target_name": "before_the_mistake",
        "recovery_target_action": "promote",
    }
    with base_backup(source, recovery) as copy:
        apply(source, changes(20_000))
        source.psql("VACUUM on_laser.t; SELECT pg_create_restore_point('before_the_mistake')")
        wanted = assert_twins_agree(source)
        apply(source, "DELETE FROM t")
        source.psql("VACUUM on_laser.t; SELECT pg_switch_wal()")
        (copy.data / "recovery.signal").touch()
        copy.start()
        wait_until(lambda: copy.psql("SELECT pg_is_in_recovery()") == "f", "it is promoted")
        assert assert_twins_agree(copy) == wanted


def test_standby_replays_the_same_pages_and_can_take_over(new_cluster):
    primary = new_cluster(wal_consistency_checking="generic")
    with standby_of(primary) as standby:
        apply(primary, LOAD)
        primary.psql("VACUUM (FREEZE) on_laser.t")
        apply(primary, changes(20_000))
        await_replay(standby, primary)
        assert assert_twins_agree(standby) == assert_twins_agree(primary)
        standby.psql("SELECT pg_promote()")
        apply(standby, changes(40_000))
        standby.psql("VACUUM on_laser.t")
        assert_twins_agree(standby)


def test_standby_snapshot_keeps_its_rows_or_is_cancelled(new_cluster):
    primary = new_cluster()
    apply(primary, LOAD)
    with standby_of(primary, {"max_standby_streaming_delay": "0"}) as standby:
        reader = session_of(standby)
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert reader.value("SELECT count(*) FROM t") > 0
        primary.psql(f"""DELETE FROM on_laser.t; VACUUM on_laser.t; VACUUM on_laser.t;
            INSERT INTO on_laser.t {rows(50_000, 70_000)}""")
        await_replay(standby, primary)
        assert reader.sqlstate("SELECT count(*) FROM t") == "40001"
        reader.close()


def test_standby_snapshot_is_cancelled_before_its_index_entries_go(new_cluster):
    primary = new_cluster()
    apply(primary, LOAD)
    start = primary.psql("DELETE FROM on_laser.t; SELECT pg_current_wal_insert_lsn()")
    end = primary.psql("VACUUM on_laser.t; SELECT pg_current_wal_insert_lsn(); CHECKPOINT")
    records = primary.run("pg_waldump", "-rBtree", "-s", start, "-e", end)
    assert records.index("REUSE_PAGE") < records.index("VACUUM")

    # The lock that proves the table unread must not last while groups are moved.
    records = primary.run("pg_waldump", "-rStandby", "-rTransaction", "-s", start, "-e", end)
    assert records.index("desc: LOCK") < records.index("ABORT") < records.rindex("desc: LOCK")


def test_tables_written_without_wal_survive_a_crash(new_cluster):
    cluster = new_cluster(wal_level="minimal", max_wal_senders="0", wal_skip_threshold="0")
    for script in (LOAD, f"TRUNCATE t; {changes(20_000)}", "ALTER TABLE t ALTER id TYPE bigint"):
        apply(cluster, script)
        apply(cluster, "UPDATE t SET price = 0 WHERE id % 50 = 0")
        cluster.crash()
        cluster.start()
        assert assert_twins_agree(cluster) > 9000


def test_unlogged_table_is_empty_and_usable_after_a_crash(new_cluster):
    cluster = new_cluster()
    apply(cluster, LOAD.replace("CREATE", "CREATE UNLOGGED"))
    cluster.restart()
    assert assert_twins_agree(cluster) > 0
    cluster.crash()
    cluster.start()
    assert assert_twins_agree(cluster) == 0
    apply(cluster, changes(1))
    assert assert_twins_agree(cluster) > 0


@pytest.mark.parametrize("options", [[], ["--single-transaction"]])
def test_dump_restores_to_laser_tables(cluster, database, db, tmp_path, options):
    db.twins(LOAD)
    cluster.run("pg_dump", "-Fc", "-f", tmp_path / "dump", database)
    db.execute("DROP SCHEMA on_heap, on_laser CASCADE; DROP EXTENSION laser")
    cluster.run("pg_restore", "--exit-on-error", *options, "-d", database, tmp_path / "dump")
    assert assert_twins_agree(cluster, database) > 9000


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_subscriber_follows_a_heap_publisher(new_cluster, identity):
    cluster = new_cluster(wal_level="logical", wal_retrieve_retry_interval="20ms")
    columns = COLUMNS if identity == "DEFAULT" else COLUMNS.replace(" PRIMARY KEY", "")
    cluster.psql("CREATE DATABASE origin")
    cluster.psql(
        f"""CREATE TABLE t {columns}; ALTER TABLE t REPLICA IDENTITY {identity};
        INSERT INTO t {rows(-3000, 0)}; CREATE PUBLICATION everything FOR TABLE t;
        SELECT pg_create_logical_replication_slot('replica', 'pgoutput')""",
        "origin",
    )
    cluster.psql(f"""CREATE TABLE t {columns} USING laser;
        CREATE SUBSCRIPTION replica CONNECTION $${cluster.conninfo("origin")}$$
        PUBLICATION everything WITH (create_slot = false)""")
    content = "SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM t"
    same_transaction = "BEGIN; INSERT INTO t VALUES (5); UPDATE t SET note = 'x'; COMMIT"
    for script in ("", changes(1), f"TRUNCATE t; {same_transaction}"):
        cluster.psql(script, "origin")
        expected = cluster.psql(content, "origin")
        wait_until(lambda wanted=expected: cluster.psql(content) == wanted, "it has caught up", 60)


def test_full_disk_loses_no_row_and_leaks_no_space(new_cluster):
    cluster = new_cluster()
    apply(cluster, LOAD)
    noise = "(SELECT string_agg(md5((n * 100 + i)::text), '') FROM generate_series(1, 30) i)"
    flood = f"INSERT INTO t SELECT n, 0, {noise} FROM generate_series(100000, {{last}}) n"
    with session_of(cluster) as db:
        db.limit_file_size(DISK_LIMIT)
        for statement in (
            flood.format(last=200_000),
            f"ALTER TABLE t ADD wide text DEFAULT {' || '.join(['gen_random_uuid()::text'] * 150)}",
        ):
            with pytest.raises(psycopg.Error, match="could not (extend|write)"):
                db.execute(statement)
            assert_twins_agree(cluster)
        db.execute("VACUUM t")
        db.execute("VACUUM t")
        with db.transaction(force_rollback=True):
            db.execute(flood.format(last=120_000))
    cluster.crash()
    cluster.start()
    assert_twins_agree(cluster)


def damage_page(path, block, kind):
    with path.open("r+b") as file:
        file.seek(block * PAGE)
        page = bytearray(file.read(PAGE))
        if kind == "flipped":
            page[100] ^= 4
        elif kind == "zeroed":
            page = bytearray(PAGE)
        else:
            file.seek((block - 1 if block else 1) * PAGE)
            page = bytearray(file.read(PAGE))
        file.seek(block * PAGE)
        file.write(page)


def test_damaged_page_gives_an_error_that_names_it_or_the_right_rows(new_cluster):
    cluster = new_cluster(autovacuum="off")
    script = f"""CREATE TABLE t {COLUMNS}; INSERT INTO t {rows(1, 3000)};
        INSERT INTO t {rows(4000, 4003)}; DELETE FROM t WHERE id % 100 = 0"""
    victims = {}
    with session_of(cluster) as db:
        db.twins(script)
        query = "SELECT count(*), sum(id), sum(price), min(note), max(note) FROM {}"
        expected = db.text_rows(query.format("on_heap.t"))
        db.execute("SET default_table_access_method = laser")
        for block in range(db.value("SELECT pg_relation_size('t')") // PAGE):
            for kind in ("flipped", "zeroed", "misplaced"):
                table = f"{kind}_{block}"
                db.execute(script.replace(" t ", f" {table} "))
                path = db.value("SELECT pg_relation_filepath(%s)", [table])
                victims[table] = (cluster.data / path, block, kind)
    cluster.stop()
    cluster.run_as_server("pg_checksums", "--disable", "--no-sync")
    for victim in victims.values():
        damage_page(*victim)
    cluster.start()

    refusals = 0
    with session_of(cluster) as db:
        for table, (_, block, _) in victims.items():
            for mode in ("off", "require"):
                db.execute(f"SET laser.mode = {mode}")
                try:
                    assert db.text_rows(query.format(table)) == expected
                except psycopg.errors.DataCorrupted as error:
                    assert table in str(error) and f"block {block}" in str(error)
                    refusals += 1
    assert refusals > len(victims)
