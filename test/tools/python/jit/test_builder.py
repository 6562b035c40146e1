"""The builder's operations against NumPy. Many share a graph, since compiling takes the time."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenweld

RNG = np.random.default_rng(0)
DTYPES = [
    np.dtype(each)
    for each in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
]


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def check(device, cases, *arrays, rtol=2e-5):
    """Each case is NumPy code, which runs on the arrays and on a graph's values."""
    results = tenweld.jit(lambda *xs: [case(*xs) for case in cases], device=device.name)(*arrays)
    for number, (case, actual) in enumerate(zip(cases, results, strict=True)):
        with np.errstate(all="ignore"):
            expected = np.asarray(case(*arrays))
        where = f"case {number}, line {case.__code__.co_firstlineno}"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        if expected.dtype.kind == "f":
            assert_allclose(actual, expected, rtol=rtol, atol=rtol / 10, err_msg=where)
        else:
            assert_array_equal(actual, expected, err_msg=where)


def named(names, arity):
    return [lambda *xs, name=name: getattr(np, name)(*xs[:arity]) for name in names.split()]


@pytest.mark.devices("cpu", "cuda")
def test_functions_of_floats(device):
    x = np.float32([0, -0.0, 0.3, -0.7, 1, -1, 1.5, -2.5, 7, 40, np.inf, -np.inf, np.nan])
    unary = """negative absolute sign square reciprocal floor ceil rint trunc round sqrt exp exp2
        expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
        arctanh isnan isinf isfinite logical_not"""
    check(device, named(unary, 1), x)
    binary = """add subtract multiply divide floor_divide remainder fmod power minimum maximum
        logaddexp equal not_equal less less_equal greater greater_equal logical_and logical_or
        logical_xor"""
    check(device, named(binary, 2), x[:, None], x)


@pytest.mark.devices("cpu", "cuda")
def test_functions_of_integers(device):
    x, y = np.int32([[-9], [9], [0], [-(2**31)], [2**31 - 1]]), np.int32([4, -4, 1, 3])
    binary = "add subtract multiply floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor"
    cases = [
        *named(binary, 2),
        *named("invert sign floor isnan isfinite", 1),
        lambda x, y: (x << abs(y)) ^ (x >> abs(y)),
        lambda x, y: y**2 // 3,
        lambda x, y: ((x > 0) + (y > 0)) * ~(y > 3),
        lambda x, y: np.clip(x, -5, abs(y)),
    ]
    check(device, cases, x, y)


def test_activations():
    x = np.linspace(-6, 6, 25)
    erf = np.vectorize(math.erf)
    for actual, expected in [
        (tenweld.erf(x), erf(x)),
        (tenweld.relu(x), np.maximum(x, 0)),
        (tenweld.silu(x), x / (1 + np.exp(-x))),
        (tenweld.sigmoid(x), 1 / (1 + np.exp(-x))),
        (tenweld.softplus(x), np.logaddexp(x, 0)),
        (tenweld.rsqrt(x + 7), (x + 7) ** -0.5),
        (tenweld.gelu(x), x / 2 * (1 + erf(x / 2**0.5))),
        (
            tenweld.gelu(x, "tanh"),
            x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
        (tenweld.logsumexp(x * 200), 1200),
    ]:
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)


def test_types_combine_as_in_numpy():
    graph = tenweld.Graph()
    values = [graph.input(str(dtype), dtype, 3) for dtype in DTYPES]
    for x in values:
        for number in (True, 2, 0.5):
            assert (x * number).dtype == (np.ones(3, x.dtype) * number).dtype
        assert x.sum().dtype == np.ones(3, x.dtype).sum().dtype
        assert x.mean().dtype == np.ones(3, x.dtype).mean().dtype
        for y in values:
            assert (x * y).dtype == np.result_type(x.dtype, y.dtype)


@pytest.mark.devices("cpu", "cuda")
def test_every_element_type(device):
    arrays = [np.arange(6).reshape(2, 3).astype(each) for each in [*DTYPES, ml_dtypes.bfloat16]]

    def function(x):
        return np.where(x > 1, x * x, x).T, x.astype("float32").sum()

    results = tenweld.jit(lambda xs: [function(x) for x in xs], device=device.name)(arrays)
    for x, (squares, total) in zip(arrays, results, strict=True):
        assert squares.dtype == x.dtype
        assert_array_equal(squares, function(x)[0])
        assert total == function(x)[1]


