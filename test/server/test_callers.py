"""Whatever runs a query gets the engine, and the stock rows."""

import json

import pytest

TABLE = "CREATE TABLE t AS SELECT n, n % 10 AS k, n / 4.0 AS x FROM generate_series(1, 5000) n"
QUERY = "SELECT k, sum(x) AS total FROM t GROUP BY k"

# Each script leaves what its caller got in the table "got".
CALLERS = {
    "create_table_as": f"CREATE TABLE got AS {QUERY}",
    "insert_select": f"CREATE TABLE got (k int, total numeric); INSERT INTO got {QUERY}",
    "insert_past_dropped_and_generated_columns": f"""
        CREATE TABLE got (gone int, k int, twice int GENERATED ALWAYS AS (2 * k) STORED, s numeric);
        ALTER TABLE got DROP gone; INSERT INTO got (k, s) {QUERY}""",
    "insert_from_itself": f"CREATE TABLE got AS {QUERY}; INSERT INTO got SELECT * FROM got",
    "refresh": f"""CREATE MATERIALIZED VIEW got AS {QUERY} WITH NO DATA;
        REFRESH MATERIALIZED VIEW got""",
    "view": f"CREATE VIEW v AS {QUERY}; CREATE TABLE got AS SELECT * FROM v WHERE k > 2",
    "generic_plan": f"""SET LOCAL plan_cache_mode = force_generic_plan;
        PREPARE p (int) AS {QUERY} HAVING k > $1;
        CREATE TABLE other AS EXECUTE p (7); CREATE TABLE got AS EXECUTE p (3); DEALLOCATE p""",
    "plpgsql_loop": f"""CREATE TABLE got (k int, rows bigint);
        DO $$ DECLARE r record; BEGIN FOR r IN {QUERY} LOOP
            INSERT INTO got SELECT r.k, count(*) FROM t WHERE x > r.total / 600;
        END LOOP; END $$""",
    "function_in_a_query": f"""CREATE FUNCTION below(int) RETURNS bigint STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT count(*) FROM t WHERE k < $1); END';
        CREATE TABLE got AS SELECT k, below(k) FROM ({QUERY}) q""",
    "generic_plan_with_pruning": """
        CREATE TABLE parts (n int, k int) PARTITION BY LIST (k);
        CREATE TABLE low PARTITION OF parts FOR VALUES IN (0, 1);
        CREATE TABLE rest PARTITION OF parts DEFAULT;
        INSERT INTO parts SELECT n, k FROM t;
        SET LOCAL plan_cache_mode = force_generic_plan;
        PREPARE p (int) AS SELECT sum(n) FROM parts WHERE k = $1;
        CREATE TABLE got AS EXECUTE p (1); DEALLOCATE p""",
}


@pytest.mark.parametrize("caller", CALLERS)
def test_the_caller_gets_the_stock_rows(db, caller):
    def routed():
        return db.value("SELECT queries FROM laser.stat_engine WHERE routed")

    db.twins(TABLE)
    with db.on("heap", "off"):
        db.execute(CALLERS[caller])
    before = routed()
    with db.on("laser", "require"):
        db.execute(CALLERS[caller])
    assert routed() > before
    assert db.same("SELECT * FROM got", mode="off")


def test_copy_of_a_query_prints_the_stock_text(db):
    def copied(method, mode):
        with db.on(method, mode), db.cursor().copy(f"COPY ({QUERY} ORDER BY k) TO STDOUT") as copy:
            return b"".join(copy)

    db.twins(TABLE)
    assert copied("laser", "require") == copied("heap", "off") != b""


def test_explain_names_the_operators_in_every_format(db):
    db.twins(TABLE)
    db.execute("SET laser.mode = require")
    plans = {
        form: "\n".join(
            line for (line,) in db.text_rows(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT {form}) {QUERY}")
        )
        for form in ("text", "json", "xml", "yaml")
    }
    assert all("Fusion Scan" in plan and "Aggregate" in plan for plan in plans.values())
    assert json.loads(plans["json"])[0]["Plan"]["Custom Plan Provider"] == "Laser"
