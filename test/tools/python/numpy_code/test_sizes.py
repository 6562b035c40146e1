"""Sizes that change from call to call."""

import math
import numbers

import numpy as np
import pytest
from against_numpy import assert_same, floats, in_numpy

import tenweld
from tenweld import _jit


@pytest.fixture
def models(monkeypatch):
    """The models that `jit` has compiled."""
    made = []

    def compile(*args, **options):
        made.append(tenweld.compile(*args, **options))
        return made[-1]

    monkeypatch.setattr(_jit, "compile", compile)
    return made


def run(function, sizes, **options):
    jitted = tenweld.jit(function, **options)
    for size in sizes:
        x = floats(size, 3, dtype="f4")
        assert_same(jitted(x), in_numpy(function, x), f"{size} rows")


def stencil(x):
    y = np.zeros(x.shape, x.dtype)
    y[1:-1] = x[2:] - x[:-2]
    y[0], y[-1] = 1, 2
    y[::2, 0] += 1
    return y


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x @ x.T / x.shape[0], x.std(0, ddof=1), x[-3:], x.squeeze(), x.shape),
        lambda x: (np.roll(x, 2, 0), np.diff(x, axis=0), np.median(x, 0), np.pad(x, 2, "reflect")),
        lambda x: (x[x > 0].mean(), x[:, 0] * np.arange(x.shape[0]), x / np.sqrt(x.shape[0])),
        stencil,
    ],
    ids=range(4),
)
def test_the_second_model_serves_all_sizes(device, function, models):
    run(function, [4, 6, 7, 2, 3, 30], device=device.name)
    assert [each.compilations for each in models] == [1, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / len(x),
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x if x.shape[0] == 7 else -x,
        lambda x: x if x.shape != (7, 3) else -x,
        lambda x: x * {7: 2}.get(x.shape[0], 1),
        lambda x: x if isinstance(x.shape[0], int) else -x,
        lambda x: x if isinstance(x.shape[0], numbers.Integral) else -x,
        lambda x: x * len(f"{x.shape[0]}"),
        lambda x: np.hstack([x[0, 0], [1] * x.shape[0]]),
        lambda x: x * ((x.shape[0] > 2) + (x.shape[0] > 3)),
        lambda x: ((x > 0).astype("i1") * 99 * np.maximum(x.shape[0], 5)).astype("f4"),
        lambda x: x[:5].squeeze() + x[5:6].squeeze().sum(),
    ],
    ids=range(12),
)
def test_a_function_that_needs_its_sizes_gets_them(function):
    run(function, [4, 6, 7])


def test_sizes_that_break_an_assumption(models):
    function = tenweld.jit(lambda x: x[::2] + x[1::2])
    for size in 4, 6, 3, 8, 1, 0:
        assert_same(function(floats(size)), floats(size)[::2] + floats(size)[1::2])
    assert len(models) == 5
    with pytest.raises(tenweld.ModelError, match=r"cannot broadcast f64\[3\] and f64\[2\]"):
        function(floats(5))


def test_axes_share_a_name_while_they_are_equal(models):
    outer = tenweld.jit(lambda a, b: a[:, None] * b)
    for m, n in (2, 2), (3, 3), (5, 5), (3, 4), (6, 2), (9, 7):
        assert_same(outer(floats(m), floats(n)), np.outer(floats(m), floats(n)))
    assert len(models) == 3


def test_out_has_the_sizes_of_the_call():
    function = tenweld.jit(lambda x: (x[1:], x[x > 0]))
    for size in 3, 4, 5:
        x = floats(size)
        out = np.empty(size - 1), np.empty((x > 0).sum())
        function(x, out=out)
        assert_same(out, (x[1:], x[x > 0]))
    with pytest.raises(
        tenweld.UsageError, match=r"is float64\[4\], but its result is float64\[5\]"
    ):
        function(floats(6), out=(out[0], None))


def test_sizes_can_stay_fixed(models):
    run(lambda x: -x, [2, 3, 4], dynamic=False)
    assert [each.inputs[0].shape for each in models] == [(2, 3), (3, 3), (4, 3)]
