"""The rows' targets."""

from bench.workloads.cpu_rows import OPERATORS, RANDOM


def test_a_row_has_the_first_floor_that_fits():
    floors = [OPERATORS.floor_of(row) for row in ["conv-16x64x64-to-32", "qk-512x64", "add-1m"]]
    assert floors == [1.1, 1.0, 0.95]
    assert len(RANDOM.rows) == 40
