"""The figures that EXPLAIN gives for each operator, and to whom."""

import re
from xml.etree import ElementTree

import pytest

TABLES = """
    CREATE TABLE facts AS SELECT n, n % 1000 AS k, md5(n::text) AS label
        FROM generate_series(1, 200000) n;
    CREATE TABLE keys AS SELECT n AS k, n % 10 AS kind FROM generate_series(1, 1000) n;
    CREATE TABLE guarded AS SELECT n, n / 4.0 AS secret FROM generate_series(1, 1000) n;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON guarded USING (n = length(current_user));
    CREATE VIEW barrier WITH (security_barrier) AS TABLE keys OFFSET 990;
    GRANT SELECT ON guarded, barrier, facts TO PUBLIC"""
JOIN = "SELECT kind, sum(n * 2.5 + k) FROM facts JOIN keys USING (k) WHERE kind < 3 GROUP BY kind"
SORT = 'SELECT label FROM facts ORDER BY label COLLATE "C"'
FIGURES = ["Memory", "Spilled", "Rows Removed by Runtime Filters", "JIT Time"]


@pytest.fixture(scope="module")
def db(module_db):
    module_db.twins(TABLES)
    module_db.execute("GRANT USAGE ON SCHEMA on_laser TO PUBLIC")
    module_db.execute("SET laser.mode = always; SET laser.jit = always")
    return module_db


def operators(db, query):
    """By name; of several with one name, the lowest."""
    waiting = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]["Operators"]
    for operator in waiting:
        waiting += operator.get("Inputs", [])
    return {operator["Operator"]: operator for operator in waiting}


def test_jit_time_is_that_of_the_query_that_compiled(db, llvm):
    query = "SELECT sum(n * k - n), min(k * 3) FROM facts"
    first, second = (operators(db, query)["Aggregate"] for _ in range(2))
    assert first["JIT Time"] > 0 == second["JIT Time"]
    assert second["Rows Through JIT Code"] == 200000


def test_memory_is_counted_where_it_is_held(db):
    found = operators(db, SORT)
    assert (
        found["Sort"]["Memory"] > 200000 * 32 / 1024 > found["Fusion Scan on facts"]["Memory"] / 2
    )
    assert found["Sort"]["Spilled"] == 0


def test_buffers_count_what_is_spilled(db):
    with db.settings(laser_memory_limit="8MB"):
        node = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {SORT}")[0]["Plan"]
    blocks = node["Operators"][0]["Spilled"] / 8
    assert blocks > 0
    assert node["Temp Written Blocks"] == node["Temp Read Blocks"] == pytest.approx(blocks, abs=8)


@pytest.mark.parametrize("form", ["TEXT", "JSON", "YAML", "XML"])
def test_every_format_has_every_figure(db, llvm, form):
    with db.settings(laser_memory_limit="8MB"):
        plans = [
            "\n".join(
                row[0] for row in db.text_rows(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT {form}) {q}")
            )
            for q in (JOIN, SORT)
        ]
    if form == "XML":
        plans = [ElementTree.tostring(ElementTree.fromstring(plan), "unicode") for plan in plans]
    figures = FIGURES if form == "TEXT" else [*FIGURES, "Plan Rows", "Actual Rows", "Own Time"]
    for figure in figures:
        assert re.search(figure.replace(" ", ".") + r'"?(: |>)\d', "".join(plans)), figure


@pytest.mark.parametrize(
    "query", ["SELECT count(*) FROM guarded WHERE secret > 100", "SELECT max(k) FROM barrier"]
)
def test_figures_tell_nothing_about_hidden_rows(db, query):
    def below_laser(query):
        return db.explain(query, "ANALYZE").partition("Threads")[2]

    assert "rows=" in below_laser(query)
    with db.settings(role="pg_signal_backend"):
        assert "Fusion Scan" in below_laser(query)
        assert not re.search("rows|Row|Memory", below_laser(query).replace("some rows", ""))
        assert "rows=" in below_laser("SELECT count(*) FROM facts")


def test_explain_calls_no_function_of_a_limit(db):
    db.execute("CREATE SEQUENCE untouched")
    assert "Laser" in db.explain(f"{JOIN} LIMIT nextval('untouched')")
    assert db.value("SELECT nextval('untouched')") == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(n) FROM facts WHERE k = $1 AND label LIKE $2 GROUP BY label LIMIT $3 OFFSET $4",
        "SELECT sum(n) FROM facts JOIN keys USING (k) WHERE kind = ANY ($1) AND n < $2 + 1",
        "SELECT lag(n, $1) OVER (ORDER BY n ROWS $2 PRECEDING) FROM facts ORDER BY 1 LIMIT $3",
        "SELECT string_agg(label, $1) FROM facts, (VALUES ($2 + 1), (2)) v (k) WHERE v.k = n",
    ],
)
def test_a_generic_plan_needs_no_arguments(db, query):
    if db.info.server_version < 160000:
        pytest.skip("PostgreSQL 15 has no GENERIC_PLAN")
    assert "Fusion Scan on facts" in db.explain(query, "GENERIC_PLAN")


def test_explain_lists_the_changed_settings(db):
    assert "laser.jit = 'always'" in db.explain(JOIN, "SETTINGS")


@pytest.mark.parametrize("clause", ["GROUP BY k LIMIT one()", "WHERE k = one()"])
def test_auto_explain_shows_a_cursor_that_was_never_read(connect, clause):
    session, notices = connect(), []
    session.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    session.execute(
        """CREATE TABLE parts (k int) PARTITION BY LIST (k);
        CREATE TABLE low PARTITION OF parts FOR VALUES IN (1) USING laser;
        CREATE TABLE rest PARTITION OF parts DEFAULT USING laser;
        CREATE FUNCTION one() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1 FROM pg_am LIMIT 1';
        LOAD 'auto_explain'; SET auto_explain.log_level = notice;
        SET auto_explain.log_min_duration = 0; SET laser.mode = always"""
    )
    with session.transaction():
        session.execute(f"DECLARE c CURSOR FOR SELECT count(*) FROM parts {clause}")
    assert "Custom Scan (Laser)" in notices[-1]


def test_figures_tell_nothing_about_rows_hidden_from_a_views_owner(db):
    with db.transaction(force_rollback=True):
        db.execute(
            """CREATE VIEW theirs AS TABLE guarded; GRANT SELECT ON theirs TO PUBLIC;
            ALTER VIEW theirs OWNER TO pg_signal_backend; REVOKE SELECT ON guarded FROM PUBLIC;
            GRANT SELECT ON guarded TO pg_signal_backend;
            CREATE ROLE exempt BYPASSRLS; SET LOCAL ROLE exempt"""
        )
        assert "withheld" in db.explain("SELECT count(*) FROM theirs WHERE secret > 100", "ANALYZE")


def test_a_value_from_a_stock_node_is_shown_by_its_number(db):
    plan = db.explain("SELECT (SELECT sum(n) FROM facts WHERE k < keys.kind), ctid FROM keys")
    assert re.search(r"Filter: \(k < \$\d\)", plan)
