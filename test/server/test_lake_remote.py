"""The requests that a scan of remote files makes, and what it does when they go wrong."""

import random
import re
import subprocess

import psycopg
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.mock_store import mock_store
from harness.object_store import ACCESS_KEY, BUCKET, SECRET_KEY, server_definition

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def store(db):
    with mock_store() as mock:
        db.execute(server_definition("store", mock.server_port))
        yield mock


def parquet(group_rows=None, **columns):
    sink = pa.BufferOutputStream()
    options = {"compression": "none", "use_dictionary": False, "row_group_size": group_rows}
    pyarrow.parquet.write_table(pa.table(columns), sink, **options)
    return sink.getvalue().to_pybytes()


def attach(db, path="t"):
    db.execute(f"SELECT laser.attach('t', 's3://{BUCKET}/{path}', 'store')")
    db.execute("SET laser.mode = require")


def refusal(action):
    with pytest.raises(psycopg.Error) as error:
        action()
    return str(error.value)


def test_row_groups_are_fetched_ahead_and_only_once(db, store):
    store.objects["t"] = parquet(5000, a=range(100_000), unread=range(100_000))
    attach(db)
    store.delay = 0.01
    store.reads.clear()
    with db.settings(laser_threads=1):
        assert db.value("SELECT sum(a) FROM t") == sum(range(100_000))
    assert store.most_waiting >= 4
    assert sum(size for _, size in store.reads) < 0.55 * len(store.objects["t"])


def test_footers_are_fetched_ahead_but_not_those_of_pruned_files(db, store):
    store.objects = {f"t/k={n % 2}/{n}.parquet": parquet(a=[n]) for n in range(40)}
    attach(db)
    store.delay = 0.01
    store.most_waiting = 0
    store.reads.clear()
    assert db.value("SELECT sum(a) FROM t WHERE k = 1") == 400
    assert store.most_waiting >= 4
    assert len({key for key, _ in store.reads if "k=0" in key}) <= 2


@pytest.mark.parametrize("mode", ["off", "require"])
def test_selective_query_fetches_about_what_explain_shows(db, store, mode):
    store.objects["t"] = parquet(5000, a=range(200_000), b=range(200_000))
    attach(db)
    store.reads.clear()
    with db.settings(laser_mode=mode):
        plan = db.explain("SELECT b FROM t WHERE a = 123456", "ANALYZE")
    (shown,) = map(int, re.findall(r"Bytes Read: (\d+)", plan))
    fetched = sum(size for _, size in store.reads)
    assert fetched - (16 << 10) <= shown <= fetched < len(store.objects["t"]) / 10


@pytest.mark.parametrize("extension", ["parquet", "orc"])
def test_long_columns_come_in_pieces(db, store, extension):
    values = pa.Array.from_buffers(pa.int64(), 700_000, [None, pa.py_buffer(noise(5_600_000))])
    sink = pa.BufferOutputStream()
    getattr(pa, extension).write_table(pa.table({"a": values, "b": values[::-1]}), sink)
    store.objects["t"] = sink.getvalue().to_pybytes()
    attach(db)
    store.reads.clear()
    total = sum(values.to_pylist())
    assert db.rows("SELECT sum(a), sum(b) FROM t") == [(total, total)]
    assert len(store.reads) < 40
    assert sum(size for _, size in store.reads) < 1.5 * len(store.objects["t"])


def noise(size):
    return random.Random(1).randbytes(size)


def test_object_that_is_replaced_by_one_of_its_size_is_refused(db, store):
    store.objects["t"] = parquet(3000, a=range(300_000))
    attach(db)
    db.execute("BEGIN; DECLARE c NO SCROLL CURSOR FOR TABLE t; FETCH 1 FROM c")
    store.objects["t"] = parquet(3000, a=range(1, 300_001))
    assert "changed during the query" in refusal(lambda: db.execute("MOVE ALL IN c"))


def test_refusal_that_quotes_the_secret_is_censored(db, store):
    store.objects["t/a"] = parquet(a=[1])
    store.fault = (403, "AccessDenied", f"{SECRET_KEY} is wrong")
    message = refusal(lambda: attach(db))
    assert f"s3://{BUCKET}/t" in message and "*** is wrong" in message
    assert "secret" not in refusal(
        lambda: db.execute("SELECT laser.attach('t', 's3://a:secret@b')")
    )


def test_busy_store_is_asked_three_times(db, store):
    store.objects["t"] = parquet(a=[1])
    store.fault = (503, "SlowDown", "")
    assert f"s3://{BUCKET}/t" in refusal(lambda: attach(db))
    assert store.refusals == 3


def test_store_that_ignores_ranges_gives_an_error(db, store):
    store.objects["t"] = parquet(1000, a=range(100_000))
    store.ignores_ranges = True
    assert f"s3://{BUCKET}/t" in refusal(lambda: attach(db))


@pytest.mark.parametrize("mode", ["off", "require"])
def test_view_reads_with_its_owners_keys(db, store, database, mode):
    store.objects["t"] = parquet(a=[1])
    store.access_key = ACCESS_KEY
    attach(db)
    db.execute(f"""CREATE TABLE parent (a bigint) PARTITION BY LIST (a);
        ALTER TABLE parent ATTACH PARTITION t DEFAULT;
        CREATE VIEW v AS TABLE t UNION ALL TABLE parent;
        CREATE ROLE {database}_reader; GRANT SELECT ON t, v TO {database}_reader;
        SET ROLE {database}_reader; SET laser.mode = {mode}""")
    assert db.rows("TABLE v") == [(1,), (1,)]
    assert "ACCESS_DENIED" in refusal(lambda: db.execute("TABLE v UNION ALL TABLE t"))


def test_https_needs_a_trusted_certificate(db, folder):
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout /dev/stdout"
    (folder / "pem").write_bytes(subprocess.run(request.split(), capture_output=True).stdout)
    with mock_store(folder / "pem") as store:
        db.execute(server_definition("store", store.server_port).replace("http:", "https:"))
        assert "curlCode: 60" in refusal(lambda: attach(db))
