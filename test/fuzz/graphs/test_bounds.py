"""The random graphs' judge accepts right results, and rejects ones that are slightly wrong."""

import numpy as np
import pytest

from fuzz.graphs import bounds, quantized_bounds
from fuzz.graphs.bounds import departure, exactly

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def f32(*numbers):
    return np.array(numbers, np.float32)


def test_an_integer_is_exact():
    total = bounds.mapped("add", exactly([2**62, 5], "i64"), exactly(1, "i64"))
    assert not departure(np.array([2**62 + 1, 6]), total)
    assert departure(np.array([2**62, 6]), total)


def test_a_large_neighbour_excuses_nothing():
    rows = exactly([[1e9, 1e9], [1, 2], [0, 0]], "f32")
    sums = bounds.reduced("add", rows, (1,)).moved(np.ravel)
    assert not departure(f32(2e9 + 128, 3, 0), sums)
    assert departure(f32(2e9, 3.00001, 0), sums)
    assert departure(f32(2e9, 3, 1e-30), sums)


def test_a_sum_that_cancels_is_judged_by_its_terms():
    total = bounds.reduced("add", exactly([1e9, 1, -1e9], "f32"), (0,))
    assert not departure(f32(0), total)
    assert departure(f32(1000), total)


def test_one_running_total_is_too_coarse_for_a_long_sum():
    terms = np.full(100_000, 0.1, np.float32)
    total = bounds.reduced("add", exactly(terms, "f32"), (0,))
    assert not departure(terms.sum(keepdims=True), total)
    assert departure(terms.cumsum()[-1:], total)


def test_a_reciprocal_is_no_division():
    quotient = bounds.mapped("div", exactly([41], "f32"), exactly(41, "f32"))
    assert not departure(f32(1), quotient)
    assert departure(f32(41) * (1 / f32(41)), quotient)


def test_nan_stays_in_its_windows():
    image = exactly(f32(np.nan, 1, 1, 1).reshape(1, 4, 1), "f32")
    sums = bounds.convolved(image, exactly(np.ones((2, 1, 1)), "f32"), (1,), (1,), 1).moved(
        np.ravel
    )
    assert not departure(f32(np.nan, 2, 2), sums)
    assert departure(f32(np.nan, np.nan, 2), sums)
    assert departure(f32(2, 2, 2), sums)


def test_equal_windows_give_equal_results():
    image, taps = (exactly(np.ones(shape), "f32") for shape in [(1, 3, 1), (2, 1, 1)])
    sums = bounds.convolved(image, taps, (1,), (1,), 1)
    assert not departure(f32(2.0000002, 2.0000002).reshape(1, 2, 1), sums)
    assert "varies" in departure(f32(2, 2.0000002).reshape(1, 2, 1), sums)


def test_a_half_may_stay_in_f32_until_it_is_stored():
    x = exactly([256], "bf16")
    difference = bounds.mapped("sub", bounds.mapped("add", x, exactly(1, "bf16")), x)
    results = [departure(f32(n).astype(bounds.DTYPES["bf16"]), difference) for n in (0, 1, 2)]
    assert [not result for result in results] == [True, True, False]


def test_only_a_near_tie_may_become_either_code():
    x = exactly(f32(2.5, 2.501, 300), "f32")
    codes = quantized_bounds.quantized(x, np.float32(1), np.uint8(10))
    assert not departure(f32(12, 13, 255), codes)
    assert not departure(f32(13, 13, 255), codes)
    for wrong in [f32(14, 13, 255), f32(12, 12, 255), f32(12, 13, 254)]:
        assert departure(wrong, codes)


def test_a_sum_of_bytes_does_not_saturate():
    x, weights = exactly([[255, 255]], "f32"), np.array([[127], [127]])
    sums = quantized_bounds.integer_sums(quantized_bounds.matmul, x, weights)
    assert (sums.low.item(), sums.high.item()) == (64770, 64770)
