"""f16 and bf16 on each device, against NumPy."""

import re

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16

from commands import emit

TYPES = {"f16": np.float16, "bf16": bfloat16}
ONNX_NAMES = {"f16": "float16", "bf16": "bfloat16"}
ON_TENSOR_CORES = {"mma": "product", "wgmma": "product", "flash": "attention"}
# The gap between 1 and the next number.
STEP = {"f16": 2**-10, "bf16": 2**-7}

# x86-64-v2 has no instructions for f16.
every_arch = pytest.mark.cpu_archs("x86-64-v2")

pytestmark = [
    pytest.mark.parametrize("name", TYPES),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def every_value(name):
    return np.arange(2**16, dtype=np.uint16).view(TYPES[name])


def normal(name, *shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32).astype(TYPES[name])


def wide(array):
    return array.astype(np.float64)


def assert_same(actual, expected):
    """The same bits, except that a NaN may be any NaN."""
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(wide(actual), wide(expected))
    numbers = ~np.isnan(wide(expected))
    np.testing.assert_array_equal(
        np.signbit(wide(actual))[numbers], np.signbit(wide(expected))[numbers]
    )


def assert_rounded(actual, exact, name, steps=1):
    """Within `steps` roundings of a number the size of `exact`'s, or of 1."""
    assert actual.dtype == TYPES[name]
    tolerance = 0.51 * steps * STEP[name]
    np.testing.assert_allclose(wide(actual), exact, rtol=tolerance, atol=tolerance, equal_nan=False)


@pytest.fixture
def from_text(device, tmp_path):
    def compile_text(text):
        (tmp_path / "graph.mlir").write_text(text)
        return device.compile(tmp_path / "graph.mlir")

    return compile_text


@pytest.fixture
def from_onnx(device, name, tmp_path):
    """Compiles ONNX text, in which T is the type. Its kernels must have these schedules."""

    def compile_onnx(text, schedules, **weights):
        text = re.sub(r"\bT\b", ONNX_NAMES[name], text)
        text = text.replace("TO", str(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(TYPES[name]))))
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {text}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(v, k) for k, v in weights.items()
        )
        path = tmp_path / "model.onnx"
        onnx.save(model, path)
        kernels = emit(path, "kernels", *device.options)
        found = re.findall(r"schedule (?:#tw\.gpu_choice<.*?)?#tw\.(?:gpu_)?(\w+)", kernels)
        assert [ON_TENSOR_CORES.get(each, each) for each in found] == schedules
        assert not (device.is_cpu and "prepacked = false" in kernels)
        return device.compile(path)

    return compile_onnx


@every_arch
def test_every_value_widens_exactly(from_text, name):
    model = from_text(f"""tw.graph(%x: {name}[n]) {{
      %0 = tw.map cast %x : {name}[n] -> f32[n]
      %1 = tw.map cast %x : {name}[n] -> f64[n]
      %2 = tw.map cast %x : {name}[n] -> i16[n]
      %3 = tw.map cast %x : {name}[n] -> bool[n]
      tw.output ["f32", "f64", "i16", "bool", "same"] %0, %1, %2, %3, %x
          : f32[n], f64[n], i16[n], bool[n], {name}[n]
    }}""")
    x = np.concatenate([every_value(name), every_value(name)[15000:15005]])  # With a tail.
    y = model.run({"x": x})
    assert_same(y["f32"], x.astype(np.float32))
    assert_same(y["f64"], wide(x))
    np.testing.assert_array_equal(y["i16"], np.nan_to_num(wide(x)).clip(-32768, 32767).astype("i2"))
    np.testing.assert_array_equal(y["bool"], wide(x) != 0)
    np.testing.assert_array_equal(y["same"].view(np.uint16), x.view(np.uint16))


