"""Runs PostgreSQL's suites on heap tables, then on laser tables, and compares the outputs.

It fails on a crash, and on any difference that is not a plan, rows in another unpromised order,
or listed with its reason in test/upstream/differences.toml.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import tomllib

from harness.cluster import SERVER_ACCOUNT, Cluster
from harness.installation import pg_config, sandbox
from upstream.source import suites
from upstream.transcript import Difference, differences

SUITES = {
    "regress": ("pg_regress", "parallel_schedule"),
    "isolation": ("pg_isolation_regress", "isolation_schedule"),
}
MODES = ["off", "always"]


def run_suite(suite: str, method: str, mode: str, tests: list[str]) -> Path:
    """Returns the folder with the outputs and the server's log."""
    driver, schedule = SUITES[suite]
    sources = suites()
    output = sandbox() / "upstream-output" / f"{suite}-{method}-{mode}"
    shutil.rmtree(output, ignore_errors=True)
    (output / "results").mkdir(parents=True)
    if SERVER_ACCOUNT:
        shutil.chown(output / "results", SERVER_ACCOUNT)

    with Cluster("upstream", {"shared_preload_libraries": "laser"}) as cluster:
        cluster.psql(f"""
            ALTER SYSTEM SET default_table_access_method = {method};
            ALTER SYSTEM SET statement_timeout = '60s';
            ALTER SYSTEM SET jit = off;
            ALTER SYSTEM SET laser.mode = '{mode}';
        """)
        cluster.restart()
        command = [
            str(Path(pg_config("--pgxs")).parents[1] / "test" / suite / driver),
            f"--bindir={cluster.installation.bindir}",
            f"--inputdir={sources / suite}",
            f"--dlpath={sources / 'regress'}",
            f"--outputdir={output}",
            "--load-extension=laser",
            "--no-locale",
            "--max-connections=1",
            *(tests or [f"--schedule={sources / suite / schedule}"]),
        ]
        with (output / "driver.log").open("w") as log:
            status = subprocess.call(command, env=cluster.environment(), stdout=log)
        shutil.copy(cluster.log, output / "server.log")
    # The driver's own verdict, 1, only says that some output is not the one for heap.
    if status not in (0, 1):
        raise RuntimeError(f"{driver} could not run: see {output}/driver.log")
    return output


def input_test(suite: str, test: str) -> Callable[[str], bool]:
    """Tells the lines that a test echoes from those that its statements print."""
    if suite == "isolation":
        return lambda line: line.startswith(("step ", "starting permutation: "))
    script = (suites() / suite / "sql" / f"{test}.sql").read_text(errors="replace")
    lines = {line for line in script.splitlines() if line.strip(" -+")}
    return lines.__contains__


def compare(suite: str, on_heap: Path, on_laser: Path) -> Iterator[Difference]:
    for expected in sorted(on_heap.glob("results/*.out")):
        texts = [
            (folder / "results" / expected.name)
            .read_text(errors="replace")
            .replace(str(folder), "")
            for folder in (on_heap, on_laser)
        ]
        yield from differences(expected.stem, texts[0], texts[1], input_test(suite, expected.stem))


def listed_reasons() -> dict[str, str]:
    entries = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
    return {key: name for name, entry in entries.items() for key in entry["statements"].split()}


def report(suite: str, on_heap: Path, on_laser: Path) -> bool:
    listed = listed_reasons()
    reasons: Counter[str] = Counter()
    unexplained = []
    for difference in compare(suite, on_heap, on_laser):
        reason = difference.evident_reason() or listed.get(
            difference.key, listed.get(difference.test)
        )
        reasons[reason or "UNEXPLAINED"] += 1
        if reason is None:
            unexplained.append(str(difference))
    crashes = (on_laser / "server.log").read_text(errors="replace").count("terminated by signal")

    print(f"{on_laser.name}: {len(list(on_laser.glob('results/*.out')))} tests, {crashes} crashes")
    for reason, count in reasons.most_common():
        print(f"{count:6} {reason}")
    (on_laser / "unexplained.txt").write_text("\n".join(unexplained))
    if unexplained or crashes:
        print(f"See unexplained.txt and server.log in {on_laser}")
    return not unexplained and not crashes


def main() -> None:
    parser = argparse.ArgumentParser("make test-upstream OPTIONS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="of laser.mode")
    parser.add_argument("--tests", nargs="+", default=[], help="instead of one suite's schedule")
    options = parser.parse_args()
    os.umask(0o022)
    passed = True
    for suite in options.suites:
        on_heap = run_suite(suite, "heap", "off", options.tests)
        for mode in options.modes:
            passed &= report(suite, on_heap, run_suite(suite, "laser", mode, options.tests))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
