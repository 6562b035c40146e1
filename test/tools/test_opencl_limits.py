"""OpenCL devices that are missing or small, as PoCL plays them when variables say so."""

import os
from pathlib import Path

import pytest

from codegen.gpu.gpu_graphs import graph_text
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


def running_sums(count):
    """Each step of a chain is an output."""
    kind = "i32[n]"
    lines = [f"%s1 = tw.map add %x0, %x1 : {kind}"]
    lines += [f"%s{k} = tw.map add %s{k - 1}, %x{k} : {kind}" for k in range(2, count)]
    outputs = {f"s{k}": kind for k in range(1, count)}
    return graph_text({f"x{k}": kind for k in range(count)}, lines, outputs)


def loop_over_many_tables(count):
    """A step looks up its own id in `count` tables, and folds the results into a state."""
    tables = [f"%t{k}: i32[5]" for k in range(count)]
    lines = [
        f"tw.graph(%ids: i64[n], %state: i32[1], {', '.join(tables)}) {{",
        "%y = tw.loop t below n carry(%s0 = %state: i32[1]) read(%all = %ids: i64[n], "
        + ", ".join(f"%u{k} = %t{k}: i32[5]" for k in range(count))
        + ") {",
        "%id = tw.slice %all from [t] by [1] : i64[n] -> i64[1]",
    ]
    for k in range(count):
        lines.append(f"%g{k} = tw.gather %u{k}[%id] axes [-1] : i32[5], i64[1] -> i32[1]")
        lines.append(f"%s{k + 1} = tw.map sub %g{k}, %s{k} : i32[1]")
    return "\n".join([*lines, f"tw.yield %s{count} : i32[1] }}", 'tw.output ["y"] %y : i32[1] }'])


@pytest.mark.parametrize(
    "text", [running_sums(45), loop_over_many_tables(40)], ids=["outputs", "loop"]
)
def test_kernels_fit_the_limit_on_parameters(text, command, layer, tmp_path):
    """256 bytes are all that OpenCL's embedded profile promises."""
    model, file = tmp_path / "graph.mlir", tmp_path / "model.twm"
    model.write_text(text)
    small = {"OPENCL_LAYERS": layer, "LAYER_PARAMETER_BYTES": "256"}
    assert "agrees" in command("check", model, "--device=opencl", **small)
    command("compile", model, "--device=opencl", "-o", file)
    assert "bytes of parameters, but the limit is 256" in command("check", file, status=1, **small)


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
