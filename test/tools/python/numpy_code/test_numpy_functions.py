"""NumPy's functions on values, against NumPy."""

import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from against_numpy import SPECIAL, assert_same, check, each, floats, in_numpy, integers
from numpy.lib.stride_tricks import sliding_window_view

import tenweld
from tenweld._numpy.table import FUNCTIONS

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
ON_DEVICES = pytest.mark.devices("cpu", "cuda")


def test_each_ufunc_has_numpys_types():
    graph = tenweld.Graph()
    values = [graph.input(each, each, 3) for each in DTYPES]
    for ufunc in filter(lambda each: isinstance(each, np.ufunc), FUNCTIONS):
        if ufunc.signature:
            continue
        partners = [[*values[::2], values[-1], 2, 0.5]] * (ufunc.nin - 1)
        for operands in itertools.product(values, *partners):
            arrays = [np.ones(3, x.dtype) if hasattr(x, "dtype") else x for x in operands]
            try:
                expected = in_numpy(ufunc, *arrays)
            except TypeError:
                with pytest.raises(tenweld.Error):
                    ufunc(*operands)
                continue
            dtypes = (tenweld.tree_map(lambda x: x.dtype, x) for x in (ufunc(*operands), expected))
            assert next(dtypes) == next(dtypes), (ufunc, operands)


@ON_DEVICES
def test_integers_meet_floats(device):
    cases = [
        lambda i, u, b, x: (i * x, b + x, b.astype("i2") / x.astype("f2"), i + u, np.sqrt(b)),
        lambda i, u, b, x: (i < u, u <= i, i == u, u != i, i.astype("i1") > u, i > x),
        lambda i, u, b, x: (np.where(b, i, x), np.concatenate([i, x]), np.stack([b, x])),
        lambda i, u, b, x: (b @ x, np.einsum("i,i", i, x), np.clip(i, x, 3), (b > 1) @ (b > 2)),
        lambda i, u, b, x: (x / np.sqrt(x.shape[0]), np.add(b, b, dtype="i4"), np.round(b, -1)),
    ]
    arrays = [-1, 2**63 - 1, 5, 0], [2**64 - 1, 2**63, 5, 1], [0, 1, 25, 200], [0.5, -1, 5, 3]
    check(cases, *map(np.array, arrays, ["i8", "u8", "u1", "f4"]), device=device.name)


def test_a_ufunc_of_a_python_number_has_its_own_type():
    x = floats(3, dtype="f4")
    for function in lambda x, n: x / np.sqrt(n), lambda x, n: x / n**0.5:
        assert_same(tenweld.jit(function)(x, 64), function(x, 64))


def test_bfloat16():
    x = np.array([3, np.inf, np.nan], ml_dtypes.bfloat16)
    length, finite = tenweld.jit(lambda x: (np.hypot(x, 4), np.nan_to_num(x)))(x)
    assert length.dtype == finite.dtype == x.dtype
    assert (length[0], finite.tolist()) == (5, [3, ml_dtypes.finfo(x.dtype).max, 0])


@ON_DEVICES
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_functions_of_special_floats(device, dtype):
    limits = np.finfo(dtype)
    x = in_numpy(lambda: np.append(SPECIAL, [limits.max / 2, limits.tiny]).astype(dtype))
    unary = "signbit cbrt fabs deg2rad positive conj modf isposinf isneginf nan_to_num real imag"
    check(each(unary), x, device=device.name, signs=True)
    binary = "arctan2 hypot copysign heaviside"
    check(each(binary), x[:, None], x, device=device.name, signs=True)
    check(each("fmax fmin logaddexp2 isclose allclose"), x[:, None], x, device=device.name)
    neighbours = tenweld.jit(np.nextafter, device=device.name)(x[:, None], x)
    np.testing.assert_array_equal(neighbours, in_numpy(np.nextafter, x[:, None], x), strict=True)


