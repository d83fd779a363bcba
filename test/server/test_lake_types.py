"""Files read to the values that pyarrow reads, and exports read back unchanged."""

import datetime
import json
import math
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from harness.installation import CHECKOUT

SHARED_FILES = sorted(
    path for kind in ("parquet", "orc") for path in CHECKOUT.parent.glob(f"shared/files/*/*.{kind}")
)
COMMON = {
    "flag": pa.array([True, False, None]),
    "tiny": pa.array([-128, 127, None], pa.int8()),
    "small": pa.array([None, -32768, 5], pa.int16()),
    "medium": pa.array([2**31 - 1, None, 0], pa.int32()),
    "Large One": pa.array([-(2**63), 2**63 - 1, None]),
    "single": pa.array([1.5, float("-inf"), None], pa.float32()),
    "double": pa.array([0.1, float("nan"), None]),
    "price": pa.array([Decimal("-1.50"), Decimal("9999999.99"), None], pa.decimal128(9, 2)),
    "wide": pa.array([Decimal("9" * 38), Decimal(-1), None], pa.decimal128(38, 0)),
    "note": pa.array(["", 'größer than "twelve" bytes \\', None]),
    "raw": pa.array([b"\0\xff", b"", None]),
    "day": pa.array([datetime.date(1, 1, 1), datetime.date(9999, 12, 31), None]),
    "moment": pa.array(
        [datetime.datetime(1969, 7, 20, 1, 2, 3, 4), None, None], pa.timestamp("us")
    ),
    "instant": pa.array([1700000000123, 0, None], pa.timestamp("ms", "UTC")),
    "numbers": pa.array([[1, None], [], None]),
    "words": pa.array([["a,b", '"', "NULL", "\\"], [None], None]),
    "ragged": pa.array([[[1], [2, 3]], [None], None]),
    "record": pa.array([{"n": 1, "s": "x\n"}, {"n": None, "s": None}, None]),
    "lookup": pa.array([[("k", 1.5)], [], None], pa.map_(pa.string(), pa.float64())),
}
PARQUET_ONLY = {
    "u8": pa.array([255, 0, None], pa.uint8()),
    "u32": pa.array([2**32 - 1, 0, None], pa.uint32()),
    "u64": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "huge": pa.array([Decimal("-" + "8" * 70 + ".5"), Decimal("0.1"), None], pa.decimal256(76, 1)),
    "large": pa.array(["x", "y" * 100, None], pa.large_string()),
    "view": pa.array(["x", "y" * 100, None], pa.string_view()),
    "coded": pa.array(["b", "a", None]).dictionary_encode(),
    "fixed": pa.array([b"abc", b"\0\0\0", None], pa.binary(3)),
    "id": pa.array([uuid.UUID(int=7).bytes, None, b"\xff" * 16], pa.uuid()),
    "clock": pa.array([0, 86399999, None], pa.time32("ms")),
    "span": pa.array([-5, 86400000, None], pa.duration("ms")),
    "pair": pa.array([[1, 2], [3, None], [5, 6]], pa.list_(pa.int32(), 2)),
    "viewed": pa.array([[1, 2], None, [3]], pa.list_view(pa.int32())),
    "nothing": pa.nulls(3),
}