def rounding_cases(name, source):
    """Every number, each tie between two, and the ties' neighbours in `source`; and the results."""
    values = every_value(name)[: 2**15]
    values = values[~np.isnan(wide(values))]
    below, above = values[:-1], values[1:]
    ties = wide(below) + np.diff(wide(values)) / 2
    ties[-1] = wide(below[-1]) + (wide(below[-1]) - wide(below[-2])) / 2  # Towards infinity.
    ties = ties.astype(source)
    even = np.where(below.view(np.uint16) % 2 == 0, below, above)
    limits = np.finfo(source)
    pairs = [
        (values, values),
        (ties, even),
        (np.nextafter(ties, source(0)), below),
        (np.nextafter(ties, source(np.inf)), above),
        ([limits.max, limits.smallest_subnormal, np.nan], [np.inf, 0, np.nan]),
        # The NaN whose bits are closest to an infinity's.
        ((source([np.inf]).view(f"u{limits.bits // 8}") + 1).view(source), [np.nan]),
    ]
    x = np.concatenate([np.asarray(given).astype(source) for given, _ in pairs])
    y = np.concatenate([np.asarray(result).astype(TYPES[name]) for _, result in pairs])
    return np.concatenate([x, -x]), np.concatenate([y, -y])


@every_arch
@pytest.mark.parametrize(("source", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_rounds_once_to_nearest_even(from_text, name, source, dtype):
    model = from_text(f"""tw.graph(%x: {source}[n]) {{
      %0 = tw.map cast %x : {source}[n] -> {name}[n]
      tw.output ["y"] %0 : {name}[n]
    }}""")
    x, expected = rounding_cases(name, dtype)
    assert_same(model.run({"x": x})["y"], expected)


@pytest.mark.opencl_sample(0)
def test_a_cast_and_a_decision_see_rounded_values(from_text, name):
    model = from_text(f"""tw.graph(%x: f32[n], %h: {name}[n]) {{
      %0 = tw.map cast %x : f32[n] -> {name}[n]
      %1 = tw.map cast %0 : {name}[n] -> f32[n]
      %2 = tw.map mul %h, %h : {name}[n]
      %3 = tw.map floor %2 : {name}[n]
      tw.output ["there_and_back", "floor"] %1, %3 : f32[n], {name}[n]
    }}""")
    h = every_value(name)
    x = np.linspace(-3, 3, len(h), dtype=np.float32)
    y = model.run({"x": x, "h": h})
    assert_same(y["there_and_back"], x.astype(TYPES[name]).astype(np.float32))
    assert_same(y["floor"], np.floor(h * h))


@pytest.mark.opencl_sample(0)
def test_sums_outgrow_the_type(from_onnx, name):
    model = from_onnx(
        "(T[3, n] x) => (T[3, 1] y) { a = Constant<value_ints = [1]>()  y = ReduceMean(x, a) }",
        ["rows"],
    )
    x = np.full((3, 70_001), 3, TYPES[name])
    assert_same(model.run({"x": x})["y"], x[:, :1])


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("width", [768, 203])
def test_layer_norm(from_onnx, name, width):
    scale, bias = normal(name, 2, width)
    model = from_onnx(
        f"(T[n, {width}] x) => (y) {{ y = LayerNormalization<epsilon = 1e-12>(x, scale, bias) }}",
        ["rows"],
        scale=scale,
        bias=bias,
    )
    # Squares beyond f16, and a variance of 0 beside an epsilon below it.
    x = (wide(normal(name, 5, width)) * [[1], [1000], [1], [0], [1]]).astype(TYPES[name])
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    exact = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-12) * wide(scale) + wide(bias)
    assert_rounded(model.run({"x": x})["y"], exact, name)


@every_arch
@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize(("k", "n", "transposed"), [(17, 41, 0), (600, 96, 0), (40, 67, 1)])
def test_products_with_weights(from_onnx, name, k, n, transposed):
    first, second = normal(name, 2, k, n)
    model = from_onnx(
        f"""(T[m, {k}] x) => (y, z) {{
          y = Gemm<transB = {transposed}>(x, first)
          z = Gemm<transB = {transposed}>(x, second) }}""",
        ["product"],
        first=first.T if transposed else first,
        second=second.T if transposed else second,
    )
    for m in [1, 70]:
        x = normal(name, m, k)
        y, z = model.run({"x": x}).values()
        assert_rounded(y, wide(x) @ wide(first), name)
        assert_rounded(z, wide(x) @ wide(second), name)


SOFTMAXES = {
    "plain": "p = Softmax(masked)",
    "cast": "up = Cast<to = 1>(masked)  soft = Softmax(up)  p = Cast<to = TO>(soft)",
    "guarded": "soft = Softmax(masked)  nan = IsNaN(soft)  p = Where(nan, zero, soft)",
}


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize("softmax", SOFTMAXES)
def test_attention(from_onnx, name, softmax):
    model = from_onnx(
        f"""(T[2, m, 16] q, T[2, 16, n] k, T[2, n, 24] v, T[m, n] mask) => (y) {{
          scores = MatMul(q, k)  scaled = Mul(scores, scale)  masked = Add(scaled, mask)
          {SOFTMAXES[softmax]}  y = MatMul(p, v) }}""",
        ["attention"],
        scale=np.array(0.25, TYPES[name]),
        zero=np.array(0, TYPES[name]),
    )
    q, k, v = normal(name, 2, 37, 16), normal(name, 2, 16, 133), normal(name, 2, 133, 24)
    mask = np.where(np.tri(37, 133, 20), 0, -np.inf).astype(TYPES[name])
    weights = np.exp(wide(q) @ wide(k) / 4 + wide(mask))
    exact = weights / weights.sum(-1, keepdims=True) @ wide(v)
    assert_rounded(model.run({"q": q, "k": k, "v": v, "mask": mask})["y"], exact, name, steps=3)


@pytest.mark.opencl_sample(1)
def test_terms_of_a_product_with_one_column_are_not_rounded(from_text, name):
    model = from_text(f"""tw.graph(%x: {name}[1, 2], %w: {name}[2, 1]) {{
      %0 = tw.matmul %x, %w : {name}[1, 2], {name}[2, 1] -> {name}[1, 1]
      %1 = tw.map floor %0 : {name}[1, 1]
      tw.output ["y"] %1 : {name}[1, 1]
    }}""")
    # Each term is too large for f16 and too long for bf16, but their sum is exact in both.
    x, w = np.array([[510, 512]], TYPES[name]), np.array([[510], [-508]], TYPES[name])
    assert model.run({"x": x, "w": w})["y"].item() == 4


@pytest.mark.opencl_sample(1)
def test_an_integer_with_few_bits_still_overflows(from_text, name):
    model = from_text(f"""tw.graph(%x: i32[n]) {{
      %shift = tw.constant i32 = 29
      %0 = tw.map shl %x, %shift : i32[n], i32 -> i32[n]
      %1 = tw.map cast %0 : i32[n] -> {name}[n]
      %2 = tw.map cast %1 : {name}[n] -> f32[n]
      tw.output ["y"] %2 : f32[n]
    }}""")
    x = np.arange(-9, 10, dtype=np.int32)
    expected = np.float32(x << 29).astype(TYPES[name]).astype(np.float32)
    assert_same(model.run({"x": x})["y"], expected)


def test_a_cube_is_rounded_once_before_a_decision(from_text, name):
    model = from_text(f"""tw.graph(%x: {name}[n]) {{
      %three = tw.constant {name} = 3.0
      %0 = tw.map pow %x, %three : {name}[n], {name} -> {name}[n]
      %1 = tw.map floor %0 : {name}[n]
      tw.output ["y"] %1 : {name}[n]
    }}""")
    x = np.arange(16.125, 32, 0.25).astype(TYPES[name])
    y = model.run({"x": x})["y"]
    np.testing.assert_array_equal(wide(y), wide((wide(x) ** 3).astype(TYPES[name])))
