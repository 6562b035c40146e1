"""Functions of scalars. The expected values come from calling the same Python on each element."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import tenweld as tw

EXAMPLES = Path(__file__).resolve().parents[4] / "examples"


def collatz(n):
    steps = 0
    while n != 1:  # It would never end on the zeros beyond a tensor's last element.
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def euclid(a, b):
    while b:
        a, b = b, a % b
    return a, a > 1


def guarded_division(a, b):
    if b != 0 and a // b > 2:
        return a % b
    if not 0 < a < 20 or b == 3:
        a = -a
    else:
        return -1
    return max(a, b - 30, -25)


def jumps(a, b):
    total = 0
    for i in range(a):
        if i % 3 == 0:
            continue
        for j in range(i, b, -2):
            if j == 7:
                break
            if total > 150:
                return -total
            total += j
        else:
            total += 1
    return total


def unrolled(a, b):
    for at, limit in enumerate([5, 11, 23]):
        if a < limit:
            break
        b += at
    while True:
        b += 4
        if b > a:
            return b


def defined_in_loops(a, b):
    if a == 2:
        return 0
    twice, label = (lambda x: 2 * x), "a name"
    for i in range(a):
        if i * b > 20:
            found = twice(i)
            break
    else:
        found = -len(label)
    return 100 * i + found


def jumps_in_else(a, b):
    for candidate in range(a + 1, a + 20):
        for divisor in range(2, candidate):
            if candidate % divisor == 0:
                break
        else:
            break
    for _ in range(3):
        candidate += 100
        while b < 5:
            b += 2
            if b == 4:
                break
        else:
            if b % 3 == 0:
                continue
            break
        candidate += 1000
    return candidate


def reused_names(a, b):
    if a > 5:
        part = divmod(a, 3)
        b += part[0]
    if b > 5:
        part = np.float32(b)
        b += int(part / 2)
    return b


def widening(a, b):
    root, x = 1, float(a)
    for _ in range(20):
        root = (root + x / root) / 2
    return root + math.sqrt(b) + math.floor(root / 3)


def built_ins(a, b):
    scale = 1
    scaled, scale = (lambda x: x * scale), b + 2
    return min([a, b, 5]) + round(a / 7, 1) + math.log(scaled(a), scale)


A = np.arange(1, 38, dtype=np.int32)[:, None]
B = np.arange(11, dtype=np.int32)


def on(device, function):
    return tw.jit(tw.elementwise(function), device=device.name)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(
    "function",
    [
        euclid,
        guarded_division,
        jumps,
        jumps_in_else,
        unrolled,
        defined_in_loops,
        reused_names,
        widening,
        built_ins,
    ],
)
def test_control_flow(device, function):
    expected = np.vectorize(lambda a, b: function(int(a), int(b)))(A, B)
    np.testing.assert_allclose(on(device, function)(A, B), expected, rtol=1e-14)


@pytest.mark.parametrize("count", [0, 1, 37])
@pytest.mark.devices("cpu", "cuda")
def test_no_loop_runs_beyond_the_end(device, count):
    assert on(device, collatz)(A[:count, 0]).tolist() == [collatz(n + 1) for n in range(count)]


def test_sieve(device):
    sieve = runpy.run_path(str(EXAMPLES / "sieve.py"))["sieve"]
    is_prime = np.ones(1_000_002, bool)
    for factor in range(2, 1001):
        is_prime[factor * factor :: factor] = False
    numbers = np.arange(2, 1_000_002, dtype=np.int32)
    kept = tw.jit(sieve, device=device.name)(numbers)
    assert np.count_nonzero(kept) == 78_498
    np.testing.assert_array_equal(kept, numbers * is_prime[2:])


def test_a_counter_may_outgrow_what_it_is_compared_with():
    sieve = runpy.run_path(str(EXAMPLES / "sieve.py"))["sieve"]
    assert sieve(np.int32([2**31 - 1, 2**31 - 3])).tolist() == [2**31 - 1, 0]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4", "u4", "u8"])
def test_a_counter_is_a_python_integer(dtype):
    def sums(n, step):
        total = 0
        for i in range(n, -3, -1):
            total += i**5
        for i in range(n, 127, step):
            total += i * i
        return total

    n, step = np.array([0, 20, 126], dtype), np.array([100, 10, 120], dtype)
    assert tw.elementwise(sums)(n, step).tolist() == list(map(sums, n.tolist(), step.tolist()))


@pytest.mark.parametrize(
    "function",
    [lambda x: float(x) * float(x), lambda x: max(0, x), lambda x: max(x, 0), lambda x: min(1, x)],
)
def test_built_ins_are_pythons(function):
    x = np.float16([300, -2, np.nan])
    np.testing.assert_array_equal(tw.elementwise(function)(x), [function(each) for each in x])


@pytest.mark.devices("cpu", "cuda")
def test_sieve_as_ir_text(device):
    assert device.compile(EXAMPLES / "sieve.mlir").run({})["count"].tolist() == [78_498]


@tw.elementwise
def halve(x, limit=1.0):
    while abs(x) > limit:
        x /= 2
    return x


def halved(x, limit=1.0):
    return x / 2 ** np.ceil(np.log2(np.maximum(abs(x) / limit, 1)))


def kernels_of(function, device, *arrays):
    model = device.compile(tw.jit(function).trace(*arrays))
    inputs = {info.name: array for info, array in zip(model.inputs, arrays, strict=True)}
    (result,) = model.run(inputs).values()
    return len(model.profile(inputs).launches), result


@pytest.mark.opencl_sample(0)
def test_fuses_with_maps_reductions_and_products(device):
    x, w = np.random.default_rng(0).integers(-9, 9, (2, 19, 19)).astype(np.float32)
    for function, expected in [
        (lambda x, w: halve(x * w + 1, limit=3.0).sum(1), halved(x * w + 1, 3.0).sum(1)),
        (lambda x, w: halve(x @ w) + 1, halved(x @ w) + 1),
    ]:
        count, result = kernels_of(function, device, x, w)
        np.testing.assert_array_equal(result, expected)
        assert count == 1


def test_fuses_into_attention():
    q, k, v = np.random.default_rng(0).normal(size=(3, 9, 8)).astype(np.float32)
    leaky = tw.elementwise(lambda s: s if s > 0 else 0.1 * s)
    count, result = kernels_of(lambda q, k, v: tw.softmax(leaky(q @ k.T)) @ v, tw, q, k, v)
    weights = np.exp(np.maximum(q @ k.T, 0.1 * q @ k.T))
    np.testing.assert_allclose(result, weights / weights.sum(1, keepdims=True) @ v, atol=1e-5)
    assert count == 1


@pytest.mark.devices("cpu", "cuda")
def test_halves_round_at_each_step(device):
    def count_up(x):
        for _ in range(20):
            x += 0.4
        return x

    x = np.array([0, 1, 2048], np.float16)
    np.testing.assert_array_equal(on(device, count_up)(x), count_up(x.copy()))


def test_calls_other_functions_and_uses_the_graph():
    def outer(x, table):
        largest = table.max()

        @tw.elementwise
        def inner(x):
            return halve(x, largest) + table[0] if x > 0 else largest

        return inner(x)

    assert tw.jit(outer)(np.array([20.0, -1, 2]), np.array([1.0, 6])).tolist() == [6, 6, 3]


def test_without_source():
    names = {"tw": tw}
    text = """
