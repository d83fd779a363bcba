"""pg_upgrade carries laser tables to a newer server."""

import os

import pytest

from harness.cluster import Cluster
from harness.installation import Installation
from harness.session import Session
from harness.versions import conda_pg_config

OLD_MAJOR = os.environ.get("UPGRADE_FROM")


@pytest.mark.skipif(not OLD_MAJOR, reason="make test-versions runs this")
def test_tables_stay_whole_and_writable(cluster, new_cluster):
    # Debian's old server can be a later minor release than conda-forge's new one can read.
    old_installation = Installation(cluster.folder / "old", conda_pg_config(int(OLD_MAJOR)))
    old_installation.create()
    with Cluster(f"old-{os.getpid()}", installation=old_installation) as old:
        Session.open(old.conninfo()).twins(
            """
            CREATE TABLE t (n int PRIMARY KEY, amount numeric(12, 2), label text, tags jsonb);
            INSERT INTO t SELECT n, n / 7.0, md5(n::text), jsonb_build_array(n)
                FROM generate_series(1, 150000) n;
            INSERT INTO t VALUES (0, NULL, repeat('long', 100000), NULL);
            UPDATE t SET amount = 0 WHERE n % 100 = 1;
            DELETE FROM t WHERE n % 100 = 2;
            ALTER TABLE t ADD later int DEFAULT 7, DROP tags;
            """
        )
        old.stop()
        new = new_cluster()
        new.psql("DROP EXTENSION laser")
        new.stop()
        new.run_as_server(
            "pg_upgrade",
            *("--no-sync", "-b", old_installation.bindir, "-d", old.data, "-D", new.data),
        )
    new.start()
    session = Session.open(new.conninfo())
    session.same("SELECT * FROM t")
    session.twins("UPDATE t SET later = n WHERE n % 100 < 4; INSERT INTO t VALUES (-1)")
    session.execute("VACUUM t")
    session.same("SELECT * FROM t")
    session.same("SELECT * FROM t WHERE n BETWEEN 100 AND 104", mode="off", enable_seqscan="off")
