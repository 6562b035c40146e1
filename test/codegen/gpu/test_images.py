"""Each language's own tool accepts our images, and they hold the intended instructions.

None of this needs a GPU.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from codegen.gpu.gpu_graphs import DTYPES, every_function, every_walk
from codegen.test_kernels import attention, layer_norm
from commands import cli
from fuzz.graphs.random_graph import RandomGraph
from installed import require

ENCODER = Path(__file__).resolve().parents[3] / "examples" / "encoder.onnx"

PRODUCT = """tw.graph(%a: f32[m, 512], %b: f32[512, 512]) {
  %0 = tw.matmul %a, %b : f32[m, 512], f32[512, 512] -> f32[m, 512]
  tw.output ["y"] %0 : f32[m, 512]
}"""

# A product with two users is rounded before the sum.
UNCONTRACTED = """tw.graph(%x: f32[4096], %y: f32[4096]) {
  %0 = tw.map mul %x, %y : f32[4096]
  %1 = tw.map add %0, %y : f32[4096]
  %2 = tw.map div %1, %0 : f32[4096]
  %3 = tw.map sqrt %2 : f32[4096]
  tw.output ["z"] %3 : f32[4096]
}"""

MODELS = {
    "encoder": ENCODER,
    "attention": attention("q, k", 64, 64),
    **{dtype: every_function(dtype, "n") for dtype in DTYPES},
    **{f"walks-{dtype}": every_walk(dtype) for dtype in ["f32", "f64", "bf16", "u8", "bool"]},
    **{f"random-{dtype}": RandomGraph(3, dtype).text() for dtype in ["f16", "bf16"]},
    **{f"norm-{dtype}": layer_norm(768).replace("f32", dtype) for dtype in ["f16", "bf16"]},
    **{f"random-{seed}": RandomGraph(seed).text() for seed in range(24)},
}

TOOLS = {
    "ptx": ["ptxas", "--gpu-name=sm_80", "--verbose", "--output-file=/dev/null"],
    "spirv": ["spirv-val", "--target-env", "opencl2.2"],
    "opencl-c": [
        "clang-22",
        "-xcl",
        "-cl-std=CL1.2",
        "--target=spir64",
        "-fsyntax-only",
        "-Werror",
    ],
}


@pytest.fixture
def emit(tmp_path):
    def to_file(model, language):
        if isinstance(model, str):
            (tmp_path / "graph.mlir").write_text(model)
            model = tmp_path / "graph.mlir"
        image = tmp_path / f"image.{language}"
        cli("compile", model, "--emit", language, "-o", image)
        return image

    return to_file


def validate(image):
    """Returns what the tool prints."""
    command = TOOLS[image.suffix[1:]]
    require(shutil.which(command[0]), command[0])
    result = subprocess.run([*command, image], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def instructions(ptx, pattern):
    return set(re.findall(rf"^\t({pattern}\S*)", ptx, re.MULTILINE))


@pytest.mark.parametrize("language", TOOLS)
@pytest.mark.parametrize("model", MODELS)
def test_image_is_valid(emit, model, language):
    assert "warning" not in validate(emit(MODELS[model], language))


@pytest.mark.parametrize("model", [PRODUCT, layer_norm(768)], ids=["product", "layer_norm"])
def test_variables_stay_in_registers(emit, model):
    image = emit(model, "ptx")
    assert ".local" not in image.read_text()
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in validate(image)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_layer_norm_moves_whole_vectors(emit, dtype):
    ptx = emit(layer_norm(768).replace("f32", dtype), "ptx").read_text()
    assert instructions(ptx, r"(?:ld|st)\.global") == {"ld.global.nc.v4.b32", "st.global.v4.b32"}
    assert instructions(ptx, "shfl") == {"shfl.sync.bfly.b32"}
    assert ".reqntid" in ptx


def test_product_reads_vectors_from_shared_memory(emit):
    # The first variant is for a single row, and a second stage only adds up a split depth.
    ptx = emit(PRODUCT, "ptx").read_text().partition("_variant1(")[2].split("_finish")[0]
    assert instructions(ptx, r"ld\.shared") == {"ld.shared.v4.b32"}
    assert instructions(ptx, r"ld\.global") == {"ld.global.nc.v4.b32"}
    assert instructions(ptx, r"(?:fma|mul)\S*\.f32") == {"fma.rn.f32"}


def test_ptx_rounds_each_operation(emit):
    arithmetic = instructions(emit(UNCONTRACTED, "ptx").read_text(), r"\S*\.f32")
    assert arithmetic == {"mul.rn.f32", "add.rn.f32", "div.rn.f32", "sqrt.rn.f32"}


def test_ptx_divides_small_indices_in_32_bits(emit):
    model = """tw.graph(%x: f32[a, b, c]) {
      %0 = tw.transpose %x [1, 0, 2] : f32[a, b, c] -> f32[b, a, c]
      tw.output ["y"] %0 : f32[b, a, c]
    }"""
    ptx = emit(model, "ptx").read_text()
    assert ptx.count("div.u32") >= len(re.findall(r"div\.[su]64", ptx)) > 0


def test_opencl_c_rounds_each_operation(emit):
    source = emit(UNCONTRACTED, "opencl-c").read_text()
    assert source.startswith("#pragma OPENCL FP_CONTRACT OFF\n")
    assert not re.search(r"fma|mad", source)
    assert "*(__global float4 *)" in source
    assert "reqd_work_group_size" in source


@pytest.mark.parametrize(
    ("model", "fuses"), [(UNCONTRACTED, False), (PRODUCT, True)], ids=["plain", "product"]
)
def test_spirv_fuses_only_where_asked(emit, model, fuses):
    require(shutil.which("spirv-dis"), "spirv-dis")
    text = subprocess.check_output(["spirv-dis", emit(model, "spirv")], text=True)
    assert "ContractionOff" in text
    assert "LocalSize" in text
    assert (" fma " in text) == fuses
    assert " mad " not in text
    assert "Float64" not in text


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_opencl_c_asks_for_f64_only_if_it_is_used(emit, dtype):
    source = emit(PRODUCT.replace("f32", dtype), "opencl-c").read_text()
    assert ("cl_khr_fp64" in source) == (dtype == "f64")
