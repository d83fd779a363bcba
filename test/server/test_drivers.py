"""Drivers get the stock results through prepared statements, binary results and fetch sizes."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness.session import Session

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # for a short run
TABLE = """
    CREATE TABLE t AS SELECT n, (n % 50)::smallint AS k, (n / 8.0)::numeric(12, 3) AS amount,
        n * 0.5::float8 AS ratio, date '2020-01-01' + n % 400 AS day, nullif(n % 3, 0) = 1 AS flag,
        md5(n::text) AS label, md5((n % 9)::text)::uuid AS tag, ARRAY[n % 2] AS list
    FROM generate_series(1, 20000) n"""
QUERIES = [
    "SELECT * FROM t WHERE k = ? ORDER BY n",
    "SELECT day, tag, sum(amount), avg(n), max(ratio), min(label), bool_or(flag), count(*)"
    " FROM t WHERE k >= ? GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT a.n, b.label FROM t a JOIN t b ON a.n = b.n + 1 ORDER BY a.label LIMIT ?",
]

# Past the five runs after which a prepared statement may get a generic plan.
ARGUMENTS = [3, 49, 0, 17, 30, 8, 1, 60]


@pytest.mark.parametrize("plans", ["auto", "force_generic_plan"])
@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_gets_the_stock_results(db, plans, binary):
    def results(method, mode):
        with db.on(method, mode, plan_cache_mode=plans), db.transaction():
            for query in (query.replace("?", "%s") for query in QUERIES):
                for argument in ARGUMENTS:
                    yield db.execute(query, [argument], prepare=True, binary=binary).fetchall()
                with db.cursor("named", binary=binary) as cursor:
                    cursor.itersize = 7
                    yield list(cursor.execute(query, [45]))

    db.prepare_threshold = 5
    db.twins(TABLE)
    assert repr([*results("laser", "require")]) == repr([*results("heap", "off")])


@pytest.mark.skipif(
    not (JDBC_DRIVER.exists() and shutil.which("javac")),
    reason="run 'src/install/dependencies.sh jdbc' first",
)
def test_jdbc_gets_the_stock_results(new_cluster):
    # The driver cannot use a Unix socket.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    cluster = new_cluster(listen_addresses="127.0.0.1", port=port)
    Session.open(cluster.conninfo()).twins(TABLE)

    def printed(schema, mode):
        url = f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=postgres&prepareThreshold=2"
        setup = f"LOAD 'laser'; SET search_path = {schema}; SET laser.mode = {mode}"
        program = [*JAVA, "-cp", JDBC_DRIVER, Path(__file__).with_name("PrintRows.java")]
        arguments = ",".join(map(str, ARGUMENTS))
        return subprocess.check_output([*program, url, setup, arguments, *QUERIES]).splitlines()

    expected = printed("on_heap", "off")
    assert len(expected) > 1000
    assert printed("on_laser", "require") == expected
