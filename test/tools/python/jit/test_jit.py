"""`tenweld.jit`: signatures, the cache, foreign and strided arrays, and the caller's buffers."""

import collections
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenweld
from tenweld._jit import strided

EXAMPLES = Path(__file__).resolve().parents[4] / "examples"
# Ways to view a 4 × 4 part of an 8 × 8 array.
VIEWS = [
    lambda a: a.ravel()[3:19].reshape(4, 4),
    lambda a: a[:4, 2:6],
    lambda a: a[1::2, ::2].T,
    lambda a: a[5:1:-1, ::-2],
]


class Foreign:
    """Another library's tensor, which has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def square(n=8):
    return np.arange(n * n, dtype=np.float32).reshape(n, n)


def counting(function, **options):
    """The jitted function, and a list with an entry for each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(args)
        return function(*args, **kwargs)

    return tenweld.jit(traced, **options), traces


@tenweld.jit
def mix(x):
    return x @ x.T - x


def test_it_traces_once_for_each_signature():
    scale, traces = counting(lambda x, factor: x * factor)
    for x, factor, count in [
        (square(2), 2.0, 1),
        (square(2).T + 1, 0.1, 1),
        (Foreign(square(2)), 3.0, 1),
        (square(2).astype(">f4"), 3.0, 1),
        (square(3), 2.0, 2),
        (square(2).astype("i1"), 3, 3),
        (square(2), np.float64(0.1), 4),
    ]:
        result, expected = scale(x, factor), getattr(x, "array", x) * factor
        assert result.dtype == expected.dtype
        assert_array_equal(result, expected)
        assert len(traces) == count


def test_the_cache_drops_what_was_used_longest_ago():
    negate, traces = counting(lambda x: -x, cache_size=2, dynamic=False)
    for size in [1, 2, 1, 3, 1, 2]:
        assert_array_equal(negate(np.ones(size)), -np.ones(size))
    assert [x.shape for (x,) in traces] == [(1,), (2,), (3,), (2,)]
    assert negate.cache_info().currsize == 2
    negate.cache_clear()
    assert negate.cache_info().currsize == 0


def test_threads_share_one_trace():
    double, traces = counting(lambda x: x + x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: double(np.full(100, n)), range(40)))
    assert_array_equal(results, 2 * np.arange(40)[:, None] * np.ones(100))
    assert len(traces) == 1


def test_static_arguments():
    @tenweld.jit(static_argnames="axis", static_argnums=2)
    def total(x, axis, start=0, kind="sum"):
        return getattr(x, kind)(axis) + start

    x = np.arange(6).reshape(2, 3)
    assert_array_equal(total(x, 0), x.sum(0))
    assert_array_equal(total(x, axis=[0, 1], kind="max"), 5)
    assert [total(x, 1, start=each).dtype for each in (1, 1.0)] == [np.int64, np.float64]
    with pytest.raises(tenweld.UsageError, match="static_argnames"):
        tenweld.jit(lambda x, axis: x.sum(axis))(x, 0)
    with pytest.raises(tenweld.UsageError, match="must be hashable"):
        total(x, x)
    with pytest.raises(tenweld.UsageError, match='"axes", which is no parameter'):
        tenweld.jit(lambda x, axis: x, static_argnames="axes")


def test_the_two_zeros_are_two_signatures():
    quotients = [tenweld.divide(np.ones(1), np.float32(zero)) for zero in (0.0, -0.0)]
    assert quotients == [np.inf, -np.inf]


def test_an_inner_function_changes_no_array():
    @tenweld.jit(static_argnames="axes")
    def inner(x, axes):
        x += 1
        return x.sum(axes)

    stored = np.zeros((2, 3))
    assert tenweld.jit(lambda y: y * inner(stored, (1,)))(np.ones(2)).tolist() == [3, 3]
    assert not stored.any()


