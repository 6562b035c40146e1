"""Results that a last bit decides: norms of equal values, quotients, and the range of f16."""

import numpy as np
import pytest
from test_long_sums import RANDOM, compile_onnx

import tenweld

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPELLED_OUT = """m = ReduceMean(x, last)  c = Sub(x, m)  s = Pow(c, two)  v = ReduceMean(s, last)
    e = Add(v, tiny)  d = Sqrt(e)  y = Div(c, d)"""
NORMS = {
    "layer": "y = LayerNormalization<epsilon = 1e-12>(x, one)",
    "instance": "y = InstanceNormalization<epsilon = 1e-12>(x, ones, zeros)",
    "group": "y = GroupNormalization<epsilon = 1e-12, num_groups = 64>(x, ones, zeros)",
    "mean-variance": "y = MeanVarianceNormalization<axes = [2]>(x)",
    "spelled-out": SPELLED_OUT,
    "dropped-axis": SPELLED_OUT.replace(
        "m = ReduceMean(x, last)", "k = ReduceMean<keepdims = 0>(x, last)  m = Unsqueeze(k, last)"
    ),
}


def compile_norm(device, norm, width, dtype):
    numbers = {"one": [1], "two": 2, "tiny": 1e-12, "ones": [1] * 64, "zeros": [0] * 64}
    weights = {name: np.array(number, dtype) for name, number in numbers.items()}
    kind = "float" if dtype == np.float32 else "double"
    signature = f"({kind}[1, 64, {width}] x) => ({kind}[] y)"
    return compile_onnx(device, signature, NORMS[norm], last=[2], **weights)


@pytest.mark.opencl_sample(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [7, 768, "n"])
@pytest.mark.parametrize("norm", NORMS)
def test_norm_of_equal_values_is_zero(device, norm, width, dtype):
    model = compile_norm(device, norm, width, dtype)
    numbers = np.append(RANDOM.normal(size=61) * 100, [10.1, 1e-20, 1e30]).astype(dtype)
    for count in [1, 49, 1001, 70_001] if width == "n" else [width]:
        y = model.run({"x": np.broadcast_to(numbers[:, None], (1, 64, count))})["y"]
        assert not y.any()


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("norm", ["layer", "spelled-out"])
def test_norm_of_nearly_equal_values(device, norm):
    """Only the rounding of the mean itself is left, which is half of an ULP of 1000."""
    x = (1000 + RANDOM.normal(size=(1, 64, 4099)) / 100).astype(np.float32)
    x[0, 0, 5], x[0, 1, 5] = np.inf, np.nan
    centered = x - x.mean(2, np.float64, keepdims=True)
    expected = centered / centered.std(2, keepdims=True)
    y = compile_norm(device, norm, "n", np.float32).run({"x": x})["y"]
    np.testing.assert_allclose(y, expected, atol=2**-15 * 105, rtol=1e-4)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_equal_values_have_no_spread(device, axis):
    @tenweld.jit(device=device.name)
    def spread(x):
        return x - x.mean(axis, keepdims=True), x.var(axis)

    for number in [10.1, 0.7, -3.3]:
        centered, variance = spread(np.full((1501, 333), number, np.float32))
        assert not centered.any()
        assert not variance.any()


ROWS = {"axis": -1, "keepdims": True}
SPELLINGS = {
    "reversed": lambda x: x.mean(**ROWS) - x,
    "negated": lambda x: x + -x.mean(**ROWS),
    "reciprocal": lambda x: x - x.sum(**ROWS) * (1 / 735),
    "written twice": lambda x: x[:, :700] - x[:, :700].mean(**ROWS),
    "transposed": lambda x: x.T - x.mean(-1),
    "axis by axis": lambda x: x - x.reshape(-1, 15, 49).mean(2).mean(**ROWS),
    "compared": lambda x: x != x.mean(**ROWS),
    "spread of squares": lambda x: ((x - x.mean(**ROWS)) ** 2).var(-1),
}


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_centres_equal_values(device, spelling):
    x = np.float32(RANDOM.normal(size=(64, 1)) * np.ones(735))
    assert not tenweld.jit(SPELLINGS[spelling], device=device.name)(x).any()


def test_equal_halves_centre_to_zero(device):
    x = np.float16(np.linspace(1, 1000, 32)[:, None] * np.ones(30_001))
    assert not tenweld.jit(lambda x: x - x.mean(**ROWS), device=device.name)(x).any()


def test_the_gradient_of_a_gather_counts_past_the_last_integer_of_f16(device):
    def total(table, ids):
        return tenweld.take(table, ids, axis=0).sum()

    slope = tenweld.jit(tenweld.grad(total), device=device.name)
    assert (slope(np.ones((1, 4), np.float16), np.zeros(4096, np.int64)) == 4096).all()


def test_an_infinity_is_subtracted_as_it_is(device):
    x = np.float32([[1, 2, np.inf], [3e38, -3e38, -3e38]])
    y = tenweld.jit(lambda x: x - x.mean(1, keepdims=True), device=device.name)(x)
    np.testing.assert_array_equal(y[0], [-np.inf, -np.inf, np.nan])
    assert y[1, 0] == np.inf


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_quotients_are_correctly_rounded(device, dtype):
    def quotients(x, squares):
        return x / 41, np.sqrt(1 - x / 41), np.log(1 - x[:, :1] / 49), x / np.sqrt(squares)

    x = np.arange(49, 0, -1, dtype=dtype) * np.ones((49, 1), dtype)
    squares = np.square(x[:1].T)
    results = tenweld.jit(quotients, device=device.name)(x, squares)
    for y, expected in zip(results, quotients(x, squares), strict=True):
        np.testing.assert_array_equal(y, expected)


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceMean(p, last)", [22500.75]),
        ("y = GlobalAveragePool(p)", [22500.75]),
        ("y = ReduceLogSum(p, last)", [np.log(90003)]),
        ("s = ReduceL2(p, last)  y = Sqrt(s)", [300]),
        ("m = ReduceMean(p, last)  r = Sqrt(m)  z = Div(x, r)  y = Elu(z)", [2, *[1 / 150] * 3]),
        # As in T5, whose mean is beyond f16 too.
        (
            "q = Mul(p, p)  m = ReduceMean(q, last)  r = Sqrt(m)  y = Div(p, r)",
            [2, *[1 / 45000] * 3],
        ),
    ],
)
def test_an_operator_adds_no_rounding_to_f16(device, body, expected):
    signature = "(float16[1, 1, 4] x) => (float16[] y)"
    model = compile_onnx(device, signature, f"p = Pow(x, two) {body}", two=np.float16(2), last=[2])
    y = model.run({"x": np.float16([[[300, 1, 1, 1]]])})["y"]
    np.testing.assert_allclose(y.ravel(), expected, rtol=2e-3)
