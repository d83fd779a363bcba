"""A short run of the differential fuzzer. "make fuzz" is the long one."""

import random

from fuzz.comparison import Verdict
from fuzz.run import fuzz, make_case, shrink
from fuzz.schema import random_schema


def test_random_queries_give_the_stock_answers(cluster, database):
    tally = fuzz(cluster, database, seeds=range(1, 9), queries=100, most_failures=1)
    assert not tally.failures
    assert tally.share_in_laser() > 0.9, str(tally)


def test_a_failing_query_is_made_small():
    class FailsOnLeftJoins:
        def judge(self, case):
            return Verdict("wrong rows" if "LEFT JOIN" in case.query.sql else "in laser")

    tables, _ = random_schema(random.Random(1))
    cases = (make_case(random.Random(seed), tables) for seed in range(1000))
    record = next(r for case, r in cases if "LEFT JOIN" in case.query.sql[1000:])
    case, _ = shrink(FailsOnLeftJoins(), tables, record, Verdict("wrong rows"))
    assert "LEFT JOIN" in case.query.sql and len(case.query.sql) < 400
