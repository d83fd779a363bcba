"""Set-returning functions run inside laser, in FROM and in target lists."""

import pytest

SCRIPT = """
CREATE TABLE t AS
SELECT id, nullif(id % 5, 4) AS n,
    CASE WHEN id % 7 <> 0 THEN ARRAY[id, NULL, -id] END AS numbers,
    repeat('some rather long words ', id % 3) AS words,
    jsonb_build_object('id', id, 'half', id / 2.0) AS document
FROM generate_series(1, 1500) id;
CREATE TYPE pair AS (gone int, x int, y text);
ALTER TYPE pair DROP ATTRIBUTE gone;
CREATE FUNCTION pairs(n int) RETURNS SETOF pair STABLE LANGUAGE plpgsql AS
    'BEGIN RETURN QUERY SELECT g, repeat(''y'', 20 + g % 9) FROM generate_series(1, n) g; END';
"""


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(SCRIPT)
    return module_db


@pytest.mark.parametrize(
    "source",
    [
        "generate_series(1, n) s",
        "generate_series(n + 1, 0, -2) WITH ORDINALITY s",
        "generate_series(1.0, 2, 0.5) s",
        "generate_series(1, (SELECT max(n) FROM t)) s",
        "unnest(numbers, string_to_array(words, ' ')) WITH ORDINALITY s",
        "jsonb_each(document) s",
        "jsonb_to_record(document) s(half numeric, id text)",
        "ROWS FROM (pairs(n), abs(id), regexp_split_to_table(words, ' ')) s",
        "coalesce(n, id) s",
        "LATERAL (VALUES (id), (n)) s",
    ],
)
@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN"])
def test_functions_in_from(db, source, join):
    db.same(f"SELECT t.id, words, s.* FROM t {join} {source} ON true")


@pytest.mark.parametrize("batch_rows", [3, 2048])
@pytest.mark.parametrize(
    "targets",
    [
        "unnest(numbers), id, generate_series(1, n)",
        "generate_series(1, generate_series(1, n)) + id",
        "pairs(n), (jsonb_each_text(document)).value",
    ],
)
def test_functions_in_a_target_list_go_in_step(db, targets, batch_rows):
    query = f"SELECT {targets} FROM t ORDER BY t.id DESC"
    db.same(query, ordered=True, laser_batch_rows=batch_rows)


def test_sets_keep_their_order_in_subqueries(db):
    db.same(
        """SELECT id, (SELECT string_agg(w, '-') FROM unnest(string_to_array(words, ' ')) w),
            ARRAY(SELECT g FROM generate_series(9, 1, -1) g WHERE g > n),
            EXISTS (SELECT FROM unnest(numbers) u WHERE u % 3 = n)
        FROM t"""
    )


def test_a_limit_stops_before_an_error_or_the_end_of_a_set(db):
    db.same("SELECT generate_series(1, 3, (id - 3) * (id - 3)) FROM t LIMIT 2")
    db.same("SELECT generate_series(id, 10000000000) FROM t LIMIT 5000")
    assert db.same_error("SELECT generate_series(1, 3, id - 3) FROM t") == "22023"


def test_a_table_on_disk_is_closed_when_the_query_stops(db):
    db.same("SELECT p.* FROM t, pairs(id * 20000) p LIMIT 3", work_mem="64kB")


def test_a_node_that_is_run_again_starts_its_sets_anew(db):
    query = "SELECT x FROM t, pairs(id % 3 + 2000) WHERE id < 3"
    with db.on("laser", "always", work_mem="64kB"), db.transaction():
        db.execute(f"DECLARE c CURSOR WITH HOLD FOR {query}")
        assert db.rows("FETCH 2 FROM c") == [(1,), (2,)]
    assert len(db.rows("FETCH ALL FROM c")) == 2001 + 2002 - 2
