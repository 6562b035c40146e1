"""Products of bytes under each schedule of the tensor cores, and the instructions that they use."""

import re
import shutil

import numpy as np
import pytest
from mma_cases import SCHEDULES, rescheduled
from test_instructions import PIXELS, TMA, assemble, instructions
from test_products import SANITIZERS, require_hopper, run_sanitized

import tenweld
from codegen.gpu.byte_cases import CASES


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("case", ["u8-i8", "to-u8", "merged", "conv-3x3"])
def test_bytes_take_any_schedule(case, schedule, device, tmp_path):
    require_hopper(device)
    path = rescheduled(CASES[case].save(tmp_path), "f16", SCHEDULES[schedule])
    model = tenweld.compile(path, device.name)
    for sizes in sorted(CASES[case].sizes, key=np.prod, reverse=True):
        CASES[case].check(model, sizes)


@pytest.mark.devices("cuda")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(
    ("case", "schedule", "sizes"),
    [
        ("to-u8", "split", [70]),
        ("u8-u8", "widest", [203, 131, 77]),
        ("odd-to-u8", "mma-split", [70]),
        ("conv-stem", "mma-large", [2]),
    ],
)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_sanitizer_passes_bytes(tool, case, schedule, sizes, device, tmp_path):
    require_hopper(device)
    path = rescheduled(CASES[case].save(tmp_path), "f16", SCHEDULES[schedule])
    run_sanitized(tool, path, CASES[case].make_inputs(sizes), device)


def test_hopper_multiplies_bytes_and_stores_them_in_words(tmp_path):
    ptx = assemble(CASES["to-u8"].save(tmp_path), "sm_90a")
    shapes = instructions(ptx, r"wgmma\.mma_async")
    assert shapes
    assert all(re.fullmatch(r".*\.m64n\d+k32\.s32\.u8\.s8", shape) for shape in shapes)
    assert instructions(ptx, r"cp\.async\.(?:bulk\.tensor|cg)") == {TMA}
    assert instructions(ptx, r"cvt\.pack") == {"cvt.pack.sat.u8.s32.b32"}
    assert instructions(ptx, r"st\.global") <= {"st.global.v2.b32", "st.global.b64"}


def test_convolution_of_bytes_walks_pixels_by_tma(tmp_path):
    ptx = assemble(CASES["conv-3x3"].save(tmp_path), "sm_90a")
    assert PIXELS in instructions(ptx, r"cp\.async")


def test_ampere_copies_odd_lines_asynchronously(tmp_path):
    ptx = assemble(CASES["odd-to-f32"].save(tmp_path), "sm_80")
    assert instructions(ptx, r"(?:wg)?mma\.") == {"mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32"}
    for kernel in ptx.split(".entry"):
        assert "mma.sync" not in kernel or not instructions(kernel, r"ld\.global\S*\.[bus]8")
