"""SQL's ways to write, constrain, index and alter, on enough rows to be buffered and sealed.

Each line of a story is run on heap tables and on laser tables, and must have the same outcome.
"""

import psycopg
import pytest

from harness.session import SCHEMAS, as_text

TABLE = """
    CREATE TABLE t (id int PRIMARY KEY, k int, v text);
    INSERT INTO t SELECT g, g % 50, md5(g::text) FROM generate_series(1, 2000) g
"""
DIGEST = "SELECT count(*), sum(hashtext(t::text)) FROM t"

STORIES = {
    "merge": """
        MERGE INTO t USING generate_series(1000, 3000) g ON id = g \
            WHEN MATCHED AND k < 9 THEN DELETE WHEN MATCHED THEN UPDATE SET v = k \
            WHEN NOT MATCHED THEN INSERT VALUES (g, -1)
        MERGE INTO t USING generate_series(2, 1800) g ON id = g / 2 WHEN MATCHED THEN DELETE
        INSERT INTO t SELECT g % 900 FROM generate_series(1, 999) g \
            ON CONFLICT (id) DO UPDATE SET k = 0
        WITH gone AS (DELETE FROM t WHERE k > 20 RETURNING *) \
            INSERT INTO t SELECT -id, k, v FROM gone RETURNING *
    """,
    "triggers": """
        CREATE TABLE log (what text, total bigint)
        CREATE FUNCTION per_table() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            INSERT INTO log SELECT TG_OP, sum(hashtext(v)) FROM seen; RETURN NULL; END $$
        CREATE FUNCTION per_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            INSERT INTO log VALUES (OLD::text || NEW::text, (SELECT k FROM t WHERE id = NEW.id)); \
            NEW.k := NEW.k + 1; RETURN coalesce(NEW, OLD); END $$
        CREATE TRIGGER a AFTER INSERT ON t REFERENCING NEW TABLE seen EXECUTE FUNCTION per_table()
        CREATE TRIGGER b AFTER UPDATE ON t REFERENCING OLD TABLE seen EXECUTE FUNCTION per_table()
        CREATE TRIGGER c AFTER DELETE ON t REFERENCING OLD TABLE seen EXECUTE FUNCTION per_table()
        CREATE CONSTRAINT TRIGGER d AFTER INSERT OR UPDATE OR DELETE ON t INITIALLY DEFERRED \
            FOR EACH ROW EXECUTE FUNCTION per_row()
        CREATE TRIGGER e BEFORE UPDATE OR DELETE ON t FOR EACH ROW WHEN (OLD.k = 7) \
            EXECUTE FUNCTION per_row()
        INSERT INTO t SELECT -id, k, v FROM t WHERE id < 600; UPDATE t SET v = id WHERE id < 0; \
            DELETE FROM t WHERE id < -300
        TABLE log
    """,
    "generated_columns": """
        ALTER TABLE t ADD serial int GENERATED ALWAYS AS IDENTITY
        ALTER TABLE t ADD twice text GENERATED ALWAYS AS (v || v) STORED
        INSERT INTO t SELECT generate_series(3000, 4000), 0, 'new'
        UPDATE t SET v = k WHERE id % 2 = 0 RETURNING twice, serial
    """,
    "deferred_unique": """
        ALTER TABLE t DROP CONSTRAINT t_pkey, ADD UNIQUE (id) DEFERRABLE
        UPDATE t SET id = id + 1
        UPDATE t SET id = least(id + 1, 2001)
        SET CONSTRAINTS ALL DEFERRED; INSERT INTO t TABLE t; DELETE FROM t WHERE k > 0
        SET CONSTRAINTS ALL DEFERRED; INSERT INTO t SELECT id FROM t; DELETE FROM t WHERE k >= 0
    """,
    "exclusion": """
        ALTER TABLE t ADD EXCLUDE USING gist (int4range(id * 3, id * 3 + k % 3 + 1) WITH &&)
        ALTER TABLE t ADD span int4range, ADD EXCLUDE USING spgist (span WITH &&)
        UPDATE t SET span = int4range(id, id + 1)
        UPDATE t SET span = int4range(-id, -id + 1 + id / 2000)
        INSERT INTO t SELECT -g, 0, '', int4range(-g / 2, -g / 2 + 1) \
            FROM generate_series(1, 900) g ON CONFLICT DO NOTHING
    """,
    "foreign_keys": """
        CREATE TABLE child (id int PRIMARY KEY, \
            up int REFERENCES t ON UPDATE CASCADE ON DELETE SET NULL) USING heap
        CREATE TABLE kinds USING heap AS SELECT generate_series(0, 49) k
        ALTER TABLE kinds ADD UNIQUE (k)
        ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES kinds (k) ON DELETE CASCADE
        ALTER TABLE t ADD up int REFERENCES t ON UPDATE CASCADE
        INSERT INTO child SELECT g, g FROM generate_series(1, 2001) g
        INSERT INTO child SELECT g, g FROM generate_series(1, 2000) g
        INSERT INTO t SELECT g, 49, '', least(g + 1, 3600) FROM generate_series(3000, 3600) g
        INSERT INTO t SELECT g, g / 10 - 400 FROM generate_series(4000, 4500) g
        UPDATE t SET id = -id WHERE id < 700
        DELETE FROM kinds WHERE k < 20
        DELETE FROM t WHERE id = 3300
        TABLE child
    """,
    "indexes": """
        SET enable_seqscan = off; SET min_parallel_table_scan_size = 0
        ALTER TABLE t SET (parallel_workers = 2); SET maintenance_work_mem = '128MB'
        CREATE INDEX ON t USING spgist (v); CREATE INDEX ON t USING gist (point(id, k))
        CREATE INDEX ON t USING gin ((ARRAY[k, id])); CREATE INDEX ON t USING hash (k)
        CREATE INDEX CONCURRENTLY ON t (lower(v)) INCLUDE (k) WHERE k > 9
        UPDATE t SET k = k + 1 WHERE id % 3 = 0; DELETE FROM t WHERE id % 5 = 0
        REINDEX INDEX t_pkey
        VACUUM t
        SELECT * FROM t WHERE v ^@ 'a' OR ARRAY[k, id] @> '{7}' OR k = 3
        SELECT id FROM t ORDER BY point(id, k) <-> point(700.3, 0.1) LIMIT 20
        SELECT k FROM t WHERE k > 9 AND lower(v) < '2'
        SELECT count(*) FROM t WHERE id > 0
        CREATE UNIQUE INDEX ON t (k)
    """,
    "retyping_without_a_rewrite": """
        UPDATE t SET k = -k; ALTER TABLE t ALTER k TYPE oid, ALTER v TYPE varchar
        SELECT count(*), max(k), min(k) FROM t WHERE k > 4000000000
        ALTER TABLE t ALTER k TYPE int, ALTER v TYPE bpchar
        SELECT count(*), min(k), max(v) FROM t WHERE k < 0
    """,
    "partitions": """
        CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id)
        ALTER TABLE p ATTACH PARTITION t FOR VALUES FROM (0) TO (3000)
        CREATE TABLE rest (v text, id int NOT NULL, k int)
        ALTER TABLE p ATTACH PARTITION rest DEFAULT
        UPDATE p SET id = id + 2500 WHERE k < 40 RETURNING *
        INSERT INTO p SELECT generate_series(1, 4000) ON CONFLICT (id) DO UPDATE SET k = p.k + 1
        ALTER TABLE p DETACH PARTITION rest
        TABLE rest
    """,
    "tablespaces": """
        SET allow_in_place_tablespaces = on
        CREATE TABLESPACE elsewhere LOCATION ''
        DELETE FROM t WHERE k = 1; ALTER TABLE t SET TABLESPACE elsewhere; UPDATE t SET k = 1
        ALTER TABLE t SET UNLOGGED; DELETE FROM t WHERE id < 300; ALTER TABLE t SET LOGGED
        ALTER TABLE t SET TABLESPACE pg_default; SELECT 1 / 0
        ALTER TABLE t SET TABLESPACE pg_default
        DROP TABLESPACE elsewhere
    """,
    "materialized_view": """
        CREATE MATERIALIZED VIEW m AS TABLE t; CREATE UNIQUE INDEX ON m (id)
        UPDATE t SET id = -id WHERE k < 30; REFRESH MATERIALIZED VIEW CONCURRENTLY m
        TABLE m
    """,
    "current_of": """
        DO $$ DECLARE c CURSOR FOR TABLE t FOR UPDATE; BEGIN FOR r IN c LOOP \
            IF r.k < 9 THEN DELETE FROM t WHERE CURRENT OF c; \
            ELSE UPDATE t SET k = 1 WHERE CURRENT OF c; UPDATE t SET v = k WHERE CURRENT OF c; \
            END IF; END LOOP; END $$
    """,
    "prepared_transactions": """
        BEGIN; UPDATE t SET k = 0; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; \
            PREPARE TRANSACTION 'story'
        VACUUM t
        SELECT FROM t FOR SHARE NOWAIT
        COMMIT PREPARED 'story'
    """,
}


def outcome(db, statement):
    try:
        cursor = db.execute(statement)
    except psycopg.Error as error:
        assert not error.sqlstate.startswith(("42", "0A", "XX")), f"{statement}\n{error}"
        return error.sqlstate
    return sorted(as_text(cursor), key=repr) if cursor.description else cursor.statusmessage


@pytest.mark.parametrize("story", STORIES)
def test_story_has_the_outcomes_that_it_has_on_heap(db, story):
    statements = [line for line in STORIES[story].splitlines() if line.strip()]
    outcomes = {}
    for method, schema in SCHEMAS.items():
        db.execute(f"CREATE SCHEMA {schema}")
        with db.on(method, "always" if method == "laser" else "off"):
            db.execute(TABLE)
            outcomes[method] = [(outcome(db, each), outcome(db, DIGEST)) for each in statements]
    for statement, on_heap, on_laser in zip(statements, *outcomes.values(), strict=True):
        assert on_laser == on_heap, statement
    assert db.rows("SELECT laser.verify('t')") == []
