"""Quantised ONNX graphs become products of bytes, and give what the operators' definitions do."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import tenweld
from commands import emit

pytestmark = pytest.mark.cpu_archs("x86-64-v2")


def model_of(signature, body, **constants):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> model {signature} {{ {body} }}'
    )
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def random_bytes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.fixture
def check(device, tmp_path):
    """Compares the first output with ONNX's reference, and returns the kernels' text."""

    def compare(model, inputs, step=0.0):
        path = tmp_path / "model.onnx"
        onnx.save(model, path)
        actual = next(iter(device.compile(path).run(inputs).values()))
        expected = ReferenceEvaluator(model).run(None, inputs)[0]
        noise = 1e-5 * np.nanmax(np.abs(expected), initial=0) if actual.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1.001 * step + noise)
        # Only a near tie may land on the next step.
        assert np.mean(~np.isclose(actual, expected, rtol=0, atol=noise, equal_nan=True)) < 0.01
        return emit(path, "kernels", *device.options)

    return compare


@pytest.mark.parametrize(
    ("activations", "weights", "weight_zero", "groups"),
    [
        (np.int8, np.int8, 0, 1),
        (np.uint8, np.uint8, 117, 1),
        (np.int8, np.int8, -9, 2),
        (np.int8, np.int8, 0, 12),
        (np.uint8, np.uint8, 140, 12),
    ],
)
def test_a_residual_block_stays_in_bytes(check, activations, weights, weight_zero, groups):
    def unit(name, scale):
        return f"""{name}_q = QuantizeLinear({name}, {scale}, z)
                   {name}_d = DequantizeLinear({name}_q, {scale}, z)"""

    scales = np.linspace(0.001, 0.002, 12, dtype=np.float32) * np.float32(groups**0.5)
    model = model_of(
        "(float[n, 12, h, w] x) => (float[] y_d)",
        f"""{unit("x", "s")}
        kernel = DequantizeLinear<axis = 0>(w_q, w_s, w_z)
        bias = DequantizeLinear<axis = 0>(b_q, b_s)
        c = Conv<pads = [1, 1, 1, 1], group = {groups}>(x_d, kernel, bias)  {unit("c", "t")}
        a = Add(c_d, x_d)  {unit("a", "u")}
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a_d)  {unit("y", "u")}""",
        s=np.float32(0.031),
        t=np.float32(0.047),
        u=np.float32(0.059),
        z=activations(97),
        w_q=random_bytes(weights, 12, 12 // groups, 3, 3),
        w_s=scales,
        w_z=np.full(12, weight_zero, weights),
        b_q=np.arange(-6000, 6000, 1000, dtype=np.int32),
        b_s=scales * np.float32(0.031),
    )
    x = np.random.default_rng(1).normal(size=(2, 12, 7, 9)).astype(np.float32)
    kernels = check(model, {"x": x}, step=0.059)
    assert not any("tw.dot" in line and "f32" in line for line in kernels.splitlines())
    # Only the model's own result is stored as floats.
    assert sum("tw.store" in line and ": f32" in line for line in kernels.splitlines()) == 1


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(131)])
@pytest.mark.parametrize("special", [0.5, np.nan])
def test_dynamic_quantisation_finds_its_range_where_the_tensor_is_made(
    check, device, zero, special
):
    model = model_of(
        "(float[m, 70] x) => (float[] y)",
        """h = Abs(x)  q, s, z = DynamicQuantizeLinear(h)
        sums = MatMulInteger(q, w, z, w_z)  real = Cast<to = 1>(sums)  y = Mul(real, s)""",
        w=random_bytes(zero.dtype, 70, 33),
        w_z=zero,
    )
    x = np.random.default_rng(1).normal(size=(301, 70)).astype(np.float32)
    x[-1, -1] = special
    with np.errstate(invalid="ignore"):
        kernels = check(model, {"x": x})
    assert (" range %" in kernels) == (device.name == "cpu")


def test_a_product_of_floats_does_not_wrap(check):
    depth = 70_000
    model = model_of(
        f"(uint8[m, {depth}] x) => (float[] y)",
        "a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b)",
        w=np.full((depth, 2), -128, np.int8),
        s=np.float32(1),
    )
    check(model, {"x": np.full((2, depth), 255, np.uint8)})


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(7), np.int8(-3), np.uint16(9), np.int16(1)])
def test_quantising_rounds_ties_to_even_and_saturates(device, zero):
    model = model_of(
        "(float[n] x) => (float[] y)",
        "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)  p = QuantizeLinear(x, t, z)",
        s=np.float32(1),
        t=np.float32(2),
        z=zero,
    )
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("p"))
    huge = [3e9, -3e9, 1e38, -1e38, np.inf, -np.inf, np.nan, -0.0, 65535.5, -32768.5]
    x = np.concatenate([np.arange(-600, 600, 0.5), huge]).astype(np.float32)
    limits = np.iinfo(zero.dtype)

    def quantized(steps):
        return np.nan_to_num(np.clip(np.rint(steps) + zero, limits.min, limits.max))

    y, p = device.compile(model.SerializeToString()).run({"x": x}).values()
    np.testing.assert_array_equal(p, quantized(x / 2))
    np.testing.assert_array_equal(y, quantized(x) - zero)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("signature", "body", "shape"),
    [
        ("(int64[n] x)", "y = Gather(real, x)", (3000, 64)),
        ("(float[n, 64, 5, 5] x)", "y = Conv(x, real)", (300, 64, 3, 3)),
        ("(float[n, 64, 5, 5] x)", "y = ConvTranspose<strides = [2, 2]>(x, real)", (64, 150, 4, 4)),
    ],
)
@pytest.mark.parametrize(
    "widening", ["DequantizeLinear<axis = 0>(w, s)", "Cast<to = 1>(w)"], ids=["int8", "f16"]
)
def test_a_weight_stays_as_small_as_it_came(check, tmp_path, signature, body, shape, widening):
    w = random_bytes(np.int8, *shape).astype(np.float16 if "Cast" in widening else np.int8)
    scales = np.linspace(1, 2, shape[0], dtype=np.float32)
    model = model_of(f"{signature} => (float[] y)", f"real = {widening}  {body}", w=w, s=scales)
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, 5) if "Gather" in body else rng.normal(size=(2, 64, 5, 5)).astype("f")
    kernels = check(model, {"x": x})
    assert kernels.count("tw.launch") <= 3
    assert ("prepacked = true" in kernels) == ("Cast" in widening and "Conv" in body)
    tenweld.compile(model.SerializeToString()).save(tmp_path / "model.twm")
    assert (tmp_path / "model.twm").stat().st_size < w.nbytes + 80_000


@pytest.mark.parametrize(("times", "other", "over"), [(7, 0, 6), (3, 7, 10), (0.05, 0, 0.1)])
def test_arithmetic_on_pixels_keeps_its_ties(device, times, other, over):
    factors = {name: np.float32(n) for name, n in {"p": times, "q": other, "d": over}.items()}
    total = "b = Cast<to = 1>(z)  r = Mul(b, q)  sum = Add(l, r)" if other else "sum = Identity(l)"
    model = model_of(
        "(uint8[n] x, uint8[n] z) => (uint8[] y)",
        f"""a = Cast<to = 1>(x)  l = Mul(a, p)  {total}
        steps = Div(sum, d)  whole = Round(steps)  y = Cast<to = 2>(whole)""",
        **factors,
    )
    x, z = np.arange(200, dtype=np.uint8), random_bytes(np.uint8, 200)
    actual = device.compile(model.SerializeToString()).run({"x": x, "z": z})["y"]
    expected = np.rint((x * factors["p"] + z * factors["q"]) / factors["d"])
    np.testing.assert_array_equal(actual, expected)


def test_a_transposed_convolution_with_a_scale_for_each_channel_multiplies_bytes(check):
    model = model_of(
        "(uint8[n, 6, h, w] x) => (float[] y)",
        """a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis = 1>(w_q, w_s)
        y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(a, b)""",
        s=np.float32(0.031),
        z=np.uint8(97),
        w_q=random_bytes(np.int8, 6, 5, 4, 4),
        w_s=np.linspace(1, 2, 5, dtype=np.float32),
    )
    kernels = check(model, {"x": random_bytes(np.uint8, 2, 6, 3, 7)})
    assert any("tw.dot" in line and "i32" in line for line in kernels.splitlines())
