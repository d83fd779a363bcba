"""Runs TPC-H on a coordinator and two nodes, and compares the answers with one server's."""

import argparse
import contextlib
import secrets
import socket
import sys
from collections.abc import Iterator

import psycopg

from bench import tpch
from bench.contenders import Postgres
from bench.suite import Suite
from harness.cluster import SUPERUSER, Cluster
from harness.session import Session

NODES = 2
SHARD_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
SCHEMA = "sharded"
SETTINGS = {
    "search_path": f"{SCHEMA}, on_laser",
    "enable_partitionwise_join": "on",
    "enable_partitionwise_aggregate": "on",
    "jit": "off",
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def bound(number: int) -> str:
    return f"FOR VALUES WITH (MODULUS {NODES}, REMAINDER {number})"


def create_parent(session: Session, suite: Suite, table: str) -> None:
    session.execute(
        f"""CREATE SCHEMA IF NOT EXISTS {SCHEMA}; CREATE TABLE {SCHEMA}.{table}
        ({suite.tables[table]}) PARTITION BY HASH ({SHARD_KEYS[table]})"""
    )


def load_node(node: Cluster, number: int, suite: Suite) -> None:
    """A node reads its own rows from the files, which is faster than a COPY through the FDW."""
    with Session.open(node.conninfo()) as session:
        for table, key in SHARD_KEYS.items():
            parent = f"{SCHEMA}.{table}"
            create_parent(session, suite, table)
            session.execute(
                f"""CREATE TABLE {parent}_{number} PARTITION OF {parent}
                {bound(number)} USING laser;
                COPY {parent} FROM {psycopg.sql.quote(str(suite.csv(table)))} (FORMAT csv, HEADER)
                WHERE satisfies_hash_partition('{parent}'::regclass, {NODES}, {number}, {key})"""
            )

        # For the subqueries and semi joins that the coordinator sends once for each row.
        for key in ("l_orderkey", "l_partkey, l_suppkey"):
            session.execute(f"CREATE INDEX ON {SCHEMA}.lineitem ({key})")
        session.execute("ANALYZE")


def listen_on_loopback(node: Cluster, password: str) -> None:
    node.psql(f"ALTER ROLE {SUPERUSER} PASSWORD '{password}'")
    rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
    (node.data / "pg_hba.conf").write_text(rules)
    node.settings |= {"listen_addresses": "127.0.0.1", "port": str(free_port())}
    node.restart()


def attach_nodes(session: Session, nodes: list[Cluster], suite: Suite) -> None:
    session.execute("CREATE EXTENSION postgres_fdw SCHEMA public")
    for table in SHARD_KEYS:
        create_parent(session, suite, table)
    for number, node in enumerate(nodes):
        password = secrets.token_hex()
        listen_on_loopback(node, password)
        session.execute(
            f"""CREATE SERVER node_{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '127.0.0.1', port '{node.settings["port"]}', dbname 'postgres',
                async_capable 'true', fetch_size '10000', fdw_tuple_cost '0.2',
                use_remote_estimate 'true');
            CREATE USER MAPPING FOR CURRENT_USER SERVER node_{number}
                OPTIONS (user '{SUPERUSER}', password '{password}')"""
        )
        for table in SHARD_KEYS:
            session.execute(
                f"""CREATE FOREIGN TABLE {SCHEMA}.{table}_{number} PARTITION OF {SCHEMA}.{table}
                {bound(number)} SERVER node_{number}"""
            )

    # So that a join can choose the rows for which a correlated subquery is sent.
    session.execute("CREATE INDEX ON partsupp (ps_partkey)")
    session.execute(f"ANALYZE {', '.join(suite.tables)}")


@contextlib.contextmanager
def sharded(
    coordinator: Cluster, database: str, suite: Suite
) -> Iterator[tuple[Postgres, Postgres, list[Cluster]]]:
    """Yields a session on whole tables, one on sharded tables, and the nodes."""
    with contextlib.ExitStack() as stack:
        names = (f"{coordinator.folder.name}-node{number}" for number in range(NODES))
        nodes = [stack.enter_context(Cluster(name, {}, coordinator.installation)) for name in names]
        single = Postgres(coordinator, suite, "laser", {}, database)
        spread = Postgres(coordinator, suite, "laser", SETTINGS, database)
        stack.callback(single.close)
        stack.callback(spread.close)
        single.load()
        for number, node in enumerate(nodes):
            load_node(node, number, suite)
        attach_nodes(spread.session, nodes, suite)
        yield single, spread, nodes


def routed_queries(node: Cluster) -> int:
    return int(node.psql("SELECT coalesce(sum(queries), 0) FROM laser.stat_engine WHERE routed"))


def compare(single: Postgres, spread: Postgres, nodes: list[Cluster]) -> bool:
    print("Query  One server     Sharded  Run by laser on each node")
    agree = True
    for number, query in single.suite.queries.items():
        before = [routed_queries(node) for node in nodes]
        alone, expected = single.run(query)
        together, rows = spread.run(query)
        counts = [routed_queries(node) - old for node, old in zip(nodes, before, strict=True)]
        verdict = "" if rows == expected else "  WRONG ANSWER"
        print(f"Q{number:<4}{alone * 1000:>9.0f} ms{together * 1000:>9.0f} ms  {counts}{verdict}")
        agree &= rows == expected
    return agree


def main() -> None:
    parser = argparse.ArgumentParser("make shards OPTIONS=", description=__doc__)
    parser.add_argument("--scale", type=float, default=0.02)
    parser.add_argument("--psql", action="store_true", help="then open psql on the coordinator")
    options = parser.parse_args()
    with Cluster("shards") as coordinator:
        suite = tpch.prepare(options.scale, coordinator.folder)
        with sharded(coordinator, "postgres", suite) as servers:
            agree = compare(*servers)
            if options.psql:
                for name, value in SETTINGS.items():
                    coordinator.psql(f"ALTER DATABASE postgres SET {name} = {value}")
                coordinator.run("psql", stdout=None, stderr=None)
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()
