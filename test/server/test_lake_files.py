"""Which files and row groups a foreign table reads, and what happens when they are bad."""

import random
import re
import stat
from decimal import Decimal
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest


def write(path, group_rows=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".orc":
        pyarrow.orc.write_table(pa.table(columns), path)
    else:
        pyarrow.parquet.write_table(pa.table(columns), path, row_group_size=group_rows)


def attach(db, path, name="t"):
    db.execute("SELECT laser.attach(%s, %s)", [name, str(path)])
    db.execute("SET laser.mode = require")


def counted(db, query, label):
    return int(re.findall(rf"{label}: (\d+)", db.explain(query, "ANALYZE"))[0])


def peak_kilobytes(db):
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def test_columns_match_by_name_across_files(db, folder):
    write(folder / "1.parquet", a=pa.array([1], pa.int32()), b=["x"])
    write(folder / "2.orc", c=[2.5], b=["y"], a=[2**40])
    (folder / "_SUCCESS").touch()
    attach(db, folder)
    assert db.rows("SELECT * FROM t") == [(1, "x", None), (2**40, "y", 2.5)]
    assert db.rows("SELECT a FROM t WHERE c IS NULL") == [(1,)]


def test_names_that_no_identifier_can_have_and_that_differ_in_case(db, folder):
    long = "q" * 70
    write(
        folder / "1.parquet", **{"xmin": [1], "": [2], long + "a": [3], long + "b": [4], "Id": [5]}
    )
    write(folder / "2.parquet", **{long + "b": [6], "ID": [7], "x": [8], "X": [9]})
    write(folder / "3.parquet", X=[10])
    attach(db, folder)
    assert db.rows("TABLE t") == [
        (1, 2, 3, 4, 5, None, None),
        (None, None, None, 6, 7, 8, 9),
        (None, None, None, None, None, None, 10),
    ]
    assert db.value("SELECT max(xmin_1) FROM t") == 1


def test_files_that_disagree_get_a_type_that_loses_nothing(db, folder):
    write(folder / "1.parquet", a=pa.array([2**24 + 1], pa.int32()), tags=[[]])
    write(folder / "2.parquet", a=pa.array([0.5], pa.float32()), tags=[[1]])
    attach(db, folder)
    assert db.rows("TABLE t") == [(2**24 + 1, []), (0.5, [1])]


def test_glob_does_not_enter_folders_that_it_cannot_match(db, folder):
    write(folder / "a.parquet", n=[1])
    (folder / "lost+found").mkdir(mode=0)
    try:
        attach(db, folder / "*.parquet")
    finally:
        (folder / "lost+found").rmdir()


def test_link_back_to_a_folder_above_repeats_no_file(db, folder):
    write(folder / "sub/a.parquet", n=[1])
    (folder / "sub/top").symlink_to(folder)
    attach(db, folder)
    assert db.rows("TABLE t") == [(1,)]


def test_orc_columns_with_ambiguous_names(db, folder):
    table = pa.Table.from_arrays([[1], [{"b": 2}], [3], [4]], ["a.b", "a", "twin", "twin"])
    pyarrow.orc.write_table(table, folder / "a.orc")
    db.execute(f"""CREATE FOREIGN TABLE t ("a.b" text, twin int)
        SERVER laser_files OPTIONS (path '{folder}')""")
    assert (db.value('SELECT "a.b" FROM t'), db.value("SELECT twin FROM t")) == ("1", 3)


@pytest.mark.parametrize("mode", ["off", "require"])
def test_orc_files_are_skipped_by_their_integers_and_dates(db, folder, mode):
    for k in (-1, 0, 1):
        values = [10 * k, None, 10 * k + 9]
        day = pa.array(values, pa.date32())
        write(folder / f"{k}.orc", nested=[{"n": [99]}] * 3, n=values, day=day)
    attach(db, folder)
    db.execute(f"SET laser.mode = {mode}")
    for condition, rows, stripes in (
        ("n = -10", 1, 1),
        ("n BETWEEN 9 AND 10", 2, 2),
        ("day >= '1970-01-20'", 1, 1),
        ("day < '1970-01-01'", 2, 1),
        ("n IS NULL", 3, 3),
    ):
        query = f"SELECT count(*) FROM t WHERE {condition}"
        assert (db.value(query), counted(db, query, "Row Groups Read")) == (rows, stripes)


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("*.parquet", [1]),
        ("*/*.parquet", [2]),
        ("**/*.parquet", [1, 2, 3]),
        ("s?b", [2, 3]),
        ("*/.d*", [4]),
    ],
)
def test_globs(db, folder, pattern, expected):
    for number, name in enumerate(["a", "sub/b", "sub/deep/c", "sub/.draft"], 1):
        write(folder / f"{name}.parquet", n=[number])
    attach(db, folder / pattern)
    assert [n for (n,) in db.rows("SELECT n FROM t ORDER BY n")] == expected


