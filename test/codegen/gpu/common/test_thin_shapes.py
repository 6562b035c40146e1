"""Products, convolutions and reductions that are too thin for blocks, against the interpreter."""

import pytest

from commands import cli, emit

pytestmark = pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")


def product(left, right, result, dtype="f32"):
    a, b, y = (f"{dtype}[{shape}]" for shape in (left, right, result))
    return f"""tw.graph(%a: {a}, %b: {b}) {{
      %0 = tw.matmul %a, %b : {a}, {b} -> {y}
      tw.output ["y"] %0 : {y}
    }}"""


def convolution(image, weights, result, stride=1, groups=1, dtype="f32"):
    x, w, y = (f"{dtype}[{shape}]" for shape in (image, weights, result))
    return f"""tw.graph(%x: {x}, %w: {w}) {{
      %0 = tw.conv %x, %w by [{stride}, {stride}] dilated [1, 1] groups {groups} : {x}, {w} -> {y}
      tw.output ["y"] %0 : {y}
    }}"""


def centred(shape, axis, reduced):
    x, top = f"f32[{shape}]", f"f32[{reduced}]"
    return f"""tw.graph(%x: {x}) {{
      %0 = tw.reduce max %x over [{axis}] : {x} -> {top}
      %1 = tw.map sub %x, %0 : {x}, {top} -> {x}
      tw.output ["y", "top"] %1, %0 : {x}, {top}
    }}"""


LOG_SUM = """tw.graph(%x: f32[m, n]) {
  %0 = tw.reduce max %x over [1] : f32[m, n] -> f32[m, 1]
  %1 = tw.map sub %x, %0 : f32[m, n], f32[m, 1] -> f32[m, n]
  %2 = tw.map exp %1 : f32[m, n]
  %3 = tw.reduce add %2 over [1] : f32[m, n] -> f32[m, 1]
  %4 = tw.map log %3 : f32[m, 1]
  tw.output ["y"] %4 : f32[m, 1]
}"""


def concat(count):
    inputs = ", ".join(f"%x{n}: f32[m, n]" for n in range(count))
    pieces = ", ".join(f"%x{n}" for n in range(count))
    types = ", ".join(["f32[m, n]"] * count)
    return f"""tw.graph({inputs}) {{
      %0 = tw.concat {pieces} along 0 : {types} -> f32[{count} * m, n]
      tw.output ["y"] %0 : f32[{count} * m, n]
    }}"""


# The graph, a part of its schedule, and sizes of `m` and `n` that reach each of its variants.
CASES = {
    "small-matrices": (
        product("m, 3, 3", "m, 3, 3", "m, 3, 3"),
        "gpu_direct",
        [(5, 1), (60_001, 1)],
    ),
    "any-matrices": (product("m, n, n", "m, n, n", "m, n, n"), "gpu_direct", [(7, 5), (2, 17)]),
    "shallow": (product("m, 13", "13, n", "m, n"), "gpu_direct", [(1, 1), (7, 9), (1001, 777)]),
    "vector": (product("m, n", "n, 200", "m, 200"), "across", [(1, 7), (1, 5001), (2, 70)]),
    "few-columns": (product("m, 100", "100, 3", "m, 3"), "gpu_rows", [(1, 1), (203, 1)]),
    "small-groups": (
        convolution("m, 9, 11, 24", "3, 3, 4, 24", "m, 7, 9, 24", groups=6, dtype="f16"),
        "gpu_direct",
        [(1, 1), (700, 1)],
    ),
    "first-layer": (
        convolution("m, 21, 23, 3", "7, 7, 3, 32", "m, 8, 9, 32", stride=2, dtype="f16"),
        "gpu_",
        [(1, 1), (5, 1)],
    ),
    "depthwise": (
        convolution("m, 9, 13, 8", "3, 3, 1, 8", "m, 7, 11, 8", groups=8),
        "gpu_window",
        [(1, 1), (2000, 1)],
    ),
    "columns": (centred("m, n, 8", 1, "m, 1, 8"), "across", [(3, 5), (2, 33), (1, 4099)]),
    "rows": (centred("m, n", 1, "m, 1"), "gpu_rows", [(99, 3), (9, 17), (5, 257), (5, 4097)]),
    "long-rows": (LOG_SUM, "splits = 256", [(1, 600_001), (70, 30_001)]),
    "wide-concat": (concat(60), "%in15", [(3, 5), (1, 4099)]),
}


@pytest.mark.opencl_sample(5)
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_interpreter(case, device, tmp_path):
    text, schedule, sizes = CASES[case]
    path = tmp_path / "graph.mlir"
    path.write_text(text)
    assert schedule in cli("compile", path, *device.options, "--emit=kernels", "-o", "-")
    for m, n in sizes:
        dims = [f"--size=m={m}", *([f"--size=n={n}"] if "n," in text or "n]" in text else [])]
        cli("check", path, *device.options, *dims)


@pytest.mark.parametrize(("api", "launches"), [("cuda", 1), ("opencl", 14)])
def test_a_wide_concat_is_one_launch_on_cuda(api, launches, tmp_path):
    (path := tmp_path / "graph.mlir").write_text(concat(200))
    assert emit(path, "kernels", f"--device={api}").count("tw.launch") == launches
