"""The timing loop. Nothing here depends on how fast anything is."""

import functools
import itertools

from bench.harness import timing
from bench.harness.contest import Timings


def test_ratio_compares_times_from_the_same_round():
    # The machine slows to a third between the two turns of the second round.
    timings = Timings([{"a": [1, 1, 3], "b": [2, 6, 6]}], output_bytes=0)
    assert timings.seconds("b") / timings.seconds("a") == 6
    assert timings.ratio("b", "a") == 2


def test_shuffled_turns_change_their_order_and_nobody_goes_twice_in_a_row():
    order = []
    turns = {label: functools.partial(order.append, label) for label in "abc"}
    assert timing.take_turns(turns, 60, shuffle=True) == dict.fromkeys("abc", [None] * 60)
    assert all(one != following for one, following in itertools.pairwise(order))
    assert set(order[::3]) == set("abc")


def test_turns_go_on_until_both_the_rounds_and_the_seconds_are_over(monkeypatch):
    ticks = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: len(ticks))
    tick = functools.partial(ticks.append, None)
    assert len(timing.repeat(tick, rounds=2, seconds=5)) == 5
    assert len(timing.repeat(tick, rounds=7, seconds=5)) == 7


def test_timer_gives_the_mean_call_by_its_clock():
    calls = []

    def clock(work):
        work()
        return 6.0

    assert timing.timer(lambda: calls.append(None), 4, clock)() == 1.5
    assert len(calls) == 4