def test_numbers_keep_their_digits():
    big = np.array([2**62 + 1, 5])
    assert_array_equal(tenweld.add(big, 2**61 + 1), big + (2**61 + 1))
    assert_array_equal(tenweld.maximum(big, -(2**63)), big)
    assert_array_equal(tenweld.subtract(2**64 - 1, big.astype("u8")), 2**64 - 1 - big.astype("u8"))
    assert tenweld.multiply(np.ones(1), 0.1) == 0.1
    assert tenweld.multiply(np.ones(1), 10**30) == 1e30
    assert tenweld.multiply(np.ones(1, "f"), 10**19) == np.float32(1e19)
    assert tenweld.divide(big, 2**70)[1] == 5 / 2**70
    assert tenweld.add(np.zeros(1, "f"), 1e300) == np.inf


@pytest.mark.devices("cpu", "cuda")
def test_integers_compare_with_numbers_beyond_their_type(device):
    cases = [lambda x: x < 300, lambda x: x != -1, lambda x: x >= 256, lambda x: x > 254]
    x = np.uint8([0, 44, 255])
    check(device, cases, x)
    equal = tenweld.jit(np.equal, device=device.name)
    assert [equal(x, number).sum() for number in (44, 300, -1)] == [1, 0, 0]


@pytest.mark.devices("cpu", "cuda")
def test_integers_have_no_negative_powers(device):
    power = tenweld.jit(lambda n: 2**n, device=device.name)
    assert power(np.arange(3)).tolist() == [1, 2, 4]
    with pytest.raises(tenweld.InputError, match="exponent must not be negative"):
        power(np.arange(-1, 2))


@pytest.mark.devices("cpu", "cuda", "opencl-c")
@pytest.mark.parametrize(("dtype", "exact_tens"), [(np.float32, 10), (np.float64, 22)])
def test_logarithms_are_exact_at_powers_of_their_base(device, dtype, exact_tens):
    limits = np.finfo(dtype)
    twos, tens = np.arange(limits.minexp, limits.maxexp), np.arange(exact_tens + 1)
    powers = np.ldexp(dtype(1), twos), dtype([10 ** int(each) for each in tens])
    logs = tenweld.jit(lambda a, b: (np.log2(a), np.log10(b)), device=device.name)(*powers)
    assert [each.tolist() for each in logs] == [twos.tolist(), tens.tolist()]
    ends = dtype([limits.max, limits.tiny * 1.9, 1 - limits.eps, 1 + limits.eps, -limits.max])
    for function in np.log2, np.log10:
        with np.errstate(invalid="ignore"):
            expected = function(ends)
        assert_allclose(tenweld.jit(function, device=device.name)(ends), expected, 4 * limits.eps)


@pytest.mark.devices("cpu")
def test_other_ways_to_write_arguments(device):
    cases = [
        lambda x: np.pad(x, np.array([[1, 2], [0, 1]])),
        lambda x: np.split(x, np.array([1, 3]), 1)[1],
        lambda x: np.clip(x, a_min=0, a_max=1) + np.clip(x, None, 0) * np.size(x),
        lambda x: sum(divmod(7, x + 9)),
    ]
    check(device, cases, floats(2, 4))


@pytest.mark.devices("cpu", "cuda")
def test_a_number_that_does_not_fit_fails_the_run(device):
    function = tenweld.jit(np.minimum, device=device.name)
    assert function(np.uint8([200]), 255) == 200
    for number in 256, -1:
        with pytest.raises(tenweld.InputError, match="number must fit in u8"):
            function(np.uint8([200]), number)
    graph = tenweld.Graph()
    x = graph.input("x", "int8", "n")
    graph.output("y", np.minimum(x, x.shape[0]))
    with pytest.raises(tenweld.InputError, match="needs n <= 127, but n is 128"):
        device.compile(graph).run({"x": np.zeros(128, "int8")})


@pytest.mark.devices("cpu", "cuda")
def test_reductions(device):
    cases = [
        lambda x, n: x.sum(),
        lambda x, n: x.sum(()),
        lambda x, n: np.prod(x, axis=(2, 0), keepdims=True),
        lambda x, n: x.min(-1) + np.amax(x, 2),
        lambda x, n: np.mean(x, 1),
        lambda x, n: x.var((0, 1)),
        lambda x, n: np.std(x, 1, ddof=1),
        lambda x, n: (x > 1).any(0) ^ np.all(x > -1, 0),
        lambda x, n: x.argmax(),
        lambda x, n: np.argmin(x, 1, keepdims=True),
        lambda x, n: n.sum(0) - n.mean(),
        lambda x, n: n.sum(0),
        lambda x, n: np.sum(n, 0, "u1"),
        lambda x, n: np.linalg.norm(x, axis=-1, keepdims=True),
        lambda x, n: np.linalg.norm(n, 1, 0) + np.round(n / 7, 2),
        lambda x, n: np.cumsum(n),
        lambda x, n: x.cumprod(1),
        lambda x, n: np.sort(x, 1),
        lambda x, n: np.argsort(x),
    ]
    check(device, cases, floats(3, 4, 5), np.full((3, 2), 200, np.uint8))


