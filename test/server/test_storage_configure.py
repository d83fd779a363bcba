"""laser.configure(): sort keys and compression."""

import pytest

from harness.session import Session

SHUFFLED = "SELECT g * 7919 % 20011, md5(g::text) FROM generate_series(1, 20010) g"


@pytest.fixture(autouse=True)
def table(db):
    db.execute(
        """SET laser.mode = off; SET maintenance_work_mem = '1MB';
        CREATE TABLE t (k int, v text, p point) USING laser;
        SELECT laser.configure('t', sort_by => '{k}')"""
    )


def keys(db):
    return [key for (key,) in db.rows("SELECT k FROM t")]


def test_copy_sorts_its_rows(db):
    with db.cursor().copy("COPY t (k, v) FROM STDIN") as copy:
        for row in range(1, 20011):
            copy.write_row((row * 7919 % 20011, "x" * 30))
    assert keys(db) == list(range(1, 20011))


def test_insert_sorts_all_but_its_first_rows_and_a_rollback_drops_them(db):
    db.execute("BEGIN; SAVEPOINT s")
    assert db.sqlstate(f"INSERT INTO t {SHUFFLED} WHERE 1 / (20000 - g) >= 0") == "22012"
    db.execute(f"ROLLBACK TO s; INSERT INTO t {SHUFFLED}; COMMIT")
    found = keys(db)
    assert found[255:] == sorted(found[255:])
    assert sorted(found) == list(range(1, 20011))


def test_rows_whose_tids_are_needed_wait_for_vacuum_full(db):
    assert len(set(db.rows(f"INSERT INTO t {SHUFFLED} RETURNING ctid"))) == 20010
    db.execute(f"TRUNCATE t; CREATE UNIQUE INDEX ON t (k); INSERT INTO t {SHUFFLED}")
    assert keys(db)[300:] != sorted(keys(db)[300:])
    db.execute("VACUUM FULL t")
    assert keys(db) == list(range(1, 20011))
    assert db.sqlstate("INSERT INTO t VALUES (5)") == "23505"


def test_a_function_sees_the_rows_that_are_held_back(db):
    db.execute(
        """CREATE FUNCTION so_far() RETURNS text LANGUAGE plpgsql
            AS $$ BEGIN RETURN (SELECT count(*) FROM t); END $$;
        INSERT INTO t SELECT -g, CASE WHEN g % 1000 = 0 THEN so_far() END
        FROM generate_series(1, 3000) g"""
    )
    assert db.rows("SELECT v FROM t WHERE v <> '' ORDER BY -k") == [("999",), ("1999",), ("2999",)]


def test_compression_applies_to_later_writes(db):
    db.execute("INSERT INTO t SELECT g, repeat(md5(g::text), 20) FROM generate_series(1, 2000) g")
    size = "SELECT bytes FROM laser.column_stats('t') WHERE column_name = 'v'"
    compressed = db.value(size)
    db.execute("SELECT laser.configure('t', compression => 0)")
    db.execute("VACUUM FULL t")
    assert db.value(size) > 4 * compressed
    assert db.rows("SELECT sort_by, compression FROM laser.preferences") == [(["k"], 0)]


def test_a_load_goes_on_without_a_dropped_sort_column(db):
    db.execute("ALTER TABLE t DROP k; INSERT INTO t SELECT g FROM generate_series(1, 999) g")
    assert db.value("SELECT count(*) FROM t") == 999


def test_pg_dump_keeps_the_preferences_of_existing_tables(db, cluster, database):
    db.execute("CREATE TABLE u () USING laser; SELECT laser.configure('u', compression => 3)")
    db.execute("DROP TABLE u")
    assert "FROM stdin;\npublic.t\t{k}\t\\N\n\\.\n" in cluster.run("pg_dump", database)


def restored_preferences(cluster, script):
    cluster.psql("CREATE DATABASE restored OWNER pg_monitor")
    try:
        cluster.run("psql", "-X1", "-vON_ERROR_STOP=1", "restored", input=script)
        with Session.open(cluster.conninfo("restored")) as copy:
            return copy.text_rows("SELECT * FROM laser.preferences WHERE table_name <> 0::oid")
    finally:
        cluster.psql("DROP DATABASE restored (FORCE)")


def test_a_dump_without_a_configured_table_restores(db, cluster, database):
    db.execute("CREATE TABLE u () USING laser; SELECT laser.configure('u', compression => 3)")
    dump = cluster.run("pg_dump", "--exclude-table=u", database)
    assert restored_preferences(cluster, dump) == [("t", "{k}", None)]


def test_an_owner_who_is_no_superuser_restores_preferences(cluster, database):
    dump = cluster.run("pg_dump", "--no-owner", "--no-acl", "--no-comments", database)
    assert restored_preferences(cluster, f"SET ROLE pg_monitor;\n{dump}") == [("t", "{k}", None)]


def test_a_warning_about_a_sort_column_names_the_users_table(db):
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("INSERT INTO t VALUES (1); ALTER TABLE t RENAME k TO j")
    db.execute("VACUUM FULL t")
    assert warnings[-1] == 'sort column "k" of table "t" does not exist'


@pytest.mark.parametrize(
    ("call", "sqlstate"),
    [
        ("SELECT laser.configure('t', sort_by => '{nope}')", "42703"),
        ("SELECT laser.configure('t', sort_by => '{p}')", "42883"),
        ("SELECT laser.configure('t', sort_by => '{NULL}')", "22004"),
        ("SELECT laser.configure('t', compression => 20)", "22023"),
        ("SELECT laser.configure('t', compression => -1)", "22023"),
        ("SELECT laser.configure(NULL)", "22004"),
        ("SELECT laser.configure('pg_class')", "42809"),
        ("SET LOCAL ROLE pg_monitor; SELECT laser.configure('t')", "42501"),
        ("SET LOCAL ROLE pg_monitor; INSERT INTO laser.preferences VALUES ('t')", "23514"),
        ("SET TRANSACTION READ ONLY; SELECT laser.configure('t')", "25006"),
    ],
)
def test_bad_calls_are_refused(db, call, sqlstate):
    assert db.sqlstate(call) == sqlstate
