"""Attention on tensor cores, on a GPU: through `mma.sync`, and `wgmma` where the GPU has it."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from flash_cases import CASES, TYPES, Case

import tenweld

pytestmark = [pytest.mark.devices("cuda"), pytest.mark.parametrize("arch", ["sm_80", "native"])]

# Sequences, queries and keys: below a tile, around the edges of blocks, and few queries with
# keys enough to be split.
SIZES = [
    (1, 1, 1),
    (2, 7, 5),
    (3, 1, 701),
    (1, 3, 4100),
    (2, 33, 129),
    (1, 128, 256),
    (3, 131, 63),
    (4, 401, 402),
]


def compiled(case, device, arch, **dims):
    return tenweld.compile(case.model(), device.name, dims, case.precision, arch)


def run_poisoned(model, inputs):
    """The first run leaves NaN wherever the second would fail to write."""
    model.run(inputs | {"v": np.full_like(inputs["v"], np.nan)})
    return model.run(inputs)["y"]


def error_of(result, exact):
    return np.linalg.norm(result.astype(np.float64) - exact)


def check(case, model, inputs):
    """A flawless FlashAttention rounds its operands, its weights and its result, and no more."""
    result, exact = run_poisoned(model, inputs), case.result(inputs)
    flawless = case.result(inputs, case.rounded).astype(result.dtype)
    sizes = {name: value.shape for name, value in inputs.items()}
    assert error_of(result, exact) <= 2 * error_of(flawless, exact), sizes
    assert model.run(inputs)["y"].tobytes() == result.tobytes(), sizes


@pytest.mark.parametrize("case", CASES, ids=str)
def test_is_as_accurate_as_flash_attention_can_be(device, arch, case):
    model = compiled(case, device, arch)
    for sizes in SIZES:
        check(case, model, case.inputs(*sizes))
    assert model.compilations == 1


@pytest.mark.parametrize("sizes", [(2, 1, 1024), (1, 128, 128), (40, 256, 256), (2, 77, 130)])
@pytest.mark.parametrize("case", [Case("stored-causal"), Case("padded", 128)], ids=str)
def test_fixed_sizes(device, arch, case, sizes):
    model = compiled(case, device, arch, **dict(zip("bnm", sizes, strict=True)))
    check(case, model, case.inputs(*sizes))


@pytest.mark.parametrize("sizes", [(2, 1, 31), (2, 3, 33), (1, 70, 50), (1, 70, 65)])
@pytest.mark.parametrize(
    "case",
    [Case("stored"), Case("padded", has_transposed_keys=True), Case("gated", 20, 36)],
    ids=str,
)
def test_one_or_two_fixed_blocks_of_keys(device, arch, case, sizes):
    model = compiled(case, device, arch, **dict(zip("bnm", sizes, strict=True)))
    check(case, model, case.inputs(*sizes))


@pytest.mark.parametrize("form", ["plain", "padded"])
def test_long_sequences_of_small_heads(device, arch, form):
    case = Case(form, 32, heads=1)
    check(case, compiled(case, device, arch, n=2050, m=2050), case.inputs(2, 2050, 2050))


@pytest.mark.parametrize("depth", [16, 72])
@pytest.mark.parametrize("form", ["plain", "causal", "padded-causal"])
def test_groups_that_take_many_tasks(device, arch, form, depth):
    case = Case(form, depth, 8)
    model = compiled(case, device, arch)
    for sizes in [(60, 260, 260), (170, 260, 130), (110, 500, 70)]:
        check(case, model, case.inputs(*sizes))


@pytest.mark.parametrize("queries", [0, 1, 200])
def test_no_keys_give_zeros(device, arch, queries):
    model = compiled(Case("plain"), device, arch)
    run_poisoned(model, Case("plain").inputs(2, queries, 9))
    result = model.run(Case("plain").inputs(2, queries, 0))["y"]
    np.testing.assert_array_equal(result, np.zeros((2, 2, queries, 64)))


@pytest.mark.parametrize("queries", [2, 100])
@pytest.mark.parametrize("form", ["causal", "padded-causal"])
def test_hidden_blocks_are_not_read(device, arch, form, queries):
    """A NaN that is multiplied by a weight of zero would show."""
    case = Case(form)
    inputs = case.inputs(1, queries, 255)
    expected = case.result(inputs)
    inputs["v"][:, :, 128:] = np.nan
    np.testing.assert_allclose(compiled(case, device, arch).run(inputs)["y"], expected, atol=4e-3)


@pytest.mark.parametrize("form", ["padded", "packed-causal", "stored"])
def test_blocks_that_a_stored_mask_hides_are_not_read(device, arch, form):
    case = Case(form)
    inputs = case.inputs(1, 256, 600)
    if form == "padded":
        inputs["is_token"][..., 256:] = False
    if form == "stored":
        inputs["bias"][:, 256:] = -np.inf
    expected = case.result(inputs)
    inputs["v"][:, :, 256:] = np.nan
    np.testing.assert_allclose(compiled(case, device, arch).run(inputs)["y"], expected, atol=4e-3)


@pytest.mark.parametrize("queries", [3, 150])
def test_nan_and_infinity_stay_in_their_rows(device, arch, queries):
    case = Case("plain")
    inputs = case.inputs(1, queries, 600)
    expected = case.result(inputs)
    inputs["q"][0, 0, 1, 5], inputs["q"][0, 1, 2, 0] = np.nan, np.inf
    expected[0, 0, 1] = expected[0, 1, 2] = np.nan
    np.testing.assert_allclose(compiled(case, device, arch).run(inputs)["y"], expected, atol=1e-3)


@pytest.mark.parametrize("queries", [3, 150])
def test_huge_scores_pick_one_value(device, arch, queries):
    case = Case("plain", dtype="bf16")
    inputs = case.inputs(1, queries, 600)
    inputs["q"][:, :, :] = inputs["k"][:, :, 300:301] * TYPES["bf16"](2.0**50)
    result = compiled(case, device, arch).run(inputs)["y"]
    assert (result == inputs["v"][:, :, 300:301]).all()


@pytest.mark.parametrize("case", [Case("causal", 80), Case("plain", 128, dtype="bf16")], ids=str)
def test_is_as_accurate_as_pytorch(device, arch, case):
    torch = pytest.importorskip("torch")
    model = compiled(case, device, arch)
    dtype = {"f16": torch.float16, "bf16": torch.bfloat16}[case.dtype]
    for sizes in SIZES:
        inputs = case.inputs(*sizes)
        tensors = [torch.from_numpy(inputs[x].astype(np.float32)).to("cuda", dtype) for x in "qkv"]
        peer = torch.nn.functional.scaled_dot_product_attention(
            *tensors, is_causal=case.form == "causal", scale=0.125
        )
        exact = case.result(inputs)
        allowed = 2 * error_of(peer.float().cpu().numpy(), exact)
        assert error_of(run_poisoned(model, inputs), exact) <= allowed, sizes


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    ("case", "queries"),
    [
        (Case("padded-causal", 40), 135),
        (Case("causal", 80), 135),
        (Case("packed-causal", dtype="f32"), 135),
        (Case("stored", group=2), 1),
        (Case("stored", 5, 19, "f32", "tf32"), 70),
    ],
    ids=str,
)
def test_sanitizer_is_clean(device, arch, tool, case, queries, tmp_path):
    onnx.save(case.model(), tmp_path / "model.onnx")
    command = [
        *("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--print-limit=3"),
        *("tenweld", "run", tmp_path / "model.onnx", f"--output-dir={tmp_path}"),
        *(f"--device={device.name}", f"--arch={arch}", f"--precision={case.precision or 'f32'}"),
    ]
    for name, value in case.inputs(2, queries, 391).items():
        np.save(tmp_path / f"{name}.npy", value)
        command.append(f"--input={name}={tmp_path / name}.npy")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ERROR SUMMARY: 0 errors" in result.stdout or "SUMMARY: 0 hazards" in result.stdout
