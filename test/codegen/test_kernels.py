"""Each generator against NumPy, at sizes on both sides of its tiles and blocks."""

import itertools
import re

import numpy as np
import pytest

import tenweld
from commands import cli

RANDOM = np.random.default_rng(0)

pytestmark = pytest.mark.cpu_archs("x86-64-v2", "x86-64-v4")


def normal(*shape, dtype=np.float32):
    return RANDOM.normal(size=shape).astype(dtype)


@pytest.fixture
def build(device, tmp_path):
    """Compiles IR text, which must become one launch of `kernel`."""

    def compile_text(text, kernel):
        source, scheduled = tmp_path / "graph.mlir", tmp_path / "kernels.mlir"
        source.write_text(text)
        cli("compile", source, *device.options, "--emit=kernels", "-o", scheduled)
        assert scheduled.read_text().count("tw.launch") == 1
        assert re.search(rf"#tw\.\w*{kernel}<", scheduled.read_text())
        # AVX-512's schedules run on any machine: LLVM splits vectors that are too wide.
        return tenweld.compile(scheduled) if device.arch == "x86-64-v4" else device.compile(source)

    return compile_text


def run(model, **inputs):
    return model.run(inputs)["y"]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("transposed", [False, True])
def test_product_of_inputs(build, dtype, transposed):
    a, b = ("k, m", "n, k") if transposed else ("m, k", "k, n")
    order = "[1, 0]" if transposed else "[0, 1]"
    model = build(
        f"""tw.graph(%a: {dtype}[{a}], %b: {dtype}[{b}]) {{
          %0 = tw.transpose %a {order} : {dtype}[{a}] -> {dtype}[m, k]
          %1 = tw.transpose %b {order} : {dtype}[{b}] -> {dtype}[k, n]
          %2 = tw.matmul %0, %1 : {dtype}[m, k], {dtype}[k, n] -> {dtype}[m, n]
          tw.output ["y"] %2 : {dtype}[m, n]
        }}""",
        "product",
    )
    kind = np.float32 if dtype == "f32" else np.float64
    for m, n, k in itertools.product([0, 1, 5, 7, 300], [0, 1, 15, 65, 270], [0, 1, 3, 17, 1100]):
        # Small integers make every order of summation exact.
        lhs, rhs = (RANDOM.integers(-3, 4, shape).astype(kind) for shape in [(m, k), (k, n)])
        y = run(model, a=lhs.T if transposed else lhs, b=rhs.T if transposed else rhs)
        np.testing.assert_array_equal(y, lhs @ rhs, err_msg=f"{m}x{n}x{k}")


@pytest.mark.parametrize(("k", "n"), [(5, 2), (17, 24), (64, 100), (1100, 131)])
def test_product_with_weight_and_epilogue(build, tmp_path, k, n):
    weight, bias = normal(n, k), normal(n)
    (tmp_path / "w.bin").write_bytes(b"odd" + weight.tobytes() + bias.tobytes())
    model = build(
        f"""tw.graph(%x: f32[m, {k}]) {{
          %w = tw.weight f32[{n}, {k}] = "w.bin" at 3
          %b = tw.weight f32[{n}] = "w.bin" at {3 + weight.nbytes}
          %0 = tw.transpose %w [1, 0] : f32[{n}, {k}] -> f32[{k}, {n}]
          %1 = tw.matmul %x, %0 : f32[m, {k}], f32[{k}, {n}] -> f32[m, {n}]
          %2 = tw.map add %1, %b : f32[m, {n}], f32[{n}] -> f32[m, {n}]
          %3 = tw.map abs %2 : f32[m, {n}]
          tw.output ["y"] %3 : f32[m, {n}]
        }}""",
        "(product|direct)",
    )
    for m in [*range(15), 257, 600]:
        x = normal(m, k)
        expected = abs(x.astype(np.float64) @ weight.T + bias)
        np.testing.assert_allclose(run(model, x=x), expected, atol=2e-4)


def layer_norm(width):
    rows, stat = f"f32[n, {width}]", "f32[n, 1]"
    return f"""tw.graph(%x: {rows}, %r: {rows}) {{
      %size = tw.iota {width} : i64
      %count = tw.map cast %size : i64 -> f32
      %eps = tw.constant f32 = 1.0e-5
      %0 = tw.map add %x, %r : {rows}
      %1 = tw.reduce add %0 over [1] : {rows} -> {stat}
      %2 = tw.map div %1, %count : {stat}, f32 -> {stat}
      %3 = tw.map sub %0, %2 : {rows}, {stat} -> {rows}
      %4 = tw.map mul %3, %3 : {rows}
      %5 = tw.reduce add %4 over [1] : {rows} -> {stat}
      %6 = tw.map div %5, %count : {stat}, f32 -> {stat}
      %7 = tw.map add %6, %eps : {stat}, f32 -> {stat}
      %8 = tw.map sqrt %7 : {stat}
      %9 = tw.map div %3, %8 : {rows}, {stat} -> {rows}
      tw.output ["y", "sum"] %9, %0 : {rows}, {rows}
    }}"""


@pytest.mark.parametrize("width", [3, 5, 64, 70, 771, "width"])
def test_layer_norm(build, device, width):
    # A CPU lays its lanes across rows that are too short to fill them.
    model = build(layer_norm(width), "loops" if width == 3 and device.name == "cpu" else "rows")
    widths = [0, 1, 7, 33, 9000] if width == "width" else [width]
    for rows, columns in itertools.product([0, 1, 300], widths):
        x, r = normal(rows, columns) + 10, normal(rows, columns)
        outputs = model.run({"x": x, "r": r})
        np.testing.assert_array_equal(outputs["sum"], x + r)
        if x.size:
            total = (x + r).astype(np.float64)
            expected = (total - total.mean(1)[:, None]) / np.sqrt(total.var(1)[:, None] + 1e-5)
            np.testing.assert_allclose(outputs["y"], expected, atol=1e-4)


