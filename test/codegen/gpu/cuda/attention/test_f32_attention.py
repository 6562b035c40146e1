"""f32 attention on tensor cores is as accurate as the plain kernel, on hostile data too."""

import numpy as np
import pytest
from flash_cases import Case
from test_flash import SIZES, error_of, run_poisoned

pytestmark = pytest.mark.devices("cuda")


@pytest.fixture
def both(device, monkeypatch):
    """Compiles a case as it is by default, and without tensor cores."""

    def compile_both(case):
        split = device.compile(case.model())
        monkeypatch.setenv("TENWELD_DISABLE", "tensor-cores")
        return split, device.compile(case.model())

    return compile_both


@pytest.mark.parametrize(
    "case",
    [
        *(Case(form, dtype="f32") for form in ["plain", "packed-causal", "stored", "gated"]),
        Case("causal", 128, dtype="f32", group=2),
        Case("padded", 21, 13, "f32"),
    ],
    ids=str,
)
def test_error_is_at_most_twice_the_plain_one(both, case):
    split, plain = both(case)
    for sizes in SIZES[1:]:
        inputs = case.inputs(*sizes)
        result, exact = run_poisoned(split, inputs), case.result(inputs)
        # A query that sees one key gets its value exactly from the plain kernel.
        allowed = 2 * max(error_of(plain.run(inputs)["y"], exact), 2.0**-24 * np.linalg.norm(exact))
        assert error_of(result, exact) <= allowed, sizes
        assert split.run(inputs)["y"].tobytes() == result.tobytes(), sizes


def spread(x):
    return np.ldexp(x, np.arange(x.shape[-1]) * 3 - 100)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda q, k, v: (spread(q), k / spread(np.ones(64)), v), id="exponents"),
        pytest.param(lambda q, k, v: (q, k, v * 2.0**-126), id="denormals"),
        pytest.param(lambda q, k, v: (np.abs(q), np.abs(k), np.abs(v) + 9), id="one-sign"),
        pytest.param(lambda q, k, v: (q, k + 100, v), id="cancellation"),
    ],
)
def test_hostile_data(both, change):
    case = Case("plain", dtype="f32")
    split, plain = both(case)
    changed = change(*case.inputs(2, 150, 600).values())
    inputs = {name: value.astype(np.float32) for name, value in zip("qkv", changed, strict=True)}
    exact = case.result(inputs)
    assert error_of(split.run(inputs)["y"], exact) <= 2 * error_of(plain.run(inputs)["y"], exact)


def test_infinities_come_out_as_in_the_plain_kernel(both):
    case = Case("plain", dtype="f32")
    split, plain = both(case)
    inputs = case.inputs(1, 150, 200)
    inputs["v"][0, 0, 7, :3] = np.inf, -np.inf, np.nan
    inputs["q"][0, 1, :, 1:3] = 5000.3, 0
    inputs["k"][0, 1, :, 1] = 0
    inputs["k"][0, 1, 9, 1] = -np.inf
    inputs["k"][0, 1, 10, 2] = np.finfo(np.float32).min
    np.testing.assert_allclose(split.run(inputs)["y"], plain.run(inputs)["y"], atol=1e-5)
