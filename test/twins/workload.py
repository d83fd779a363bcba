"""What the sessions do. Every transaction changes both tables alike, so every snapshot agrees.

A write goes first to either table, by a predicate, and then to the other, by the keys that the
first returned. Its row locks make the second meet the same versions, so both must return the
same rows.
"""

import contextlib
import random
import uuid
from collections.abc import Iterator

import psycopg

from harness.session import Session, TextRow

HEAP, LASER = "ledger_heap", "ledger_laser"
COLUMNS = "id, account, amount, note"
ACCOUNTS = 200
HOT_ROWS = 40
TARGET_ROWS = 30_000

SCHEMA = "CREATE SEQUENCE batches;" + "".join(
    f"""
    CREATE TABLE {table} (id bigint PRIMARY KEY, account int NOT NULL, amount numeric, note text)
        USING {method};
    CREATE INDEX {table}_account ON {table} (account);
    """
    for table, method in ((HEAP, "heap"), (LASER, "laser"))
)

# Ids of one batch; the hot rows lie below the first.
BATCH_IDS = 10_000

DIGEST = """
    SELECT count(*), sum(id), sum(account), sum(amount * (id % 89 + 1)), count(note),
           sum(hashtext(note) # id)
    FROM {table} WHERE id >= 0 AND account >= 0
"""
NO_INDEX = {"enable_indexscan": "off", "enable_bitmapscan": "off"}
WAYS_TO_READ = {
    "scan": {"laser.mode": "off", **NO_INDEX},
    "index": {"laser.mode": "off", "enable_seqscan": "off", "enable_bitmapscan": "off"},
    "bitmap": {"laser.mode": "off", "enable_seqscan": "off", "enable_indexscan": "off"},
    "engine": {"laser.mode": "require", **NO_INDEX},
}

# Serialization failure or recovery conflict, deadlock, lock not available.
RETRYABLE = ("40001", "40P01", "55P03")


class RollbackError(Exception):
    pass


def expect_same(what: str, on_heap: list[TextRow], on_laser: list[TextRow]) -> None:
    missing, extra = set(on_heap) - set(on_laser), set(on_laser) - set(on_heap)
    if missing or extra or len(on_heap) != len(on_laser):
        raise AssertionError(
            f"{what}: {len(on_heap)} rows on heap, {len(on_laser)} on laser; "
            f"missing {str(list(missing))[:400]}; extra {str(list(extra))[:400]}"
        )


def digest(session: Session, table: str, way: str) -> list[TextRow]:
    with session.transaction(force_rollback=True):
        session.configure(WAYS_TO_READ[way])
        return session.text_rows(DIGEST.format(table=table))


def compare_tables(session: Session, ways: list[str]) -> None:
    """Needs a transaction with one snapshot."""
    expected = digest(session, HEAP, "scan")
    for way in ways:
        expect_same(f"by {way} in {session.info.host}", expected, digest(session, LASER, way))


@contextlib.contextmanager
def ignoring_conflicts() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate not in RETRYABLE:
            raise


@contextlib.contextmanager
def one_snapshot(session: Session) -> Iterator[None]:
    """PostgreSQL rebuilds an index or a table without regard to a standby's older snapshots.

    Those may then miss rows, of heap tables too, so such a difference is let pass.
    """
    files = f"""SELECT relfilenode FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = '{LASER}'::regclass AND indisvalid ORDER BY 1"""
    try:
        with session.transaction():
            session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            before = session.rows(files)
            yield
    except AssertionError:
        if not session.value("SELECT pg_is_in_recovery()") or session.rows(files) == before:
            raise


def check_snapshot(session: Session) -> None:
    with one_snapshot(session):
        compare_tables(session, list(WAYS_TO_READ))


def check_slow_cursor(session: Session) -> None:
    """The scan stands still in the middle while vacuum merges groups and reuses their space."""
    with one_snapshot(session):
        session.execute(f"DECLARE slow CURSOR FOR SELECT id, amount, md5(note) FROM {LASER}")
        rows = session.text_rows("FETCH 100 FROM slow")
        session.execute("SELECT pg_sleep(0.2)")
        rows += session.text_rows("FETCH ALL FROM slow")
        expected = session.text_rows(f"SELECT id, amount, md5(note) FROM {HEAP}")
        expect_same(f"by cursor in {session.info.host}", expected, rows)