@ON_DEVICES
def test_arithmetic(device):
    cases = [
        lambda x, n: (np.sinc(x * (x > 0)), np.degrees(x), np.float_power(n, x), np.angle(x)),
        lambda x, n: np.nan_to_num(np.log(x) / n, nan=7, posinf=8, neginf=-9),
        lambda x, n: np.select([x > 1, x > 0], [x, n], -1),
        lambda x, n: (np.polyval([1, 2, 3], x), np.polyval(x[0], n), np.divmod(n, 2)),
        lambda x, n: (np.array_equal(x, x + 0), np.array_equal(x, n), np.array_equal(x, x[1:])),
        lambda x, n: (np.isclose(n, n + 1, atol=1), np.isclose(x / n, x / n, equal_nan=True)),
        lambda x, n: (np.add.reduce(x), np.maximum.reduce(n, 1), np.multiply.accumulate(x, 1)),
        lambda x, n: np.subtract.outer(x[0], n),
        lambda x, n: np.divide(x, n, out=np.zeros_like(x), where=n != 0),
    ]
    check(cases, floats(3, 4, dtype="f4"), integers(3, 4, dtype="i1"), device=device.name)


@ON_DEVICES
def test_shapes(device):
    cases = [
        *(
            lambda x, v, f=f: (f([x, x * 2]), f((v, v > 0)), f([v[0], 1]))
            for f in (np.hstack, np.vstack, np.dstack, np.column_stack)
        ),
        lambda x, v: (np.concatenate([x, v], None), np.append(x, [1, 2]), np.append(x, [v], 0)),
        lambda x, v: (np.atleast_1d(v[0]), np.atleast_2d(v, x), np.atleast_3d(v, x)),
        lambda x, v: (np.tile(v, 2), np.tile(x, 3), np.tile(v, (2, 1, 2)), np.tile(x, (0, 1))),
        lambda x, v: (np.roll(x, 5), np.roll(x, (1, -6), (0, 1)), np.roll(x, 1, (0, 1))),
        lambda x, v: (np.roll(x, (1, 2), 1), np.roll(x, v[1], 1), np.roll(x[:0], 1, 0)),
        lambda x, v: (np.repeat(x, [2, 0, 1], 0), x.repeat(2), np.repeat(x, v, 1)),
        lambda x, v: (np.repeat(x, v[0] * 0), np.repeat(v, v[1] + 1)),
        lambda x, v: (np.array_split(x, 3, 1), np.hsplit(x, 2), np.vsplit(x, [1])),
        lambda x, v: (np.rot90(x), np.rot90(x, -1), np.rot90(x, 2), np.fliplr(x), np.flipud(x)),
        lambda x, v: (np.diag(x), np.diag(x, 2), np.diag(v, 1), np.diag(v, -2), x.diagonal(-5)),
        lambda x, v: (np.meshgrid(v, x[:, 0]), np.meshgrid(v, v, x[:, 0], indexing="ij")),
        lambda x, v: (np.broadcast_arrays(x, v), x.reshape(2, 6, order="F"), x.flatten("F")),
        lambda x, v: (np.delete(x, [0, -1], 1), np.delete(x, 2), np.delete(x, v[:2], 1)),
        lambda x, v: (np.insert(v, 1, [7, 8]), np.insert(x, -1, 9, 0), np.insert(x, 1, v[:3], 1)),
        lambda x, v: (sliding_window_view(v, 2), sliding_window_view(x, (2, 3))),
        lambda x, v: (np.take(x, v * 9, mode="wrap"), x.take(v * 3 - 1, 1, mode="clip")),
        lambda x, v: (np.linspace(x[0, 0], v[0], 5), np.linspace(x[0], 1, 3, endpoint=False)),
        lambda x, v: (np.linspace(x[0, 0], 1, 1), np.linspace(v[0], 9, 4, dtype=int)),
        lambda x, v: (np.full_like(v, 2.7), np.ones_like(x, shape=2), np.zeros(2, like=x)),
        lambda x, v: (np.eye(2, 3, 1, like=x), np.array([[x[0, 0], 1], [2, v[0]]], like=x)),
    ]
    check(cases, floats(3, 4, dtype="f4"), np.int16([2, 3, 0, 1]), device=device.name)


@ON_DEVICES
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_padding(device, dtype):
    modes = "constant edge reflect symmetric wrap maximum minimum mean median"
    cases = [
        *(lambda x, m=m: np.pad(x, [(1, 8), (5, 0)], m) for m in modes.split()),
        *(lambda x, m=m: np.pad(x[:1], 2, mode=m) for m in modes.split()),
        lambda x: np.pad(x, (1, 2), constant_values=[(1, 2), (3, 4.5)]),
        lambda x: np.pad(x, 1, constant_values=2.5),
    ]
    check(cases, (floats(3, 4) * 9).astype(dtype), device=device.name)


