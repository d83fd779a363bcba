"""Foreign tables over an S3 server on loopback."""

import random
import re
import shutil
import socket

import psycopg
import pyarrow as pa
import pyarrow.parquet
import pytest

from harness import object_store
from harness.object_store import BUCKET, SECRET_KEY, server_definition

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(scope="module")
def port():
    program = shutil.which("weed")
    if program is None:
        pytest.skip("SeaweedFS is not on the PATH: see 'make test-s3'")
    with object_store.object_store(program) as number:
        yield number


def test_selective_query_fetches_a_small_part(db, port):
    chance = random.Random(1)
    table = pa.table({"n": range(400_000), "x": [chance.random() for _ in range(400_000)]})
    store = object_store.client(port)
    pyarrow.parquet.write_table(
        table, f"{BUCKET}/big.parquet", filesystem=store, row_group_size=10_000
    )
    db.execute(server_definition("store", port))
    db.execute(f"SELECT laser.attach('t', 's3://{BUCKET}/big.parquet', 'store')")
    db.execute("SET laser.mode = require")
    assert db.rows("SELECT count(x), sum(n) FROM t") == [(400_000, sum(range(400_000)))]

    query = "SELECT x FROM t WHERE n = 123456"
    assert db.value(query) == table["x"][123456].as_py()
    plan = db.explain(query, "ANALYZE, VERBOSE")
    (fetched,) = re.findall(r"Bytes Read: (\d+)", plan)
    assert int(fetched) < store.get_file_info(f"{BUCKET}/big.parquet").size / 10
    assert SECRET_KEY not in plan


def test_exports_come_back_through_a_glob_and_a_failed_one_is_absent(db, port):
    db.execute(server_definition("store", port))
    export = f"SELECT laser.export('SELECT {{}} AS n', 's3://{BUCKET}/out/part={{}}', 'store')"
    db.execute(export.format("10", "1/a.parquet"))
    db.execute(export.format("20", "2/a.orc"))
    assert db.sqlstate(export.format("1 / (random() * 0)::int", "3/a.parquet")) == "22012"
    db.execute(f"SELECT laser.attach('t', 's3://{BUCKET}/out/*/a.*', 'store')")
    assert db.rows("TABLE t") == [(10, 1), (20, 2)]


def test_listing_goes_past_its_first_page(db, port):
    store = object_store.client(port)
    for number in range(1001):
        store.open_output_stream(f"{BUCKET}/many/{number}.txt").close()
    db.execute(server_definition("store", port))
    db.execute(f"SELECT laser.export('SELECT 5 AS n', 's3://{BUCKET}/many/z.parquet', 'store')")
    db.execute(f"SELECT laser.attach('t', 's3://{BUCKET}/many/*.parquet', 'store')")
    assert db.rows("TABLE t") == [(5,)]


def refusal(db):
    with pytest.raises(psycopg.Error) as error:
        db.execute(f"SELECT laser.attach('t', 's3://{BUCKET}/ready', 'store')")
    assert SECRET_KEY not in str(error.value)
    return error.value


def test_denied_store_names_the_path_but_not_the_secret(db, port):
    db.execute(server_definition("store", port, secret=f"not {SECRET_KEY}"))
    error = refusal(db)
    assert f"s3://{BUCKET}/ready" in str(error) and "ACCESS_DENIED" in str(error)


def test_silent_store_can_be_cancelled_and_times_out(db):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        db.execute(server_definition("store", silent.getsockname()[1], timeout=1))
        with db.settings(statement_timeout="300ms"):
            assert refusal(db).sqlstate == "57014"
        assert refusal(db).sqlstate == "58030"
