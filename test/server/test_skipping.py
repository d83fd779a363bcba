"""Zone maps and runtime filters spare work, and change no answer."""

import itertools
import random
import re

import pytest

from harness.session import SCHEMAS

GROUPS = 8

# Each COPY makes one row group, with three months of times and one stretch of every column.
TABLES = """
CREATE TABLE log (id int, big bigint, name varchar, key uuid, rare int, d date, ts timestamp,
                  tz timestamptz);
CREATE TABLE facts AS SELECT n id, n % 1000 k FROM generate_series(1, 600000) n;
CREATE TABLE most AS SELECT n k FROM generate_series(0, 949) n;
CREATE TABLE every AS SELECT n k, 1 x FROM generate_series(0, 9999) n;
ANALYZE facts, most, every;
CREATE FUNCTION count_on(bigint, int) RETURNS bigint RETURN $1 + 1;
CREATE FUNCTION per_whole(bigint) RETURNS bigint RETURN 1 / ($1 / 600);
CREATE AGGREGATE whole(int) (sfunc = count_on, stype = bigint, initcond = 0, finalfunc = per_whole);
"""
GROUP = """
SELECT i, i * 1e12, 'site' || {0} || repeat('é', i % 4),
       (lpad(to_hex(i), 8, '0') || repeat('0', 24))::uuid,
       CASE WHEN {0} <> 2 OR i % 9 > 0 THEN i END, at, at, at AT TIME ZONE 'UTC'
FROM generate_series({0} * 2200, {0} * 2200 + 2199) i,
     LATERAL (SELECT timestamp '2020-01-01' + i * interval '1 hour') t (at)
"""


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(TABLES)
    for group in range(GROUPS):
        rows = module_db.text_rows(GROUP.format(group))
        for schema in SCHEMAS.values():
            with module_db.cursor().copy(f"COPY {schema}.log FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
    return module_db


def groups_read(db, query):
    with db.on("laser", "require"):
        return int(re.findall(r"Row Groups Read: (\d+)", db.explain(query, "ANALYZE"))[0])


@pytest.mark.parametrize(
    ("condition", "groups"),
    [
        ("id IN (5, 6, 17000)", 2),
        ("id = 5 OR id BETWEEN 4400 AND 4410", 2),
        ("(id = 5 AND rare = 5) OR (id = 9000 AND rare > 1)", 2),
        ("big = ANY ('{2199000000000000, 2200000000000000}'::bigint[])", 2),
        ("rare IS NULL", 1),
        ("rare IS NULL OR rare = 1", 2),
        ("name = 'site3éé'", 1),
        ("name IN ('site0', 'site7ééé')", 2),
        ("name LIKE 'site4_%'", 1),
        ("name COLLATE \"C\" >= 'site6'", 2),
        ("name >= 'SITE6'", GROUPS),
        ("name::bpchar = 'site3  '", GROUPS),
        ("key = '00000005000000000000000000000000'", 1),
        ("ts::date = '2020-02-10'", 1),
        ("tz::date = '2020-02-10'", 1),
        ("date_trunc('month', tz) = '2020-05-01'", 1),
        ("extract(year FROM d) = 2020", 5),
        ("ts < timestamptz '2020-01-05'", 1),
        ("d + 30 < date '2020-03-01'", 1),
        ("id < 3 OR id > 3", GROUPS),
    ],
)
def test_a_condition_skips_the_row_groups_that_cannot_meet_it(db, condition, groups):
    query = f"SELECT id FROM log WHERE {condition}"
    assert db.same(query)
    assert groups_read(db, query) == groups


@pytest.mark.parametrize("recent", ["now() - interval '1 month'", "current_date - 7"])
@pytest.mark.parametrize("column", ["d", "ts", "tz", "tz::date"])
def test_old_row_groups_are_skipped_for_recent_times(db, column, recent):
    assert groups_read(db, f"SELECT id FROM log WHERE {column} > {recent}") == 0


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/St_Johns", "A-15B15"])
def test_times_at_the_edges_of_row_groups_are_found(db, zone):
    shapes = [
        "{}",
        "{}::date",
        "{}::timestamptz",
        "{}::timestamp",
        "date_trunc('week', {})",
        "date_trunc('quarter', {})",
        "{} - interval '1 month 3 days'",
    ]
    chance = random.Random(zone)
    for shape, column, kind in itertools.product(
        shapes, ["d", "ts", "tz"], ["date", "timestamp", "timestamptz"]
    ):
        value = shape.format(column)
        edge = chance.randrange(1, GROUPS) * 2200 - chance.randrange(2)
        with db.settings(timezone=zone):
            ((there,),) = db.same(f"SELECT ({value})::{kind} FROM log WHERE id = {edge}")
            for operator in ("<=", "=", ">="):
                db.same(f"SELECT count(*) FROM log WHERE {value} {operator} {kind} '{there}'")


def test_infinite_times_are_found(db):
    db.twins(
        """CREATE TABLE ends AS SELECT 'infinity'::date d, '-infinity'::timestamp ts
        FROM generate_series(1, 2200)"""
    )
    for condition in (
        "d = 'infinity'::timestamp",
        "d > now()",
        "ts::date < '4000-01-01 BC'",
        "extract(year FROM d) > 9999",
        "extract(year FROM ts) < 1",
    ):
        assert db.same(f"SELECT count(*) FROM ends WHERE {condition}") == [("2200",)]


@pytest.mark.parametrize(
    "rows",
    [
        "SELECT k, sqrt(count(*) - 500) FROM facts GROUP BY k",
        "SELECT k, 1000 / (count(*) / 600) FROM facts GROUP BY k",
        "SELECT k, 100 / coalesce(x, 0) FROM facts LEFT JOIN every USING (k) OFFSET 0",
        "SELECT k, 1 / (k IN (SELECT k FROM every))::int FROM facts OFFSET 0",
        "SELECT k, whole(id) FROM facts GROUP BY k",
    ],
)
def test_nothing_that_can_fail_sees_a_row_that_a_runtime_filter_has_falsified(db, rows):
    query = f"SELECT k, max(q) FROM ({rows}) s (k, q) JOIN most USING (k) GROUP BY k"
    assert len(db.same(query)) == 950
    with db.on("laser", "require"):
        assert "Rerun" not in db.explain(query, "ANALYZE")


def test_a_runtime_filter_passes_a_ratio_of_aggregates(db):
    query = """SELECT * FROM (SELECT k, sum(id) / count(*) FROM facts GROUP BY k) s
        JOIN most USING (k) WHERE most.k % 100 = 0"""
    db.same(query)
    with db.on("laser", "require"):
        assert "Removed by Runtime Filters: 594000" in db.explain(query, "ANALYZE")


def test_explain_says_when_the_stock_executor_took_over(db):
    query = "SELECT k, sum(1 / (900 - k)) FROM most GROUP BY k ORDER BY k LIMIT 3"
    with db.settings(enable_hashagg="off"):
        db.same(query)
        with db.on("laser", "require"):
            assert "Rerun: on the stock executor" in db.explain(query, "ANALYZE")


SAMPLE = "most TABLESAMPLE SYSTEM (100)"
CUT_SHORT = "SELECT sum(1 / (900 - k)) FROM most GROUP BY k ORDER BY k LIMIT 3"


@pytest.mark.parametrize(
    "stock_part",
    [
        "SELECT k FROM most TABLESAMPLE SYSTEM ((SELECT least(count(*), 100) FROM every))",
        f"SELECT k FROM {SAMPLE} WHERE k < (SELECT max(k) / 20 FROM every)",
        "WITH RECURSIVE r (k) AS (SELECT min(k) FROM most UNION ALL"
        " SELECT k + 1 FROM r WHERE k < (SELECT count(*) FROM most)) SELECT k FROM r",
    ],
)
def test_the_stock_executor_takes_over_the_values_of_subqueries(db, stock_part):
    query = f"SELECT sum(n) FROM (SELECT sum(k) n FROM ({stock_part}) s UNION ALL ({CUT_SHORT})) q"
    with db.settings(enable_hashagg="off"):
        db.same(query, mode="always")
        with db.on("laser", "always"):
            assert "Rerun: on the stock executor" in db.explain(query, "ANALYZE")


def test_the_stock_executor_does_not_take_over_after_a_part_with_effects(db):
    db.twins("CREATE SEQUENCE calls")
    drawn = "most TABLESAMPLE SYSTEM (99 + nextval('calls'))"
    query = f"SELECT sum(n) FROM (SELECT sum(k) n FROM {drawn} UNION ALL ({CUT_SHORT})) q"
    with db.settings(enable_hashagg="off"):
        db.same(query, mode="always")


@pytest.mark.parametrize(
    "stock_part",
    [
        "WITH RECURSIVE r (k) AS (SELECT o.x UNION ALL SELECT k + 1 FROM r WHERE k < 0) TABLE r",
        "SELECT k FROM most TABLESAMPLE SYSTEM ((SELECT (o.x > 1000)::int * 100)) OFFSET 0",
    ],
)
def test_the_stock_executor_takes_over_no_values_of_the_last_outer_row(db, stock_part):
    db.twins("CREATE TABLE IF NOT EXISTS three (x) AS VALUES (5000), (900), (6000); ANALYZE three")
    fails_for_900 = (
        "SELECT 0 n FROM three a WHERE EXISTS (SELECT FROM most WHERE a.x / (k - o.x + 898) <> 7)"
    )
    total = f"SELECT sum(n) FROM ({fails_for_900} UNION ALL ({stock_part})) q"
    query = f"SELECT x, ({total}) FROM three o"
    db.same(query, mode="always")
    with db.on("laser", "always"):
        assert "Rerun: on the stock executor" in db.explain(query, "ANALYZE")


@pytest.mark.parametrize(
    "failing",
    [
        "SELECT id, sum(1 / (id - 100000)) n FROM late GROUP BY id",
        "SELECT id, 1 / (id - 100000) n FROM late ORDER BY id OFFSET 0",
    ],
)
def test_rows_past_the_end_of_a_merge_join_raise_no_error(db, failing):
    db.twins(
        """DROP TABLE IF EXISTS late, early, kinds;
        CREATE TABLE late AS SELECT n id FROM generate_series(1, 200000) n;
        CREATE TABLE early AS SELECT n id, n % 3 k FROM generate_series(1, 66000) n;
        CREATE TABLE kinds AS SELECT n k, 2 * n w FROM generate_series(0, 2) n;
        CREATE INDEX ON late (id); CREATE INDEX ON early (id)"""
    )
    db.twins("VACUUM ANALYZE late, early, kinds")
    merged = f"SELECT id, k, n FROM early JOIN ({failing}) f USING (id) ORDER BY id"
    query = f"SELECT * FROM ({merged}) m JOIN kinds USING (k)"
    with db.settings(enable_hashagg="off", random_page_cost=1):
        db.same(query, laser_threads=1)
        with db.on("laser", "require", laser_threads=1):
            assert "Rerun: on the stock executor" in db.explain(query, "ANALYZE")
