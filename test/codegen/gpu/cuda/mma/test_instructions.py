"""The PTX of products holds the intended instructions, and ptxas makes fast code of it.

None of this needs a GPU.
"""

import re
import shutil
import subprocess

import pytest
from mma_cases import CASES, SCHEDULES, TYPES, rescheduled

from commands import emit
from installed import require

TMA = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
PIXELS = "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"


def instructions(ptx, pattern):
    return set(re.findall(rf"[\t ]({pattern}[^\s;]*)", ptx))


def assemble(path, arch, *options):
    """Returns the model's PTX, which ptxas must take without spills or warnings."""
    ptx, image = emit(path, "ptx", f"--arch={arch}", *options), path.with_suffix(".ptx")
    image.write_text(ptx)
    require(shutil.which("ptxas"), "ptxas")
    command = ["ptxas", f"--gpu-name={arch}", "-v", "-o=/dev/null", image]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert report.count(clean) == ptx.count(".entry"), report
    # It reports a serialised wgmma and an ignored setmaxnreg as a "Potential Performance Loss".
    assert not re.search("warning|Performance Loss|serialized", report), report
    return ptx


@pytest.fixture
def assembled(tmp_path):
    def compile_and_assemble(case, kind, arch, schedule=None):
        path = CASES[case].save(kind, tmp_path)
        if schedule:
            path = rescheduled(path, kind, SCHEDULES[schedule])
        return assemble(path, arch, f"--precision={TYPES[kind][2]}")

    return compile_and_assemble


@pytest.mark.parametrize(("arch", "rows"), [("sm_80", 8), ("sm_90a", 16)])
def test_f64_uses_tensor_cores(assembled, arch, rows):
    shapes = instructions(assembled("merged", "f64", arch), r"mma\.sync")
    assert shapes == {f"mma.sync.aligned.m{rows}n8k4.row.col.f64.f64.f64.f64"}


@pytest.mark.parametrize(("kind", "depth"), [("f16", 16), ("bf16", 16), ("tf32", 8)])
def test_hopper_uses_wgmma_and_tma(assembled, kind, depth):
    ptx = assembled("gelu", kind, "sm_90a")
    shapes = instructions(ptx, r"wgmma\.mma_async")
    assert shapes
    for shape in shapes:
        assert re.fullmatch(rf".*\.m64n\d+k{depth}\.f32\.{kind}\.{kind}", shape)
    assert instructions(ptx, r"cp\.async\.(?:bulk\.tensor|cg)") == {TMA}
    assert not instructions(ptx, r"mma\.sync")
    assert len(instructions(ptx, "setmaxnreg")) == 2
    # One batch of wgmmas stays in flight while the next is started.
    assert "wgmma.wait_group.sync.aligned 1;" in ptx
    products = "".join(kernel for kernel in ptx.split(".entry") if "wgmma" in kernel)
    assert instructions(products, r"st\.global") == {"st.global.v4.b32"}
    assert "%nctaid.x" in ptx


def test_split_depth_is_added_without_atomics(assembled):
    ptx = assembled("merged", "f16", "sm_90a")
    assert instructions(ptx, r"ld\.shared::cluster") == {"ld.shared::cluster.v4.f32"}
    assert not instructions(ptx, r"(?:atom|red)\.")


@pytest.mark.parametrize("case", ["conv-twice", "conv-stem"])
def test_convolution_walks_pixels_by_tma(assembled, case):
    assert PIXELS in instructions(assembled(case, "f16", "sm_90a"), r"cp\.async")


@pytest.mark.parametrize("schedule", ["widest", "tallest"])
def test_largest_blocks_fit_the_registers(assembled, schedule):
    assert "wgmma.mma_async" in assembled("gelu", "f16", "sm_90a", schedule)


@pytest.mark.parametrize(("kind", "depth"), [("f16", 16), ("bf16", 16), ("tf32", 8)])
def test_ampere_uses_mma_and_asynchronous_copies(assembled, kind, depth):
    ptx = assembled("conv-strided", kind, "sm_80")
    wanted = f"mma.sync.aligned.m16n8k{depth}.row.col.f32.{kind}.{kind}.f32"
    assert instructions(ptx, r"(?:wg)?mma\.") == {wanted}
    assert "cp.async.cg.shared.global" in ptx
    assert "ldmatrix.sync" in ptx
    assert not instructions(ptx, r"(?:atom\.|red\.|griddepcontrol)")


@pytest.mark.parametrize("case", ["conv-dilated", "computed-operand"])
def test_operands_beyond_tma_use_mma(assembled, case):
    ptx = assembled(case, "f16", "sm_90a")
    assert "mma.sync" in ptx
    assert "wgmma" not in ptx


@pytest.mark.parametrize(
    ("case", "schedule"),
    [("merged", None), ("prepacked", None), ("conv-3x3", "split"), ("conv-3x3", "wide-split")],
)
def test_hopper_splits_f32_into_bf16(assembled, case, schedule):
    ptx = assembled(case, "f32", "sm_90a", schedule)
    # A slot is given back to TMA only behind a fence that follows its loads.
    afterwards = re.findall(r"ldmatrix.*?(fence\.proxy\.async|mbarrier\.arrive)", ptx, re.DOTALL)
    assert set(afterwards) == {"fence.proxy.async"}
    shapes = instructions(ptx, r"wgmma\.mma_async")
    assert shapes
    assert all(shape.endswith("k16.f32.bf16.bf16") for shape in shapes)


@pytest.mark.parametrize(("case", "arch"), [("gelu", "sm_90"), ("computed-operand", "sm_90a")])
def test_f32_is_never_rounded_unless_asked(case, arch, tmp_path):
    assert "mma." not in emit(CASES[case].save("f32", tmp_path), "ptx", f"--arch={arch}")


def test_every_kernel_waits_before_it_reads(assembled):
    for kernel in assembled("conv-grouped", "f16", "sm_90").split(".entry")[1:]:
        before, wait, after = kernel.partition("griddepcontrol.wait")
        assert wait
        assert ".global" not in before.partition("{")[2]
        # ptxas may move these ahead of the wait.
        assert "ld.global.nc" not in after
