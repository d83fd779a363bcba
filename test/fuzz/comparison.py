"""Running one query both ways, and judging the difference."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

import psycopg

from fuzz.choices import Choices
from fuzz.expressions import settled
from fuzz.queries import Relation
from fuzz.schema import Column
from harness.cluster import Cluster
from harness.session import SCHEMAS, Session, TextRow, as_text

CRASH = "crash"
TIMEOUT = "57014"
DECLINED = "laser cannot run all of this query: "
DATA_ERRORS = ("21", "22", "0A000")
STOCK = {"laser.mode": "off", "statement_timeout": "500ms", "jit": "off"}
PLANNER_SWITCHES = ["hashjoin", "mergejoin", "nestloop", "hashagg", "sort", "seqscan", "material"]


@dataclass(frozen=True)
class Case:
    query: Relation
    method: str
    zone: str
    settings: dict[str, str]
    uses_cursor: bool

    def statements(self) -> str:
        if "$1" in self.query.sql or "$2" in self.query.sql:
            return f"""DEALLOCATE ALL; SET plan_cache_mode = force_generic_plan;
                PREPARE q (int, text) AS {self.query.sql}; EXECUTE q (2, 'ab')"""
        if self.uses_cursor:
            return f"DECLARE c NO SCROLL CURSOR FOR {self.query.sql}; FETCH 2 c; FETCH ALL c"
        return self.query.sql


def random_case(parent: Choices, query: Relation) -> Case:
    choices = parent.part("settings")
    varied = {
        "laser.batch_rows": choices.pick(["2048", "2048", "1", "3", "64"]),
        "laser.threads": choices.pick(["1", "2", "4"]),
        "laser.jit": choices.weighted((4, "off"), (1, "always")),
        "laser.simd": choices.pick(["auto", "avx2", "baseline"]),
        "laser.colliding_hashes": choices.weighted((5, "off"), (1, "on")),
        "laser.fusion_scan": choices.weighted((9, "on"), (1, "off")),
        "laser.runtime_filters": choices.weighted((9, "on"), (1, "off")),
        "laser.memory_limit": choices.weighted((6, "1GB"), (1, "16MB")),
    }
    for switch in PLANNER_SWITCHES:
        if choices.chance(0.08):
            varied[f"enable_{switch}"] = "off"
    if choices.chance(0.05):
        varied |= {"parallel_setup_cost": "0", "min_parallel_table_scan_size": "0"}
    # Equal intervals are hard to recognize from their text, so the server makes them alike.
    if any(column.is_chosen and column.type == "span" for column in query.columns):
        columns = ", ".join(settled(column) for column in query.columns)
        query = Relation(f"SELECT {columns} FROM ({query.sql}) s", query.columns, query.rows)
    method = choices.weighted((6, "laser"), (1, "heap"))
    return Case(
        query, method, choices.pick(["UTC", "America/New_York"]), varied, choices.chance(0.1)
    )


@dataclass(frozen=True)
class Outcome:
    rows: list[TextRow]
    sqlstate: str | None = None
    message: str = ""

    def is_about_data(self) -> bool:
        return (self.sqlstate or "").startswith(DATA_ERRORS) and "JOIN" not in self.message


@dataclass(frozen=True)
class Verdict:
    """`kind` is stable while a failing query is made smaller."""

    kind: str
    is_failure: bool = False
    detail: str = ""


def canonical(text: str | None, column: Column) -> str | None:
    if text is None or not column.is_chosen:
        return text
    if column.type == "num" and Decimal(text).is_finite() and "." in text:
        return text.rstrip("0").rstrip(".")
    return (
        text.rstrip(" ")
        if column.type == "char"
        else "0"
        if column.type == "float" and text == "-0"
        else text
    )


def compare_rows(query: Relation, expected: Outcome, actual: Outcome) -> Verdict | None:
    wanted, found = (
        [tuple(map(canonical, row, query.columns)) for row in outcome.rows]
        for outcome in (expected, actual)
    )
    missing, extra = Counter(wanted) - Counter(found), Counter(found) - Counter(wanted)
    if missing or extra:
        detail = f"of {len(wanted)} rows, missing {list(missing)[:4]}, extra {list(extra)[:4]}"
        return Verdict("wrong rows", True, detail)
    for i, (a, b) in enumerate(zip(wanted, found, strict=True)):
        if any(a[key] != b[key] for key in query.ordered_by):
            return Verdict("wrong order", True, f"row {i} is {b}, not {a}")
    return None


def setting_statements(case: Case, method: str, settings: dict[str, str]) -> str:
    values = {"jit": "off", "timezone": case.zone, **settings}
    statements = [f"SET {name} = '{value}';" for name, value in values.items()]
    return f"RESET ALL; SET search_path = {SCHEMAS[method]}, public; {' '.join(statements)}"


class Judge:
    def __init__(self, cluster: Cluster, database: str) -> None:
        self.cluster = cluster
        self.conninfo = cluster.conninfo(database)
        self.session = Session.open(self.conninfo)

    def run(self, case: Case, method: str, settings: dict[str, str]) -> Outcome:
        try:
            self.session.execute(setting_statements(case, method, settings))
            cursor = self.session.execute(case.statements())
            rows = as_text(cursor)
            while cursor.nextset():
                rows += as_text(cursor)
            return Outcome(rows)
        except psycopg.Error as error:
            if not self.session.broken:
                return Outcome([], error.sqlstate, str(error.diag.message_primary))
        self.reconnect()
        return Outcome([], CRASH)

    def reconnect(self) -> None:
        self.session.close()
        self.cluster.restart()
        self.session = Session.open(self.conninfo)

    def judge(self, case: Case) -> Verdict:
        expected = self.run(case, "heap", STOCK)
        if expected.sqlstate is not None and not expected.is_about_data():
            return Verdict("skipped", detail=expected.message)
        settings = case.settings | {"statement_timeout": "30s", "temp_file_limit": "2GB"}
        actual = self.run(case, case.method, settings | {"laser.mode": "require"})
        agreed = Verdict("in laser")
        # Under "require" laser keeps a plan in which PostgreSQL's functions may see more rows.
        if actual.message.startswith(DECLINED) or (
            actual.is_about_data() and not expected.sqlstate
        ):
            agreed = Verdict("partly on stock", detail=actual.message.removeprefix(DECLINED))
            actual = self.run(case, case.method, settings | {"laser.mode": "always"})
            # Mode "always" starts the engine for every run of a correlated subquery.
            if actual.sqlstate == TIMEOUT:
                return agreed
        if actual.sqlstate is None:
            # The stock plan may fail on a row that the answer does not need.
            if expected.sqlstate is not None:
                return agreed
            return compare_rows(case.query, expected, actual) or agreed
        # Which of several errors is raised, and whether any is, can depend on the plan.
        stock = (
            expected if expected.sqlstate else self.run(case, case.method, case.settings | STOCK)
        )
        if stock.sqlstate in (TIMEOUT, actual.sqlstate) or (
            stock.is_about_data() and actual.is_about_data()
        ):
            return agreed
        return Verdict(f"error {actual.sqlstate}", True, actual.message)
