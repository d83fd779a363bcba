"""READ COMMITTED's re-check of a row that another transaction has just updated."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import wait_until


@pytest.mark.parametrize("method", ["heap", "laser"])
@pytest.mark.parametrize("side_effect, sqlstate", [("0", None), ("touch()", "27000")])
def test_second_change_by_a_later_command_is_an_error(connect, method, side_effect, sqlstate):
    holder, waiter = connect(), connect()
    holder.execute(f"""CREATE TABLE t USING {method} AS SELECT 0 AS n;
        CREATE FUNCTION touch() RETURNS int LANGUAGE sql AS 'UPDATE t SET n = n + 1 RETURNING n'""")
    twice = f"""WITH first AS (UPDATE t SET n = n + 10 RETURNING {side_effect})
        UPDATE t SET n = 100 FROM first"""
    blocked = f"SELECT pg_blocking_pids({waiter.info.backend_pid})"
    with ThreadPoolExecutor() as pool:
        with holder.transaction():
            holder.execute("UPDATE t SET n = 1")
            outcome = pool.submit(waiter.sqlstate, twice)
            wait_until(lambda: holder.value(blocked), "the second update waits")
        assert outcome.result() == sqlstate
    assert holder.value("SELECT n FROM t") == (1 if sqlstate else 11)
