"""Window functions give PostgreSQL's rows, for every kind of frame."""

import itertools
import os
import random
import re

import pytest

SCRIPT = """
CREATE TABLE t AS
SELECT id,
    CASE WHEN id % 31 <> 0 THEN (id * id % 7)::text END AS part,
    CASE WHEN id % 13 <> 0 THEN abs(hashint4(id)) % 40 END AS step,
    CASE WHEN id % 5 <> 0 THEN round(hashint4(id) / 7000.0, id % 4) END AS amount,
    hashint4extended(id, 1) AS big,
    (hashint4(id) % 1000 / 8.0)::float8 AS real,
    CASE WHEN id % 7 <> 0 THEN repeat(md5(id::text), id % 3) END AS words,
    timestamp '2024-01-25' + abs(hashint4(id)) % 90 * interval '1 day' AS moment
FROM generate_series(1, 600) id;
CREATE TABLE long AS SELECT id, id / 2500 AS part, id % 11 AS step FROM generate_series(1, 7000) id;
"""

BOUNDS = [
    "UNBOUNDED PRECEDING",
    "50 PRECEDING",
    "2 PRECEDING",
    "0 PRECEDING",
    "CURRENT ROW",
    "1 FOLLOWING",
    "9 FOLLOWING",
    "UNBOUNDED FOLLOWING",
]
EXCLUSIONS = ["NO OTHERS", "CURRENT ROW", "GROUP", "TIES"]
FRAMES = int(os.environ.get("FRAMES", "12"))  # for each unit and exclusion, of 36


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    return module_db


def over(db, functions, window, table="t", **settings):
    targets = ", ".join(f"{function} OVER w" for function in functions)
    db.same(f"SELECT id, {targets} FROM {table} WINDOW w AS ({window})", **settings)


def frames(unit):
    ordered = itertools.combinations_with_replacement(BOUNDS, 2)
    for start, end in [*ordered, ("2 PRECEDING", "50 PRECEDING"), ("9 FOLLOWING", "1 FOLLOWING")]:
        if start != BOUNDS[-1] and end != BOUNDS[0]:
            yield f"{unit} BETWEEN {start} AND {end}"


@pytest.mark.parametrize("batch_rows", [1, 7, 2048])
@pytest.mark.parametrize("window", ["", "ORDER BY step", "PARTITION BY part ORDER BY amount DESC"])
def test_ranks(db, window, batch_rows):
    functions = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()", "count(*)"]
    over(db, functions, window, laser_batch_rows=batch_rows)


def test_numbers_buckets_and_offsets(db):
    functions = ["row_number()", "ntile(4)", "ntile(1000)", "ntile(nullif(step, 0))", "lag(words)"]
    functions += ["lead(amount, 3)", "lag(words, step - 20, part || 'x')", "lead(real, NULL, 1)"]
    for batch_rows in [5, 2048]:
        over(db, functions, "PARTITION BY part ORDER BY id", laser_batch_rows=batch_rows)


@pytest.mark.parametrize("exclusion", EXCLUSIONS)
def test_frames_of_rows(db, exclusion):
    functions = ["count(amount)", "avg(amount)", "sum(big)", "max(words)", "sum(real)"]
    functions += ["first_value(words)", "last_value(amount)", "nth_value(id, 1 + step % 5)"]
    chooser = random.Random(exclusion)
    for frame in chooser.sample(list(frames("ROWS")), FRAMES):
        window = f"PARTITION BY part ORDER BY step, id {frame} EXCLUDE {exclusion}"
        over(db, functions, window, laser_batch_rows=chooser.choice([3, 100, 2048]))


@pytest.mark.parametrize("exclusion", EXCLUSIONS)
@pytest.mark.parametrize("unit", ["RANGE", "GROUPS"])
def test_frames_of_peers(db, unit, exclusion):
    functions = ["count(*)", "sum(amount)", "min(id)", "first_value(step)", "last_value(step)"]
    chooser = random.Random(exclusion)
    for frame in chooser.sample(list(frames(unit)), FRAMES):
        direction = chooser.choice(["", "DESC", "NULLS FIRST", "DESC NULLS LAST"])
        window = f"PARTITION BY part ORDER BY step {direction} {frame} EXCLUDE {exclusion}"
        over(db, functions, window, laser_batch_rows=chooser.choice([3, 100, 2048]))


@pytest.mark.parametrize(
    ("order", "offset"),
    [("moment", "interval '1 month'"), ("amount", "5000.5"), ("real DESC", "2"), ("big", "1e18")],
)
def test_ranges_of_other_types(db, order, offset):
    offset = f"({offset})::bigint" if order == "big" else offset
    frame = f"RANGE BETWEEN {offset} PRECEDING AND {offset} FOLLOWING"
    over(db, ["count(*)", "stddev(step)"], f"ORDER BY {order} {frame}")


@pytest.mark.parametrize(
    "frame", ["", "ROWS 2 PRECEDING", "ROWS BETWEEN 1 PRECEDING AND 3 FOLLOWING EXCLUDE TIES"]
)
def test_aggregates_that_see_the_order(db, frame):
    functions = ["string_agg(words, ',')", "array_agg(amount)", "sum(moment - '2024-01-01')"]
    functions += ["count(*) FILTER (WHERE step > 9)", "avg(real)"]
    over(db, functions, f"PARTITION BY part ORDER BY id {frame}", laser_batch_rows=50)