# Intel's OpenCL runtime would keep one thread's negated value for all across a barrier.
@pytest.mark.devices("opencl-spirv")
@pytest.mark.parametrize("negation", ["neg %x : T", "mul %x, %minus : T, f32 -> T"])
def test_negated_row_outlives_its_reduction(build, negation):
    text = f"""tw.graph(%x: T) {{
      %minus = tw.constant f32 = -1.0
      %0 = tw.map {negation}
      %1 = tw.reduce add %0 over [0] : T -> f32[1]
      %2 = tw.map sub %0, %1 : T, f32[1] -> T
      tw.output ["y"] %2 : T
    }}"""
    # The fault shows in a row that its threads do not divide evenly.
    x = np.arange(203, dtype=np.float32)
    model = build(text.replace("T", "f32[203]"), "rows")
    np.testing.assert_array_equal(run(model, x=x), x.sum() - x)


# Intel's OpenCL runtime would run the threads beyond the last piece instead of those within it.
@pytest.mark.devices("opencl-spirv")
@pytest.mark.parametrize(("rows", "length", "kept"), [(5, 67, 41), (4, 67, 67), (5, 100, 41)])
def test_sort_whose_last_piece_is_short(build, rows, length, kept):
    text = f"""tw.graph(%x: f32[{rows}, {length}]) {{
      %0 = tw.sort %x along 1 : f32[{rows}, {length}] -> i64[{rows}, {kept}]
      tw.output ["y"] %0 : i64[{rows}, {kept}]
    }}"""
    x = normal(rows, length)
    np.testing.assert_array_equal(run(build(text, "walk"), x=x), x.argsort(1)[:, :kept])


def attention(mask, depth, width, guard=False):
    scores, stat = "f32[h, q, k]", "f32[h, q, 1]"
    weights = "%10" if guard else "%8"
    return f"""tw.graph(%q: f32[h, q, {depth}], %k: f32[h, k, {depth}], %v: f32[h, k, {width}],
                        %mask: f32[{mask}]) {{
      %scale = tw.constant f32 = 0.25
      %zero = tw.constant f32 = 0.0
      %0 = tw.transpose %k [0, 2, 1] : f32[h, k, {depth}] -> f32[h, {depth}, k]
      %1 = tw.matmul %q, %0 : f32[h, q, {depth}], f32[h, {depth}, k] -> {scores}
      %2 = tw.map mul %1, %scale : {scores}, f32 -> {scores}
      %3 = tw.map add %2, %mask : {scores}, f32[{mask}] -> {scores}
      %4 = tw.reduce max %3 over [2] : {scores} -> {stat}
      %5 = tw.map sub %3, %4 : {scores}, {stat} -> {scores}
      %6 = tw.map exp %5 : {scores}
      %7 = tw.reduce add %6 over [2] : {scores} -> {stat}
      %8 = tw.map div %6, %7 : {scores}, {stat} -> {scores}
      %9 = tw.map ne %8, %8 : {scores}, {scores} -> bool[h, q, k]
      %10 = tw.map select %9, %zero, %8 : bool[h, q, k], f32, {scores} -> {scores}
      %11 = tw.matmul {weights}, %v : {scores}, f32[h, k, {width}] -> f32[h, q, {width}]
      tw.output ["y"] %11 : f32[h, q, {width}]
    }}"""


def expected_attention(q, k, v, mask, guard=False):
    scores = (q.astype(np.float64) @ k.transpose(0, 2, 1) * 0.25 + mask).astype(np.float32)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(2, keepdims=True, initial=-np.inf), dtype=np.float64)
        weights /= weights.sum(2, keepdims=True)
    return (np.nan_to_num(weights) if guard else weights) @ v


@pytest.mark.parametrize(
    ("mask", "depth", "width"), [("k", 64, 64), ("q, k", 5, 19), ("q, k", "d", "e")]
)
def test_attention(build, mask, depth, width):
    model = build(attention(mask, depth, width), "attention")
    depth, width = (21, 13) if depth == "d" else (depth, width)
    for queries, keys in itertools.product([0, 1, 9, 33, 150], [0, 1, 5, 100, 531]):
        q, k, v = normal(2, queries, depth), normal(2, keys, depth), normal(2, keys, width)
        bias = normal(keys) if mask == "k" else normal(queries, keys)
        y = run(model, q=q, k=k, v=v, mask=bias)
        np.testing.assert_allclose(y, expected_attention(q, k, v, bias), atol=1e-5)


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("queries", [6, 20])
def test_attention_with_masked_and_poisoned_rows(build, guard, queries):
    model = build(attention("q, k", 8, 8, guard), "attention")
    q, k, v = normal(1, queries, 8), normal(1, 600, 8), normal(1, 600, 8)
    mask = np.zeros((queries, 600), np.float32)
    mask[0] = -np.inf
    mask[1] = np.finfo(np.float32).min
    mask[2, :-1] = -np.inf  # Whole blocks are hidden before the only key that is seen.
    mask[3, 1:] = -np.inf
    mask[4, 300] = np.nan
    mask[5, 599] = np.inf
    y = run(model, q=q, k=k, v=v, mask=mask)
    np.testing.assert_allclose(y, expected_attention(q, k, v, mask, guard), atol=1e-5)
    np.testing.assert_array_equal(y[0, [0, 4, 5]], 0 if guard else np.nan)
    np.testing.assert_allclose(y[0, 1], v[0].mean(0), atol=1e-6)
