"""Manages this checkout's throwaway clusters, each with a private copy of the installation.

start           build, install and (re)start; the data is kept
stop            stop the server
destroy         stop the server and remove its data
psql ARGUMENTS  run psql
log             print the end of the server's log
env             print the exports that lead other programs to the cluster
run COMMAND     run a command against a new cluster, then remove that
"""

import argparse
import os
import shlex
import subprocess
import sys

from harness.cluster import Cluster

ACTIONS = ["start", "stop", "destroy", "psql", "log", "env", "run"]


def main() -> None:
    parser = argparse.ArgumentParser(
        "test/cluster", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--name", default="dev", help="which cluster (default: dev)")
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    cluster = Cluster(options.name, {"session_preload_libraries": "laser"})

    match options.action:
        case "start":
            cluster.deploy()
        case "stop":
            cluster.stop()
        case "destroy":
            cluster.destroy()
        case "psql":
            psql = cluster.installation.bindir / "psql"
            os.execve(psql, [str(psql), *options.arguments], cluster.environment())
        case "log":
            print(*cluster.log.read_text(errors="replace").splitlines()[-50:], sep="\n")
        case "env":
            for name, value in cluster.environment().items():
                if name.startswith("PG"):
                    print(f"export {name}={shlex.quote(value)}")
        case "run":
            with cluster:
                sys.exit(subprocess.call(options.arguments, env=cluster.environment()))


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
