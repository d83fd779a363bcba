"""TPC-H, with the specification's column types."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

from bench.suite import Suite, generated, tpc_queries

MONEY = "numeric(15,2)"
COLUMNS = {
    "region": "r_regionkey int, r_name char(25), r_comment varchar(152)",
    "nation": "n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152)",
    "supplier": f"""s_suppkey int, s_name char(25), s_address varchar(40), s_nationkey int,
        s_phone char(15), s_acctbal {MONEY}, s_comment varchar(101)""",
    "customer": f"""c_custkey int, c_name varchar(25), c_address varchar(40), c_nationkey int,
        c_phone char(15), c_acctbal {MONEY}, c_mktsegment char(10), c_comment varchar(117)""",
    "part": f"""p_partkey int, p_name varchar(55), p_mfgr char(25), p_brand char(10),
        p_type varchar(25), p_size int, p_container char(10), p_retailprice {MONEY},
        p_comment varchar(23)""",
    "partsupp": f"""ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost {MONEY},
        ps_comment varchar(199)""",
    "orders": f"""o_orderkey int, o_custkey int, o_orderstatus char(1), o_totalprice {MONEY},
        o_orderdate date, o_orderpriority char(15), o_clerk char(15), o_shippriority int,
        o_comment varchar(79)""",
    "lineitem": f"""l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int,
        l_quantity {MONEY}, l_extendedprice {MONEY}, l_discount {MONEY}, l_tax {MONEY},
        l_returnflag char(1), l_linestatus char(1), l_shipdate date, l_commitdate date,
        l_receiptdate date, l_shipinstruct char(25), l_shipmode char(10), l_comment varchar(44)""",
}

# Each table's primary key, then its foreign keys.
KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "customer": ["c_custkey", "c_nationkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
    "orders": ["o_orderkey", "o_custkey"],
    "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey", "l_suppkey"],
}

# For each query, what turns its validation parameters into another valid set.
OTHER_PARAMETERS = {
    1: {"1998-09-02": "1998-08-11"},
    2: {"= 15": "= 38", "BRASS": "TIN", "EUROPE": "AFRICA"},
    3: {"BUILDING": "MACHINERY", "1995-03-15": "1995-03-27"},
    4: {"1993-07-01": "1996-02-01", "1993-10-01": "1996-05-01"},
    5: {"ASIA": "MIDDLE EAST", "1994-": "1996-", "1995-": "1997-"},
    6: {"1994-": "1997-", "1995-": "1998-", "0.05": "0.02", "0.07": "0.04", "< 24": "< 25"},
    7: {"FRANCE": "JAPAN", "GERMANY": "UNITED STATES"},
    8: {"BRAZIL": "INDIA", "AMERICA": "ASIA", "ECONOMY ANODIZED STEEL": "SMALL PLATED COPPER"},
    9: {"green": "orchid"},
    10: {"1993-10-01": "1994-06-01", "1994-01-01": "1994-09-01"},
    11: {"GERMANY": "PERU"},
    12: {"'MAIL'": "'REG AIR'", "'SHIP'": "'FOB'", "1994-": "1996-", "1995-": "1997-"},
    13: {"special": "unusual", "requests": "deposits"},
    14: {"1995-09-01": "1993-04-01", "1995-10-01": "1993-05-01"},
    15: {"1996-01-01": "1994-10-01", "1996-04-01": "1995-01-01"},
    16: {"Brand#45": "Brand#13", "MEDIUM POLISHED": "LARGE BRUSHED", "49, 14, 23": "7, 28, 50"},
    17: {"Brand#23": "Brand#52", "MED BOX": "JUMBO CAN"},
    18: {"> 300": "> 312"},
    19: {"Brand#12": "Brand#41", "Brand#23": "Brand#15", ">= 20": ">= 27", "20 + 10": "27 + 10"},
    20: {"forest": "lemon", "1994-": "1995-", "1995-": "1996-", "CANADA": "KENYA"},
    21: {"SAUDI ARABIA": "ROMANIA"},
    22: {"'13'": "'10'", "'31'": "'34'", "'23'": "'21'"},
}


def substitute(query: str, replacements: dict[str, str]) -> str:
    if missing := [old for old in replacements if old not in query]:
        raise ValueError(f"the query has no {missing}:\n{query}")
    pattern = "|".join(map(re.escape, replacements))
    return re.sub(pattern, lambda match: replacements[match[0]], query)


def indexes_of(table: str) -> list[str]:
    # At the smallest scales the generator repeats some of partsupp's keys.
    kinds = ["" if table == "partsupp" else "UNIQUE", "", ""]
    return [
        f"CREATE {kind} INDEX ON {table} ({key})"
        for kind, key in zip(kinds, KEYS[table], strict=False)
    ]


def prepare(scale: float, folder: Path) -> Suite:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    data = generated(
        folder / "tpch",
        lambda draft: subprocess.check_call([generator, "csv", "-qs", str(scale), "-o", draft]),
    )
    queries = tpc_queries("tpch", folder / "tpch-queries")
    queries[11] = substitute(queries[11], {"0.0001000000": f"{0.0001 / scale:.10f}"})
    return Suite(
        f"TPC-H SF{scale:g}",
        data,
        {
            table: re.sub(r",(?=\s)|$", r" NOT NULL\g<0>", columns)
            for table, columns in COLUMNS.items()
        },
        [index for table in KEYS for index in indexes_of(table)],
        queries,
    )


def with_other_parameters(suite: Suite) -> Suite:
    queries = {n: substitute(query, OTHER_PARAMETERS[n]) for n, query in suite.queries.items()}
    return dataclasses.replace(suite, queries=queries)


def with_varchar(suite: Suite) -> Suite:
    tables = {
        name: columns.replace(" char(", " varchar(") for name, columns in suite.tables.items()
    }
    return dataclasses.replace(suite, tables=tables)