def test_nested_arguments_results_and_calls():
    Pair = collections.namedtuple("Pair", "low high")

    class Scaler:
        factor = np.float32([1, 10])

        @tenweld.jit
        def scale(self, x):
            return x * self.factor

    @tenweld.jit
    def function(tree, *, shift):
        x = Scaler().scale(tree["x"][0]) + shift
        return {"ends": Pair(x.min(), x.max()), "none": tree["none"], "same": [x, x, 7]}

    tree = {"x": [square(2)], "none": None}
    result = function(tree, shift=1)
    assert (result["ends"].low, result["ends"].high, result["none"]) == (1, 31, None)
    assert [each.tolist() for each in result["same"]] == [[[1, 11], [3, 31]]] * 2 + [7]
    assert list(function.trace(tree, shift=1).inputs) == ["tree['x'][0]", "shift"]


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_strided_arguments_and_buffers(wrap):
    for read, written in itertools.product(VIEWS, VIEWS):
        x, memory, expected = read(square()), square(), square()
        written(expected)[...] = x @ x.T - x
        out = wrap(written(memory))
        assert mix(wrap(x), out=out) is out
        assert_array_equal(memory, expected)
    assert_array_equal(mix(wrap(np.broadcast_to(np.float32(2), (4, 4)))), np.full((4, 4), 14))
    assert mix(wrap(square()[:0, :0])).shape == (0, 0)


@pytest.mark.devices("cpu", "cuda", "opencl-c")
def test_in_place(device):
    function = tenweld.jit(lambda x: x @ x.T - x, device=device.name)
    for read, written in itertools.product(VIEWS, VIEWS):
        memory, expected = square(), square()
        written(expected)[...] = read(memory) @ read(memory).T - read(memory)
        function(read(memory), out=written(memory))
        assert_array_equal(memory, expected)


def test_results_change_places_with_their_arguments():
    a, b = np.arange(5000), -np.arange(5000)
    swap = tenweld.jit(lambda a, b: {"a": b, "b": a, "sum": a + 2 * b})
    results = swap(a, b, out={"sum": None, "b": b, "a": a})
    assert results["a"] is a
    assert_array_equal([a, -b, results["sum"]], [-np.arange(5000)] * 3)


def test_a_failed_run_spares_what_it_would_overwrite():
    x = np.arange(4)
    with pytest.raises(tenweld.InputError, match=r"take at test_jit.py:\d+.*index 4"):
        tenweld.jit(lambda x: x[x + 1])(x, out=x)
    assert_array_equal(x, np.arange(4))


def test_a_buffer_is_refused_just_if_its_elements_meet():
    negate, x = tenweld.jit(lambda x: -x), np.arange(12, dtype=np.int8).reshape(2, 3, 2)
    for strides in itertools.product([-3, 1, 2, 5, 6], repeat=3):
        out = np.ndarray(x.shape, x.dtype, bytearray(64), 24, strides)
        if len({np.dot(position, strides) for position in np.ndindex(x.shape)}) == x.size:
            assert_array_equal(negate(x, out=out), -x)
        else:
            with pytest.raises(tenweld.UsageError, match="share their memory"):
                negate(x, out=out)


def test_refusals():
    x, memory, pair = square(4), square(), tenweld.jit(lambda x: (x, -x))
    frozen = square(4)
    frozen.flags.writeable = False
    for out, message in [
        (x, "out must be a tuple or list of 2"),
        ((None, square(3)), r"out\[1\] is float32\[3, 3\], but its result is float32\[4, 4\]"),
        ((np.ones((4, 4)), None), r"out\[0\] is float64\[4, 4\]"),
        ((frozen, None), "is not writable"),
        ((Foreign(frozen), None), "is not writable"),
        (([0.0], None), "must be a NumPy array or have __dlpack__"),
        ((np.lib.stride_tricks.as_strided(x, strides=(0, 4)), None), "share their memory"),
        ((np.lib.stride_tricks.as_strided(memory, (4, 4), (12, 8)), None), "share their memory"),
        ((memory[:4, :4], memory[3:7, 3:7]), r"out\[0\] and out\[1\] overlap"),
    ]:
        with pytest.raises(tenweld.UsageError, match=message):
            pair(x, out=out)
    pair(x, out=(memory[:4, ::2], memory[:4, 1::2]))
    assert_array_equal(memory[:4], np.stack([x, -x], -1).reshape(4, 8))

    with pytest.raises(tenweld.InputError, match="x has the dtype object"):
        pair(x.astype(object))
    with pytest.raises(tenweld.UsageError, match="must return an array"):
        tenweld.jit(lambda x: None)(x)
    leaked = []
    tenweld.jit(lambda x: leaked.append(x) or x).trace(x)
    with pytest.raises(tenweld.UsageError, match="a trace that has ended"):
        tenweld.jit(lambda x: x + leaked[0])(x)


