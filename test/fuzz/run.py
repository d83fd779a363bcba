"""Runs random queries, and leaves a psql script that repeats each failure."""

import argparse
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.choices import Choices, Record
from fuzz.comparison import STOCK, Case, Judge, Verdict, random_case, setting_statements
from fuzz.queries import random_query
from fuzz.schema import CREATE_TYPES, Table, random_schema
from harness.cluster import Cluster
from harness.session import SCHEMAS

QUERIES_PER_SCHEMA = 200
SHRINKING_SECONDS = 15
FAILURES = Path(__file__).parents[2] / "build" / "fuzz"


@dataclass
class Tally:
    kinds: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def share_in_laser(self) -> float:
        return self.kinds["in laser"] / max(self.kinds.total() - self.kinds["skipped"], 1)

    def __str__(self) -> str:
        lines = [f"{count:8} {kind}" for kind, count in self.kinds.most_common()]
        lines.append(f"{self.share_in_laser():8.1%} of those compared ran wholly in laser")
        lines += [f"{count:8} {reason}" for reason, count in self.reasons.most_common(12)]
        return "\n".join(lines)


def twin_statements(script: list[str]) -> list[str]:
    return [
        statement
        for method, schema in SCHEMAS.items()
        for statement in (
            f"RESET ALL; DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}",
            f"SET search_path = {schema}, public; SET default_table_access_method = {method}",
            "SET laser.mode = off",
            *script,
        )
    ]


def make_case(source: random.Random | Record, tables: list[Table]) -> tuple[Case, Record]:
    choices = Choices(source)
    return random_case(choices, random_query(choices, tables)), choices.record


def shrink(
    judge: Judge, tables: list[Table], record: Record, verdict: Verdict
) -> tuple[Case, Verdict]:
    """Simplifies one choice after another, while the failure stays of the same kind."""
    deadline = time.monotonic() + SHRINKING_SECONDS
    case, record = make_case(record, tables)
    tried = {repr(case)}
    index = passed = 0
    while passed < len(list(record.all())) and time.monotonic() < deadline:
        index %= len(list(record.all()))
        for reduction in record.reductions(index):
            smaller, replayed = make_case(reduction, tables)
            if replayed.size() >= record.size() or repr(smaller) in tried:
                continue
            tried.add(repr(smaller))
            if (outcome := judge.judge(smaller)).kind == verdict.kind:
                case, record, verdict, passed = smaller, replayed, outcome, 0
                break
        else:
            index, passed = index + 1, passed + 1
    return case, verdict


def report(name: str, script: list[str], case: Case, verdict: Verdict) -> str:
    engine = case.settings | {"laser.mode": "always"}
    statements = ["CREATE EXTENSION IF NOT EXISTS laser; LOAD 'laser'", CREATE_TYPES]
    statements += twin_statements(script)
    for method, settings in (("heap", STOCK), (case.method, engine)):
        statements.append(
            f"{setting_statements(case, method, settings)}\nBEGIN; {case.statements()}; END"
        )
    FAILURES.mkdir(parents=True, exist_ok=True)
    path = FAILURES / f"{name}.sql"
    path.write_text("".join(f"{statement};\n" for statement in statements))
    lines = [f"{verdict.kind}: {verdict.detail}", case.query.sql, f"{case.method} {case.settings}"]
    return "\n  ".join([*lines, str(path)])


def fuzz_schema(judge: Judge, seed: int, queries: int, tally: Tally, most_failures: int) -> None:
    tables, script = random_schema(random.Random(seed))
    for statement in twin_statements(script):
        judge.session.execute(statement)
    for number in range(queries):
        case, record = make_case(random.Random(f"{seed}-{number}"), tables)
        verdict = judge.judge(case)
        tally.kinds[verdict.kind] += 1
        if verdict.is_failure:
            failure = report(f"{seed}-{number}", script, *shrink(judge, tables, record, verdict))
            tally.failures.append(failure)
            print(failure, flush=True)
        elif verdict.detail:
            tally.reasons[f"{verdict.kind}: {verdict.detail}"] += 1
        if len(tally.failures) >= most_failures:
            return


def fuzz(cluster: Cluster, database: str, seeds: range, queries: int, most_failures: int) -> Tally:
    """Runs `queries` queries on the schema of each seed."""
    judge = Judge(cluster, database)
    tally = Tally()
    try:
        judge.session.execute(CREATE_TYPES)
        for seed in seeds:
            if len(tally.failures) < most_failures:
                fuzz_schema(judge, seed, queries, tally, most_failures)
    finally:
        judge.session.close()
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1, help="of the first schema")
    parser.add_argument("--failures", type=int, default=10, help="stop after so many")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + max(options.queries // QUERIES_PER_SCHEMA, 1))
    with Cluster(f"fuzz-{options.seed}") as cluster:
        tally = fuzz(cluster, "postgres", seeds, QUERIES_PER_SCHEMA, options.failures)
    print(tally)
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
