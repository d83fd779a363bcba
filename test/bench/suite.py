"""What a benchmark consists of."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.installation import CHECKOUT


@dataclass
class Suite:
    title: str
    folder: Path  # holds TABLE.csv, with a header line, for each table
    tables: dict[str, str]  # the column definitions of each
    indexes: list[str]  # statements that only the heap tables get
    queries: dict[int, str]
    stock_settings: dict[str, str] = field(default_factory=dict)

    def csv(self, table: str) -> Path:
        return self.folder / f"{table}.csv"


def generated(folder: Path, generate: Callable[[Path], object]) -> Path:
    """Has `generate` fill the folder, unless an earlier run finished doing so."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        generate(draft)
        draft.rename(folder)
    return folder


def run_kit(*arguments: str | Path) -> None:
    subprocess.run(
        [sys.executable, Path(__file__).with_name("tpc_kit.py"), *arguments],
        env=os.environ | {"PYTHONPATH": str(CHECKOUT / ".venv" / "tpc")},
        check=True,
    )


def tpc_queries(name: str, folder: Path) -> dict[int, str]:
    """The queries of "tpch" or "tpcds", which are also left in the folder as NUMBER.sql."""
    files = generated(folder, lambda draft: run_kit("queries", name, draft)).glob("*.sql")
    return dict(sorted((int(file.stem), file.read_text().strip().rstrip(";")) for file in files))


def own_queries(file: str, folder: Path) -> dict[int, str]:
    """The queries of a file beside this one, which are also left in the folder as NUMBER.sql."""
    text = Path(__file__).with_name(file).read_text()
    queries = dict(enumerate(filter(None, map(str.strip, text.split(";\n"))), start=1))
    folder.mkdir(parents=True, exist_ok=True)
    for number, query in queries.items():
        (folder / f"{number}.sql").write_text(query)
    return queries