def power(n):
    p = tw.while_loop(lambda p: p < n, lambda p: 2 * p, 1)
    return tw.cond(p == n, lambda: 0, lambda: p)
"""
    exec(text, names)
    assert tw.elementwise(names["power"])(np.array([3, 4, 9])).tolist() == [4, 0, 16]


def test_prints_and_reads_back():
    graph = tw.elementwise(jumps).trace(A, B)
    (result,) = tw.compile(tw.Graph.parse(str(graph))).run({"a": A, "b": B}).values()
    np.testing.assert_array_equal(result, np.vectorize(jumps)(A, B))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_vectors_divide_exactly(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 1, 2, 3, 7], dtype)
    numbers = np.concatenate([edges, -edges, edges // 3, edges // 7 * 7])
    a, b = numbers[:, None], numbers[numbers != 0]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(tw.jit(lambda a, b: (a // b, a % b))(a, b), np.divmod(a, b))


@pytest.mark.opencl_sample(0)
def test_division_by_zero_is_reported(device):
    with pytest.raises(tw.InputError, match=r"test_elementwise\.py.*division by zero"):
        on(device, lambda a, b: a // b if a > 30 else 0)(A, B)


@pytest.mark.opencl_sample(0)
def test_each_failure_has_its_own_cause(device):
    def powers(a, b):
        return a**b if a > 0 else b // a

    function = on(device, powers)
    for a, cause in (2, "exponent must not be negative"), (0, "division by zero"):
        with pytest.raises(tw.InputError, match=rf"test_elementwise\.py.*{cause}"):
            function(np.array([a]), np.array([-1]))


def stepping(a, b):
    total = 0
    for i in range(0, a, b - 1):
        total += i
    return total


def last_counter(a, b):
    for i in range(b, a):
        a += i
    return i if b < 2 else (b < 3 and i) or (b == 5 and i) or -1


def found_or_not(a, b):
    for i in range(3):
        if i == b:
            found = 7
            break
    if a > 2:
        found = a
    found += 1
    return found


def set_in_an_inner_loop(a, b):
    for i in range(a):
        for j in range(b, i):
            last = j
    return last


def set_in_a_branch_or_a_loop(a, b):
    if a > 2:
        last = 7
    for last in range(b):
        a += last
    return last


def set_in_an_earlier_step(a, b):
    for i in range(a):
        for j in range(b - 2 * i):
            a += j
        b += j % 2
    return b


def whole_parts(a, b):
    x = np.float32(a - 1) / np.float32(b)
    return int(x) if b != 1 else math.floor(x) + round(x)


@pytest.mark.opencl_sample(0)
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (stepping, "step must not be 0"),
        (last_counter, "`i` must be set"),
        (found_or_not, "`found` must be set"),
        (set_in_an_inner_loop, "`last` must be set"),
        (set_in_a_branch_or_a_loop, "`last` must be set"),
        (set_in_an_earlier_step, "`j` must be set"),
        (whole_parts, "must be finite"),
    ],
)
def test_a_run_fails_just_where_python_does(device, function, cause):
    compiled, outcomes = on(device, function), set()
    for a, b in np.ndindex(5, 6):
        try:
            with np.errstate(all="ignore"):
                expected = function(a, b)
        except (ValueError, OverflowError, UnboundLocalError):
            outcomes.add("failed")
            with pytest.raises(tw.InputError, match=rf"test_elementwise\.py.*{cause}"):
                compiled(np.array([a]), np.array([b]))
        else:
            outcomes.add("passed")
            assert compiled(np.array([a]), np.array([b])).tolist() == [expected]
    assert outcomes == {"failed", "passed"}


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_int_takes_only_what_fits(dtype):
    whole = tw.elementwise(lambda x: int(x))
    assert whole(np.array([-65504, 2.5], dtype)).tolist() == [-65504, 2]
    for x in -np.inf, np.inf, np.nan, 2.0**63:
        with np.errstate(over="ignore"), pytest.raises(tw.InputError, match="fit in int64"):
            whole(np.array([1, x], dtype))


def sometimes(x):  # noqa: RET503
    if x > 0:
        return x


def endless(x):
    while True:
        x += 1


def raising(x):
    if x < 0:
        raise ValueError
    return x


def storing(x):
    seen = {}
    seen["x"] = x
    return x


def appending(x):
    seen = [x]
    if x > 0:
        seen.append(x)
    return len(seen)


def popping(x):
    waiting = [1, 2]
    return waiting.pop() if x > 0 else len(waiting)


def maybe_a_function(x):
    if x > 0:
        change = abs
    return change(x)


def undefined(x):
    while x > 0:
        # The global of this name must not show through.
        x -= halve  # noqa: F823
        halve = x
    return halve


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (sometimes, tw.UsageError, "must return a value on every path"),
        (endless, tw.UsageError, r"py:\d+: an elementwise function has a loop that never ends"),
        (raising, tw.UsageError, "cannot hold `raise ValueError`"),
        (storing, tw.UsageError, "can assign only to its own variables"),
        (appending, tw.UsageError, "changes no object"),
        (lambda x: (y := x) * y, tw.UsageError, "cannot hold `.?y := x"),
        (lambda x: math.hypot(x, 1), tw.UsageError, r"cannot hold `math.hypot\(x, 1\)`"),
        (lambda x: len(range(x)), tw.UsageError, "range takes integers, not float64"),
        (popping, tw.UsageError, "changes no object"),
        (undefined, tw.UsageError, r"py:\d+: .* reads `halve`, which must be set before"),
        (maybe_a_function, tw.UsageError, "reads `change`, which must be set before"),
        (lambda x: x * np.ones(3), tw.ModelError, r"must give a scalar, not f64\[3\]"),
        (lambda x: (x * np.ones(3)).sum(), tw.ModelError, "can only compute scalars from scalars"),
    ],
)
def test_mistakes(function, error, message):
    with pytest.raises(error, match=message):
        tw.elementwise(function)(np.ones(2))


def test_control_flow_outside_a_function():
    with pytest.raises(tw.ModelError, match="outside a function of scalars"):
        tw.jit(lambda x: tw.cond(x > 0, lambda: x, lambda: -x))(1.0)
    with pytest.raises(tw.UsageError, match="inside an elementwise function"):
        tw.while_loop(lambda x: x < 3, lambda x: x + 1, 0)