class Actor:
    """Each public method is one step of a role."""

    def __init__(self, session: Session, seed: str) -> None:
        self.session = session
        self.random = random.Random(seed)

    def read(self) -> None:
        self.random.choice([check_snapshot, check_slow_cursor])(self.session)

    def maintain(self) -> None:
        chores = {
            f"VACUUM {LASER}": 10,
            f"VACUUM (FREEZE) {LASER}": 3,
            f"VACUUM (INDEX_CLEANUP off, TRUNCATE off) {LASER}": 3,
            f"VACUUM (ANALYZE) {HEAP}, {LASER}": 3,
            f"SELECT laser.verify('{LASER}')": 2,
            "CHECKPOINT": 1,
            f"REINDEX INDEX {LASER}_account": 0.5,
            f"REINDEX INDEX CONCURRENTLY {LASER}_account": 0.5,
            f"REINDEX INDEX CONCURRENTLY {LASER}_pkey": 0.5,
            f"VACUUM FULL {LASER}": 0.1,
            f"CLUSTER {LASER} USING {LASER}_pkey": 0.1,
            f"ALTER TABLE {LASER} DROP IF EXISTS spare, ADD spare text DEFAULT 'spare'": 0.1,
        }
        (chore,) = self.random.choices(list(chores), list(chores.values()))
        cursor = self.session.execute(chore)
        if cursor.description and (damage := cursor.fetchall()):
            raise AssertionError(f"{chore}: {damage}")
        self.session.execute("SELECT pg_sleep(0.05)")

    def write(self) -> None:
        level = self.random.choice(["READ COMMITTED"] * 3 + ["REPEATABLE READ", "SERIALIZABLE"])
        self.session.execute(f"BEGIN ISOLATION LEVEL {level}")
        try:
            if self.random.random() < 0.3:
                self.session.execute("SET LOCAL synchronous_commit = off")
            for _ in range(self.random.randint(1, 4)):
                self._change_maybe_in_savepoint()
            if level != "READ COMMITTED" and self.random.random() < 0.1:
                compare_tables(self.session, [self.random.choice(list(WAYS_TO_READ))])
            self._end_transaction()
        finally:
            if not self.session.closed:
                self.session.rollback()

    def _end_transaction(self) -> None:
        verdict = "COMMIT" if self.random.random() < 0.8 else "ROLLBACK"
        if self.random.random() < 0.05:
            name = uuid.uuid4().hex
            self.session.execute(f"PREPARE TRANSACTION '{name}'")
            verdict += f" PREPARED '{name}'"
        self.session.execute(verdict)

    def _change_maybe_in_savepoint(self) -> None:
        changes = [self._insert, self._copy, self._upsert, self._update, self._delete, self._lock]
        (change,) = self.random.choices(changes, [5, 1, 3, 8, 3, 2])
        if self.random.random() < 0.7:
            change()
            return
        with ignoring_conflicts(), contextlib.suppress(RollbackError), self.session.transaction():
            change()
            if self.random.random() < 0.4:
                raise RollbackError

    def _tables(self) -> list[str]:
        return self.random.sample([HEAP, LASER], 2)

    def _new_rows(self) -> str:
        first = self.session.value("SELECT nextval('batches')") * BATCH_IDS
        (count,) = self.random.choices([1, 5, 300, 4000], [20, 8, 3, 1])
        repeats = 3000 if count == 1 and self.random.random() < 0.05 else "n % 3"
        return f"""
            SELECT n, n * 7 % {ACCOUNTS}, nullif(n % 1000, 7) * 0.25,
                   CASE WHEN n % 11 <> 1 THEN repeat(md5(n::text), ({repeats})::int) END
            FROM generate_series({first}::bigint, {first + count - 1}) n
        """

    def _insert(self) -> None:
        rows = self._new_rows()
        for table in self._tables():
            self.session.execute(f"INSERT INTO {table} {rows}")

    def _copy(self) -> None:
        with self.session.cursor().copy(f"COPY ({self._new_rows()}) TO STDOUT") as source:
            data = b"".join(source)
        for table in self._tables():
            with self.session.cursor().copy(f"COPY {table} ({COLUMNS}) FROM STDIN") as target:
                target.write(data)

    def _upsert(self) -> None:
        key = self.random.randrange(HOT_ROWS)
        results = {
            table: self.session.text_rows(f"""
                INSERT INTO {table} AS t VALUES ({key}, {key}, 1, 'hot')
                ON CONFLICT (id) DO UPDATE SET amount = t.amount + 1 RETURNING {COLUMNS}
            """)
            for table in self._tables()
        }
        expect_same(f"upsert of {key}", results[HEAP], results[LASER])

    def _predicate(self) -> str:
        account = self.random.randrange(ACCOUNTS)
        batch = self.random.randint(1, self.session.value("SELECT last_value FROM batches"))
        first = batch * BATCH_IDS
        return self.random.choice(
            [
                f"id = {self.random.randrange(HOT_ROWS)}",
                f"id < {HOT_ROWS} AND id % 9 = {account % 9} AND amount % 2 = 1",
                f"account = {account} AND id % 5 = {batch % 5}",
                f"id BETWEEN {first} AND {first + self.random.choice([3, 500, 3 * BATCH_IDS])}",
            ]
        )

    def _mirror(self, template: str, predicate: str) -> None:
        first, second = self._tables()
        statement = template.format(table=first, rows=predicate)
        results = {first: self.session.text_rows(statement)}
        keys = ",".join(str(row[0]) for row in results[first])
        by_keys = f"id = ANY ('{{{keys}}}')"
        results[second] = self.session.text_rows(template.format(table=second, rows=by_keys))
        expect_same(statement, results[HEAP], results[LASER])

    def _update(self) -> None:
        change = self.random.choice(
            ["amount = amount + 1", f"account = (account + 1) % {ACCOUNTS}", "note = md5(note)"]
        )
        self._mirror(
            f"UPDATE {{table}} SET {change} WHERE {{rows}} RETURNING {COLUMNS}", self._predicate()
        )

    def _delete(self) -> None:
        size = self.session.value(f"SELECT reltuples FROM pg_class WHERE relname = '{HEAP}'")
        crowded = size > TARGET_ROWS and self.random.random() < 0.2
        thinning = f"id % 17 = {self.random.randrange(17)} AND id > {HOT_ROWS}"
        predicate = thinning if crowded else self._predicate()
        self._mirror(f"DELETE FROM {{table}} WHERE {{rows}} RETURNING {COLUMNS}", predicate)

    def _lock(self) -> None:
        """A key-share lock lets others change the row, so only the keys are compared."""
        mode = self.random.choice(["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])
        columns = "id" if mode == "KEY SHARE" else COLUMNS
        self._mirror(
            f"SELECT {columns} FROM {{table}} WHERE {{rows}} FOR {mode}", self._predicate()
        )