def test_folders_give_columns_and_spare_files_from_being_opened(db, folder):
    write(folder / "year=2023/city=S%C3%A3o Paulo/a.parquet", n=range(1000))
    write(folder / "year=2024/city=__HIVE_DEFAULT_PARTITION__/a.parquet", n=[7])
    attach(db, folder)
    assert db.rows("SELECT * FROM t WHERE n = 7") == [(7, 2023, "São Paulo"), (7, 2024, None)]
    assert counted(db, "SELECT sum(n) FROM t WHERE city LIKE 'S%'", "Row Groups Skipped") == 1
    assert db.value("SELECT count(*) FROM t WHERE year > 2023 OR city = 'x'") == 1


@pytest.mark.parametrize("mode", ["off", "require"])
def test_pruned_file_may_be_bad_and_skipping_loses_no_row(db, folder, mode):
    write(folder / "k=a/1.parquet", n=[0])
    write(folder / "k=b/1.parquet", 2, n=[1, 2, 3, None, 5, 6])
    write(folder / "k=__HIVE_DEFAULT_PARTITION__/1.parquet", other=[1])
    attach(db, folder)
    (folder / "k=a/1.parquet").write_bytes(b"junk" * 9000)
    db.execute(f"SET laser.mode = {mode}")
    for condition, rows, groups in (
        ("k = 'b' AND n >= 3", 3, 2),
        ("k IN ('b', 'c') AND n IS NULL", 1, 3),
        ("k IS NULL AND n IS NULL", 1, 1),
        ("k <> 'a' AND (n = 1 OR n = 3 OR n = 6)", 3, 3),
    ):
        query = f"SELECT count(*) FROM t WHERE {condition}"
        assert (db.value(query), counted(db, query, "Row Groups Read")) == (rows, groups), condition


def test_many_files_take_memory_only_while_they_are_read(db, folder):
    write(folder / "0.parquet", **{f"c{n}": range(100) for n in range(30)})
    attach(db, folder)
    db.execute("SELECT sum(c1 + c2) FROM t")
    before = peak_kilobytes(db)
    for number in range(1, 1500):
        (folder / f"{number}.parquet").hardlink_to(folder / "0.parquet")
    assert db.value("SELECT sum(c1 + c2) FROM t") == 1500 * 9900
    assert peak_kilobytes(db) - before < 15_000


@pytest.mark.parametrize("threads", [1, 4])
def test_queries_give_the_answers_of_a_heap_copy(db, folder, threads):
    numbers = range(200_000)
    kinds = [None if n % 7 == 0 else f"kind {n % 4}" for n in numbers]
    write(folder / "a.parquet", 70_000, n=numbers, kind=kinds, x=[n % 100 / 4 for n in numbers])
    db.execute("CREATE SCHEMA on_laser; CREATE SCHEMA on_heap")
    attach(db, folder, "on_laser.t")
    db.execute("SET laser.mode = off; CREATE TABLE on_heap.t AS TABLE on_laser.t")
    for query in (
        "SELECT * FROM t WHERE n % 9000 = 0",
        "SELECT kind, count(*), sum(x) FROM t WHERE n BETWEEN 69990 AND 70010"
        " GROUP BY 1 ORDER BY 1",
        "SELECT count(*) FROM t",
        "SELECT min(n), max(n) FROM t",
        "SELECT n FROM t ORDER BY n DESC LIMIT 3",
        "SELECT count(b.kind) FROM t a JOIN t b ON b.n = a.n * 3"
        " WHERE a.x = 1 AND a.kind <> 'kind 1'",
        "SELECT t FROM t LIMIT 2 OFFSET 100000",
    ):
        db.same(query, ordered=True, laser_threads=threads)
    db.execute("ANALYZE on_laser.t; SET laser.mode = require")
    assert db.value(
        "SELECT null_frac::float8 FROM pg_stats WHERE schemaname = 'on_laser' AND attname = 'kind'"
    ) == pytest.approx(1 / 7, abs=0.02)
    assert counted(db, "SELECT sum(x) FROM t WHERE n < 100", "Row Groups Skipped") == 2


def test_statistics_that_leave_out_nan_skip_no_row(db, folder):
    write(folder / "a.parquet", x=[1.0, float("nan")], u=pa.array([1, 2**32 - 1], pa.uint32()))
    attach(db, folder)
    assert db.value("SELECT count(*) FROM t WHERE x > 5 AND u > 5") == 1


