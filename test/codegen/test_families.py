"""A small model for each family of kernels, at sizes that end inside a tile: against the
interpreter, and under NVIDIA's compute-sanitizer."""

import shutil
import subprocess
from pathlib import Path

import pytest

from codegen.test_kernels import attention, layer_norm

TINY_BERT = Path(__file__).parents[1] / "models" / "Inputs" / "tiny-bert.onnx"

ELEMENTWISE = """tw.graph(%x: f32[m, n], %b: f32[n]) {
  %0 = tw.map add %x, %b : f32[m, n], f32[n] -> f32[m, n]
  %1 = tw.map tanh %0 : f32[m, n]
  tw.output ["y"] %1 : f32[m, n]
}"""
TRANSPOSE = """tw.graph(%x: f32[m, n]) {
  %0 = tw.transpose %x [1, 0] : f32[m, n] -> f32[n, m]
  tw.output ["y"] %0 : f32[n, m]
}"""

CAUSAL_ATTENTION = attention("q, k", 8, 8).replace(
    "%3 = tw.map add %2, %mask : f32[h, q, k], f32[q, k] -> f32[h, q, k]",
    """%ahead = tw.iota d1 - d0 : i64[q, k]
      %none = tw.iota 0 : i64
      %seen = tw.map le %ahead, %none : i64[q, k], i64 -> bool[q, k]
      %lowest = tw.constant f32 = -3.0e38
      %3 = tw.map select %seen, %2, %lowest : bool[q, k], f32[h, q, k], f32 -> f32[h, q, k]""",
)
WALKS = """tw.graph(%x: f32[m, n]) {
  %0 = tw.sort %x along 1 : f32[m, n] -> i64[m, n]
  %1 = tw.scan max %x along 1 : f32[m, n]
  %2 = tw.scatter add %1 to %x[%0] axes [0, -1] : f32[m, n], i64[m, n] -> f32[m, n]
  tw.output ["y"] %2 : f32[m, n]
}"""


def total(axes, result):
    return f"""tw.graph(%x: f32[m, n]) {{
      %0 = tw.map abs %x : f32[m, n]
      %1 = tw.reduce add %0 over {axes} : f32[m, n] -> f32[{result}]
      tw.output ["y"] %1 : f32[{result}]
    }}"""


def product(dtype, k="k", n="n"):
    return f"""tw.graph(%a: {dtype}[m, {k}], %b: {dtype}[{k}, {n}]) {{
      %0 = tw.matmul %a, %b : {dtype}[m, {k}], {dtype}[{k}, {n}] -> {dtype}[m, {n}]
      tw.output ["y"] %0 : {dtype}[m, {n}]
    }}"""


# The model, and the sizes of its dimensions.
CASES = {
    "elementwise": (ELEMENTWISE, {"m": 37, "n": 131}),
    "transpose": (TRANSPOSE, {"m": 37, "n": 131}),
    "short-rows": (layer_norm(64), {"n": 37}),
    "f16-rows": (layer_norm(776).replace("f32", "f16"), {"n": 5}),
    "bf16-elementwise": (ELEMENTWISE.replace("f32", "bf16"), {"m": 37, "n": 131}),
    "odd-rows": (layer_norm(771), {"n": 5}),
    "long-rows": (layer_norm(4096), {"n": 3}),
    "symbolic-rows": (layer_norm("width"), {"n": 5, "width": 1301}),
    "split-rows": (layer_norm("width"), {"n": 3, "width": 40_001}),
    "column-sums": (total([0], "1, n"), {"m": 1301, "n": 37}),
    "whole-sum": (total([0, 1], "1, 1"), {"m": 301, "n": 1301}),
    "product": (product("f32"), {"m": 131, "k": 37, "n": 133}),
    "aligned-product": (product("f32", 64, 256), {"m": 131}),
    "one-row-product": (product("f32"), {"m": 1, "k": 1301, "n": 133}),
    "shallow-product": (product("f32", 5, 19), {"m": 1301}),
    "f64-product": (product("f64"), {"m": 67, "k": 37, "n": 69}),
    "integer-product": (product("i32"), {"m": 19, "k": 37, "n": 21}),
    "attention": (attention("k", 64, 64), {"h": 2, "q": 70, "k": 133}),
    "odd-attention": (attention("q, k", 5, 19), {"h": 2, "q": 70, "k": 133}),
    "causal-attention": (CAUSAL_ATTENTION, {"h": 2, "q": 150, "k": 150}),
    "convolution": (Path(__file__).parent / "cpu" / "convolution.mlir", {"n": 2, "h": 11}),
    "walks": (WALKS, {"m": 37, "n": 131}),
    "long-walks": (WALKS, {"m": 2, "n": 9001}),
    "encoder": (TINY_BERT, {"batch": 2, "length": 19}),
}


def check(case, device, folder, *wrapper):
    """Returns what is printed."""
    model, sizes = CASES[case]
    if isinstance(model, str):
        (folder / "graph.mlir").write_text(model)
        model = folder / "graph.mlir"
    command = [*wrapper, "tenweld", "check", model, *device.options]
    command += [f"--size={name}={size}" for name, size in sizes.items()]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_interpreter(case, device, tmp_path):
    assert "agrees" in check(case, device, tmp_path)


@pytest.mark.devices("cuda")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("tool", "verdict"),
    [("memcheck", "ERROR SUMMARY: 0 errors"), ("racecheck", "RACECHECK SUMMARY: 0 hazards")],
    ids=["memcheck", "racecheck"],
)
def test_sanitizer_is_clean(tool, verdict, case, device, tmp_path):
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "3"]
    assert verdict in check(case, device, tmp_path, *sanitizer)
