"""Writes the tables of docs/functions.md from the engine's own list of kernels."""

import os
from pathlib import Path

from harness.cluster import Cluster
from harness.session import Session

MARK = "<!-- 'make docs' writes the rest of this page. -->\n"

SIGNATURES = """
WITH native AS (
    SELECT p.oid, proname::text name, prorettype result,
           (SELECT string_agg(typname, ', ' ORDER BY n)
            FROM unnest(proargtypes) WITH ORDINALITY a(type, n)
            JOIN pg_type t ON t.oid = type) types
    FROM unnest(laser.native_functions()) f JOIN pg_proc p ON p.oid = f
), use AS (
    SELECT 'Operators' kind, oprname::text name, types
    FROM native JOIN pg_operator ON oprcode = native.oid
    UNION
    SELECT 'Casts', typname, split_part(types, ',', 1)
    FROM native JOIN pg_cast ON castfunc = native.oid JOIN pg_type t ON t.oid = result
    UNION
    SELECT 'Functions', name, types FROM native
    WHERE oid NOT IN (SELECT oprcode::oid FROM pg_operator UNION SELECT castfunc FROM pg_cast)
       OR name = 'starts_with'
), per_name AS (
    SELECT kind, name, string_agg('(' || types || ')', ' ' ORDER BY types COLLATE "C") arguments
    FROM use GROUP BY kind, name
)
SELECT kind, string_agg('`' || replace(name, '|', '\\|') || '`', ' ' ORDER BY name COLLATE "C"),
       arguments
FROM per_name GROUP BY kind, arguments ORDER BY kind DESC, min(name COLLATE "C")
"""


def render(session: Session, page: str) -> str:
    """The page, with what follows its mark written anew."""
    text = page[: page.index(MARK)] + MARK
    section = None
    for kind, names, arguments in session.rows(SIGNATURES):
        if kind != section:
            columns = "To | From" if kind == "Casts" else "Name | Arguments"
            text += f"\n## {kind}\n\n| {columns} |\n|---|---|\n"
            section = kind
        text += f"| {names} | {arguments} |\n"
    return text


def main() -> None:
    page = Path("docs/functions.md")
    with Cluster(f"docs-{os.getpid()}") as cluster:
        cluster.psql("CREATE EXTENSION IF NOT EXISTS laser")
        with Session.open(cluster.conninfo("postgres")) as session:
            page.write_text(render(session, page.read_text()))


if __name__ == "__main__":
    main()
