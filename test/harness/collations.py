"""The collations that only a server with ICU has."""

import re

import pytest

from harness.session import Session


def provide_collations(db: Session, text: str) -> None:
    """Creates the collation ignoring_case if the text needs ICU, or skips the test without it."""
    if not re.search(r"\bicu\b|ignoring_case", text):
        return
    if not db.rows("SELECT FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("the server was built without ICU")
    db.execute(
        """CREATE COLLATION IF NOT EXISTS public.ignoring_case
           (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"""
    )