@ON_DEVICES
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_statistics(device, dtype):
    cases = [
        *each("median ptp average count_nonzero nanmean nanstd nanmax nanargmin nansum"),
        *each("median diff gradient trapezoid nanmedian nancumsum", axis=1),
        *each("cov corrcoef gradient"),
        lambda x: (np.median(x, (0, 1), keepdims=True), np.median(x, 0), np.median(x[:0], 0)),
        lambda x: (np.percentile(x, 30), np.quantile(x, [[0, 0.45, 1]], 1, keepdims=True)),
        lambda x: [np.quantile(x, 0.3, 1, method=m) for m in ("lower", "higher", "nearest")],
        lambda x: (np.quantile(x, [0, 1]), np.quantile(x, np.float32(0.3))),
        lambda x: np.percentile(x, [25, 40], 0, method="midpoint"),
        lambda x: (np.diff(x, 2, 0), np.diff(x > 0), np.diff(x, prepend=0, append=x[:, :2])),
        lambda x: (np.gradient(x, 0.5, axis=0), np.trapezoid(x, x[0]), np.trapezoid(x, dx=3)),
        lambda x: (np.average(x, 1, np.arange(6)), np.average(x, weights=abs(x))),
        lambda x: (np.sum(x, 1, where=x > 0, initial=2), np.max(x, where=x < 0, initial=-99)),
        lambda x: (np.cov(x[0], x[1], ddof=0), np.cov(x[0]), np.corrcoef(x, rowvar=False)),
        lambda x: (np.var(x, correction=1), np.cumsum(x, 0, "f8"), np.sort(x, None)),
    ]
    check(cases, (floats(5, 6) * 9).astype(dtype), device=device.name)


@ON_DEVICES
def test_statistics_with_nan(device):
    x = np.array([[1, np.nan, 4, 2], [np.nan] * 4, [5, 3, np.inf, 1], [2, 2, 7, -1]])
    names = "median nanmedian nanmean nanvar nanmin nanmax nansum nanprod nancumprod"
    cases = [*each(names, axis=1), *each("quantile nanquantile", [0.2, 0.5], axis=1)]
    check(cases, x, device=device.name)


@ON_DEVICES
def test_searching(device):
    table = np.array([-1, 0.3, 0.3, 1, 2.5, np.inf, np.nan])
    cases = [
        lambda x, n: [np.searchsorted(table, x, side) for side in ("left", "right")],
        lambda x, n: (np.sort(n, None).searchsorted(x), np.searchsorted(x[:0], n)),
        lambda x, n: np.searchsorted(x, n, sorter=np.argsort(x, kind="stable")),
        lambda x, n: [np.digitize(x, b, r) for b in ([0, 1, 2], [2, 1, 0]) for r in (False, True)],
        lambda x, n: (np.interp(x, [-1, 0, 2], [5, 7, 1]), np.interp(x, [0, 1], n[0, :2], 8, 9)),
        lambda x, n: (np.isin(x, table), np.isin(n, x, invert=True), np.isin(x, n[n > 9])),
        lambda x, n: (np.nonzero(n), np.where(x), np.argwhere(n > 2), np.flatnonzero(n > 9)),
        lambda x, n: (np.extract(n > 1, n), np.compress(n[0] > 1, n, 1)),
        lambda x, n: (np.unique(n, True, True, True), np.unique(np.append(x, np.nan))),
        lambda x, n: (np.unique_all(np.append(x, np.nan)), np.unique_counts(n)),
        lambda x, n: (np.bincount(n[0]), np.bincount(n[1], x[2:7], 9), np.bincount(n[0, :0])),
        lambda x, n: (np.histogram(n, 3), np.histogram(x, 4, (-1, 1)), np.histogram(n * 0)),
        lambda x, n: [np.histogram(n.astype("f4") / 3, 5, ends) for ends in (None, (0, 2))],
        lambda x, n: np.histogram(n, [0, 1, 4], density=True, weights=n / 2),
        lambda x, n: (np.partition(n, 2)[:, 2], np.unravel_index(n.argmax(), n.shape)),
    ]
    check(cases, SPECIAL, integers(3, 5), device=device.name)


