"""Products of bytes and of bf16 pairs, with each of the CPU's multiply steps, against NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest

import tenweld
from codegen.cpu.test_assembly import inner_loops
from commands import cli, emit
from devices import runs_here

BYTES = {"u8": np.uint8, "i8": np.int8}
# Where this processor lacks one of these, its schedule runs with the steps' portable expansions.
ARCHS = ["x86-64-v2", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4+vnni+bf16", "aarch64+dotprod"]
AMX = "x86-64-v4+vnni+bf16+amx"


def extreme_bytes(dtype, *shape, seed=0):
    """Half of them are the type's limits, with which a 16-bit sum of two products saturates."""
    rng = np.random.default_rng(seed)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return rng.integers(2 * low - high, 2 * high - low, shape).clip(low, high).astype(dtype)


@pytest.fixture
def schedule(tmp_path):
    """Gives the path of a graph's kernels."""

    def schedule_for(arch, text, **weights):
        for name, weight in weights.items():
            (tmp_path / name).write_bytes(weight.tobytes())
        (tmp_path / "graph.mlir").write_text(text)
        kernels = tmp_path / "kernels.mlir"
        cli("compile", tmp_path / "graph.mlir", f"--arch={arch}", "--emit=kernels", "-o", kernels)
        return kernels

    return schedule_for


def load(kernels, arch):
    model = tenweld.compile(kernels, arch=arch if runs_here(arch) else None, threads=3)
    names = [spec.name for spec in model.inputs]
    return lambda *inputs: model.run(dict(zip(names, inputs, strict=True)))["y"]


def matmul(left, right, k, n, result="i32"):
    x, w, y = f"{left}[m, {k}]", f"{right}[{k}, {n}]", f"{result}[m, {n}]"
    return f"""tw.graph(%x: {x}) {{
      %w = tw.weight {w} = "w" at 0
      %0 = tw.matmul %x, %w : {x}, {w} -> {y}
      tw.output ["y"] %0 : {y}
    }}"""


@pytest.mark.parametrize("arch", [*ARCHS, AMX])
@pytest.mark.parametrize(
    ("left", "right", "k", "n"),
    [
        ("u8", "i8", 2309, 83),
        ("i8", "i8", 20, 64),
        ("i8", "u8", 3, 5),
        ("u8", "u8", 272, 401),
        ("i8", "u8", 128, 272),
        ("u8", "i8", 9001, 40),
    ],
)
def test_sums_with_weights_are_exact(schedule, arch, left, right, k, n):
    w = extreme_bytes(BYTES[right], k, n)
    kernels = schedule(arch, matmul(left, right, k, n), w=w)
    has_instruction = (left == right) if "dotprod" in arch else (left != right and "vnni" in arch)
    assert ("dot_product = true" in kernels.read_text()) == has_instruction
    model = load(kernels, arch)
    for rows in (1, 7, 33, 300):
        x = extreme_bytes(BYTES[left], rows, k, seed=rows)
        np.testing.assert_array_equal(model(x), x.astype(np.int64) @ w)


@pytest.mark.parametrize("arch", ["x86-64-v3", "x86-64-v4+vnni", AMX])
def test_sums_of_two_inputs_are_exact_at_every_size(schedule, arch):
    text = """tw.graph(%a: u8[b, m, k], %b: i8[b, n, k]) {
      %0 = tw.transpose %b [0, 2, 1] : i8[b, n, k] -> i8[b, k, n]
      %1 = tw.matmul %a, %0 : u8[b, m, k], i8[b, k, n] -> i32[b, m, n]
      tw.output ["y"] %1 : i32[b, m, n]
    }"""
    model = load(schedule(arch, text), arch)
    for m, k, n in [(1, 70, 9), (13, 1, 1), (9, 0, 4), (40, 1031, 70), (5, 18, 200)]:
        a, b = extreme_bytes(np.uint8, 2, m, k), extreme_bytes(np.int8, 2, n, k, seed=1)
        np.testing.assert_array_equal(model(a, b), a.astype(np.int64) @ b.swapaxes(1, 2))