def comparable(value, kind, nested=False):
    """What pyarrow read, in the form in which psycopg gives it."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {str(key): comparable(item, kind.item_type, True) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: comparable(value[field.name], field.type, True) for field in kind}
    if isinstance(value, list):
        return [comparable(item, kind.value_type, nested) for item in value]
    if isinstance(value, bytes) and nested:
        return "\\x" + value.hex()
    if isinstance(value, float) and kind.bit_width < 64 and math.isfinite(value):
        return pytest.approx(value, rel=1e-6)
    return pytest.approx(value, nan_ok=True) if value != value else value


def assert_reads_as(db, path, table):
    db.execute("DROP FOREIGN TABLE IF EXISTS attached")
    db.execute("SELECT laser.attach('attached', %s)", [str(path)])
    expected = [
        [comparable(value, column.type) for value in column.to_pylist()] for column in table.columns
    ]
    for mode in ("off", "require"):
        with db.settings(laser_mode=mode):
            rows = db.rows("SELECT * FROM attached")
        assert len(rows) == table.num_rows
        for index, name in enumerate(table.column_names):
            assert [row[index] for row in rows] == expected[index], name


def read_table(path):
    if path.suffix == ".orc":
        return pyarrow.orc.read_table(path)
    return pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us").read()


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_of_every_type(db, folder, codec):
    table = pa.table(COMMON | PARQUET_ONLY)
    is_new = codec in ("snappy", "brotli", "zstd")
    pyarrow.parquet.write_table(
        table,
        folder / "a.parquet",
        compression=codec,
        row_group_size=2,
        use_dictionary=codec in ("none", "snappy", "gzip"),
        data_page_version="2.0" if is_new else "1.0",
        store_decimal_as_integer=is_new,
    )
    assert_reads_as(db, folder / "a.parquet", table)


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zlib", "lz4", "zstd"])
def test_orc_of_every_type(db, folder, codec):
    pyarrow.orc.write_table(pa.table(COMMON), folder / "a.orc", compression=codec)
    assert_reads_as(db, folder / "a.orc", pa.table(COMMON))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_duckdb_encodings_over_several_batches(db, folder, version):
    duckdb.execute(f"""COPY (SELECT n, (n % 1000 / 8)::decimal(12, 3) AS price, n / 7 AS ratio,
            nullif('kind ' || n % 5, 'kind 0') AS kind, md5(n::text) AS digest
        FROM range(70000) numbers (n)) TO '{folder}/a.parquet' (PARQUET_VERSION {version})""")
    assert_reads_as(db, folder / "a.parquet", read_table(folder / "a.parquet"))


@pytest.mark.parametrize("path", SHARED_FILES, ids=lambda path: path.name)
def test_files_of_other_writers(db, folder, path):
    copy = Path(shutil.copy(path, folder))
    table = read_table(copy)
    if path.name == "int96_from_spark.parquet":
        db.execute("SELECT laser.attach('attached', %s)", [str(copy)])
        assert db.sqlstate("SELECT * FROM attached") in (None, "22008")
        return
    for index, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type):
            coarse = table[index].cast(pa.timestamp("us", field.type.tz))
            table = table.set_column(index, field.name, coarse)
    assert_reads_as(db, copy, table)


def test_nanoseconds_round_as_their_text_does(db, folder):
    fractions = [499, 500, 501, 1500, 2500, 123456500, 999999500]
    table = pa.table({"at": pa.array([n - 10**9 for n in fractions], pa.timestamp("ns"))})
    pyarrow.parquet.write_table(table, folder / "a.parquet")
    db.execute("SELECT laser.attach('attached', %s)", [str(folder)])
    expected = [db.value(f"SELECT timestamp '1969-12-31 23:59:59.{n:09}'") for n in fractions]
    assert [at for (at,) in db.rows("SELECT * FROM attached")] == expected


@pytest.mark.parametrize(
    "values, declared",
    [
        (["ab", "größe"], "char(5)"),
        (["abc  "], "varchar(3)"),
        (["abcd"], "varchar(3)"),
        ([1, 2**15], "smallint"),
        ([12345], "numeric(6,2)"),
        ([1234], "numeric(6,2)"),
        ([Decimal("1.255")], "numeric(4,2)"),
        (["17", "x"], "integer"),
        ([json.dumps({"a": [1]})], "jsonb"),
        ([datetime.datetime(2020, 1, 1, 0, 0, 0, 600000)], "timestamp(0)"),
        ([3], "double precision"),
        ([-1], "positive"),
    ],
)
def test_declared_type_takes_and_refuses_what_a_heap_column_does(db, folder, values, declared):
    pyarrow.parquet.write_table(pa.table({"v": values}), folder / "a.parquet")
    db.execute(f"""CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TABLE twin (v {declared});
        CREATE FOREIGN TABLE attached (v {declared})
        SERVER laser_files OPTIONS (path '{folder}')""")
    literals = ", ".join(f"('{value}')" for value in values)
    refusal = db.sqlstate(f"INSERT INTO twin VALUES {literals}")
    expected = db.text_rows("SELECT v, octet_length(v::text) FROM twin")
    for mode in ("off", "require"):
        db.execute(f"SET laser.mode = {mode}")
        assert db.sqlstate("SELECT * FROM attached") == refusal
        assert refusal or db.text_rows("SELECT v, octet_length(v::text) FROM attached") == expected


@pytest.mark.parametrize("extension", ["parquet", "orc"])
@pytest.mark.parametrize("count", [0, 140_000])
def test_export_reads_back_unchanged(db, folder, extension, count):
    path = folder / f"out.{extension}"
    db.execute(f"""CREATE TABLE source AS SELECT n, n % 2 = 0 AS even, (n % 9)::int2 AS digit,
            n / 8::float4 AS ratio, (n * 0.25)::numeric(30,2) AS price, n / 3.0 AS unscaled,
            nullif(n % 5, 0) || 'é' AS note, int4send(n) AS raw, date '1900-01-01' + n AS day,
            timestamptz '2020-01-01' + n * interval '1.000001 s' AS at, md5(n::text)::uuid AS id,
            CASE WHEN n % 3 > 0 THEN ARRAY[n, NULL] END AS pair, to_jsonb(n) AS document
        FROM generate_series(1, {count}) n""")
    assert db.value("SELECT laser.export('TABLE source', %s)", [str(path)]) == count
    db.execute(
        f"CREATE FOREIGN TABLE back () INHERITS (source) SERVER laser_files OPTIONS (path '{path}')"
    )
    digest = "SELECT count(*), sum(hashtext(t::text)) FROM ONLY {} t"
    assert db.rows(digest.format("back")) == db.rows(digest.format("source"))

    columns = "n, even, price, note, raw, day, at, pair"
    expected = db.rows(f"SELECT {columns} FROM ONLY source WHERE n > {count - 50}")
    tail = read_table(path).select(columns.split(", ")).slice(max(count - 50, 0))
    assert [tuple(row.values()) for row in tail.to_pylist()] == expected
    if extension == "parquet":
        totals = "SELECT count(note), sum(price), max(day), min(id::text) FROM"
        assert duckdb.sql(f"{totals} '{path}'").fetchall() == db.rows(f"{totals} ONLY source")
