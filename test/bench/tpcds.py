"""TPC-DS, with the column types of DuckDB's generator."""

import json
import re
from pathlib import Path

from bench.suite import Suite, generated, run_kit, tpc_queries

# The key of every other table is its first column.
FACT_KEYS = {
    "catalog_returns": "cr_item_sk, cr_order_number",
    "catalog_sales": "cs_item_sk, cs_order_number",
    "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
    "store_returns": "sr_item_sk, sr_ticket_number",
    "store_sales": "ss_item_sk, ss_ticket_number",
    "web_returns": "wr_item_sk, wr_order_number",
    "web_sales": "ws_item_sk, ws_order_number",
}


def prepare(scale: float, folder: Path) -> Suite:
    data = generated(folder / "tpcds", lambda draft: run_kit("tpcds", str(scale), draft))
    tables = json.loads((data / "tables.json").read_text())
    keys = {table: FACT_KEYS.get(table, columns.split()[0]) for table, columns in tables.items()}
    queries = tpc_queries("tpcds", folder / "tpcds-queries")
    queries[90] = re.sub(r"\bAT\b", '"at"', queries[90])  # a keyword in today's DuckDB
    return Suite(
        f"TPC-DS SF{scale:g}",
        data,
        tables,
        [f"CREATE UNIQUE INDEX ON {table} ({key})" for table, key in keys.items()],
        queries,
        stock_settings={"enable_nestloop": "off"},
    )
