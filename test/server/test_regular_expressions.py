"""Random patterns match, capture and replace as they do on the stock executor."""

import os
import random

import pytest

from harness.collations import provide_collations
from harness.edge_values import literal

PATTERNS = int(os.environ.get("PATTERNS", "120"))
SETS = r"""a a a b b ab abb / \. . . [ab] [^a] [^/] [a-c/] [A-b] \w \W \d \s \S [[:alpha:]]
    [^[:upper:]] [\d.] []a] [a-] [-a] [\]] A \n _ % ] }""".split()
REPEATS = ["", "", "", "", "", "*", "*", "+", "+", "?", "?", "{2}", "{1,2}", "{0,3}", "{2,}"]
ODDITIES = r"*? +? ( ) [ { {0} {3,1} \1 \m \b (?=a) (?i) é [b-a] [a-b-c] ** \ [[.a.]] ^*".split()
USES = [
    "s ~ {0}, s !~* {0}",
    "substring(s FROM {0}), regexp_substr(s, {0})",
    r"regexp_replace(s, {0}, '<\1|\2|\3|\&|\\|\x>\'), regexp_replace(s, {0}, '\1')",
    r"regexp_replace(s, {0}, '-', 'g'), regexp_replace(s, {0}, '[\2\1]', 'gi')",
]


def random_item(generator, depth):
    if generator.random() < 0.02:
        return generator.choice(ODDITIES)
    if generator.random() < 0.05:
        return generator.choice("^$")
    if depth == 0 or generator.random() < 0.65:
        return generator.choice(SETS) + generator.choice(REPEATS)
    branches = [random_branch(generator, depth - 1) for _ in range(generator.choice([1, 1, 2]))]
    if generator.random() < 0.7 / (3 - depth) ** 3:
        return f"({'|'.join(branches)}){generator.choice(['', '', '', '', '?', '?', '+'])}"
    return f"(?:{'|'.join(branches)}){generator.choice(REPEATS)}"


def random_branch(generator, depth):
    return "".join(random_item(generator, depth) for _ in range(generator.randint(0, 2 + depth)))


@pytest.fixture(scope="module")
def db(module_db):
    generator = random.Random(1)
    texts = [
        "".join(generator.choices(alphabet, k=generator.randrange(14)))
        for alphabet in ["ab", "aab/", "abcAB/. 1_%\n]", "abé/É日\x1c"]
        for _ in range(40)
    ]
    texts += ["http://www.example.com/a/b?c=1", "https://example.org/"]
    rows = ", ".join(f"({literal(text, 'text')})" for text in [*texts, None])
    module_db.twins(f"CREATE TABLE t AS SELECT * FROM (VALUES {rows}) v(s)")
    return module_db


@pytest.mark.parametrize("collation", ["default", "und-x-icu"])
def test_random_patterns_agree_with_stock(db, collation):
    provide_collations(db, collation)
    generator = random.Random(collation)
    by_kernels = 0
    for _ in range(PATTERNS):
        pattern = literal(random_branch(generator, 2), "text") + f' COLLATE "{collation}"'
        with db.on("heap", "off"):
            is_valid = db.sqlstate(f"SELECT '' ~ {pattern}") is None
        query = f"SELECT s, {generator.choice(USES).format(pattern)} FROM t"
        if not is_valid:
            db.same_error(query)
            continue
        db.same(query)
        with db.on("laser", "require"):
            by_kernels += "Called in PostgreSQL" not in db.explain(query)
    assert by_kernels > PATTERNS / 2


def test_a_host_is_cut_from_an_address_by_a_kernel(db):
    query = r"SELECT regexp_replace(s, '^https?://(?:www\.)?([^/]+)/.*$', '\1') FROM t"
    assert ("example.com",) in db.same(query)
    with db.on("laser", "require"):
        assert "Called in PostgreSQL" not in db.explain(query)


def test_a_text_that_would_take_long_is_left_to_postgresql(db):
    db.twins(
        "CREATE TABLE long AS SELECT repeat('a', n) || 'c' s FROM unnest('{900,70000}'::int[]) n"
    )
    db.same("SELECT s ~ 'a+b', md5(substring(s FROM 'a+b|c')) FROM long WHERE length(s) < 999")
    db.same("SELECT s ~ 'ac$', md5(regexp_replace(s, 'a', 'bb', 'g')) FROM long")
