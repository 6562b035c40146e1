"""Indices, assignment and views, against NumPy."""

import numpy as np
import pytest
from against_numpy import assert_same, check, floats, in_numpy, integers
from numpy import s_

import tenweld

# Each gets a 3 × 4 × 5 array and three integers.
KEYS = [
    *(
        lambda x, i, key=key: key
        for key in [
            *(1, -1, ..., (), s_[1:], s_[:, 1:3, -2:], s_[..., 0], s_[2, -1, 3], s_[:, 3:1]),
            *(s_[::2, None, ::-1], s_[-9:9, 3:0:-2, 1], s_[[2, 0]], s_[:, [[0], [3]], [1, -1]]),
            *(s_[[0, 1], :, [4, 4]], s_[0, :, [1, 2]], s_[[True, False, True]], s_[:, []]),
        ]
    ),
    lambda x, i: s_[:, i[0]],
    lambda x, i: s_[i[1], 1:, i[0]],
    lambda x, i: s_[..., i],
    lambda x, i: x > 0,
    lambda x, i: x > 99,
    lambda x, i: x[..., 0] > 0,
    lambda x, i: s_[None, :, x[0] > 0],
    lambda x, i: s_[i > 0, 1:, ::2],
    lambda x, i: s_[i > 0, :, 2],
    lambda x, i: s_[..., x[0, 0] > 0],
]


def assigning(key, new):
    def case(x, i):
        where = key(x, i)
        x[where] = new(x[where])
        return x

    return case


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("new", [None, lambda old: 7, lambda old: old * 2 + 1], ids=range(3))
def test_keys(device, new):
    cases = [assigning(k, new) if new else lambda x, i, k=k: x[k(x, i)] for k in KEYS]
    check(cases, floats(3, 4, 5, dtype="f4"), np.array([2, -1, 2]), device=device.name)


# Each gets a 4 × 4 array. NumPy decides whether it gives a view or a copy.
STEPS = [
    *(lambda x: x, lambda x: x[1], lambda x: x[1:, ::-2][::2], lambda x: x.T[1:]),
    *(lambda x: x[None].transpose(1, 2, 0), lambda x: x.ravel()[3:], lambda x: x.reshape(2, 8)),
    *(lambda x: x[:, 0].reshape(2, 2), lambda x: np.flip(x), lambda x: np.split(x.T, 2, 1)[1]),
    *(lambda x: np.expand_dims(x, 1).squeeze(), lambda x: np.rot90(x), lambda x: x.real),
    *(lambda x: np.atleast_3d(x), lambda x: x.astype(x.dtype, copy=False), lambda x: [*x][2]),
    *(lambda x: x[[1, 2]], lambda x: +x, lambda x: x.flatten(), lambda x: x.astype(x.dtype)),
    *(lambda x: np.roll(x, 0), lambda x: np.tile(x, 1), lambda x: np.repeat(x, 1)),
    *(lambda x: np.copy(x), lambda x: np.pad(x, 0), lambda x: np.stack([x]), lambda x: x.round()),
    *(lambda x: np.nan_to_num(x), lambda x: np.diff(x, 0), lambda x: x.clip(), lambda x: x.sum(())),
]


def changing(step):
    def case(x):
        y = step(x)
        y += 100
        seen = x.copy()
        x[1:] *= 2
        y[0] = -1
        return seen, x, y

    return case


def test_views_and_copies():
    check([changing(step) for step in STEPS], integers(4, 4, high=99))


def test_read_only_views_follow_their_base():
    def case(x):
        views = np.broadcast_to(x[0], (2, 4)), x.diagonal(), x[0, 0], x[0, 0, ...]
        x[0] = 9
        return views

    check([case], floats(4, 4))


def test_statements():
    def swap(x, n):
        x[[0, 1]] = x[[1, 0]]
        x[2], x[3] = x[3], x[2]
        x[1:] = x[:-1]
        x[:, 1:] += x[:, :-1]
        return x

    def cast(x, n):
        n[0] = 2.9
        n[1:3] = x[0, :2] * 9
        n[3:] = x[:1, :1] > 0
        x += n
        x[0] = [1, n[0], 3, 4]
        return x, n

    def functions(x, n):
        np.add.at(x, (n % 4, 0), 1)
        np.maximum.at(n, [0, 0], [9, 7])
        np.fill_diagonal(x[1:], 5)
        np.put_along_axis(x, n[:, None] % 4, -1, 1)
        np.copyto(x, n, where=x < 0)
        np.multiply(x[0], 2, out=x[1])
        np.sum(x, 0, out=x[2])
        x[3].sort()
        n[:1].fill(3)
        return x, n

    def repeated(x, n):
        x[n * 0, 0] = x[:, 1]
        x[n * 0, 1] += 1
        total = x[0, 0]
        before = total
        total += 1
        return x, before, total

    check([swap, cast, functions, repeated], floats(4, 4, dtype="f4"), integers(4, dtype="i2"))


