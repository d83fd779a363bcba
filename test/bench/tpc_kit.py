"""Gets TPC queries and TPC-DS data out of DuckDB 0.10.2, in a process of its own.

Usage: tpc_kit.py queries tpch|tpcds FOLDER
       tpc_kit.py tpcds SCALE FOLDER
"""

import json
import sys
from pathlib import Path

import duckdb


def write_queries(suite: str, folder: Path) -> None:
    for number, text in duckdb.connect().execute(f"FROM {suite}_queries()").fetchall():
        (folder / f"{number}.sql").write_text(text)


def write_tpcds(scale: str, folder: Path) -> None:
    database = duckdb.connect()
    database.execute(f"SET enable_progress_bar = false; CALL dsdgen(sf = {float(scale)})")
    tables = {}
    for (table,) in database.execute("SHOW TABLES").fetchall():
        columns = database.execute(f"DESCRIBE {table}").fetchall()
        tables[table] = ", ".join(f"{name} {kind}" for name, kind, *_ in columns)
        database.table(table).write_csv(str(folder / f"{table}.csv"), header=True)
    (folder / "tables.json").write_text(json.dumps(tables))


if __name__ == "__main__":
    action, argument, output = sys.argv[1:]
    {"queries": write_queries, "tpcds": write_tpcds}[action](argument, Path(output))
