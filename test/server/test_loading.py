"""A load is all or nothing, and what has been committed stays."""

import psycopg
import pytest

from harness.session import Session

# More than one row group, so that part of a failed load has reached the table's pages.
ROWS = 150_000
CONTENTS = "SELECT count(*), sum(n), sum(hashtext(label)) FROM t"


def lines(count):
    return "".join(f"{n}\tlabel {n}\n" for n in range(count))


def copy(session, text):
    with session.cursor().copy("COPY t FROM STDIN") as stream:
        stream.write(text)


@pytest.mark.parametrize("last_line", ["x\tbad number", "1\ttoo\tmany", "-1\tchecked", "\\N\tnull"])
def test_a_failed_copy_leaves_the_table_as_it_was(db, last_line):
    db.execute("CREATE TABLE t (n int NOT NULL CHECK (n >= 0), label text) USING laser")
    copy(db, lines(1000))
    before = db.rows(CONTENTS)
    with pytest.raises((psycopg.DataError, psycopg.IntegrityError)):
        copy(db, lines(ROWS) + last_line)
    for mode in ("off", "always"):
        with db.settings(laser_mode=mode):
            assert db.rows(CONTENTS) == before


def test_kill_9_keeps_committed_rows_and_no_others(new_cluster):
    cluster = new_cluster()
    session = Session.open(cluster.conninfo())
    session.twins(
        f"CREATE TABLE t AS SELECT n, 'label ' || n AS label FROM generate_series(1, {ROWS}) n;"
        "INSERT INTO t VALUES (-1, 'on its own')"
    )
    session.execute("BEGIN")
    copy(session, lines(ROWS))
    cluster.psql("CREATE TABLE flushes_the_log ()")
    cluster.crash()
    cluster.start()
    recovered = Session.open(cluster.conninfo())
    for mode in ("off", "always"):
        assert recovered.same(CONTENTS, mode=mode)[0][0] == str(ROWS + 1)
