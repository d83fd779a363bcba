"""The examples in the user's guide work as typed."""

import os
import re
import subprocess

from harness.cluster import wait_until
from harness.installation import CHECKOUT

GUIDE = (CHECKOUT / "docs" / "guide.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def test_the_guides_examples_run(new_cluster, tmp_path):
    primary, server = new_cluster(wal_level="logical"), new_cluster()
    server.psql("DROP EXTENSION laser")
    printed = ""
    for text in examples("sql"):
        text = text.replace("'host=primary dbname=shop'", f"$${primary.conninfo()}$$")
        printed += (primary if "CREATE PUBLICATION" in text else server).psql(text)
    assert "Custom Scan (Laser)" in printed
    wait_until(lambda: server.psql("SELECT total FROM orders") == "9.99", "the order has arrived")

    (backup,) = [text for text in examples("sh") if "pg_dump" in text]
    server.psql("TRUNCATE sales")
    path = {"PATH": f"{server.installation.bindir}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", backup], cwd=tmp_path, env=server.environment() | path, check=True)
    assert (
        server.psql("SELECT sum(stored_rows) FROM laser.row_groups('shops')", "restored") == "200"
    )
