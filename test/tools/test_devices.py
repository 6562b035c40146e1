"""Devices as the command and the Python package show them."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import tenweld

ENCODER = Path(__file__).parents[2] / "examples" / "encoder.onnx"
SPIRV_MAGIC = (0x07230203).to_bytes(4, "little")


def command(*arguments, status=0, **options):
    """Returns what it prints on success, and its error otherwise."""
    result = subprocess.run(["tenweld", *arguments], capture_output=True, **options)
    assert result.returncode == status, result.stderr
    return (result.stderr if status else result.stdout).decode("latin-1")


@pytest.fixture
def no_gpus(tmp_path):
    """An environment in which neither API finds a device."""
    (tmp_path / "vendors").mkdir()
    return {**os.environ, "OCL_ICD_VENDORS": str(tmp_path / "vendors"), "CUDA_VISIBLE_DEVICES": ""}


def test_info_is_the_same_from_the_command_and_from_python():
    machine, text = tenweld.info(), command("info")
    assert "sse4.2" in machine.cpu.features
    assert 1 <= machine.cpu.cores <= len(os.sched_getaffinity(0))
    assert text.startswith(f"cpu: {machine.cpu.arch}\n")
    for gpu in machine.gpus:
        assert f"\n{gpu.device}: {gpu.name}\n" in text
        assert gpu.max_allocation_bytes <= gpu.memory_bytes
    present = {gpu.device.partition(":")[0] for gpu in machine.gpus}
    assert {missing.api for missing in machine.missing} == {"cuda", "opencl"} - present


@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_a_missing_gpu_is_explained_and_never_replaced(api, embedding, no_gpus):
    entry = rf"{api}: not available\n  reason +(no (driver|device|ICD).*)\n  fix +\w+"
    reason = re.search(entry, command("info", env=no_gpus))[1]
    assert reason in command("check", embedding, "--device", api, status=1, env=no_gpus)


def test_auto_needs_no_gpu(embedding, no_gpus):
    assert "agrees" in command("check", embedding, "--device=auto", env=no_gpus)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("--emit ptx", r"\.target sm_80.*\.entry"),
        ("--emit ptx --device cuda --arch sm_90", r"\.target sm_90"),
        ("--emit spirv", "^" + re.escape(SPIRV_MAGIC.decode("latin-1"))),
        ("--emit opencl-c --device opencl", r"kernel .*void"),
        ("--emit llvm --device cuda", r"define .*ptx_kernel"),
        ("--emit kernels --device opencl", r"#tw\.gpu_"),
    ],
)
def test_compile_needs_no_driver(options, pattern, embedding, no_gpus):
    text = command("compile", embedding, *options.split(), "-o", "-", env=no_gpus)
    assert re.search(pattern, text, re.DOTALL)


@pytest.mark.parametrize(("language", "entry"), [("ptx", r"\.entry "), ("opencl-c", "__kernel ")])
def test_one_module_has_every_kernel(language, entry, no_gpus):
    def emitted(*options):
        return command("compile", ENCODER, *options, "-o", "-", env=no_gpus)

    api = "cuda" if language == "ptx" else "opencl"
    kernels = emitted("--emit=kernels", f"--device={api}").count("tw.kernel @")
    # A kernel has a function for each of its variants and stages.
    numbers = re.findall(entry + r"[^{]*?\bk(\d+)_", emitted(f"--emit={language}"))
    assert len(set(numbers)) == kernels > 1


def test_compile_refuses_the_language_of_another_device(embedding):
    error = command("compile", embedding, "--emit=ptx", "--device=opencl", "-o", "-", status=2)
    assert "opencl" in error


def test_a_run_says_where_it_was_finished(embedding, device):
    model = device.compile(embedding)
    model.run({"ids": [[1]], "scale": [1] * 8})
    assert model.device == device.name
    assert tenweld.last_run() == tenweld.LastRun(device.name, fallback=None)


def test_bench_shows_ceilings_only_for_the_cpu(embedding, device):
    text = command("bench", embedding, *device.options, "--seconds=0.01")
    assert f"device     {device.name}\n" in text
    assert ("ceiling" in text) == device.is_cpu
    assert re.search(r"\d% .*embeddings/Gather", text)