@pytest.mark.parametrize("arch", ["x86-64-v3", "x86-64-v4+vnni", AMX])
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (400, 1), (12, 2), (20, 20)])
def test_convolutions_are_exact(schedule, arch, channels, groups):
    inner, filters = channels // groups, 20
    x, w = f"u8[1, 9, 11, {channels}]", f"i8[3, 3, {inner}, {filters}]"
    text = f"""tw.graph(%x: {x}) {{
      %w = tw.weight {w} = "w" at 0
      %0 = tw.conv %x, %w by [1, 2] dilated [2, 1] groups {groups} : {x}, {w} -> i32[1, 5, 5, 20]
      tw.output ["y"] %0 : i32[1, 5, 5, 20]
    }}"""
    x, w = extreme_bytes(np.uint8, 1, 9, 11, channels), extreme_bytes(np.int8, 3, 3, inner, filters)
    windows = np.lib.stride_tricks.sliding_window_view(x[0], (5, 3), (0, 1))[:, ::2, :, ::2]
    expected = np.einsum(
        "yxgcij,ijcgf->yxgf",
        windows.reshape(5, 5, groups, inner, 3, 3).astype(np.int64),
        w.reshape(3, 3, inner, groups, -1),
    )
    actual = load(schedule(arch, text, w=w), arch)(x)
    np.testing.assert_array_equal(actual, expected.reshape(1, 5, 5, filters))


@pytest.mark.parametrize(
    ("pair", "is_small"),
    [((64, 64), True), ((127, -128), True), ((65, 64), False), ((-2, -127), False)],
)
def test_weights_are_small_only_if_nothing_can_saturate(schedule, pair, is_small):
    w = np.random.default_rng(0).integers(-64, 65, (70, 40)).astype(np.int8)
    w[68:, 39] = pair
    kernels = schedule("x86-64-v2", matmul("u8", "i8", *w.shape), w=w)
    text = kernels.read_text()
    assert ("small_weights = true" in text) == is_small
    # An edited schedule cannot change the result either.
    if not is_small:
        kernels.write_text(
            text.replace("prepacked = true", "prepacked = true, small_weights = true")
        )
    x = np.full((9, 70), 255, np.uint8)
    np.testing.assert_array_equal(load(kernels, "native")(x), x.astype(np.int64) @ w)


@pytest.mark.parametrize("arch", ["x86-64-v4+bf16", AMX])
@pytest.mark.parametrize("k", [2, 130, 4100, 20_000])
def test_bf16_pairs(schedule, arch, k):
    rng = np.random.default_rng(0)
    w = rng.integers(-1, 2, (k, 70)).astype(ml_dtypes.bfloat16)
    kernels = schedule(arch, matmul("bf16", "bf16", k, 70, "bf16"), w=w)
    assert "dot_product = true" in kernels.read_text()
    x = rng.integers(-3, 4, (11, k)).astype(ml_dtypes.bfloat16)
    expected = (x.astype(np.float32) @ w.astype(np.float32)).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(load(kernels, arch)(x), expected)


def test_matrix_tiles_keep_a_nan_to_its_row_and_column(schedule):
    """The depth ends within a register, whose rest lies beside other rows and other panels."""
    k, n = 70, 48
    w, x = np.ones((k, n), ml_dtypes.bfloat16), np.ones((40, k), ml_dtypes.bfloat16)
    w[0, 16], w[-1, 40], x[3, 0] = np.nan, np.inf, np.nan
    kernels = schedule(AMX, matmul("bf16", "bf16", k, n, "bf16"), w=w)
    assert "matrix_tiles = true" in kernels.read_text()
    model = load(kernels, AMX)
    model(np.full_like(x, np.nan))
    expected = x.astype(np.float32) @ w.astype(np.float32)
    np.testing.assert_array_equal(model(x).astype(np.float32), expected)


@pytest.mark.runs("{arch} assembly, which is read and not run")
@pytest.mark.parametrize(
    ("arch", "left", "right", "instruction", "count"),
    [
        ("x86-64-v4+vnni", "u8", "i8", r"vpdpbusd\t.*%zmm", 24),
        ("x86-64-v3+vnni", "u8", "i8", r"vex\}\s+vpdpbusd\t.*%ymm", 12),
        ("x86-64-v4+bf16", "bf16", "bf16", r"vdpbf16ps\t.*%zmm", 24),
        ("x86-64-v3", "u8", "i8", r"vpmaddwd\t.*%ymm", 20),
    ],
)
def test_the_tile_is_dot_products_without_spills(schedule, arch, left, right, instruction, count):
    w = extreme_bytes(np.int8, 2048, 256)
    sums = "bf16" if right == "bf16" else "i32"
    kernels = schedule(arch, matmul(left, right, 2048, 128, sums), w=w)
    assembly = emit(kernels, "asm", f"--arch={arch}")
    loops = inner_loops(assembly[assembly.index("\ntile.") :])
    loop = max(loops, key=lambda loop: len(re.findall(instruction, loop)))
    steps = 4
    assert len(re.findall(instruction, loop)) == steps * count
    assert "vpmaddubsw" not in assembly
    # Widening takes every register, and LLVM then keeps one sum of the eighty on the stack.
    assert loop.count("Spill") <= ("vpmaddwd" in instruction)