@pytest.mark.parametrize("mode", ["off", "require"])
@pytest.mark.parametrize("writer", ["without an order", "parquet-cpp"])
def test_decimal_bounds_of_old_writers_skip_no_row(db, folder, mode, writer):
    path = folder / "a.parquet"
    write(path, d=pa.array([Decimal(0x6464), Decimal(0x64C8)], pa.decimal128(20)))
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:-8].replace(b"\0\x64\x64", b"\0\x64\xc8")
    if writer == "parquet-cpp":
        footer = footer.replace(b"parquet-cpp-arrow version ", b"parquet-cpp version ".ljust(26))
    else:
        footer = footer[: footer.rindex(b"\x19\x1c\x1c")] + b"\0"
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert pyarrow.parquet.read_metadata(path).row_group(0).column(0).statistics.min == 0x64C8
    attach(db, path)
    db.execute(f"SET laser.mode = {mode}")
    assert db.value(f"SELECT count(*) FROM t WHERE d = {0x6464}") == 1


def assert_refused(db, statement, *words):
    with pytest.raises(psycopg.Error) as refusal:
        db.execute(statement)
    assert refusal.value.sqlstate is not None
    assert all(str(word) in str(refusal.value) for word in words), refusal.value


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"a,b\n1,2\n", "neither Parquet nor ORC"),
        (lambda data: b"PARE" + data[4:-4] + b"PARE", "encrypted"),
    ],
)
def test_unreadable_file_is_named_with_the_cause(db, folder, spoil, cause):
    path = folder / "a.parquet"
    write(path, n=range(1000))
    attach(db, folder)
    path.write_bytes(spoil(path.read_bytes()))
    assert_refused(db, "SELECT sum(n) FROM t", path, cause)
    path.unlink()
    assert_refused(db, "SELECT sum(n) FROM t", folder, "no file matches")


@pytest.mark.parametrize("extension", ["parquet", "orc"])
def test_random_damage_gives_rows_or_an_error(db, folder, extension):
    path = folder / f"a.{extension}"
    write(path, n=range(300), s=[f"s{n % 9}" for n in range(300)], l=[[n] for n in range(300)])
    attach(db, path)
    original = path.read_bytes()
    chance = random.Random(1)
    outcomes = set()
    for _ in range(150):
        damaged = bytearray(original)
        damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged)
        outcomes.add(db.sqlstate("SELECT * FROM t WHERE n >= 0"))
    assert len(outcomes) > 1


@pytest.mark.parametrize("bad", [b"caf\xe9", b"a\0b"])
def test_invalid_text_names_the_file_and_column(db, folder, bad):
    write(folder / "a.parquet", s=pa.array([b"fine", bad]).view(pa.string()))
    attach(db, folder)
    assert_refused(db, "SELECT * FROM t", "a.parquet", 'column "s"', "invalid byte sequence")


def test_file_that_changes_under_a_cursor_is_refused(db, folder):
    write(folder / "a.parquet", 1000, n=range(300_000))
    attach(db, folder)
    db.execute("BEGIN; DECLARE c NO SCROLL CURSOR FOR TABLE t; FETCH 1 FROM c")
    write(folder / "a.parquet", 1000, n=range(1, 300_001))
    assert_refused(db, "MOVE ALL IN c", "a.parquet", "changed during the query")


def test_page_past_the_memory_limit_is_refused(db, folder):
    write(folder / "a.parquet", s=["x" * (40 << 20)])
    attach(db, folder)
    db.execute("SET laser.memory_limit = '16MB'")
    assert_refused(db, "SELECT length(s) FROM t", "a.parquet", "laser.memory_limit")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def assert_refused_cheaply(db, path, data, cause):
    path.write_bytes(data)
    db.execute("SET laser.memory_limit = '64MB'")
    before = peak_kilobytes(db)
    assert_refused(db, "SELECT length(s) FROM t", path, cause)
    assert peak_kilobytes(db) - before < 64_000


@pytest.mark.parametrize("claim", [50 << 20, 1 << 44])
def test_orc_strings_that_claim_too_much_are_refused(db, folder, claim):
    path = folder / "a.orc"
    lengths = [300 + n * n * 37 % 500 for n in range(10)]
    write(path, s=["x" * length for length in lengths])
    attach(db, path)
    data = path.read_bytes()
    start = data.index(b"".join(length.to_bytes(2, "big") for length in lengths)) - 2
    ten_times = b"\x3f" + claim.to_bytes(8, "big")
    forged = data[:start] + ten_times + data[start + len(ten_times) :]
    assert_refused_cheaply(db, path, forged, "laser.memory_limit")


