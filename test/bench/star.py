"""A star schema made of the TPC-H data: one table of sales, and four dimensions."""

from pathlib import Path

import duckdb

from bench import tpch
from bench.suite import Suite, generated, own_queries

PLACE = "city text, country text, continent text"
TABLES = {
    "sale": """order_id int, line int, buyer_id int, product_id int, seller_id int, day_id int,
        priority text, quantity int, price int, discount int, revenue int, cost int, tax int,
        carrier text""",
    "buyer": f"buyer_id int, name text, {PLACE}, segment text",
    "seller": f"seller_id int, name text, {PLACE}",
    "product": "product_id int, name text, maker text, category text, brand text, size int",
    "calendar": "day_id int, day date, year int, month_id int, month text, week int",
}

LOCATED = """rpad(n_name, 9, ' ') || ({0}key % 10), n_name, r_name"""
IN_REGION = "JOIN nation ON n_nationkey = {0}_nationkey JOIN region ON r_regionkey = n_regionkey"
CONTENTS = {
    "sale": """l_orderkey, l_linenumber, o_custkey, l_partkey, l_suppkey,
        strftime(o_orderdate, '%Y%m%d'), o_orderpriority, l_quantity::int,
        (l_extendedprice * 100)::int, (l_discount * 100)::int,
        (l_extendedprice * (1 - l_discount) * 100)::int, (l_extendedprice / l_quantity * 60)::int,
        (l_tax * 100)::int, l_shipmode
        FROM lineitem JOIN orders ON l_orderkey = o_orderkey ORDER BY 1, 2""",
    "buyer": f"""c_custkey, c_name, {LOCATED.format("c_cust")}, c_mktsegment
        FROM customer {IN_REGION.format("c")} ORDER BY 1""",
    "seller": f"""s_suppkey, s_name, {LOCATED.format("s_supp")}
        FROM supplier {IN_REGION.format("s")} ORDER BY 1""",
    "product": """p_partkey, p_name, 'M' || p_brand[7], 'M' || p_brand[7:],
        'M' || p_brand[7:] || '-' || (10 + p_partkey % 40), p_size FROM part ORDER BY 1""",
    "calendar": """strftime(day, '%Y%m%d'), day::date, year(day), strftime(day, '%Y%m'),
        strftime(day, '%b %Y'), week(day)
        FROM range(date '1992-01-01', date '1999-01-01', interval 1 day) AS days (day)""",
}


def generate(source: Suite, folder: Path) -> None:
    with duckdb.connect() as connection:
        for table in source.tables:
            connection.read_csv(str(source.csv(table))).create_view(table)
        for table, content in CONTENTS.items():
            connection.execute(
                f"COPY (SELECT {content}) TO ? (HEADER)", [str(folder / f"{table}.csv")]
            )


def prepare(scale: float, folder: Path) -> Suite:
    keys = {table: columns.split()[0] for table, columns in TABLES.items() if table != "sale"}
    return Suite(
        f"Star schema SF{scale:g}",
        generated(folder / "star", lambda draft: generate(tpch.prepare(scale, folder), draft)),
        TABLES,
        [f"CREATE UNIQUE INDEX ON {table} ({key})" for table, key in keys.items()],
        own_queries("star.sql", folder / "star-queries"),
    )