@ON_DEVICES
def test_linear_algebra(device):
    orders = [None, 1, -1, np.inf, -np.inf]
    cases = [
        lambda x, v: (np.tensordot(x, x), np.tensordot(x, v, (0, 0)), np.tensordot(v, v, 0)),
        lambda x, v: (np.inner(x, v), np.vdot(x, x), np.vecdot(x, v), np.vecdot(x, x, axis=0)),
        lambda x, v: (np.kron(x, v), np.cross(x, v), np.trace(x, 1), np.linalg.det(x)),
        lambda x, v: (np.linalg.solve(x, v), np.linalg.inv(np.stack([x, np.diag(v)[::-1]]))),
        lambda x, v: [np.linalg.matrix_power(x, n) for n in (0, 1, 5)],
        lambda x, v: [np.linalg.norm(x, order) for order in [*orders, "fro"]],
        lambda x, v: [np.linalg.norm(x, order, 1, True) for order in [*orders, 0, 3]],
        lambda x, v: (np.linalg.vector_norm(v), np.einsum("ij,j", x, v, optimize=True)),
        *(
            lambda x, v, f=f, m=m: [
                f(a, b, m) for a, b in itertools.permutations([x[0], v[1:], x.ravel()[:6]], 2)
            ]
            for f in (np.convolve, np.correlate)
            for m in ("full", "same", "valid")
        ),
    ]
    check(cases, floats(3, 3), np.int32([2, -1, 4]), device=device.name)


@ON_DEVICES
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fourier_transforms(device, dtype):
    fft = np.fft
    cases = [
        *each("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft fft.fftshift fft.ifftshift"),
        *each("fft.fft2 fft.ifftn fft.rfft2 fft.irfftn"),
        lambda x: (fft.fft(x, 7, 0, "ortho"), fft.ifft(x, 3, norm="forward")),
        lambda x: [fft.irfft(fft.rfft(x) * 1j, n) for n in (None, 2, 5, 6, 9)],
        lambda x: fft.ifft2(fft.ifftshift(fft.fftshift(fft.fft2(x)))).real,
        lambda x: fft.rfftn(x, (2, 6), (1, 0)),
    ]
    check(cases, floats(4, 5, dtype=dtype), device=device.name)


def test_a_long_fourier_transform():
    x = floats(6000)
    np.testing.assert_allclose(tenweld.jit(np.fft.rfft)(x), np.fft.rfft(x), atol=1e-10)


def test_complex_arithmetic():
    def filtered(z, x):
        spectrum = np.fft.fft(x)
        spectrum[2:] = 0
        spectrum *= z
        spectrum.imag[0] = 3
        return spectrum

    cases = [
        lambda z, x: (z + x, x - z, z * z, x * 1j, z / (z + 1), x / z, z**2, -z, z @ z, x @ z),
        lambda z, x: (abs(z), np.angle(z), np.exp(2j * x), z.conj(), z == z[0], np.isnan(z)),
        lambda z, x: (z.sum(), np.mean(z), np.where(x > 0, z, 0), np.concatenate([x, z])),
        lambda z, x: (z[::-1].reshape(2, 2).T, z[x > 0], z * x.astype("f8"), np.linalg.norm(z)),
        lambda z, x: (x * np.complex128(2j), x + np.arange(4) * 1j, np.zeros_like(z), x.imag),
        filtered,
    ]
    z = (floats(4) + 1j * floats(1, 4)[0]).astype("c8")
    results = tenweld.jit(lambda z, x: [case(z, x) for case in cases])(z, z.real)
    for actual, expected in zip(results, [case(z, z.real) for case in cases], strict=True):
        tenweld.tree_map(lambda a, b: assert_same(a.astype("c8"), b.astype("c8")), actual, expected)
        tenweld.tree_map(lambda a, b: assert_same(a * 0, b * 0), actual, expected)


