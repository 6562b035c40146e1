"""Attention's PTX holds the intended instructions, and ptxas keeps it fast. No GPU is needed."""

import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from flash_cases import Case

from commands import emit
from installed import require

TINY_BERT = Path(__file__).parents[4] / "models" / "Inputs" / "tiny-bert.onnx"
TMA, ASYNC_COPY = "cp.async.bulk.tensor", "cp.async.cg.shared.global"


@pytest.fixture
def kernels(tmp_path):
    def kernels_of(model, arch, precision=None, **dims):
        """Each kernel of attention, once ptxas has accepted it."""
        if isinstance(model, Case):
            onnx.save(model.model(), tmp_path / "model.onnx")
            model, precision = tmp_path / "model.onnx", model.precision
        options = [f"--dim={name}={size}" for name, size in dims.items()]
        ptx = emit(model, "ptx", f"--arch={arch}", f"--precision={precision or 'f32'}", *options)
        found = dict(re.findall(r"\.entry (k\d+_attention\w*)\((.*?)\n}", ptx, re.DOTALL))

        require(shutil.which("ptxas"), "ptxas")
        (tmp_path / "image.ptx").write_text(ptx)
        ptxas = ["ptxas", f"--gpu-name={arch}", "--verbose", f"--entry={','.join(found)}"]
        report = subprocess.check_output(
            [*ptxas, "image.ptx"], cwd=tmp_path, stderr=subprocess.STDOUT, text=True
        )
        assert report.count(" 0 bytes stack frame, 0 bytes spill stores") == len(found), report
        assert not re.search("serialized|Performance Loss|warning|ignored|injected", report), report
        return list(found.values())

    return kernels_of


def products(kernel):
    return set(re.findall(r"\b(?:wg)?mma\S*\.(m\d+n\d+k\d+)\S*\.f32\.(\w+16|tf32)", kernel))


@pytest.mark.parametrize(
    ("case", "shapes"),
    [
        (Case("causal", 128), ["m64n128k16"]),
        (Case("padded-causal", 128, dtype="bf16"), ["m64n128k16"]),
        (Case("stored", 80, group=4), ["m64n128k16", "m64n80k16"]),
        (Case("window", 256), ["m64n48k16", "m64n256k16"]),
    ],
    ids=str,
)
def test_hopper_has_wgmma_fed_by_tma(kernels, case, shapes):
    kernel = kernels(case, "sm_90a", n=4096)[-1]
    assert products(kernel) == {(shape, case.dtype) for shape in shapes}
    for instruction in [TMA, "mbarrier.try_wait", "setmaxnreg", "wait_group.sync.aligned 1"]:
        assert instruction in kernel
    assert set(re.findall(r"st\.global\S*", kernel)) == {"st.global.v4.b32"}
    # The scores never leave the registers. Only a task's four numbers pass between the warps.
    assert len(re.findall(r"ld\.shared", kernel)) <= 4


@pytest.mark.parametrize(
    ("case", "product"),
    [
        (Case("padded-causal", 64), ("m16n8k16", "f16")),
        (Case("causal", 128, dtype="bf16"), ("m16n8k16", "bf16")),
        (Case("plain", 256), ("m16n8k16", "f16")),
        (Case("causal", 64, dtype="f32", precision="tf32"), ("m16n8k8", "tf32")),
    ],
    ids=str,
)
def test_ampere_has_mma_fed_by_async_copies(kernels, case, product):
    kernel = kernels(case, "sm_80", n=4096)[-1]
    assert products(kernel) == {product}
    assert ASYNC_COPY in kernel
    assert "ldmatrix" in kernel
    assert "st.shared" not in kernel


@pytest.mark.parametrize(("length", "threads"), [(512, 160), (4096, 512)])
def test_small_heads_have_one_warpgroup_or_three(kernels, length, threads):
    (kernel,) = kernels(Case("plain"), "sm_90a", n=length, m=length)
    assert products(kernel) == {("m64n128k16", "f16"), ("m64n64k16", "f16")}
    assert f".reqntid {threads}" in kernel


def test_operands_that_tma_cannot_address_have_mma(kernels):
    (kernel,) = kernels(Case("causal", 20, 36), "sm_90a", n=4096)
    assert products(kernel) == {("m16n8k16", "f16")}


def test_a_decoder_has_split_keys_for_its_steps(kernels):
    step, join, prompt = kernels(Case("causal", 128, group=4), "sm_90a")
    assert products(step) == {("m16n8k16", "f16")}
    assert not products(join)
    assert "atom" not in step + join
    assert products(prompt) == {("m64n128k16", "f16")}


def test_loop_over_one_block_of_keys_does_not_count_through_zero(kernels):
    """LLVM would end it by an unsigned comparison that wraps, which ptxas 13.0 gets wrong."""
    (kernel,) = kernels(Case("padded", has_transposed_keys=True), "sm_80", b=2, n=1, m=31)
    assert not re.search(rf"setp\.\w+\.u32 .*, {2**31 - 2};", kernel)


def test_bert_as_exported_has_wgmma(kernels):
    kernel, *_ = kernels(TINY_BERT, "sm_90a", "f16")
    assert TMA in kernel
    assert products(kernel) == {("m64n128k16", "f16"), ("m64n16k16", "f16")}


def test_a_stored_mask_is_mapped_only_for_many_keys(kernels):
    few, mapping, many = kernels(Case("packed-causal"), "sm_90a", n=4096)
    assert products(few) == products(many) == {("m64n128k16", "f16"), ("m64n64k16", "f16")}
    assert not products(mapping)


@pytest.mark.parametrize(
    ("arch", "used"), [("sm_80", set()), ("sm_90a", {("m16n8k16", "bf16"), ("m16n8k8", "tf32")})]
)
def test_f32_is_split_on_hopper_alone(kernels, arch, used):
    (kernel,) = kernels(Case("plain", dtype="f32"), arch, n=4096)
    assert products(kernel) == used
