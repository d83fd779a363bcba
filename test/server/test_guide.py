"""The examples in the user's guide work as typed."""

import re

from harness.installation import CHECKOUT


def test_the_guides_statements_run(new_cluster):
    guide = (CHECKOUT / "docs" / "guide.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", guide, re.DOTALL)
    cluster = new_cluster()
    cluster.psql("DROP EXTENSION laser")
    # Replication takes a second server: test_durability.py has that.
    printed = cluster.psql("".join(text for text in examples if "PUBLICATION" not in text))
    assert "Custom Scan (Laser)" in printed
