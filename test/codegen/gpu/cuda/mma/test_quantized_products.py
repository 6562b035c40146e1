"""Products whose weights are decoded in registers, against f64."""

import re
import shutil

import numpy as np
import onnx
import pytest
from test_instructions import assemble, instructions
from test_products import SANITIZERS, require_hopper, run_sanitized

import tenweld
from codegen.gpu.weight_cases import CASES, DECODED, SCHEDULES, TYPES, Case, nbits, rescheduled
from commands import cli, emit

pytestmark = pytest.mark.devices("cuda")


@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("case", CASES)
def test_quantised_weights_agree_with_f64(case, kind, arch, device, tmp_path):
    model = tenweld.compile(CASES[case].save(kind, tmp_path), device.name, arch=arch)
    CASES[case].check(model, kind)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("case", "kind"), [("merged", "f16"), ("odd-depth", "bf16")])
def test_quantised_weights_take_any_schedule(case, kind, schedule, device, tmp_path):
    require_hopper(device)
    path = rescheduled(CASES[case].save(kind, tmp_path), SCHEDULES[schedule])
    CASES[case].check(tenweld.compile(path, device.name), kind)


@pytest.mark.parametrize("rows", [8, 16, 40, 300])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("case", ["4-bits-16-zeros", "8-bits-32-zeros", "2-bits-16", "f32-scales"])
def test_each_weight_is_decoded_exactly(case, kind, rows, device, tmp_path):
    model = tenweld.compile(CASES[case].save(kind, tmp_path), device.name)
    weight = CASES[case].weights(kind)[0].value.astype(np.float32).astype(TYPES[kind])
    identity = np.eye(len(weight), dtype=TYPES[kind])
    pieces = [identity[None, first : first + rows] for first in range(0, len(weight), rows)]
    found = np.concatenate([model.run({"x": piece})["y0"][0] for piece in pieces])
    np.testing.assert_array_equal(found.astype(float), weight.astype(float))


@pytest.mark.parametrize("kind", TYPES)
def test_infinity_and_nan_stay_in_their_rows(kind, device, tmp_path):
    case = CASES["4-bits-16-zeros"]
    model = tenweld.compile(case.save(kind, tmp_path), device.name)
    x = np.zeros((1, 4, 208), TYPES[kind])
    x[0, 0, 207], x[0, 1, 0], x[0, 2, 100] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        wanted = (x.astype(float)[..., None] * case.weights(kind)[0].value).sum(-2)
    np.testing.assert_array_equal(model.run({"x": x})["y0"].astype(float), wanted)


@pytest.mark.parametrize("rows", [1, 5, 600])
@pytest.mark.parametrize("kind", TYPES)
def test_fixed_rows(kind, rows, device, tmp_path):
    model = tenweld.compile(CASES["merged"].save(kind, tmp_path), device.name, {"b": 1, "m": rows})
    CASES["merged"].check(model, kind, [(1, rows)])


def test_padded_result_gets_its_border(device, tmp_path):
    case = CASES["8-bits-64"]
    graph = onnx.load(case.save("f16", tmp_path))
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 1, 2] * 2), "pads"))
    graph.graph.node[-1].CopyFrom(onnx.helper.make_node("Pad", ["p0", "pads"], ["y0"]))
    inputs = case.make_inputs("f16", (2, 9))
    wanted = np.pad(case.results("f16", inputs, np.float64)["y0"], [(0, 0), (1, 1), (2, 2)])
    found = tenweld.compile(graph, device.name).run(inputs)["y0"]
    np.testing.assert_allclose(found, wanted, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(("precision", "error"), [("tf32", 1e-6), ("f16", 1e-3), ("bf16", 1e-2)])
def test_precision_narrows_the_rows(precision, error, device, tmp_path):
    case = CASES["4-bits-32"]
    model = tenweld.compile(case.save("f32", tmp_path), device.name, precision=precision)
    for rows in [(1, 3), (2, 150)]:
        inputs = case.make_inputs("f32", rows)
        wanted = case.results("f32", inputs, np.float64)["y0"]
        assert np.linalg.norm(model.run(inputs)["y0"] - wanted) <= error * np.linalg.norm(wanted)


def test_saved_file_gives_the_same_bits(device, tmp_path):
    case = CASES["merged"]
    model = tenweld.compile(case.save("f16", tmp_path), device.name)
    model.save(tmp_path / "case.twm")
    inputs = case.make_inputs("f16", (1, 5))
    loaded = tenweld.load(tmp_path / "case.twm").run(inputs)
    for name, value in model.run(inputs).items():
        np.testing.assert_array_equal(loaded[name], value)


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(
    ("case", "kind", "schedule", "rows"),
    [
        ("merged", "f16", "warps-alone", 5),
        ("short-last-block", "f16", "pairs", 37),
        ("odd-depth", "f16", "wgmma-teams", 19),
        ("4-bits-128-zeros", "f16", "wgmma-wide", 131),
        ("2-bits-64-zeros", "f32", "one-team", 70),
    ],
)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_sanitizer_passes_quantised_weights(tool, case, kind, schedule, rows, device, tmp_path):
    require_hopper(device)
    path = rescheduled(CASES[case].save(kind, tmp_path), SCHEDULES[schedule])
    run_sanitized(tool, path, CASES[case].make_inputs(kind, (1, rows)), device)


# The rest need no GPU.


@pytest.mark.parametrize("case", DECODED)
def test_each_form_is_decoded_in_registers(case, tmp_path):
    kind = list(TYPES)[list(DECODED).index(case) % len(TYPES)]
    text = emit(CASES[case].save(kind, tmp_path), "kernels", "--device=cuda")
    assert set(re.findall(r"#tw\.(gpu_\w+)", text)) == {"gpu_choice", "gpu_quantized"}


@pytest.mark.parametrize(
    ("case", "kind", "arch"),
    [("4-bits-256", "f16", "sm_90a"), ("8-bits-32-zeros", "bf16", "sm_80")],
)
def test_weights_reach_the_tensor_cores_without_conversions(case, kind, arch, tmp_path):
    ptx = assemble(CASES[case].save(kind, tmp_path), arch)
    wanted = f"mma.sync.aligned.m16n8k16.row.col.f32.{kind}.{kind}.f32"
    assert instructions(ptx, r"mma\.sync") == {wanted}
    assert ("wgmma.mma_async" in ptx) == (arch == "sm_90a")
    assert instructions(ptx, r"fma\.rn\.b?f16") == {f"fma.rn.{kind}x2"}
    assert not instructions(ptx, r"(?:ld\.global|atom\.|red\.)")


def test_only_weights_are_read_before_the_wait(tmp_path):
    path = rescheduled(CASES["prologue"].save("f32", tmp_path), SCHEDULES["warps-alone"])
    before, _, after = assemble(path, "sm_90a").partition("griddepcontrol.wait")
    assert "cp.async" in before
    assert not instructions(before, r"(?:ld|st)\.global")
    assert "ld.global" in after
    assert "ld.global.nc" not in after
    assert "griddepcontrol.launch_dependents" in after


def test_all_variants_share_one_packed_weight(tmp_path):
    path = Case([nbits(4096, 2048, 4, 32, "packed")]).save("f16", tmp_path)
    cli("compile", path, "--device=cuda", "--arch=sm_90a", "-o", tmp_path / "case.twm")
    assert (tmp_path / "case.twm").stat().st_size < 1.1 * path.stat().st_size
