"""TPC-DS runs in the engine and gives the stock answers, rows that tie in the order aside."""

import os

import pytest

from bench import tpcds
from bench.answers import Oracle, Verdict
from bench.contenders import Postgres

SCALE = float(os.environ.get("SF", 0.1))
STOCK_SETTINGS = {"laser.mode": "off", "jit": "off", "statement_timeout": "60s"}


@pytest.fixture(scope="module")
def contenders(cluster, module_db):
    suite = tpcds.prepare(SCALE, cluster.folder)
    database = module_db.info.dbname
    laser = Postgres(cluster, suite, "laser", {"laser.mode": "require"}, database)
    stock = Postgres(cluster, suite, "heap", STOCK_SETTINGS | suite.stock_settings, database)
    laser.load()
    stock.load()
    return laser, stock


@pytest.mark.parametrize("number", range(1, 100))
def test_answer_is_the_stock_one(contenders, number):
    laser, stock = contenders
    query = laser.suite.queries[number]
    verdict = Oracle(stock).judge(laser, query, laser.run(query)[1])
    if verdict is Verdict.UNCHECKED:
        pytest.skip(verdict.value)
    assert verdict is not Verdict.WRONG
