"""Crashes, cancels, full disks and damage lose no committed row of a laser table, and no space."""

import contextlib
import os
import signal
import struct

import psycopg
import pytest

from harness.cluster import wait_until
from harness.session import Session

PAGE = 8192
NOISE = "(SELECT string_agg(md5((n * 100 + i)::text), '') FROM generate_series(1, 30) i)"
SUMMARY = "SELECT count(*), sum(id), sum(hashtext(note)) FROM t"


def noise(first, last):
    return f"INSERT INTO t SELECT n, {NOISE} FROM generate_series({first}, {last}) n"


def size(db):
    return db.value("SELECT pg_relation_size('t')")


@contextlib.contextmanager
def wal_writer_stopped(cluster):
    """WAL that nobody flushes then stays in memory, where a crash loses it."""
    pid = int(cluster.psql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"))
    asleep = f"SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}"
    wait_until(lambda: cluster.psql(asleep) == "WalWriterMain", "it holds no lock")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("count", [1, 2000])
def test_a_crash_during_the_first_write_leaves_an_empty_table(new_cluster, count):
    cluster = new_cluster()
    cluster.psql("CREATE TABLE t (id int, note text) USING laser")
    with wal_writer_stopped(cluster), contextlib.closing(Session.open(cluster.conninfo())) as db:
        db.execute(f"BEGIN; {noise(1, count)}")
        cluster.crash()
    cluster.start()
    assert cluster.psql(f"{noise(7, 7)}; SELECT id FROM t; SELECT laser.verify('t')") == "7"


def test_vacuum_removes_no_row_whose_deletion_a_crash_could_undo(new_cluster):
    cluster = new_cluster()
    with wal_writer_stopped(cluster), Session.open(cluster.conninfo()) as db:
        db.execute(f"CREATE TABLE t (id int PRIMARY KEY, note text) USING laser; {noise(1, 5)}")
        db.execute("SET synchronous_commit = off")
        db.execute("DELETE FROM t WHERE id = 1")
        committed = db.value("SELECT pg_current_wal_insert_lsn()")
        db.execute("VACUUM (INDEX_CLEANUP off, TRUNCATE off) t")
        assert db.value("SELECT pg_current_wal_flush_lsn() >= %s", [committed])


def test_vacuum_gives_back_what_a_load_took_to_fill_the_disk(new_cluster):
    """The rows that vacuum wants to compact take more room than the disk has left."""
    cluster = new_cluster(autovacuum="off")
    with Session.open(cluster.conninfo()) as db:
        db.execute(f"CREATE TABLE t (id int, note text) USING laser; {noise(1, 12000)}")
        db.execute("DELETE FROM t WHERE id % 5 = 0")
        expected, before = db.rows(SUMMARY), size(db)
        with db.transaction(force_rollback=True):
            db.execute(noise(1, 25000))
        db.limit_file_size(size(db))
        with pytest.raises(psycopg.Error, match="could not extend"):
            db.execute(noise(1, 300))
        warnings = []
        db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        db.execute("VACUUM t")
        assert warnings == ['no room to compact laser table "t"']
        assert size(db) <= before * 1.05
        assert db.value("SELECT age(relfrozenxid) FROM pg_class WHERE relname = 't'") < 3
        db.execute("VACUUM t")
        assert size(db) < before * 0.9
        assert db.rows(SUMMARY) == expected


@pytest.mark.parametrize(
    "statement", [noise(1, 10**6), "VACUUM t", "VACUUM FULL t", "ALTER TABLE t ALTER id TYPE int8"]
)
def test_a_cancel_at_any_moment_loses_no_row_and_leaks_no_space(db, statement):
    db.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, note text) USING laser
            WITH (autovacuum_enabled = off);
        {noise(-4000, -1)}; DELETE FROM t WHERE id % 4 = 0"""
    )
    expected, before = db.rows(SUMMARY), size(db)
    for milliseconds in (1, 2, 4, 8, 16, 32, 64, 128):
        db.sqlstate(f"SET statement_timeout = {milliseconds}")
        assert db.sqlstate(statement) in ("57014", None)
        wait_until(lambda: db.sqlstate("RESET statement_timeout") is None, "it is reset")
        assert db.rows(SUMMARY) == expected
    db.execute("VACUUM t")
    assert size(db) < before
    assert db.rows("SELECT laser.verify('t')") == []
    assert db.sqlstate(noise(-1, -1)) == "23505"


def with_checksum(page):
    """The metapage, summed anew as src/storage/page.c does."""
    total = 0
    for index, word in enumerate(struct.unpack_from(f"={PAGE // 8 - 4}Q", page, 32), 4):
        total += (word ^ word >> 32) * (0xD6E8FEB86659FD93 + index * 0x3C6EF372FE94F82A)
    struct.pack_into("=Q", page, 24, total % 2**64)
    return page


def test_an_unknown_format_is_refused_by_every_way_in(new_cluster):
    cluster = new_cluster()
    offsets = {"newer_version": 40, "unknown_feature": 48}
    paths = {
        table: cluster.psql(f"""CREATE TABLE {table} (id int PRIMARY KEY) USING laser;
            INSERT INTO {table} VALUES (1); SELECT pg_relation_filepath('{table}')""")
        for table in offsets
    }
    cluster.stop()
    cluster.run_as_server("pg_checksums", "--disable", "--no-sync")
    for table, offset in offsets.items():
        with (cluster.data / paths[table]).open("r+b") as file:
            page = bytearray(file.read(PAGE))
            page[offset] += 1
            file.seek(0)
            file.write(with_checksum(page))
    cluster.start()
    with Session.open(cluster.conninfo()) as db:
        for table in offsets:
            refusal = f'"{table}" has an unknown format at block 0'
            for statement in (
                "TABLE {}",
                "INSERT INTO {} VALUES (2)",
                "VACUUM {}",
                "REINDEX TABLE {}",
            ):
                with pytest.raises(psycopg.errors.FeatureNotSupported, match=refusal):
                    db.execute(statement.format(table))
            db.execute(f"DROP TABLE {table}")