@pytest.mark.devices("cpu", "cuda")
def test_the_copies_of_strided_tensors_on_a_gpu(device):
    for view in VIEWS[2:]:
        memory = square()
        strides = tuple(stride // 4 for stride in view(memory).strides)
        first = int(view(memory)[0, 0])
        layout = strided.Layout(device.name, memory.dtype, (4, 4), strides, first, 64)
        dense = strided.reader(layout).run({"run": memory.ravel()})["dense"]
        assert_array_equal(dense, view(memory))


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("place", ["cuda", "cpu"])
def test_tensors_of_pytorch(place, device):
    torch = pytest.importorskip("torch")
    views = VIEWS[:3]  # PyTorch has no negative strides.
    for read, written in itertools.product(views, views):
        memory, expected = torch.from_numpy(square()).to(place), square()
        result = read(expected) @ read(expected).T - read(expected)
        assert_array_equal(torch.from_dlpack(mix(read(memory))).cpu().numpy(), result)
        assert tenweld.last_run().device == (device.name if place == "cuda" else "cpu")
        written(expected)[...] = result
        mix(read(memory), out=written(memory))
        assert_array_equal(memory.cpu().numpy(), expected)

    pair, x = tenweld.jit(lambda x: (x, -x)), torch.arange(8.0, device=place)
    memory = torch.zeros(20, device=place)
    pair(x, out=(memory[:16:2], memory[1:16:2]))
    assert torch.equal(memory[:16], torch.stack([x, -x], -1).ravel())
    with pytest.raises(tenweld.UsageError, match="overlap"):
        pair(x, out=(memory[:16:2], memory[2:18:2]))
    with pytest.raises(tenweld.UsageError, match="share their memory"):
        pair(x.reshape(2, 4), out=(memory.as_strided((2, 4), (2, 1)), None))

    x = torch.arange(12.0, device=place).bfloat16()
    out = torch.empty(6, dtype=x.dtype, device=place)
    tenweld.jit(lambda x, factor: x * factor)(x[::2], 0.5, out=out)
    assert torch.equal(out, x[::2] * 0.5)
    model = tenweld.compile(tenweld.jit(lambda x: -x).trace(x.cpu()))
    assert model.run({"x": x.cpu()})["result"].tolist() == (-x).tolist()


@pytest.mark.devices("cpu", "cuda", "opencl-c")
def test_the_training_example_fits(device):
    text = subprocess.check_output([sys.executable, EXAMPLES / "train.py", device.name], text=True)
    assert "300 of 300 right" in text
    assert text.endswith("compilations of the step: 1\n")


@pytest.mark.parametrize("compare", [np.less, np.less_equal, np.equal, np.not_equal, np.greater])
@pytest.mark.parametrize("number", [-1, 0, 5])
def test_u64_compares_with_any_number(compare, number):
    x = np.uint64([0, 1, 5, 2**64 - 1])
    expected = [compare(x, number).tolist(), compare(number, x).tolist()]
    for static in (), 1:
        both = tenweld.jit(lambda x, n: [compare(x, n), compare(n, x)], static_argnums=static)
        assert [each.tolist() for each in both(x, number)] == expected


def test_a_mask_is_not_dropped():
    negate = tenweld.jit(lambda x: -x)
    x = np.ma.array([1.0, 2.0], mask=[False, True])
    model = tenweld.compile(negate.trace(x.filled()))
    for call in negate, lambda x: model.run({"x": x})["result"]:
        with pytest.raises(tenweld.InputError, match="has masked elements"):
            call(x)
        assert call(x[:1].repeat(2)).tolist() == [-1, -1]