@pytest.mark.devices("cpu", "cuda")
def test_products(device):
    constant = floats(2, 4)
    cases = [
        lambda x, w, v: x @ w,
        lambda x, w, v: v @ w,
        lambda x, w, v: constant @ x,
        lambda x, w, v: np.dot(w.T, x.mT),
        lambda x, w, v: np.outer(v, w),
        lambda x, w, v: np.einsum("bij,jk->kb", x, w),
    ]
    check(device, cases, floats(3, 4, 5), floats(5, 6), floats(5), rtol=1e-4)


@pytest.mark.devices("cpu", "cuda")
def test_shapes(device):
    cases = [
        lambda x: x.reshape(-1, 2, 5),
        lambda x: np.transpose(x, (1, -1, 0)).ravel(),
        lambda x: np.moveaxis(x, (0, 1), (-1, 0)),
        lambda x: np.expand_dims(x, (3, 0)).squeeze(0),
        lambda x: np.broadcast_to(x[:, :1], (2, 3, 7, 5)),
        lambda x: np.concatenate([x, x[:, :2] > 0], 1),
        lambda x: np.stack(np.split(x, 2, 1), -1),
        lambda x: np.split(x, [1, 3], -1)[1],
        lambda x: np.flip(np.repeat(x, 2, 1), (0, 2)),
        lambda x: np.pad(x, (1, 2)),
        lambda x: np.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=-1.5),
        lambda x: np.tril(x, 1) + np.triu(np.ones_like(x)),
        lambda x: x,
    ]
    check(device, cases, floats(3, 4, 5))


def test_slices_are_pythons():
    bounds = [None, -7, -5, -2, -1, 0, 3, 5, 2**63 - 1, -(2**63)]
    slices = [slice(a, b, c) for a in bounds for b in bounds for c in (1, 2, -1, -3)]
    x = np.arange(5)
    graph = tenweld.Graph()
    value = graph.constant(x)
    assert [value[each].shape for each in slices] == [x[each].shape for each in slices]
    graph.output("all", np.concatenate([value[each] for each in slices]))
    expected = np.concatenate([x[each] for each in slices])
    assert_array_equal(tenweld.compile(graph).run({})["all"], expected)


@pytest.mark.devices("cpu", "cuda")
def test_indexing(device):
    cases = [
        lambda x, i: x[1, ..., -2],
        lambda x, i: x[None, ::-1, 1:, None, ::2],
        lambda x, i: x[:, i],
        lambda x, i: x[i[0, 0]],
        lambda x, i: x[:, i, [0, 4, 1]],
        lambda x, i: x[i, :, 3],
        lambda x, i: x[np.arange(3), i[0]],
        lambda x, i: np.take(x, i),
        lambda x, i: np.take_along_axis(x, i.T[:, None], 2),
    ]
    check(device, cases, floats(3, 4, 5), np.int16([[2, -1, 0], [1, 1, -3]]))


def test_writing_along_an_axis():
    x, places, values = floats(2, 4), np.array([[3, 0, 3], [1, 2, 0]]), floats(2, 3)
    replaced, added = x.copy(), x.copy()
    np.put_along_axis(replaced, places, 7, 1)
    np.add.at(added, ([[0], [1]], places), values)
    assert_array_equal(tenweld.put_along_axis(x, places, 7, 1), replaced)
    assert_allclose(tenweld.put_along_axis(x, places, values, combine="add"), added, rtol=1e-6)


