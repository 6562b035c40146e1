"""f32 products on Hopper's tensor cores are as accurate as the plain ones, on hostile data too."""

import numpy as np
import pytest
from mma_cases import CASES, SPLIT_SCHEDULES, rescheduled
from test_products import in_f64, require_hopper

import tenweld

pytestmark = pytest.mark.devices("cuda")

ROUNDING = 2.0**-24


@pytest.fixture
def both(device, tmp_path, monkeypatch):
    """Compiles a case as it is by default, and without tensor cores."""
    require_hopper(device)

    def compile_both(case, schedule=None, **options):
        path = CASES[case].save("f32", tmp_path)
        edited = rescheduled(path, "f32", SPLIT_SCHEDULES[schedule]) if schedule else path
        split = tenweld.compile(edited, device.name, **options)
        with monkeypatch.context() as changed:
            changed.setenv("TENWELD_DISABLE", "tensor-cores")
            return split, tenweld.compile(path, device.name, **options)

    return compile_both


def check(split, plain, case):
    # Workspaces only grow, so the largest call goes first and poisons all that the others use.
    for sizes in sorted(case.sizes, key=np.prod, reverse=True):
        inputs = case.make_inputs("f32", sizes)
        poisoned = split.run({name: np.full_like(value, np.nan) for name, value in inputs.items()})
        outputs, again, baseline = split.run(inputs), split.run(inputs), plain.run(inputs)
        for name, wanted in in_f64(case, inputs | case.make_weights("f32")).items():
            error, allowed = outputs[name] - wanted, 2 * (baseline[name] - wanted)
            assert np.linalg.norm(error) <= np.linalg.norm(allowed), (name, sizes)
            assert again[name].tobytes() == outputs[name].tobytes(), (name, sizes)
            assert np.isnan(poisoned[name]).all() or 0 in sizes, (name, sizes)


@pytest.mark.parametrize("case", CASES)
def test_split_products_are_as_accurate_as_plain_ones(case, both):
    check(*both(case), CASES[case])


@pytest.mark.parametrize("schedule", SPLIT_SCHEDULES)
@pytest.mark.parametrize("case", ["mk-kn", "mk-nk", "merged", "conv-twice", "prepacked"])
def test_split_products_take_any_schedule(case, schedule, both):
    check(*both(case, schedule), CASES[case])


@pytest.mark.parametrize("sizes", [(768, 4096, 3072), (3072, 6304, 768)], ids=str)
def test_busy_gpu_gives_the_same_bits(sizes, both):
    """A slot that TMA refills too early shows only now and then, in large products."""
    model, inputs = both("mk-kn")[0], CASES["mk-kn"].make_inputs("f32", sizes)
    first = model.run(inputs)["y"]
    assert all(np.array_equal(model.run(inputs)["y"], first) for _ in range(50))