def test_partitions_longer_than_a_batch(db):
    for frame in ["", "ROWS 3000 PRECEDING", "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"]:
        over(db, ["sum(step)", "lag(id, 2100)"], f"PARTITION BY part ORDER BY id {frame}", "long")


def test_arguments_fail_only_for_rows_that_are_used(db):
    over(db, ["lag(1 / (id - 600))", "first_value(1 / (id - 2))"], "ORDER BY id")
    over(db, ["lead(id, 0, 1 / (id - id))"], "ORDER BY id")
    over(db, ["sum(1 / (id - 600))"], "ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING")


@pytest.mark.parametrize(
    ("call", "sqlstate"),
    [
        ("ntile(0) OVER ()", "22014"),
        ("nth_value(id, step) OVER ()", "22016"),
        ("count(*) OVER (ROWS -1 PRECEDING)", "22013"),
        ("count(*) OVER (ORDER BY id RANGE -1 PRECEDING)", "22013"),
        ("count(*) OVER (ORDER BY id GROUPS NULL PRECEDING)", "22004"),
    ],
)
def test_bad_arguments_are_errors(db, call, sqlstate):
    assert db.same_error(f"SELECT {call} FROM t") == sqlstate


def test_several_windows_over_groups(db):
    db.same(
        """SELECT part, step, sum(sum(amount)) OVER (PARTITION BY part),
            rank() OVER (ORDER BY count(*), part), max(step) OVER (PARTITION BY part ORDER BY step)
        FROM t GROUP BY part, step ORDER BY part, step""",
        ordered=True,
    )


def test_conditions_on_ranks_leave_the_other_windows_whole(db):
    inner = """SELECT id, row_number() OVER (PARTITION BY part ORDER BY id) AS n,
        rank() OVER (ORDER BY step) AS r, count(*) OVER (PARTITION BY step) AS c FROM t"""
    for condition in ["n <= 3", "r < 50", "n = 2 AND r <= 400 AND c > 5", "id > 500"]:
        db.same(f"SELECT * FROM ({inner}) s WHERE {condition}")
    db.same("SELECT * FROM (SELECT id, rank() OVER (ORDER BY step) r FROM t) s WHERE r <= 20")


@pytest.mark.parametrize("order", ["step", "amount DESC", "real NULLS FIRST", "words"])
def test_only_rows_that_can_rank_first_are_sorted(db, order):
    for function, condition in [("rank", "<= 3"), ("row_number", "= 1"), ("dense_rank", "< 4")]:
        tie = ", id" if function == "row_number" else ""
        window = f"PARTITION BY part ORDER BY {order}{tie}"
        ranked = f"SELECT id, {function}() OVER ({window}) r FROM t"
        query = f"SELECT * FROM ({ranked}) s WHERE r {condition}"
        db.same(query)
        with db.on("laser", "require"):
            sorted_rows = re.search(r"Sort .*rows=(\d+)", db.explain(query, "ANALYZE"))
        assert (int(sorted_rows[1]) < 600) == (function != "dense_rank" and order != "words")


@pytest.mark.parametrize("keys", ["nullif(step, 3), step::text", "round(step / 2.0, id % 2 + 1)"])
def test_whole_partitions_are_grouped_and_not_sorted(db, keys):
    db.twins(
        """CREATE TABLE IF NOT EXISTS many AS SELECT long.* FROM long, generate_series(1, 10);
        ANALYZE many"""
    )
    query = f"""SELECT part, mean, n, count(*) FROM (
        SELECT part, avg(id) OVER w AS mean, count(*) FILTER (WHERE part > 0) OVER w AS n
        FROM many WINDOW w AS (PARTITION BY {keys})) s WHERE mean > 3499 GROUP BY 1, 2, 3"""
    db.same(query)
    with db.on("laser", "require"):
        assert ("Window" in db.explain(query)) == keys.startswith("round")


def test_a_window_in_a_correlated_subquery(db):
    db.same(
        """SELECT id, (SELECT max(n) FROM (SELECT rank() OVER (ORDER BY step) n FROM t b
            WHERE b.part = a.part) s) FROM t a WHERE id < 30""",
    )


@pytest.mark.parametrize("frame", ["", "RANGE BETWEEN 5000 PRECEDING AND 9 FOLLOWING"])
def test_a_partition_larger_than_memory_goes_to_a_file(db, frame):
    db.twins(
        """CREATE TABLE IF NOT EXISTS wide AS
        SELECT id, greatest(id, 110000) AS part, repeat(md5(id::text), 6) AS words
        FROM generate_series(1, 115000) id"""
    )
    query = f"""SELECT sum(hashtext(concat(id, words, total, earlier))) FROM (
        SELECT id, words, sum(id * 10000000000000) OVER w AS total,
            lag(words, 3000) OVER w AS earlier
        FROM wide WINDOW w AS (PARTITION BY part ORDER BY id {frame})) s"""
    db.same(query, laser_memory_limit="28MB", laser_threads=1)
    with db.on("laser", "require", laser_memory_limit="28MB", laser_threads=1):
        assert "Spilled" in db.explain(query, "ANALYZE").split("Window")[1].split("Sort")[0]