def test_footers_that_claim_too_much_are_refused(db, folder):
    path = folder / "a"
    write(path, s=["x"])
    attach(db, path)

    groups_of_columns = b"\x15\x02\x39\xfc" + varint(1000) + b"\x19\xfc" + varint(1_000_000)
    parquet = b"PAR1" + groups_of_columns + len(groups_of_columns).to_bytes(4, "little") + b"PAR1"
    assert_refused_cheaply(db, path, parquet, "laser.memory_limit")

    def member(number, content):
        return varint(number << 3 | 2) + varint(len(content)) + content

    row = b"\x08\x0c" + member(2, b"\x01") + member(3, b"s")
    lists = [b"\x08\x0a" + member(2, varint(child)) for child in range(2, 100_000)]
    footer = b"".join(member(4, kind) for kind in [row, *lists, b"\x08\x03"])
    postscript = b"\x08" + varint(len(footer)) + b"\x10\x00" + member(8000, b"ORC")
    orc = b"ORC" + footer + postscript + bytes([len(postscript)])
    assert_refused_cheaply(db, path, orc, "nested too deeply")


def test_name_that_is_not_text_names_the_file(db, folder):
    write(folder / "k=%ff/a.parquet", n=[1])
    assert_refused(db, f"SELECT laser.attach('t', '{folder}')", "a.parquet", "invalid byte")


def test_long_values_are_read_a_few_at_a_time(db, folder):
    values = pa.table({"s": [f"{n:>100000}" for n in range(400)]})
    options = {"use_dictionary": False, "write_batch_size": 8}
    pyarrow.parquet.write_table(values, folder / "a.parquet", **options)
    attach(db, folder)
    db.execute("SET laser.memory_limit = '32MB'")
    assert db.value("SELECT sum(octet_length(s)) FROM t") == 40_000_000


def test_null_in_a_not_null_column_is_refused(db, folder):
    write(folder / "a.parquet", n=[1, None])
    attach(db, folder)
    db.execute("ALTER FOREIGN TABLE t ALTER n SET NOT NULL")
    assert_refused(db, "SELECT n FROM t", "a.parquet", "NOT NULL")


def test_failed_export_leaves_the_old_file_and_nothing_else(db, folder):
    export = f"SELECT laser.export($${{}}$$, '{folder}/out.parquet')"
    db.execute(export.format("SELECT 1 AS n"))
    for query, cause in (
        ("SELECT 1 / (200000 - n) FROM generate_series(1, 200000) n", "division by zero"),
        ("SELECT date 'infinity' AS day", "infinite"),
        ("SELECT '[0:1]={1,2}'::int[]", "first subscript"),
        ("SELECT 1 AS n; SELECT 2", "only one query"),
        ("SELECT 1 AS n, 2 AS n", "more than once"),
    ):
        assert_refused(db, export.format(query), cause)
    assert [path.name for path in folder.iterdir()] == ["out.parquet"]
    assert pyarrow.parquet.read_table(folder / "out.parquet").to_pylist() == [{"n": 1}]
    assert (folder / "out.parquet").stat().st_mode & stat.S_IROTH
    distant = export.format("SELECT timestamp '9999-12-31'").replace(".parquet", ".orc")
    assert_refused(db, distant, "outside the years")


def test_names_stay_text(db, folder):
    name = 'x"); DROP TABLE y; --'
    write(folder / "it's/a.parquet", **{name: [1]})
    attach(db, folder / "it's", '"odd name"')
    assert db.execute('TABLE "odd name"').description[0].name == name


def test_paths_and_endpoints_need_privileges(db, folder, database):
    write(folder / "a.parquet", n=[1])
    db.execute(f"""CREATE ROLE {database}_user; GRANT CREATE ON SCHEMA public TO {database}_user;
        GRANT USAGE ON FOREIGN DATA WRAPPER laser TO {database}_user; SET ROLE {database}_user;
        CREATE SERVER own FOREIGN DATA WRAPPER laser""")
    for statement in (
        f"SELECT laser.attach('t', '{folder}', 'own')",
        f"CREATE FOREIGN TABLE t (n int) SERVER own OPTIONS (path '{folder}')",
        f"SELECT laser.export('SELECT 1', '{folder}/b.parquet', 'own')",
        "ALTER SERVER own OPTIONS (endpoint 'http://127.0.0.1:1')",
        "ALTER SERVER own OPTIONS (instance_credentials 'true')",
    ):
        assert db.sqlstate(statement) == "42501", statement
    assert db.sqlstate("ALTER SERVER own OPTIONS (region 'a.b/')") == "22023"
    db.execute(
        f"RESET ROLE; GRANT pg_read_server_files TO {database}_user; SET ROLE {database}_user"
    )
    attach(db, folder)
    assert db.rows("TABLE t") == [(1,)]
    assert db.sqlstate(f"SELECT laser.export('SELECT 1', '{folder}/b.parquet')") == "42501"
