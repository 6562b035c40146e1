"""The inline math library, against NumPy's 80-bit functions and mpmath."""

import math
import os
import re

import mpmath
import numpy as np
import pytest

from commands import emit

MAX_ULP = 4
SAMPLES = 100_003  # Odd, so that every vector width leaves a tail.
MPMATH_SAMPLES = 5_003

DTYPES = {"f32": np.float32, "f64": np.float64}
# x86-64-v2 has no fused multiply-add.
every_arch = pytest.mark.cpu_archs("x86-64-v2")
every_type = pytest.mark.parametrize("name", DTYPES)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erf(x):
    def one(value):
        if value == 0 or np.isnan(value):
            return value
        return np.longdouble(str(mpmath.erf(min(max(float(value), -10), 10))))

    with mpmath.workdps(25):
        return np.array([one(value) for value in x], np.longdouble)


# Each function's reference, and the interval in which its results differ most.
UNARY = {
    "exp": (np.exp, (-760, 720)),
    "expm1": (np.expm1, (-40, 90)),
    "log": (np.log, (0.5, 2)),
    "log1p": (np.log1p, (-1, 2)),
    "atan": (np.arctan, (-3, 3)),
    "tanh": (np.tanh, (-20, 20)),
    "erf": (erf, (-6.5, 6.5)),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), (-760, 40)),
    "sin": (np.sin, (-(2**21), 2**21)),
    "cos": (np.cos, (-(2**21), 2**21)),
}


def write_graph(folder, function, name):
    operands = ["%x", "%y"][: 1 if function in UNARY else 2]
    tensor = f"{name}[n]"
    path = folder / f"{function}.mlir"
    path.write_text(f"""
        tw.graph({", ".join(f"{operand}: {tensor}" for operand in operands)}) {{
          %0 = tw.map {function} {", ".join(operands)} : {tensor}
          tw.output ["result"] %0 : {tensor}
        }}""")
    return path


def run(path, device, **inputs):
    return device.compile(path).run(inputs)["result"]


def special_values(dtype):
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    magnitudes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    magnitudes += [2, 2.5, 3, whole - 0.5, whole + 1, 2 * whole, info.max, np.inf, np.nan]
    return np.array(magnitudes + [-value for value in magnitudes], dtype)


def special_pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(special_values(dtype), special_values(dtype))]


def any_floats(rng, dtype, count):
    """Every bit pattern is as likely as any other, so all exponents occur."""
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def join(dtype, *parts):
    return np.concatenate([np.asarray(part).astype(dtype) for part in parts])


def ulp_errors(actual, exact):
    """In units of the last place of `exact`. A wrong NaN or sign is infinitely wrong."""
    info = np.finfo(actual.dtype)
    beyond = np.ldexp(exact.dtype.type(1), info.maxexp)
    target = np.clip(exact, -beyond, beyond)
    _, exponent = np.frexp(np.clip(np.abs(target), info.tiny, info.max))
    distance = np.abs(np.clip(actual.astype(exact.dtype), -beyond, beyond) - target)
    errors = np.ldexp(distance, info.nmant + 1 - exponent)
    errors[np.isnan(errors) | (np.signbit(actual) != np.signbit(exact))] = np.inf
    errors[((exact == 0) | np.isinf(exact)) & (actual != exact)] = np.inf
    errors[np.isnan(actual) & np.isnan(exact)] = 0
    return errors


def assert_within(limit, actual, exact, *inputs):
    errors = ulp_errors(actual, exact)
    worst = errors.argmax()
    assert errors[worst] <= limit, (
        f"{errors[worst]:.2f} ULP at {[x[worst] for x in inputs]}: "
        f"{actual[worst]!r}, not {exact[worst]!r}"
    )


@every_arch
@every_type
@pytest.mark.parametrize("function", UNARY)
def test_accuracy_over_the_whole_range(tmp_path, function, name, device):
    reference, (low, high) = UNARY[function]
    dtype = DTYPES[name]
    count = MPMATH_SAMPLES if reference is erf else SAMPLES
    rng = np.random.default_rng(1)
    x = join(
        dtype,
        special_values(dtype),
        any_floats(rng, dtype, count),
        rng.uniform(low, high, count),
        rng.normal(size=count) * 2 ** rng.uniform(-8, 6, count),
    )
    actual = run(write_graph(tmp_path, function, name), device, x=x)
    assert_within(MAX_ULP, actual, reference(x.astype(np.longdouble)), x)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("function", UNARY)
def test_accuracy_at_evenly_spaced_floats(tmp_path, function, device):
    """Every 2039th f32. TENWELD_FLOAT_STEP=1 takes them all, in some minutes for each function."""
    step = int(os.environ.get("TENWELD_FLOAT_STEP", "2039"))
    reference = np.vectorize(math.erf) if function == "erf" else UNARY[function][0]
    model = device.compile(write_graph(tmp_path, function, "f32"))
    for first in range(0, 2**32, step << 22):
        x = np.arange(first, min(first + (step << 22), 2**32), step, np.uint32).view(np.float32)
        assert_within(MAX_ULP, model.run({"x": x})["result"], reference(x.astype(np.float64)), x)


