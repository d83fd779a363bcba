"""Runs PostgreSQL's suites on heap and on laser tables, and compares the transcripts.

Plans, and the order of rows that no ORDER BY promises, are not compared. A test that differs
otherwise must be listed with its reason in differences.txt.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.cluster import Cluster
from harness.installation import CHECKOUT, pg_config
from upstream import source, transcript

# The driver, under PGXS's src/test, and the schedule.
SUITES = {
    "regress": ("regress/pg_regress", "parallel_schedule"),
    "isolation": ("isolation/pg_isolation_regress", "isolation_schedule"),
}
REPORTS = CHECKOUT / "build" / "upstream"


def known_differences() -> set[str]:
    lines = Path(__file__).with_name("differences.txt").read_text().splitlines()
    return {line.split()[0] for line in lines if line[:1].isalpha()}


def run_suite(suite: str, method: str, mode: str, tests: list[str]) -> dict[str, str]:
    """Returns each test's transcript, and that of the crashes in the server's log."""
    driver, schedule = SUITES[suite]
    inputs = source.suites() / suite
    settings = {
        "default_table_access_method": method,
        "laser.mode": mode,
        "shared_preload_libraries": "laser",
        "statement_timeout": "120s",
    }
    print(f"Running the {suite} suite on {method} tables, with laser.mode = {mode}", flush=True)
    with Cluster("upstream", settings) as cluster:
        # Both the server and the driver write here, under a folder that only they can enter.
        outputs = cluster.socket_folder / "outputs"
        for folder in (outputs, outputs / "results"):
            folder.mkdir()
            folder.chmod(0o777)
        command = [
            str(Path(pg_config("--pgxs")).parents[1] / "test" / driver),
            f"--bindir={cluster.installation.bindir}",
            f"--inputdir={inputs}",
            f"--outputdir={outputs}",
            f"--dlpath={inputs}",
            "--load-extension=laser",
            "--max-connections=1",
            *(tests or [f"--schedule={inputs / schedule}"]),
        ]
        subprocess.run(command, cwd=inputs, env=cluster.environment(), stdout=subprocess.DEVNULL)
        log = cluster.log.read_text(errors="replace").splitlines()
        crashes = [line for line in log if "terminated by signal" in line or "Failed proc" in line]
        results = (outputs / "results").glob("*.out")
        transcripts = {file.stem: file.read_text(errors="replace") for file in results}
    if not transcripts:
        raise RuntimeError(f"{command[0]} ran no test")
    return transcripts | {"crashes": "\n".join(crashes)}


def main() -> int:
    parser = argparse.ArgumentParser("make test-upstream OPTIONS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--modes", nargs="+", default=["off", "always"])
    parser.add_argument("--tests", nargs="+", default=[], help="default: the whole schedule")
    options = parser.parse_args()

    os.umask(0o022)
    known = known_differences()
    unexplained = 0
    for suite in options.suites:
        expected = run_suite(suite, "heap", "off", options.tests)
        for mode in options.modes:
            actual = run_suite(suite, "laser", mode, options.tests)
            folder = REPORTS / f"{suite}-{mode}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            differing = []
            for test in sorted(expected):
                if report := transcript.differences(expected[test], actual.get(test, "")):
                    (folder / f"{test}.diff").write_text(report + "\n")
                    differing.append(test)
            new = [test for test in differing if test not in known]
            unexplained += len(new)
            print(f"{len(differing)} of {len(expected) - 1} tests differ: see {folder}")
            print(f"Without a listed reason: {' '.join(new) or 'none'}")
    return unexplained > 0


if __name__ == "__main__":
    sys.exit(main())
