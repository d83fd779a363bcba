"""Each script in cases/ prints the same for laser tables as for heap tables."""

import subprocess
from pathlib import Path

import pytest

from harness.collations import provide_collations

SCRIPTS = sorted(Path(__file__).with_name("cases").glob("*.sql"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script_prints_what_it_prints_for_heap(cluster, module_db, script):
    provide_collations(module_db, script.read_text())

    def output(method, mode):
        return cluster.run(
            "psql",
            *("-X", "-d", module_db.info.dbname, "-v", f"am={method}"),
            *("-c", "LOAD 'laser'", "-c", f"SET laser.mode = {mode}", "-f", script),
            stderr=subprocess.STDOUT,
        )

    expected = output("heap", "off")
    assert output("laser", "off") == expected
    assert output("laser", "always") == expected
    assert output("heap", "always") == expected