@pytest.mark.opencl_sample(2)
@every_arch
@every_type
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        ("exp", [0, -np.inf], [1, 0]),
        ("tanh", [-np.inf, 30], [-1, 1]),
        ("erf", [-np.inf, 7], [-1, 1]),
        ("sigmoid", [-np.inf, 0, 50], [0, 0.5, 1]),
        ("cos", [0], [1]),
    ],
)
def test_exact_values(tmp_path, function, x, expected, name, device):
    actual = run(write_graph(tmp_path, function, name), device, x=np.array(x, DTYPES[name]))
    assert actual.tolist() == expected


@every_arch
@every_type
@pytest.mark.parametrize("function", ["sin", "cos"])
def test_angles_near_multiples_of_a_right_angle(tmp_path, function, name, device):
    right_angle = np.arccos(np.longdouble(0))
    # The f32 and the f64 that come nearest of all to a multiple.
    nearest = [np.ldexp(16367173.0, 72), np.ldexp(6381956970095103.0, 797)]
    x = join(DTYPES[name], np.arange(2**20) * right_angle, nearest)
    actual = run(write_graph(tmp_path, function, name), device, x=x)
    assert_within(MAX_ULP, actual, UNARY[function][0](x.astype(np.longdouble)), x)


@every_arch
@every_type
def test_pow(tmp_path, name, device):
    dtype = DTYPES[name]
    info = np.finfo(dtype)
    rng = np.random.default_rng(2)
    bases = join(
        dtype,
        np.abs(any_floats(rng, dtype, SAMPLES)),
        rng.uniform(0.5, 2, SAMPLES),
        1 + rng.normal(size=SAMPLES) * 2 ** rng.uniform(-info.nmant, -3, SAMPLES),
    )
    # These spread the results over all exponents, and a little beyond.
    powers = rng.uniform(-1.1, 1.1, len(bases)) * info.maxexp / np.log2(bases)
    special_x, special_y = special_pairs(dtype)
    x = join(dtype, special_x, bases, rng.uniform(-10, 0, SAMPLES))
    y = join(dtype, special_y, powers, rng.integers(-40, 40, SAMPLES))
    actual = run(write_graph(tmp_path, "pow", name), device, x=x, y=y)
    assert_within(MAX_ULP, actual, np.power(x.astype(np.longdouble), y.astype(np.longdouble)), x, y)


@every_arch
@every_type
def test_remainder_is_exact(tmp_path, name, device):
    dtype = DTYPES[name]
    rng = np.random.default_rng(3)
    x, y = (
        join(
            dtype,
            special,
            any_floats(rng, dtype, SAMPLES // 10),
            rng.integers(-50, 50, SAMPLES // 10),
            rng.normal(size=SAMPLES // 10) * np.finfo(dtype).tiny,
        )
        for special in special_pairs(dtype)
    )
    actual = run(write_graph(tmp_path, "rem", name), device, x=x, y=y)
    assert_within(0, actual, np.fmod(x, y).astype(np.longdouble), x, y)


@every_arch
@every_type
def test_the_exponential_of_attention(tmp_path, name, device):
    scores, column, square = f"{name}[n, 2]", f"{name}[n, 1]", f"{name}[2, 2]"
    path = tmp_path / "attention.mlir"
    path.write_text(f"""
        tw.graph(%q: {scores}, %k: {square}, %v: {square}) {{
          %0 = tw.matmul %q, %k : {scores}, {square} -> {scores}
          %1 = tw.reduce max %0 over [1] : {scores} -> {column}
          %2 = tw.map sub %0, %1 : {scores}, {column} -> {scores}
          %3 = tw.map exp %2 : {scores}
          %4 = tw.reduce add %3 over [1] : {scores} -> {column}
          %5 = tw.map div %3, %4 : {scores}, {column} -> {scores}
          %6 = tw.matmul %5, %v : {scores}, {square} -> {scores}
          tw.output ["result"] %6 : {scores}
        }}""")
    assert "attention<" in emit(path, "kernels", "--arch=x86-64-v2")

    # Beside a score of 0, these weights vanish in the sum, so nothing else rounds them.
    dtype = DTYPES[name]
    info = np.finfo(dtype)
    # On tensor cores, the low part of a smaller weight is denormal.
    smallest = info.tiny * (16 if device.label == "cuda" else 1)
    x = np.linspace(np.log(smallest) + 0.01, np.log(info.eps) - 2, SAMPLES, dtype=dtype)
    x = join(dtype, x, [info.min])
    identity = np.eye(2, dtype=dtype)
    weights = run(path, device, q=np.stack([x, np.zeros_like(x)], 1), k=identity, v=identity)
    assert (weights[:, 1] == 1).all()
    assert_within(MAX_ULP, weights[:, 0], np.exp(x.astype(np.longdouble)), x)


@every_type
@pytest.mark.parametrize("function", [*UNARY, "pow", "rem"])
def test_nothing_is_called(tmp_path, function, name):
    assembly = emit(write_graph(tmp_path, function, name), "asm", "--arch=x86-64-v2")
    assert re.search(r"^\s+mulp[sd]\s", assembly, re.MULTILINE)
    assert not re.search(r"^\s+call|@PLT", assembly, re.MULTILINE)