def make_steps(x):
    steps = np.empty(len(x) - 1)
    steps[:] = np.diff(np.asarray(x))
    return steps


def with_numpys_own_arrays(x):
    total, grid = np.zeros(2), np.eye(3)
    for row in range(3):
        total += np.array([x[row], 1])
        grid[row, 0] = x[row]
    return total, grid, make_steps(x), np.max([x, -x], 0), x * [x[0], 1, 2, 3]


def test_new_arrays_can_be_assigned_to():
    x = floats(4, dtype="f4")
    assert_same(tenweld.jit(with_numpys_own_arrays)(x), with_numpys_own_arrays(x))


def smooth(u, weight):
    u[1:-1] = (u[:-2] + u[2:]) * weight


def test_an_assignment_reaches_the_callers_array():
    inner = tenweld.jit(smooth)
    for function in inner, tenweld.jit(lambda u, weight: inner(u[::-1], weight)):
        for size in 10, 12, 14:
            actual, expected = floats(size), floats(size)
            assert function(actual[::2], 0.5) is None
            smooth(expected[::2], 0.5)
            assert_same(actual, expected)


def test_an_assigned_argument_beside_out():
    def function(x):
        x[x < 0] = 0
        return x + 1

    x, out = floats(5), np.empty(5)
    expected = in_numpy(function, x)
    assert tenweld.jit(function)(x, out=out) is out
    assert_same((out, x + 1), (expected, expected))


def test_an_operator_alone_spares_the_callers_array():
    def function(x):
        x += 1
        return x

    x = np.arange(3)
    assert (tenweld.jit(function)(x).tolist(), x.tolist()) == ([1, 2, 3], [0, 1, 2])


def test_an_operator_binds_a_new_value_outside_jit():
    graph = tenweld.Graph()
    y = x = graph.input("x", "int64", 2)
    y += 1
    graph.output("both", np.stack([x, y]))
    assert tenweld.compile(graph).run({"x": np.arange(2)})["both"].tolist() == [[0, 1], [1, 2]]


def test_arguments_that_cannot_be_assigned_to():
    copy, x = tenweld.jit(lambda a, b: np.copyto(a, b)), floats(6)
    with pytest.raises(tenweld.UsageError, match="assigns to a, which shares memory"):
        copy(x[1:], x[:-1])
    with pytest.raises(tenweld.UsageError, match="shares memory"):
        tenweld.jit(lambda y: copy(y[1:], y[:-1]))(x)
    with pytest.raises(tenweld.UsageError, match="a constant of the outer trace"):
        tenweld.jit(lambda y: copy(x, y))(x)
    with pytest.raises(tenweld.UsageError, match="the argument a is not writable"):
        copy(np.broadcast_to(x, 6), floats(6))
    assert_same(x, floats(6))


MISTAKES = {
    "may or may not have changed": lambda x: (x.T.reshape(-1).fill(0), x + 1)[1],
    "view is read-only": lambda x: np.broadcast_to(x, (2, 2, 3)).fill(0),
    "cannot store float64 in Value.int64": lambda x: x.astype(int).__imul__(0.5),
    "cannot broadcast": lambda x: x[0].__iadd__(x),
    r"cannot assign Value\(float64, \(3,\)\) .* shape \(2,\)": lambda x: x.__setitem__(
        s_[:, 0], x[0]
    ),
    "cannot store 300 as uint8": lambda x: x.astype("u1").fill(300),
    "cannot store nan as int64": lambda x: x.astype(int).fill(np.nan),
    "cannot hold complex numbers": lambda x: x.fill(1j),
    "index 2 is out of range": lambda x: x.__setitem__(2, 0),
    r"index \d+ is out of range": lambda x: x.__setitem__(x.argmax(0) + 2, 0),
    r"the mask Value\(bool, \(3,\)\) does not fit": lambda x: x[x[0] > 0],
    "NonZero_found": lambda x: x.__setitem__(x > -99, x[0]),
    "cannot change an array": lambda x: tenweld.elementwise(lambda a: (x.fill(a), a)[1])(x),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    x = floats(2, 3)
    with pytest.raises(tenweld.Error, match=message):
        tenweld.jit(MISTAKES[message])(x)
    assert_same(x, floats(2, 3))
