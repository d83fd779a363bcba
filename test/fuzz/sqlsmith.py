"""Runs Debian's sqlsmith against laser tables, and looks for crashes and internal errors."""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter

from fuzz.schema import CREATE_TYPES, random_schema
from harness.cluster import Cluster

SETTINGS = {
    "laser.mode": "always",
    "jit": "off",
    "log_error_verbosity": "verbose",
    "log_min_error_statement": "panic",
    "session_preload_libraries": "laser",
    "default_table_access_method": "laser",
}

# Internal errors are only listed: PostgreSQL's own functions raise some when given nonsense.
FAULT = re.compile(r"ERROR:  XX\d+: (.*)|(.* terminated by signal .*\n.*)|PANIC: (.*)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    _, script = random_schema(random.Random(options.seed))
    with Cluster(f"sqlsmith-{options.seed}", SETTINGS) as cluster:
        # It calls functions at random, so it gets no more rights than the owner of its tables.
        owner = "CREATE ROLE smith LOGIN; GRANT ALL ON SCHEMA public TO smith; SET ROLE smith"
        cluster.psql(";\n".join([owner, CREATE_TYPES, *script]))
        cluster.psql("REVOKE ALL ON ALL TABLES IN SCHEMA laser FROM PUBLIC")
        subprocess.run(
            [
                "sqlsmith",
                f"--target={cluster.conninfo()} user=smith",
                f"--seed={options.seed}",
                f"--max-queries={options.statements}",
                "--exclude-catalog",
            ],
            env=cluster.environment(),
            check=True,
        )
        print(cluster.psql("SELECT * FROM laser.stat_engine ORDER BY queries DESC LIMIT 8"))
        log = cluster.log.read_text(errors="replace")
    faults = Counter(re.sub(r"\d+", "N", "".join(match)) for match in FAULT.findall(log))
    for fault, count in faults.most_common():
        print(f"{count:8} {fault}")
    return int("terminated by signal" in log or "PANIC" in log)


if __name__ == "__main__":
    sys.exit(main())
