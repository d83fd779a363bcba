"""All of TPC-H runs in the engine and prints what indexed heap tables print."""

import os
import re

import pytest

from bench import tpch
from bench.answers import Oracle
from bench.contenders import Postgres

SCALE = float(os.environ.get("SF", 0.05))
SETTINGS = [
    {},
    {"laser_jit": "off"},
    {"laser_jit": "always"},
    {"laser_threads": 1},
    {"laser_threads": 8},
    {"laser_simd": "baseline"},
    {"laser_batch_rows": 61},
]
QUERIES = range(1, 23)


class Tables:
    """Laser tables with no indexes and no ANALYZE, and their heap twins."""

    def __init__(self, cluster, database, suite):
        self.suite = suite
        self.laser = Postgres(cluster, suite, "laser", {"laser.mode": "require"}, database)
        self.stock = Postgres(cluster, suite, "heap", {"laser.mode": "off", "jit": "off"}, database)
        self.laser.load()
        self.stock.load()

    def check(self, query, **settings):
        with self.laser.session.settings(**settings):
            assert self.laser.run(query)[1] == Oracle(self.stock).answer(query), settings


@pytest.fixture(scope="module", params=["char", "varchar"])
def tables(request, cluster, module_db):
    suite = tpch.prepare(SCALE, cluster.folder)
    typed = tpch.with_varchar(suite) if request.param == "varchar" else suite
    return Tables(cluster, module_db.info.dbname, typed)


@pytest.mark.parametrize("number", QUERIES)
def test_answer_is_the_stock_one_under_every_setting(tables, number):
    for settings in SETTINGS:
        tables.check(tables.suite.queries[number], **settings)


@pytest.mark.parametrize("number", QUERIES)
def test_answer_is_the_stock_one_with_other_parameters(tables, number):
    tables.check(tpch.with_other_parameters(tables.suite).queries[number])


@pytest.mark.parametrize("number", QUERIES)
def test_answer_is_the_stock_one_when_heap_tables_feed_the_engine(tables, number):
    tables.check(tables.suite.queries[number], search_path="on_heap")


@pytest.mark.parametrize("number", [1, 6])
def test_scans_into_aggregates_pass_through_generated_code(tables, llvm, number):
    session, query = tables.laser.session, tables.suite.queries[number]
    with session.settings(laser_jit="always"):
        plan = session.explain(query, "ANALYZE")
    qualifying = session.value(f"SELECT count(*) FROM {query.split('FROM')[1].split('GROUP')[0]}")
    assert int(re.search(r"Rows Through JIT Code: (\d+)", plan)[1]) >= qualifying > 0


def test_the_fusion_scan_decodes_only_the_surviving_rows(tables):
    session, query = tables.laser.session, tables.suite.queries[6]
    surviving = session.value(f"SELECT count(*) FROM {query.split('FROM')[1]}")
    assert f"l_extendedprice={surviving} of " in session.explain(query, "ANALYZE")
