"""A connection's memory stays flat, however many different loops it compiles."""

import itertools
import os
import re

import pytest

QUERIES = int(os.environ.get("JIT_QUERIES", 0))
TERMS = [f"{operator} {column}" for operator in "+-*" for column in "abcd"]

# It starts with all columns: queries that differ only in their columns' names share a loop.
SHAPE = "((((((a - b + c - d) {}) {}) {}) {}) {})"
SAMPLES = 10
SLACK_KILOBYTES = 2048


@pytest.mark.skipif(not QUERIES, reason="make test-jit-memory runs this")
def test_memory_is_flat_over_different_compiled_queries(db, llvm):
    db.execute(
        "CREATE TABLE t USING laser AS SELECT n % 2 AS a, n % 3 AS b, n % 5 AS c, n % 7 AS d"
        " FROM generate_series(1, 1000) n; SET laser.mode = require; SET laser.jit = always"
    )
    shapes = (SHAPE.format(*terms) for terms in itertools.product(TERMS, repeat=5))
    kilobytes, compiled = [], 0
    for _ in range(SAMPLES):
        for shape in itertools.islice(shapes, QUERIES // SAMPLES):
            plan = db.explain(f"SELECT sum({shape}) FROM t", "ANALYZE")
            compiled += float(re.findall(r"JIT Time: (\S+)", plan)[0]) > 0
        kilobytes.append(db.private_kilobytes())
        print(f"{compiled} compiled, {kilobytes[-1]} kB")
    assert compiled > 0.9 * QUERIES
    assert max(kilobytes) < kilobytes[0] + SLACK_KILOBYTES
