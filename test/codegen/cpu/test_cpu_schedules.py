"""The CPU's own schedules against NumPy, with the work shared out among any number of threads."""

import itertools

import numpy as np
import pytest

import tenweld
from codegen.test_kernels import attention, expected_attention, layer_norm, normal
from commands import cli

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.cpu_archs("x86-64-v2", "x86-64-v4")]

# More than any test machine has, and dividing no number of tasks.
MANY_THREADS = 13


@pytest.fixture
def build(device, tmp_path):
    """Compiles IR text, whose kernels must mention `expected`. The function that it returns gives
    the output, once that has the same bits on one thread and on many."""

    def compile_text(text, expected, **weights):
        for name, weight in weights.items():
            (tmp_path / name).write_bytes(weight.tobytes())
        source, scheduled = tmp_path / "graph.mlir", tmp_path / "kernels.mlir"
        source.write_text(text)
        cli("compile", source, *device.options, "--emit=kernels", "-o", scheduled)
        assert expected in scheduled.read_text()
        # AVX-512's schedules run on any machine: LLVM splits vectors that are too wide.
        arch = None if device.arch == "x86-64-v4" else device.arch
        one, many = (tenweld.compile(scheduled, arch=arch, threads=n) for n in (1, MANY_THREADS))
        assert many.threads == MANY_THREADS

        def run(**inputs):
            y = one.run(inputs)["y"]
            assert many.run(inputs)["y"].tobytes() == y.tobytes()
            return y

        run.model = many
        return run

    return compile_text


def convolution(channels, filters, dtype="f32"):
    """With a residual, a Relu, and a border for the next convolution."""
    x, w = f"{dtype}[n, h, w, {channels}]", f"{dtype}[3, 3, {channels}, {filters}]"
    padded, y = f"{dtype}[n, h + 2, w + 2, {channels}]", f"{dtype}[n, h, w, {filters}]"
    bordered = f"{dtype}[n, h + 2, w + 2, {filters}]"
    return f"""tw.graph(%x: {x}, %r: {y}) {{
      %w = tw.weight {w} = "w" at 0
      %zero = tw.constant {dtype} = 0.0
      %0 = tw.pad %x with %zero before [0, 1, 1, 0] : {x}, {dtype} -> {padded}
      %1 = tw.conv %0, %w by [1, 1] dilated [1, 1] groups 1 : {padded}, {w} -> {y}
      %2 = tw.map add %1, %r : {y}
      %3 = tw.map max %2, %zero : {y}, {dtype} -> {y}
      %4 = tw.pad %3 with %zero before [0, 1, 1, 0] : {y}, {dtype} -> {bordered}
      tw.output ["y"] %4 : {bordered}
    }}"""


def expected_convolution(x, w, r):
    def pad(image):
        return np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])

    windows = np.lib.stride_tricks.sliding_window_view(pad(x.astype(np.float64)), (3, 3), (1, 2))
    return pad(np.maximum(np.tensordot(windows, w, ([4, 5, 3], [0, 1, 2])) + r, 0))


