"""OpenCL devices that are missing or small, as PoCL plays them when variables say so."""

import os
from pathlib import Path

import pytest

from commands import cli
from installed import output_of, require

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
ENCODER = Path(__file__).parents[2] / "examples" / "encoder.onnx"


@pytest.fixture
def command(tmp_path):
    require(POCL.exists(), "PoCL")
    (tmp_path / "vendors").mkdir()
    (tmp_path / "vendors" / POCL.name).symlink_to(POCL)

    def run(*arguments, status=0, **variables):
        environment = {**os.environ, "OCL_ICD_VENDORS": str(tmp_path / "vendors"), **variables}
        return cli(*arguments, status=status, env=environment)

    return run


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """For OPENCL_LAYERS. Its source lists the variables that it obeys."""
    library = tmp_path_factory.mktemp("layer") / "layer.so"
    source = Path(__file__).parent / "Inputs" / "driver_layer.c"
    output_of("cc", "-shared", "-fPIC", source, "-o", library)
    return str(library)


def test_no_icd(command, tmp_path):
    (tmp_path / "vendors" / POCL.name).unlink()
    text = command("info")
    assert "no ICD: the loader finds no OpenCL driver" in text
    assert ".icd file" in text


def test_no_device(command):
    reason = "no device: the OpenCL drivers see none"
    assert reason in command("info", POCL_DEVICES="none")
    assert reason in command("check", ENCODER, "--device=opencl", status=1, POCL_DEVICES="none")


def test_kernels_fit_small_groups(command):
    limit = {"POCL_MAX_WORK_GROUP_SIZE": "12"}
    assert "12 threads" in command("info", **limit)
    assert "agrees" in command("check", ENCODER, "--device=opencl", **limit)


def test_a_device_without_denormals_is_used_only_with_consent(command, layer, tmp_path):
    model = tmp_path / "log.mlir"
    model.write_text(
        'tw.graph(%x: f32[8]) { %y = tw.map log %x : f32[8]  tw.output ["y"] %y : f32[8] }'
    )
    check = ["check", model, "--device=opencl"]
    flushes = {"OPENCL_LAYERS": layer, "LAYER_NO_DENORMALS": "1"}
    assert "it lacks CL_FP_DENORM" in command("info", **flushes)
    assert "set TENWELD_OPENCL_DENORMALS=flush" in command(*check, status=1, **flushes)
    assert "agrees" in command(*check, TENWELD_OPENCL_DENORMALS="flush", **flushes)
    assert "choose keep or flush" in command(*check, status=1, TENWELD_OPENCL_DENORMALS="yes")


def test_a_tensor_beyond_one_allocation_is_refused(command, tmp_path):
    model = tmp_path / "outer.mlir"
    model.write_text("""tw.graph(%a: f32[n, 1], %b: f32[1, n]) {
      %0 = tw.matmul %a, %b : f32[n, 1], f32[1, n] -> f32[n, n]
      %1 = tw.matmul %0, %a : f32[n, n], f32[n, 1] -> f32[n, 1]
      tw.output ["y"] %1 : f32[n, 1]
    }""")
    options = ["--device=opencl", "--size=n=10000"]
    error = command("bench", model, *options, status=1, POCL_MEMORY_LIMIT="1")
    assert "a tensor needs 400000000 bytes, but the limit for one allocation is 268435456" in error