def test_named_dimensions(device):
    def function(library, x, table):
        batch, length, width = x.shape
        heads = (x + table[:length]).reshape(batch, length, 2, width // 2)
        steps = library.arange(length - 1, -1, -1).astype("float32")[:, None]
        joined = np.concatenate([x, x[:, 1:] * steps[1:]], 1)
        return heads.reshape(batch * length, -1) / length, joined.mean(1), x[:, -1], x[:, ::-2]

    graph = tenweld.Graph()
    x, table = graph.input("x", "float32", ("batch", "d1", 4)), floats(8, 4)
    for number, result in enumerate(function(tenweld, x, graph.constant(table))):
        graph.output(f"y{number}", result)
    assert graph.outputs["y0"].shape == (x.shape[1] * x.shape[0], 4)
    assert x.shape == ("batch", "d1", 4)
    model = device.compile(graph)
    for array in floats(1, 1, 4), floats(3, 8, 4):
        results = model.run({"x": array}).values()
        for actual, expected in zip(results, function(np, array, table), strict=True):
            assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    assert model.compilations == 1
    with pytest.raises(tenweld.InputError, match=r"slice at test_builder.py:\d+"):
        model.run({"x": floats(1, 9, 4)})


def test_a_name_that_reads_like_a_formula_is_not_one():
    graph = tenweld.Graph()
    x, y = graph.input("x", "float32", "n"), graph.input("y", "float32", "2 * n")
    with pytest.raises(tenweld.ModelError, match="cannot broadcast"):
        np.concatenate([x, x]) + y
    assert (x.shape[0] * 2) != y.shape[0]


MISTAKES = {
    r"add: cannot broadcast f32\[2, 3\] and f32\[4\]": lambda v: v.x + v.four,
    r"multiply: cannot broadcast f32\[n\] and f32\[m\]": lambda v: v.n * v.m,
    r"subtract: cannot broadcast f32\[n\] and f32\[4\]": lambda v: v.n - v.four,
    r"bitwise_and: is not defined on f32.*f32\[2, 3\]": lambda v: v.x & v.x,
    r"add: the number 3000000000 does not fit in i32": lambda v: v.ints + 3_000_000_000,
    r"remainder: the number 18446744073709551616 does not fit": lambda v: v.ints % 2**64,
    r"power: cannot raise integers to the power -1": lambda v: v.ints**-1,
    r"matmul: cannot multiply f32\[2, 3\] by f32\[4\]": lambda v: v.x @ v.four,
    r"reshape: cannot reshape f32\[2, 3\] to \[4, -1\]": lambda v: v.x.reshape(4, -1),
    r"reshape: cannot reshape f32\[2, 3\] to \[-1, -1\]": lambda v: v.x.reshape(-1, -1),
    r"reshape: cannot reshape f32\[n\] to \[m\]": lambda v: v.n.reshape("m"),
    r'reshape: no input has the dimension "k"': lambda v: v.n.reshape("k"),
    r"concatenate: cannot join f32\[2, 3\] and f32\[4\]": lambda v: np.concatenate([v.x, v.four]),
    r"broadcast_to: cannot broadcast f32\[2, 3\] to \[3\]": lambda v: np.broadcast_to(v.x, 3),
    r"axis 2 is out of range for Value\(float32, \(2, 3\)\)": lambda v: v.x.sum(2),
    r"sum: the axes \[1, 1\] name axis 1 twice": lambda v: v.x.sum((1, -1)),
    r"argmax: has no element to pick": lambda v: v.x[:0].argmax(),
    r"take: index 2 is out of range for axis 0 of f32\[2, 3\]": lambda v: v.x[2],
    r"take: needs integers as indices, not f32\[4\]": lambda v: v.x[v.four],
    r"cannot index Value\(float32, \(4,\)\) with \(0, 0\)": lambda v: v.four[0, 0],
    r"slice: the step along axis 0 is 0": lambda v: v.x[::0],
    r"pad: cannot store f64 in i32\[3\]": lambda v: tenweld.pad(v.ints, 1, constant_values=0.5),
    r"softmax: is not defined on i32": lambda v: tenweld.softmax(v.ints),
    r"layer_norm: cannot broadcast f32\[4\] to \[2, 3\]": lambda v: tenweld.layer_norm(v.x, v.four),
    r"conv: cannot convolve f32\[1, 2, 3\] with f32\[1, 4, 1\]": lambda v: tenweld.conv(
        v.x[None], v.four[None, :, None]
    ),
    r"max_pool: needs a stride between 1": lambda v: tenweld.max_pool(v.x[None], 2, stride=0),
    r"attention: cannot multiply .* given f32\[2, 3\] and f32\[1, 4\]": lambda v: tenweld.attention(
        v.x, v.four[None], v.x
    ),
}
MISUSES = {
    "Python cannot branch on it": lambda v: 1 if v.x.sum() > 0 else 0,
    "n is not known before a run": lambda v: range(v.n.shape[0]),
    "belongs to another graph": lambda v: v.x + tenweld.Graph().input("x", "float32", ()),
    "never changes": lambda v: v.x.sum().__setitem__((), 1),
    "write `a = a . x`, not `a .= x`": lambda v: np.zeros(4, "f").__iadd__(v.four),
    r"a size must be a 64-bit integer, not array": lambda v: v.x.reshape([np.arange(2)]),
    "a single truth value cannot be an index": lambda v: v.x[True],
    "numpy.linalg.svd is not supported": lambda v: np.linalg.svd(v.x),
    "where: needs 3 operands, not 1": lambda v: tenweld.where(v.x),
    'input: the name "x" is taken': lambda v: v.x.graph.input("x", "float32", ()),
    "None is no number or array": lambda v: v.x + None,
    "complex64 is not supported": lambda v: v.x.astype(np.complex64),
    "a size must be a 64-bit integer, not 1.5": lambda v: v.x.reshape(1.5),
    "the graph has no output": lambda v: tenweld.compile(v.x.graph),
}


@pytest.mark.parametrize("message", [*MISTAKES, *MISUSES])
def test_a_mistake_fails_its_own_call(message):
    graph = tenweld.Graph()
    for name, shape in {"x": (2, 3), "four": 4, "n": "n", "m": "m"}.items():
        graph.input(name, "float32", shape)
    graph.input("ints", "int32", 3)
    before = str(graph)
    error = tenweld.ModelError if message in MISTAKES else tenweld.UsageError
    with pytest.raises(error, match=message):
        (MISTAKES | MISUSES)[message](type("Values", (), graph.inputs))
    assert str(graph) == before


def test_a_failed_call_leaves_no_guard():
    graph = tenweld.Graph()
    x = graph.input("x", "float32", (1, 1, "n", 2))
    with pytest.raises(tenweld.ModelError, match="cannot fit a window of 3 into an axis of 2"):
        tenweld.max_pool(x, 3)
    graph.output("y", -x)
    assert "guard" not in str(graph)


def test_printing_and_reading_back(tmp_path):
    graph, weights, array = tenweld.Graph(), floats(20, 8), floats(3, 20)
    x = graph.input('the "x"', "float32", ("rows é", 20))
    graph.output("y", tenweld.softmax(np.where(x > 0, x, -np.inf * 0.0)[1:] * 0.1 @ weights))
    graph.output("size", x.size)
    text = str(graph)
    (tmp_path / "graph.mlir").write_text(text)
    inputs = {'the "x"': abs(array)}
    expected = tenweld.compile(graph).run(inputs)
    for copy in tenweld.Graph.parse(text), tenweld.Graph.load(tmp_path / "graph.mlir"):
        assert str(copy) == text
        copy.output("more", copy.outputs["y"].argmax(1))
        outputs = tenweld.compile(copy, dims={"rows é": 3}).run(inputs)
        assert_allclose(outputs["y"], expected["y"], rtol=1e-6)
        assert_array_equal(outputs["more"], (abs(array[1:]) @ weights).argmax(1))
        assert outputs["size"] == 60
    assert str(graph) == text
    with pytest.raises(tenweld.ModelError, match=r"text:1:14: .*expected an element type"):
        tenweld.Graph.parse("tw.graph(%x: float[3]) {}")


def test_an_imported_graph_can_be_built_on(embedding, table):
    graph = tenweld.Graph.load(embedding)
    embedding.write_bytes(b"")
    graph.output("pooled", graph.outputs["scaled"].mean(1) * graph.inputs["ids"].shape[1])
    ids, scale = np.array([[1, 999, 5]]), floats(8)
    outputs = tenweld.compile(graph, bind={"scale": scale}).run({"ids": ids})
    assert list(outputs) == ["scaled", "rows", "pooled"]
    assert_allclose(outputs["pooled"], (table[ids] * scale).sum(1), rtol=1e-5, atol=1e-6)


def test_a_model_outlives_its_graph_and_saves(tmp_path):
    graph, weights, x = tenweld.Graph(), floats(32, 32), floats(2, 32)
    expected = x @ weights
    graph.output("y", graph.input("x", "float32", ("n", 32)) @ weights)
    weights[:] = 0
    tenweld.compile(graph, ahead_of_time=True).save(tmp_path / "model.twm")
    model = tenweld.compile(graph)
    del graph
    for each in model, tenweld.load(tmp_path / "model.twm"):
        assert_allclose(each.run({"x": x})["y"], expected, rtol=1e-4, atol=1e-5)