def test_gradients_pass_through():
    def loss(x):
        x[0] = x[1] * 3
        return np.hypot(x[0], x[2]) + np.arctan2(x[1], x[2]) + np.median(np.pad(x, 1, "edge"))

    x, steps = np.array([0.5, 1.5, -2.0]), np.eye(3) * 1e-6
    expected = [(loss(x + step) - loss(x - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(tenweld.grad(loss)(x), expected, atol=1e-6)
    assert x[0] == 0.5


def test_the_array_api_namespace():
    def function(x):
        xp = x.__array_namespace__()
        result = xp.zeros(x.shape, dtype=xp.result_type(x, xp.float32), device=x.device)
        result[1:] = xp.asarray(x)[:-1]
        return xp.concat([result, xp.atan2(x, xp.ones_like(x))])

    check([function], floats(4))


REFUSALS = {
    "a length for each": lambda x: np.fft.fftn(x, (2, 3), (0,)),
    "numpy.linalg.svd is not supported": lambda x: np.linalg.svd(x),
    "numpy.frexp is not supported": lambda x: np.frexp(x),
    "numpy.add.reduceat is not supported": lambda x: np.add.reduceat(x, [0]),
    "numpy.unique on .* unexpected keyword argument 'axis'": lambda x: np.unique(x, axis=0),
    "numpy.mean on .* unexpected keyword argument 'where'": lambda x: np.mean(x, where=x > 0),
    "numpy.add on a graph's values takes no where=": lambda x: np.add(x, x, where=x > 0),
    "pad's mode must be one of .* not 'linear_ramp'": lambda x: np.pad(x, 1, "linear_ramp"),
    "method must be one of .* not 'hazen'": lambda x: np.quantile(x, 0.5, method="hazen"),
    "numpy.sort is not supported on a graph's complex": lambda x: np.sort(x * 1j),
    "numpy.log is not supported on a graph's complex": lambda x: np.log(x * 1j),
    "at most 64 rows": lambda x: np.linalg.inv(np.eye(65) * x[0, 0]),
    "NonZero_found is not known before a run": lambda x: len(x[x > 0]),
    "Python cannot branch on it": lambda x: x if x[x > 0].size == 0 else -x,
    "a NumPy array cannot hold it or be indexed": lambda x: SPECIAL[x.argmax(0)],
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_unsupported_says_so_at_its_line(message):
    with pytest.raises(tenweld.UsageError, match=message) as caught:
        tenweld.jit(REFUSALS[message])(floats(2, 3))
    assert REFUSALS[message].__code__.co_firstlineno in [x.lineno + 1 for x in caught.traceback]


FAILURES = {
    "elements must not be negative": lambda n: np.bincount(n),
    "a count must not be negative": lambda n: np.repeat(n, n),
    "q must lie between 0 and 1": lambda n: np.quantile(n, n[0]),
    "must not be singular": lambda n: np.linalg.inv(np.outer(n, n)),
    "bins must be monotonic": lambda n: np.digitize(n, n),
    "weights must not sum to zero": lambda n: np.average(n, weights=n),
    "range must be finite": lambda n: np.histogram(np.log(n)),
    "an element that is not NaN": lambda n: np.nanargmax(n * np.nan),
}


@pytest.mark.parametrize("message", FAILURES)
def test_values_that_numpy_refuses_fail_the_run(message):
    n = np.array([-1, 2, -1])
    with pytest.raises((ValueError, ZeroDivisionError)):
        in_numpy(FAILURES[message], n)
    with pytest.raises(tenweld.InputError, match=message):
        tenweld.jit(FAILURES[message])(n)


def test_the_manual_lists_the_functions():
    page = (Path(__file__).resolve().parents[4] / "docs" / "numpy.md").read_text()
    table = page[page.index("## Functions") : page.index("## Complex numbers")]
    listed = set()
    for row in re.findall(r"^\| (.*?) \| `(.*?)` \|$", table, re.M):
        module = {"`np.fft`": np.fft, "`np.linalg`": np.linalg}.get(row[0], np)
        listed |= {getattr(module, name, None) for name in row[1].split()}
    assert listed - {None} == FUNCTIONS.keys() - {sliding_window_view}


@pytest.mark.parametrize("dtype", ["float64", "float16", "int32"])
def test_ranks_of_long_lines(dtype):
    x = (np.random.default_rng(0).normal(size=(2, 50_001)) * 300).astype(dtype)
    if dtype != "int32":
        x[0, :3] = np.nan, np.inf, -np.inf
    cases = [
        lambda x: (np.median(x, 1), np.nanmedian(x.astype("f8")[:, 1:])),
        lambda x: np.quantile(x[1], [0, 0.3, 1], method="higher"),
    ]
    if dtype == "float64":
        cases.append(lambda x: np.nanpercentile(x, [0.01, 40.5, 99.99], axis=1))
    check(cases, x)


def test_running_extremes_and_the_edges_of_bins():
    x = np.float64([[3, -1, np.nan, 7], [0.1, 0.3, 0.7, 1]])
    cases = [
        lambda x: (np.maximum.accumulate(x, axis=1), np.minimum.accumulate(x)),
        lambda x: np.maximum.accumulate(x[1] > 0.2),
        lambda x: np.histogram(np.append(np.linspace(0, 1, 11), x), 10, (0, 1)),
    ]
    check(cases, x)