def hostile(name, m, k, n):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))
    one_hot = np.arange(k)[:, None] == np.arange(n) % k
    mirrored = np.concatenate([a[:, : k // 2], -a[:, : k // 2] * (1 + 1e-6)], 1)
    pair = {
        "positive": (abs(a), abs(b)),
        "equal": (a[:, :1] + 0 * a, b[:1] + 0 * b),
        "one-term": (a, b * one_hot),
        "wide": [x * 2.0 ** rng.integers(-30, 30, x.shape) for x in (a, b)],
        "cancelling": (mirrored, np.tile(b[: k // 2], (2, 1))),
        "denormal-left": (a * 1e-41, b * 1e20),
        "denormal-right": (a * 1e20, b * 1e-41),
        "denormal-results": (a * 1e-21, b * 1e-21),
        "huge": (a * 1e33, b),
        "overflowing-when-scaled": (a * 2.0**40, b * 2.0**37),
        "permutation": (a * 2.0 ** rng.integers(-140, 120, a.shape), one_hot),
        "integers": (np.rint(a * 100), np.rint(b * 100)),
        "long-integers": (rng.integers(-(2**23), 2**23, a.shape), one_hot),
    }[name]
    return [np.asarray(x, np.float32) for x in pair]


def multiply(model, case, a, b):
    return model.run({"a": a, "b": np.ascontiguousarray(b.T) if case == "mk-nk" else b})["y"]


EXACT = ["permutation", "integers", "long-integers"]
INEXACT = ["positive", "equal", "one-term", "wide", "cancelling", "huge", "overflowing-when-scaled"]
INEXACT += ["denormal-left", "denormal-right", "denormal-results"]


@pytest.mark.parametrize("case", ["mk-kn", "mk-nk"])
@pytest.mark.parametrize("sizes", [(72, 40, 136), (136, 1032, 72), (1500, 264, 1600)], ids=str)
def test_hostile_data_at_most_doubles_the_error(case, sizes, both):
    models = both(case)
    for name in EXACT + INEXACT:
        a, b = hostile(name, *sizes)
        wanted = a.astype(np.float64) @ b
        size = np.maximum(abs(a.astype(np.float64)) @ abs(b), np.finfo(np.float32).tiny)
        split, plain = (abs(multiply(model, case, a, b) - wanted) / size for model in models)
        assert split.max() <= 2 * plain.max(), name
        assert np.linalg.norm(split) <= 2 * np.linalg.norm(plain), name
        assert name not in EXACT or split.max() == 0, name


@pytest.mark.parametrize("depth", [4, 16])
def test_short_depths_are_not_split(depth, both):
    """Even where the depth is symbolic. Their plain sums are rounded too little to be matched."""
    a, b = hostile("wide", 512, depth, 512)
    np.testing.assert_array_equal(*(multiply(model, "mk-kn", a, b) for model in both("mk-kn")))


@pytest.mark.parametrize("case", ["mk-kn", "mk-nk"])
def test_two_terms_are_within_two_last_places(case, both):
    """The worst case beside a plain sum, which rounds such a result little more than once."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((1024, 64)).astype(np.float32)
    b = np.zeros((64, 1024), np.float32)
    b[4], b[5] = rng.standard_normal((2, 1024)) * [[2.0**-10], [1]]
    error = abs(multiply(both(case)[0], case, a, b) - a.astype(np.float64) @ b)
    assert (error <= 4 * ROUNDING * (abs(a.astype(np.float64)) @ abs(b))).all()


@pytest.mark.parametrize("case", ["mk-kn", "mk-nk"])
@pytest.mark.parametrize("sizes", [(72, 1032, 136), (1500, 72, 1600)], ids=str)
def test_nan_and_infinity_come_out_as_in_a_plain_product(case, sizes, both):
    a, b = hostile("integers", *sizes)
    a[1, 3], a[2, 70], a[3, 5], b[9, 4], b[11, 7] = np.inf, -np.inf, np.nan, np.inf, np.nan
    a[4, [0, 40]] = np.inf, -np.inf
    a.view(np.uint32)[5, 8] = 0x7F800001
    a[6], a[7], b[3, :3], b[20, :2] = 0, 0, 0, (1, 2)
    a[7, 20] = np.finfo(np.float32).max
    split, plain = (multiply(model, case, a, b) for model in both(case))
    assert np.isposinf(plain).any() and np.isneginf(plain).any() and np.isnan(plain).any()
    np.testing.assert_array_equal(split, plain)


@pytest.mark.parametrize("name", ["wide", "denormal-right", "permutation", "special"])
def test_a_weight_is_split_at_compile_time_as_it_would_be_at_the_call(name, both):
    a, b = hostile(name.replace("special", "integers"), 136, 1032, 72)
    if name == "special":
        a[1, 3], a[2, 70], b[9, 4], b[11, 7], b[20, 8] = np.inf, np.nan, -np.inf, np.nan, 2.0**110
    ahead, _ = both("mk-kn", dims={"m": len(a)}, bind={"b": b})
    late, _ = both("mk-kn", dims={"m": len(a), "k": len(b), "n": b.shape[1]})
    np.testing.assert_array_equal(ahead.run({"a": a})["y"], multiply(late, "mk-kn", a, b))
