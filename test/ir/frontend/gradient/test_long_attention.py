"""The gradient of long attention, which takes its queries in blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenweld as tw


def by_numpy(q, k, v, bias, g):
    """The gradients of q, k, v and the bias. A row that sees no key has none."""
    scale, sharing = q.shape[-1] ** -0.5, q.shape[1] // k.shape[1]
    keys, values = k.repeat(sharing, 1), v.repeat(sharing, 1)
    powers = np.exp(q @ keys.mT * scale + bias)
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    slopes = g @ values.mT
    scores = weights * (slopes - (weights * slopes).sum(-1, keepdims=True))

    def shared(x):
        return x.reshape(x.shape[0], -1, sharing, *x.shape[2:]).sum(2)

    return scores @ keys * scale, shared(scores.mT @ q * scale), shared(weights.mT @ g), scores


def operands(queries, keys, dtype=np.float32):
    shapes = [(2, 2, queries, 8), (2, 1, keys, 8), (2, 1, keys, 5), (2, 2, queries, 5)]
    return [np.random.default_rng(at).normal(size=x).astype(dtype) for at, x in enumerate(shapes)]


def causal_bias(queries, keys):
    return np.where(np.tri(queries, keys, dtype=bool), 0, -np.inf)


def slopes_of(causal):
    def loss(q, k, v, mask, g):
        return (tw.attention(q, k, v, mask, causal=causal) * g).sum()

    return tw.grad(loss, (0, 1, 2))


@pytest.mark.devices("cpu", "cuda", "opencl-c")
@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(
    ("queries", "keys", "causal"),
    [(257, 300, False), (1301, 1301, True), (700, 300, True), (300, 700, True)],
)
def test_masks_and_ragged_blocks(queries, keys, causal, device):
    q, k, v, g = operands(queries, keys)
    mask = np.random.default_rng(0).random((2, 1, queries, keys)) < 0.7
    mask[0, 0, [5, -1]] = False
    bias = np.where(mask, 0, -np.inf) + (causal_bias(queries, keys) if causal else 0)
    found = tw.jit(slopes_of(causal), device=device.name)(q, k, v, mask, g)
    for actual, expected in zip(found, by_numpy(q, k, v, bias, g), strict=False):
        assert_allclose(actual, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
def test_a_bias_that_is_learned(causal):
    q, k, v, g = operands(520, 530, np.float64)
    bias = np.random.default_rng(0).normal(size=(2, 520, 530))
    found = tw.grad(lambda b: (tw.attention(q, k, v, b, causal=causal) * g).sum())(bias)
    expected = by_numpy(q, k, v, bias + (causal_bias(520, 530) if causal else 0), g)[-1].sum(0)
    assert_allclose(found, expected, atol=1e-12)


def test_memory_is_linear_in_a_named_length():
    graph = tw.Graph()
    q, k, v, g = (
        graph.input(name, "float32", (*x.shape[:2], "length", x.shape[3]))
        for name, x in zip("qkvg", operands(1, 1), strict=True)
    )
    slopes = tw.gradients(tw.attention(q, k, v, causal=True), [q, k, v], g)
    for name, slope in zip("qkv", slopes, strict=True):
        graph.output(f"d{name}", slope)
    model = tw.compile(graph, threads=1)

    def inputs(length):
        return dict(zip("qkvg", operands(length, length), strict=True))

    for length in 0, 1, 256, 513:
        q, k, v, g = inputs(length).values()
        expected = by_numpy(q, k, v, causal_bias(length, length), g) if length else (q, k, v)
        for actual, wanted in zip(model.run(inputs(length)).values(), expected, strict=False):
            assert_allclose(actual, wanted, atol=2e-5, rtol=1e-4)
    short, long = (model.profile(inputs(length)).arena_bytes for length in (1024, 4096))
    assert long <= 4.1 * short


def test_a_second_derivative():
    q, k, v, g = operands(300, 300, np.float64)
    direction = np.random.default_rng(9).normal(size=k.shape)

    def size_of_slope(k):
        return (slopes_of(True)(q, k, v, None, g)[0] ** 2).sum()

    def by_formula(k):
        return (by_numpy(q, k, v, causal_bias(300, 300), g)[0] ** 2).sum()

    expected = (by_formula(k + 1e-6 * direction) - by_formula(k - 1e-6 * direction)) / 2e-6
    assert_allclose((tw.grad(size_of_slope)(k) * direction).sum(), expected, rtol=1e-6)
