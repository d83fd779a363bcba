"""A short run of what `make test-crashes` does at length."""

from twins.run import SETTINGS, run


def test_laser_and_heap_agree_through_concurrent_writes_and_crashes(new_cluster):
    steps = run(new_cluster(**SETTINGS), crashes=3, seconds=2, seed=1)
    assert steps["write"] > 0 and steps["maintain"] > 0 and steps["check"] == 3
