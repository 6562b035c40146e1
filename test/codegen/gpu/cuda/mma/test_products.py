"""Products on the tensor cores against f64, at sizes below one block and beyond one wave."""

import shutil
import subprocess

import numpy as np
import pytest
from mma_cases import CASES, SCHEDULES, SPLIT_SCHEDULES, TYPES, rescheduled

import tenweld

pytestmark = pytest.mark.devices("cuda")


def to_tf32(array):
    return ((array.view(np.uint32) + 0x1000) & ~np.uint32(0x1FFF)).view(np.float32)


def in_f64(case, tensors):
    return case.formula(**{name: value.astype(np.float64) for name, value in tensors.items()})


def check(model, case, kind):
    """The error may be twice that of exact sums of such operands, rounded to the result's type."""
    # Workspaces only grow, so the largest call goes first and poisons all that the others use.
    for sizes in sorted(case.sizes, key=np.prod, reverse=True):
        inputs = case.make_inputs(kind, sizes)
        model.run({name: np.full_like(value, np.nan) for name, value in inputs.items()})
        outputs = model.run(inputs)

        tensors = inputs | case.make_weights(kind)
        expected = in_f64(case, tensors)
        best = expected
        if kind == "tf32":
            best = in_f64(case, {name: to_tf32(value) for name, value in tensors.items()})
        for name, wanted in expected.items():
            least = best[name].astype(TYPES[kind][0]).astype(np.float64) - wanted
            error = outputs[name].astype(np.float64) - wanted
            assert np.linalg.norm(error) <= 2 * np.linalg.norm(least), (name, sizes)
            assert np.abs(error).max(initial=0) <= 4 * np.abs(least).max(initial=0), (name, sizes)
        for _ in range(2):
            again = model.run(inputs)
            assert all(again[name].tobytes() == outputs[name].tobytes() for name in outputs), sizes


def require_hopper(device):
    (gpu,) = [each for each in tenweld.info().gpus if each.device == device.name]
    if gpu.arch != "sm_90":
        pytest.skip(f"needs sm_90, and the GPU is {gpu.arch}")


@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("kind", ["f16", "bf16", "tf32"])
@pytest.mark.parametrize("case", CASES)
def test_tensor_cores_agree_with_f64(case, kind, arch, device, tmp_path):
    path = CASES[case].save(kind, tmp_path)
    model = tenweld.compile(path, device.name, arch=arch, precision=TYPES[kind][2])
    check(model, CASES[case], kind)


@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("name", ["mk-kn", "km-nk", "merged", "batches", "conv-3x3"])
def test_f64_on_tensor_cores_keeps_its_precision(name, arch, device, tmp_path):
    case = CASES[name]
    model = tenweld.compile(case.save("f64", tmp_path), device.name, arch=arch)
    for sizes in case.sizes:
        inputs = case.make_inputs("f64", sizes)
        outputs = model.run(inputs)
        for key, wanted in in_f64(case, inputs | case.make_weights("f64")).items():
            assert np.linalg.norm(outputs[key] - wanted) <= 1e-14 * np.linalg.norm(wanted), sizes


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("mk-kn", "f16"),
        ("km-nk", "bf16"),
        ("mk-nk", "tf32"),
        ("merged", "f16"),
        ("conv-twice", "f16"),
    ],
)
def test_tensor_cores_take_any_schedule(case, kind, schedule, device, tmp_path):
    require_hopper(device)
    path = rescheduled(CASES[case].save(kind, tmp_path), kind, SCHEDULES[schedule])
    check(tenweld.compile(path, device.name), CASES[case], kind)


@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("bits", [0x7FC00000, 0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], ids=hex)
def test_tf32_keeps_every_nan(bits, arch, device, tmp_path):
    case = CASES["mk-nk"]
    model = tenweld.compile(case.save("tf32", tmp_path), device.name, arch=arch, precision="tf32")
    inputs = {name: np.ones((3, 8), np.float32) for name in "ab"}
    inputs["a"].view(np.uint32)[1, 5] = bits
    np.testing.assert_array_equal(model.run(inputs)["y"], [[8] * 3, [np.nan] * 3, [8] * 3])


SANITIZED = [
    ("gelu", "f16", "split", ["m=70"]),
    ("merged", "f16", "192", ["m=4100"]),
    ("mk-kn", "f16", "widest", ["m=300", "k=328", "n=264"]),
    ("conv-twice", "f16", "tallest", ["b=2", "x=9", "y=11"]),
    ("gelu", "f16", "mma-split", ["m=70"]),
    ("km-nk", "f16", "mma-large", ["m=131", "k=203", "n=77"]),
    ("conv-stem", "f16", "mma-large", ["b=2", "x=9", "y=11"]),
    ("merged", "bf16", "mma-large", ["m=131"]),
    ("km-nk", "f64", "mma-split", ["m=131", "k=520", "n=77"]),
    ("merged", "f32", "split", ["m=70"]),
    ("mk-kn", "f32", "square", ["m=300", "k=328", "n=264"]),
    ("prepacked", "f32", "square", ["m=70"]),
    ("conv-twice", "f32", "96", ["b=2", "x=9", "y=11"]),
]
# Each tool, and what it prints of a sound run.
SANITIZERS = {"memcheck": "ERROR SUMMARY: 0 errors", "racecheck": "RACECHECK SUMMARY: 0 hazards"}


def run_sanitized(tool, path, inputs, device):
    options = [*device.options, f"--output-dir={path.parent}"]
    for name, value in inputs.items():
        np.save(path.parent / f"{name}.npy", value)
        options.append(f"--input={name}={path.parent / name}.npy")
    command = ["compute-sanitizer", f"--tool={tool}", "--print-limit=3", "tenweld", "run", path]
    result = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert SANITIZERS[tool] in result.stdout, result.stdout


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(("case", "kind", "schedule", "sizes"), SANITIZED)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_sanitizer_passes_tensor_cores(tool, case, kind, schedule, sizes, device, tmp_path):
    require_hopper(device)
    path = rescheduled(
        CASES[case].save(kind, tmp_path), kind, (SCHEDULES | SPLIT_SCHEDULES)[schedule]
    )
    known = {name: int(size) for name, size in (each.split("=") for each in sizes)}
    inputs = CASES[case].make_inputs(kind, [known[n] for n in sorted(known)])
    run_sanitized(tool, path, inputs, device)
