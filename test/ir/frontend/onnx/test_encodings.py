"""Integers of 2 and 4 bits and floats of 4 to 8, against ml_dtypes and ONNX's own evaluator."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from layer_cases import check_specified, with_constants
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, case, floats, parse, values
from quantized_cases import check_refused, codes, scales, stored_bytes

import tenweld

pytestmark = [pytest.mark.opencl_sample(1), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FLOAT8 = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
FLOATS = [*FLOAT8, "FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"]
INTEGERS = ["INT4", "UINT4", "INT2", "UINT2"]


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))


def every_number(name):
    dtype = dtype_of(name)
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


@pytest.mark.parametrize("name", [*FLOATS, "FLOAT8E8M0", *INTEGERS])
def test_every_code_is_decoded(name, device):
    """A long tensor is decoded by a kernel, and a short one while compiling."""
    long = np.resize(every_number(name), 3001)
    model = parse(
        "g (float x) => (y, z) { w = CastLike(a, x)  y = Mul(w, x)  z = CastLike(b, x) }", 28
    )
    with_constants(model, a=long)
    short = every_number(name)[-3:]
    listed = helper.make_tensor("b", getattr(TensorProto, name), [3], short)
    model.graph.initializer.append(listed)
    results = device.compile(model).run({"x": floats(1)})
    assert_same_floats(results["y"], np.float32(long))
    assert_same_floats(results["z"], np.float32(onnx.numpy_helper.to_array(listed)))


def round_trip(x, name, device, attributes="", opset=28):
    wide = "double" if x.dtype == np.float64 else "float"
    text = f"""g ({wide}[n] x) => (y) {{
        c = Cast<to = {getattr(TensorProto, name)} {attributes}>(x)  y = Cast<to = 1>(c) }}"""
    return device.compile(parse(text, opset)).run({"x": x})["y"]


def around(numbers):
    return np.concatenate([np.nextafter(numbers, -np.inf), numbers, np.nextafter(numbers, np.inf)])


@pytest.mark.parametrize(("name", "saturate"), [(n, 1) for n in FLOATS] + [(n, 0) for n in FLOAT8])
def test_every_tie_is_rounded_to_even(name, saturate, device):
    numbers = np.unique(np.float32(every_number(name)))
    numbers = numbers[np.isfinite(numbers)]
    beyond = 2 * numbers[-1] - numbers[-2]
    numbers = floats([-beyond, *numbers, beyond])
    x = around(np.concatenate([numbers, (numbers[1:] + numbers[:-1]) / 2]))
    x = floats([*x, -0.0, 1e30, np.inf, -np.inf, np.nan if name in FLOAT8 else 0])
    limited = np.clip(x, numbers[1], numbers[-2]) if saturate else x
    actual = round_trip(x, name, device, f", saturate = {saturate}")
    assert_same_floats(actual, np.float32(limited.astype(dtype_of(name))))


@pytest.mark.devices("cpu")
def test_a_double_is_rounded_once(device):
    x = np.array([1.0625 + 1e-12, 1.1875 - 1e-12, 1.0625, -(2.0**-10) - 1e-15, 1e300])
    assert round_trip(x, "FLOAT8E4M3FN", device).tolist() == [1.125, 1.125, 1, -(2.0**-9), 448]


def test_older_opsets_do_not_saturate_infinity_without_a_negative_zero(device):
    actual = round_trip(floats([np.inf, 1e9]), "FLOAT8E4M3FNUZ", device, opset=21)
    np.testing.assert_array_equal(actual, [np.nan, 240])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode, device):
    powers = np.ldexp(floats(1), np.arange(-127, 128))
    x = around(np.concatenate([powers, 1.5 * powers]))
    x = floats([*x, 0, np.nan])
    fraction, exponent = np.frexp(np.maximum(x, 2.0**-127))
    goes_up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[mode]
    expected = np.ldexp(floats(1), np.minimum(exponent - 1 + goes_up, 127))
    expected[np.isnan(x)] = np.nan
    assert_same_floats(round_trip(x, "FLOAT8E8M0", device, f', round_mode = "{mode}"'), expected)


@pytest.mark.parametrize("name", ["INT4", "UINT2", "FLOAT8E5M2", "FLOAT4E2M1"])
def test_views_and_functions_keep_an_encoding(name, device):
    number = getattr(TensorProto, name)
    model = onnx.parser.parse_model(f"""<ir_version: 11, opset_import: ["" : 25, "local" : 1]>
        g (float[n, 12] x) => (y) <int64[3] shape = {{0, 3, 4}}> {{
            q = QuantizeLinear<axis = 1, block_size = 4, output_dtype = {number}>(x, s)
            r = Reshape(q, shape)  t = local.Turn(r)  y = DequantizeLinear(t, half) }}
        <domain: "local", opset_import: ["" : 25]> Turn (x) => (y) {{ y = Transpose(x) }}""")
    with_constants(model, s=10 * scales(5, 3), half=floats(0.5))
    feeds = {"x": values(5, 12)}
    assert_same(device.compile(model).run(feeds), ReferenceEvaluator(model).run(None, feeds))


def narrow(name, *shape):
    numbers = every_number(name)
    return numbers[np.isfinite(np.float32(numbers))].take(codes(*shape), mode="wrap")


@pytest.mark.parametrize(
    ("name", "shape", "axis", "blocks"),
    [
        ("INT4", (64, 21), 0, (4, 21)),
        ("UINT4", (41, 35), 0, (3, 35)),
        ("INT2", (3, 47, 9), 1, (3, 3, 9)),
        ("FLOAT8E4M3FN", (35, 48), -1, (35, 3)),
    ],
)
def test_blocked_scales(name, shape, axis, blocks, device):
    operands = [narrow(name, *shape), scales(*blocks)]
    operands += [narrow(name, *blocks)] * (name in INTEGERS)
    spec = case("DequantizeLinear", *operands, opset=25, axis=axis, block_size=16)
    check_specified(spec.values[0], "constant", device)


@pytest.mark.parametrize("name", ["INT4", "FLOAT8E4M3FN"])
def test_weights_stay_as_small_as_they_came(name, tmp_path):
    text = """g (float[n, 1024] x) => (y) {
        w = DequantizeLinear<axis = 0, block_size = 32>(codes, scale)  y = MatMul(x, w) }"""
    model = with_constants(parse(text, 21), codes=narrow(name, 1024, 512), scale=scales(32, 512))
    assert stored_bytes(model, tmp_path) < 1.15 * model.ByteSize()


def test_inputs_and_outputs_are_codes():
    model = tenweld.compile(
        parse("g (float8e5m2[3] x) => (int4[3] y) { y = Cast<to = 22>(x) }", 21)
    )
    result = model.run({"x": floats([1, -3, 7]).astype(ml_dtypes.float8_e5m2).view(np.uint8)})["y"]
    assert (result.dtype, result.tolist()) == (np.int8, [1, -3, 7])


def test_an_output_has_the_encoding_that_it_declares():
    with pytest.raises(tenweld.ModelError, match='output "y" is declared as uint4, but is u8'):
        tenweld.compile(parse("g (uint8[3] x) => (uint4[3] y) { y = Identity(x) }", 21))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (case("Add", *[narrow("INT4", 3)] * 2), "is not defined on int4; cast or dequantise"),
        (
            case("Concat", narrow("UINT4", 3), codes(3), axis=0),
            "one element type, not uint4 and u8",
        ),
        (case("BitCast", narrow("UINT4", 3), to=2, opset=26), "cannot read uint4 as u8"),
    ],
)
def test_refusal(spec, message):
    check_refused(spec, message)
