"""INSERT ... SELECT hands whole batches to a laser table, where nothing needs to see the rows."""

import pytest

COLUMNS = "n int NOT NULL, gone int, price numeric, kind text, note text, x float4, id uuid"
COPY = "INSERT INTO t (n, price, kind, note, x, id) TABLE public.source"
DIGEST = "SELECT count(*), sum(hashtext(t::text)) FROM t"
ROWS = 70_000


@pytest.fixture(scope="module")
def source(module_db):
    module_db.execute(f"""CREATE TABLE public.source USING laser AS SELECT n,
            CASE n WHEN 30000 THEN 1e30 WHEN 50000 THEN 'NaN' ELSE nullif(n % 9, 0) * 1.5 END price,
            nullif(n % 3, 0) || ' of a kind with a long name' AS kind,
            CASE WHEN n > 9000 THEN repeat('x', n % 40) || nullif(n % 7, 0) END AS note,
            n / 3::float4 AS x, md5((n % 50)::text)::uuid AS id
        FROM generate_series(1, {ROWS}) n""")
    return module_db


@pytest.fixture
def db(source):
    source.twins(f"""DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t ({COLUMNS});
        ALTER TABLE t DROP gone""")
    return source


def assert_inserts_alike(db, statement):
    for method, mode in (("heap", "off"), ("laser", "require")):
        with db.on(method, mode):
            assert db.execute(statement).rowcount == ROWS
    db.same(DIGEST)
    assert db.rows("SELECT * FROM laser.verify('on_laser.t')") == []


@pytest.mark.parametrize(
    "preparation",
    [
        "SELECT",
        "CREATE INDEX ON t (n)",
        "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) STORED",
        """CREATE OR REPLACE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN new.x = 0; RETURN new; END';
        CREATE TRIGGER mark BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION mark()""",
    ],
    ids=["plain", "index", "generated", "trigger"],
)
def test_rows_arrive_as_in_a_heap_table(db, preparation):
    db.twins(preparation)
    assert_inserts_alike(db, COPY)
    db.same("SELECT * FROM t WHERE n = 40000", mode="off", enable_seqscan="off")


def test_long_values_end_a_group_early(db):
    assert_inserts_alike(db, "INSERT INTO t (n, note) SELECT n, repeat(kind, 9) FROM public.source")


@pytest.mark.parametrize(
    "preparation, value",
    [("SELECT", "nullif(n, 40000)"), ("ALTER TABLE t ADD CHECK (n <> 40000)", "n")],
)
def test_constraints_hold_in_the_middle_of_a_batch(db, preparation, value):
    db.twins(preparation)
    db.same_error(f"INSERT INTO t (n) SELECT {value} FROM public.source")


def test_explain_counts_every_row(db):
    with db.on("laser", "require"):
        plan = db.explain(COPY, "ANALYZE, COSTS OFF, TIMING OFF")
    assert f"Custom Scan (Laser) (actual rows={ROWS}" in plan
