"""A coordinator whose partitions are postgres_fdw tables over laser tables on two nodes."""

import re

import pytest

from bench import shards, tpch
from bench.answers import Oracle
from bench.contenders import Postgres, QueryError


@pytest.fixture(scope="module")
def servers(cluster, module_db):
    suite = tpch.prepare(0.01, cluster.folder / "shards")
    with shards.sharded(cluster, module_db.info.dbname, suite) as (_, spread, nodes):
        for node in nodes:
            node.psql("ALTER DATABASE postgres SET laser.min_cost = 0")
        spread.session.execute("SELECT public.postgres_fdw_disconnect_all()")
        stock = Postgres(cluster, suite, "heap", {"laser.mode": "off"}, module_db.info.dbname)
        stock.load()
        yield stock, spread, nodes
        stock.close()


def test_answers_are_one_servers_and_the_nodes_run_laser(servers):
    stock, spread, nodes = servers
    for number, query in stock.suite.queries.items():
        assert spread.run(query)[1] == Oracle(stock).answer(query), number
    for node in nodes:
        assert shards.routed_queries(node) > 0
        declined = node.psql("SELECT reason FROM laser.stat_engine WHERE NOT routed")
        assert "cursor" not in declined


def test_a_join_and_an_aggregate_on_the_shard_key_go_to_the_nodes(servers):
    _, spread, nodes = servers
    query = """SELECT o_orderkey, sum(l_quantity) FROM orders JOIN lineitem
        ON o_orderkey = l_orderkey GROUP BY 1 HAVING sum(l_quantity) > 290"""
    with spread.session.settings(laser_mode="off"):
        plan = spread.session.explain(query, "VERBOSE")
    assert plan.count("Async Foreign Scan") == len(nodes)
    for node, remote in zip(nodes, re.findall("Remote SQL: (.*)", plan), strict=True):
        assert "JOIN" in remote and "HAVING" in remote
        assert "Custom Scan (Laser)" in node.psql(f"EXPLAIN {remote}")


def test_a_stopped_node_gives_an_error(servers):
    _, spread, nodes = servers
    nodes[1].stop("immediate")
    with pytest.raises(QueryError, match="node_1"):
        spread.run("SELECT count(*) FROM lineitem")
    nodes[1].start()
