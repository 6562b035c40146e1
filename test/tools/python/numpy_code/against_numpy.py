"""Runs NumPy code with and without `jit`. Cases share a graph, since compiling takes the time."""

import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tenweld
from tenweld._jit.tree import flatten

SPECIAL = np.array([0, -0.0, 0.3, -0.7, 1, -1, 2.5, -8, 1e-30, 3e30, np.inf, -np.inf, np.nan])


def floats(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(*shape, low=0, high=5, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def assert_same(actual, expected, where="", signs=False):
    """Results agree in number, dtype, shape and value; with `signs`, in the sign of zero too."""
    for got, wanted in zip(flatten(actual)[0], flatten(expected)[0], strict=True):
        wanted = np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
        if wanted.dtype.kind not in "fc":
            assert_array_equal(got, wanted, err_msg=where)
            continue
        error = np.finfo(wanted.dtype).eps * (4 if wanted.dtype == np.float16 else 64)
        assert_allclose(got, wanted, rtol=error, atol=0 if signs else error, err_msg=where)
        if signs:
            assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]), where)


def in_numpy(function, *arrays):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*(np.copy(each) if np.ndim(each) else each for each in arrays))


def check(cases, *arrays, device="cpu", signs=False):
    """Each case gets copies of the arrays, which it may change."""
    function = tenweld.jit(
        lambda *xs: [case(*(x.copy() for x in xs)) for case in cases], device=device
    )
    for number, (case, actual) in enumerate(zip(cases, function(*arrays), strict=True)):
        where = f"case {number}, line {case.__code__.co_firstlineno}"
        assert_same(actual, in_numpy(case, *arrays), where, signs)


def each(names, *args, **kwargs):
    """A case for each of NumPy's functions with these names."""

    def case(name):
        function = np
        for part in name.split("."):
            function = getattr(function, part)
        return lambda *xs: function(*xs, *args, **kwargs)

    return [case(name) for name in names.split()]
