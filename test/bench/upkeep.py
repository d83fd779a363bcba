"""Measures what writes cost a laser table over time: growth, slower queries, and memory."""

import argparse
import statistics
from contextlib import closing

from bench import tpch
from bench.contenders import Postgres
from bench.run import watching_memory
from bench.server import MEGABYTE, describe_machine, tuned_cluster
from harness.cluster import Cluster, wait_until
from harness.session import Session

UPDATE_ROUNDS = 10
RUNS = 5

MEGABYTE_OF_NOISE = "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 32768) n"
PARTITIONS = """
    CREATE TABLE loaded (n int, note text) PARTITION BY HASH (n);
    DO $$ BEGIN FOR i IN 0..999 LOOP EXECUTE format('CREATE TABLE loaded_%s PARTITION OF loaded
        FOR VALUES WITH (MODULUS 1000, REMAINDER %1$s) USING laser', i); END LOOP; END $$
"""
# What makes the table, the query whose rows fill it, and their number at scale 1.
LOADS = {
    "narrow rows": (
        "CREATE TABLE loaded (n int) USING laser",
        "SELECT generate_series(1, {count})",
        100_000_000,
    ),
    "values of 1 MB": (
        "CREATE TABLE loaded (note text) USING laser",
        f"SELECT n || ({MEGABYTE_OF_NOISE}) FROM generate_series(1, {{count}}) n",
        7000,
    ),
    "rows over 1,000 partitions": (
        PARTITIONS,
        "SELECT n, md5(n::text) FROM (SELECT generate_series(1, {count})) numbers (n)",
        10_000_000,
    ),
}


def await_autovacuum(cluster: Cluster) -> None:
    with closing(Session.open(cluster.conninfo())) as session:
        start = session.value("SELECT now()")
        vacuumed = """SELECT last_autovacuum > %s AND n_dead_tup = 0
            FROM pg_stat_user_tables WHERE relname = 'churned'"""
        wait_until(lambda: session.value(vacuumed, [start]), "autovacuum has come")


def growth(cluster: Cluster, scale: float) -> None:
    print("MiB after each update of every row, once autovacuum has come")
    for method in ("heap", "laser"):
        cluster.psql(f"""CREATE TABLE churned USING {method} AS
            SELECT n, n % 1000 AS tally, md5(n::text) AS note
            FROM generate_series(1, {int(scale * 500_000)}) n""")
        size = f"SELECT round(pg_table_size('churned') / {MEGABYTE}.0, 1)"
        sizes = [cluster.psql(size)]
        for _ in range(UPDATE_ROUNDS):
            cluster.psql("UPDATE churned SET tally = tally + 1")
            await_autovacuum(cluster)
            sizes.append(cluster.psql(size))
        print(f"{method:<6}", *(f"{figure:>6}" for figure in sizes), flush=True)
        cluster.psql("DROP TABLE churned")


def slowdown(cluster: Cluster, scale: float) -> None:
    suite = tpch.prepare(scale, cluster.folder)
    laser = Postgres(cluster, suite, "laser", {})
    laser.load()

    def mean_time() -> float:
        return statistics.geometric_mean(
            min(laser.run(query)[0] for _ in range(RUNS)) for query in suite.queries.values()
        )

    def report(when: str) -> None:
        seconds = mean_time()
        print(f"{when:<52}{seconds * 1000:>8.1f} ms{seconds / fresh:>8.2f}x", flush=True)

    fresh = mean_time()
    print(f"{suite.title + ', geometric mean as loaded':<52}{fresh * 1000:>8.1f} ms")
    for table, column in (("lineitem", "l_tax"), ("orders", "o_totalprice")):
        laser.session.execute(f"""
            SELECT setseed(0);
            ALTER TABLE {table} SET (autovacuum_enabled = off);
            INSERT INTO {table} SELECT * FROM {table} WHERE random() < 0.01;
            UPDATE {table} SET {column} = {column} + 0.01 WHERE random() < 0.01;
            DELETE FROM {table} WHERE random() < 0.01
        """)
    report("after 1% inserted, 1% updated and 1% deleted")
    laser.session.execute("VACUUM lineitem, orders")
    report("after VACUUM")
    laser.close()


def memory(cluster: Cluster, scale: float) -> None:
    print("A backend's peak private memory while it loads")
    for label, (definition, query, full_count) in LOADS.items():
        count = int(full_count * scale)
        samples: list[float] = []
        cluster.psql(definition)
        with (
            closing(Session.open(cluster.conninfo())) as session,
            watching_memory(session.info.backend_pid, samples),
        ):
            session.execute(f"INSERT INTO loaded {query.format(count=count)}")
        print(f"{f'{count:,} {label}':<52}{max(samples):>8.0f} MiB", flush=True)
        cluster.psql("DROP TABLE loaded")


PARTS = {"growth": growth, "slowdown": slowdown, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser("make bench SUITE=upkeep OPTIONS=", description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    cluster = tuned_cluster("upkeep")
    cluster.settings["autovacuum_naptime"] = "1s"
    with cluster:
        print(f"Upkeep at scale {options.scale:g}, on {describe_machine()}")
        for part in options.parts:
            print()
            PARTS[part](cluster, options.scale)


if __name__ == "__main__":
    main()
