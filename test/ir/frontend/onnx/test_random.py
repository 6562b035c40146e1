"""Random operators: their distributions, and when their numbers repeat."""

import math
import pickle

import numpy as np
import pytest
from onnx_cases import floats, parse

import tenweld

COUNT = 200_000
ZEROS = {"x": np.zeros(COUNT, np.float32)}
# Five standard errors of a mean of COUNT values whose deviation is 1.
MARGIN = 5 / math.sqrt(COUNT)


def model(nodes, outputs="y", inputs="float[n] x"):
    return parse(
        f"g ({inputs}) => ({outputs}) <bool yes = {{1}}, float r = {{0.25}}> {{ {nodes} }}"
    )


NORMAL = model("y = RandomNormalLike(x)")


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("dtype", [1, 11])
def test_normal_numbers(dtype, device):
    nodes = f"y = RandomNormalLike<mean = 3.0, scale = 2.0, dtype = {dtype}>(x)"
    z = (device.compile(model(nodes), seed=1).run(ZEROS)["y"] - 3) / 2
    for bound in -3, -1, 0, 0.5, 2:
        assert abs((z < bound).mean() - (1 + math.erf(bound / math.sqrt(2))) / 2) < MARGIN / 2
    assert abs(z.var() - 1) < 2 * MARGIN
    assert all(abs((z[lag:] * z[:-lag]).mean()) < MARGIN for lag in (1, 2, 16, 1024))


def test_uniform_numbers_and_two_nodes_are_independent(device):
    nodes = "y = RandomUniformLike<low = -1.0, high = 3.0>(x)  z = RandomUniformLike(x)"
    y, z = device.compile(model(nodes, "y, z"), seed=2).run(ZEROS).values()
    assert y.min() >= -1
    assert y.max() <= 3
    cells = np.histogram2d(y, z, 4, [(-1, 3), (0, 1)])[0] / COUNT
    assert abs(cells - 1 / 16).max() < MARGIN / 4


def test_bernoulli():
    chances = np.repeat(floats([0, 0.3, 1]), COUNT)
    y = tenweld.compile(model("y = Bernoulli(x)"), seed=3).run({"x": chances})["y"].reshape(3, -1)
    assert (y[0].max(), y[2].min()) == (0, 1)
    assert abs(y[1].mean() - 0.3) < MARGIN / 2


def test_multinomial():
    source = model(f"y = Multinomial<sample_size = {COUNT}>(x)", inputs="float[n, 4] x")
    logits = floats([[0, -np.inf, math.log(3), -np.inf], [500, 500, 500, 500]])
    y = tenweld.compile(source, seed=4).run({"x": logits})["y"]
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75, 0], [0.25] * 4], atol=MARGIN / 2)
    assert shares[0, 1] == shares[0, 3] == 0


def test_dropout_in_training():
    compiled = tenweld.compile(model("y, mask = Dropout(x, r, yes)", "y, mask"), seed=5)
    y, mask = compiled.run({"x": np.full(COUNT, 3, np.float32)}).values()
    np.testing.assert_allclose(y, mask * 4.0, rtol=1e-6)
    assert abs(mask.mean() - 0.75) < MARGIN / 2


def two_runs(compiled):
    return np.stack([compiled.run(ZEROS)["y"] for _ in range(2)])


def test_a_seed_repeats_the_sequence_on_any_threads_and_from_a_file(tmp_path):
    compiled = tenweld.compile(NORMAL, seed=7, threads=1)
    first = two_runs(compiled)
    assert abs((first[0] * first[1]).mean()) < MARGIN
    np.testing.assert_array_equal(two_runs(tenweld.compile(NORMAL, seed=7, threads=3)), first)
    compiled.save(tmp_path / "m.twm")
    np.testing.assert_array_equal(two_runs(tenweld.load(tmp_path / "m.twm", seed=7)), first)
    compiled.set_seed(7)
    np.testing.assert_array_equal(two_runs(compiled), first)
    compiled.set_seed(8)
    assert (two_runs(compiled)[0] != first).mean() > 0.99


def test_without_a_seed_models_differ_unless_the_node_has_one():
    compiled = tenweld.compile(NORMAL)
    assert (two_runs(compiled) != two_runs(pickle.loads(pickle.dumps(compiled)))).mean() > 0.99
    seeded = model("y = RandomNormalLike<seed = 1.0>(x)")
    np.testing.assert_array_equal(*(two_runs(tenweld.compile(seeded)) for _ in range(2)))


def test_each_step_of_a_loop_has_new_numbers(device):
    nodes = """n = Size(x)  y = Loop(n, yes) <body = b (i, c) => (c, u) {
        u = RandomUniform<shape = [2]>() }>"""
    y = device.compile(model(nodes), seed=0).run({"x": np.zeros(50, np.float32)})["y"]
    assert len(np.unique(y)) == 100


def test_random_numbers_are_fused():
    compiled = tenweld.compile(model("e = RandomNormalLike(x)  s = Mul(e, r)  y = Add(x, s)"))
    assert len(compiled.profile(ZEROS).launches) == 1