@pytest.mark.parametrize(("fn", "reference"), [("add", np.sum), ("max", np.max)])
def test_long_rows_are_reduced_in_pieces(build, fn, reference):
    run = build(
        f"""tw.graph(%x: f32[m, n]) {{
          %0 = tw.reduce {fn} %x over [1] : f32[m, n] -> f32[m, 1]
          %1 = tw.map neg %0 : f32[m, 1]
          tw.output ["y"] %1 : f32[m, 1]
        }}""",
        "#tw.rows<",
    )
    for m, n in itertools.product([1, 3], [1, 16384, 16385, 100_003]):
        x = np.round(normal(m, n) * 20)  # Integers make every order of summation exact.
        x[1:, n // 2] = np.nan
        np.testing.assert_array_equal(run(x=x), -reference(x, 1, keepdims=True))
    assert len(run.model.profile({"x": x}).launches) == 2


def test_row_that_lies_in_several_runs(build):
    run = build(
        """tw.graph(%x: f32[n, c, w]) {
          %0 = tw.reduce add %x over [0, 2] : f32[n, c, w] -> f32[1, c, 1]
          tw.output ["y"] %0 : f32[1, c, 1]
        }""",
        "#tw.rows<",
    )
    for shape in itertools.product([0, 1, 5], [1, 40], [0, 3, 77]):
        x = np.round(normal(*shape) * 20)
        np.testing.assert_array_equal(run(x=x), x.sum((0, 2), keepdims=True))


@pytest.mark.parametrize(("dtype", "kind"), [("f32", np.float32), ("i64", np.int64), ("u8", "u1")])
def test_transposed_input_beside_a_plain_one(build, dtype, kind):
    run = build(
        f"""tw.graph(%x: {dtype}[b, m, n], %z: {dtype}[b, n, m]) {{
          %0 = tw.transpose %x [0, 2, 1] : {dtype}[b, m, n] -> {dtype}[b, n, m]
          %1 = tw.map add %0, %z : {dtype}[b, n, m]
          tw.output ["y"] %1 : {dtype}[b, n, m]
        }}""",
        "#tw.loops<",
    )
    for m, n in itertools.product([0, 1, 9, 64, 135], repeat=2):
        x, z = (abs(normal(3, *sides) * 20).astype(kind) for sides in [(m, n), (n, m)])
        np.testing.assert_array_equal(run(x=x, z=z), x.transpose(0, 2, 1) + z)


def test_tasks_reuse_only_their_own_packed_operand(build):
    run = build(
        """tw.graph(%a: f32[b, m, 40], %b: f32[b, 40, n]) {
          %0 = tw.matmul %a, %b : f32[b, m, 40], f32[b, 40, n] -> f32[b, m, n]
          tw.output ["y"] %0 : f32[b, m, n]
        }""",
        "prepacked = false",
    )
    # Equal shapes follow one another, so a block that is left from the last call would show.
    for batch, m, n in [(1, 200, 30), (1, 200, 30), (3, 700, 30), (2, 301, 600)]:
        a, b = np.round(normal(batch, m, 40) * 3), np.round(normal(batch, 40, n) * 3)
        np.testing.assert_array_equal(run(a=a, b=b), a @ b)


def test_tasks_cover_the_results_in_either_order(build):
    """With fewer rows than the depth, neighbouring tasks share their columns, and else rows."""
    w = normal(96, 300)
    text = """tw.graph(%x: f32[m, 96]) {
      %w = tw.weight f32[96, 300] = "w" at 0
      %0 = tw.matmul %x, %w : f32[m, 96], f32[96, 300] -> f32[m, 300]
      tw.output ["y"] %0 : f32[m, 300]
    }"""
    run = build(text, "prepacked = true", w=w)
    for rows in 95, 96, 203, 530:
        x = normal(rows, 96)
        np.testing.assert_allclose(run(x=x), x.astype(np.float64) @ w, atol=1e-4)


def test_products_of_one_kernel_do_not_take_each_others_packed_operand(build):
    run = build(
        """tw.kernel @two(%a: f32, %b: f32, %c: f32) -> (%y: f32, %z: f32)
            over [960, 64, 64, 6, 16, k] {
          %0 = tw.load %a[64 * d0 + d2] : f32
          %1 = tw.load %b[64 * d2 + d1] : f32
          %2 = tw.dot %0, %1 over [2] : f32
          tw.store %2, %y[64 * d0 + d1] : f32
          %3 = tw.load %c[k * d3 + d5] : f32
          %4 = tw.load %c[16 * d5 + d4] : f32
          %5 = tw.dot %3, %4 over [5] : f32
          tw.store %5, %z[16 * d3 + d4] : f32
        }
        tw.graph(%a: f32[960, 64], %b: f32[64, 64], %c: f32[k, 16]) {
          %0:2 = tw.launch @two(%a, %b, %c)
              : f32[960, 64], f32[64, 64], f32[k, 16] -> f32[960, 64], f32[6, 16]
          tw.output ["y", "z"] %0#0, %0#1 : f32[960, 64], f32[6, 16]
        }""",
        "#tw.product<",
    )
    a, b = np.round(normal(960, 64) * 3), np.round(normal(64, 64) * 3)
    # It takes a thread that goes back to the first product after the second.
    for _ in range(100):
        np.testing.assert_array_equal(run(a=a, b=b, c=normal(9, 16)), a @ b)


def test_tile_whose_width_is_no_power_of_two(build):
    run = build(
        """tw.kernel @edited(%a: f32, %b: f32) -> (%y: f32) over [m, 32, 5]
            schedule #tw.product<lanes = 4, tile_m = 3, tile_n = 12, block_m = 64, block_n = 36,
                                 block_k = 8, prepacked = false> {
          %0 = tw.load %a[5 * d0 + d2] : f32
          %1 = tw.load %b[32 * d2 + d1] : f32
          %2 = tw.dot %0, %1 over [2] : f32
          tw.store %2, %y[32 * d0 + d1] : f32
        }
        tw.graph(%a: f32[m, 5], %b: f32[5, 32]) {
          %0 = tw.launch @edited(%a, %b) : f32[m, 5], f32[5, 32] -> f32[m, 32]
          tw.output ["y"] %0 : f32[m, 32]
        }""",
        "tile_n = 12",
    )
    a, b = np.round(normal(7, 5) * 3), np.round(normal(5, 32) * 3)
    np.testing.assert_array_equal(run(a=a, b=b), a @ b)


@pytest.mark.parametrize("order", ["[0, 1]", "[1, 0]"])
def test_product_of_a_few_rows(build, order):
    stored = "k, n" if order == "[0, 1]" else "n, k"
    run = build(
        f"""tw.graph(%a: f32[m, k], %b: f32[{stored}], %c: f32[m, n]) {{
          %0 = tw.transpose %b {order} : f32[{stored}] -> f32[k, n]
          %1 = tw.matmul %a, %0 : f32[m, k], f32[k, n] -> f32[m, n]
          %2 = tw.map sub %1, %c : f32[m, n]
          tw.output ["y"] %2 : f32[m, n]
        }}""",
        "prepacked = false",
    )
    for m, n, k in itertools.product(range(5), [1, 37, 1100], [0, 5, 16, 75]):
        a, b, c = (np.round(normal(*shape) * 3) for shape in [(m, k), (k, n), (m, n)])
        np.testing.assert_array_equal(run(a=a, b=b if stored == "k, n" else b.T, c=c), a @ b - c)


def test_equal_rows_get_equal_bits_anywhere_in_the_pipeline(build):
    run = build(layer_norm("width"), "in_registers = false")
    for rows, width in itertools.product([1, 2, 3, 4, 100], [5, 301]):
        x, r = normal(rows, width), normal(rows, width)
        alone = [run(x=x[row : row + 1], r=r[row : row + 1]) for row in range(rows)]
        np.testing.assert_array_equal(run(x=x, r=r), np.concatenate(alone))


def test_attention_at_any_number_of_queries(build):
    run = build(attention("k", 40, 72), "#tw.attention<")
    for heads, queries, keys in [(1, 200, 50), (1, 200, 50), (3, 1, 700), (2, 3, 9), (2, 130, 300)]:
        q, k, v = normal(heads, queries, 40), normal(heads, keys, 40), normal(heads, keys, 72)
        mask = normal(keys)
        expected = expected_attention(q, k, v, mask)
        np.testing.assert_allclose(run(q=q, k=k, v=v, mask=mask), expected, atol=1e-5)
