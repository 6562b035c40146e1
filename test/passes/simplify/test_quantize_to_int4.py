"""`precision="int4"` against NumPy in f64."""

import numpy as np
import pytest

from passes.simplify.test_quantize_products import errors, model_of

DEPTH, COLUMNS = 70, 45
rng = np.random.default_rng(0)
# The channels differ in size, so one scale for all would lose the small ones.
W = rng.standard_normal((DEPTH, COLUMNS)) * np.logspace(-2, 2, COLUMNS)


def rounded_to_nearest(w):
    """Sixteen levels that span each block of 32 and include zero."""
    blocks = np.pad(w, [(0, -len(w) % 32), (0, 0)]).reshape(-1, 32, w.shape[1])
    low = blocks.min(1, keepdims=True, initial=0)
    scale = (blocks.max(1, keepdims=True, initial=0) - low) / 15
    zero = np.rint(-low / scale)
    codes = np.clip(np.rint(blocks / scale) + zero, 0, 15)
    return ((codes - zero) * scale).reshape(-1, w.shape[1])[: len(w)]


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_weights_are_nearer_than_by_rounding_to_nearest(name, dtype, device):
    """Quantising the rows of an identity loses nothing, so the product is the weights."""
    w = W.astype(dtype)
    model = model_of(f"{name}[m, {DEPTH}] x", "y = MatMul(x, w)", w=w)
    y = device.compile(model, precision="int4").run({"x": np.eye(DEPTH, dtype=dtype)})["y"]
    exact = w.astype(np.float64)
    ours, plain = errors(y, exact, 0), errors(rounded_to_nearest(exact), exact, 0)
    assert 0.03 < ours.mean() < 0.97 * plain.mean()
    assert (ours < 1.01 * plain).all()


@pytest.mark.devices("cpu", "cuda")
def test_a_tied_embedding_keeps_eight_bits(device):
    table = W.T.astype(np.float32)
    nodes = "rows = Gather(table, ids)  w = Transpose(table)  y = MatMul(rows, w)"
    model = model_of("int64[n] ids", nodes, "rows, y", table=table)
    ids = np.array([44, 0, 7, -2])
    outputs = device.compile(model, precision="int4").run({"ids": ids})
    assert 1e-3 < errors(outputs["rows"], table[ids], 1).max() < 0.01
    assert errors(outputs["y"], table[ids].astype(np.float64) @ table.T, 1).max() < 0.03


@pytest.mark.devices("cpu")
def test_a_weight_that_is_not_finite_stays(device):
    w = np.where(np.eye(DEPTH, COLUMNS, 44), np.inf, W).astype(np.float32)
    model = model_of(f"float[m, {DEPTH}] x", "y = MatMul(x, w)", w=w)
    y = device.compile(model, precision="int4").run({"x": np.eye(1, DEPTH, dtype=np.float32)})["y"]
    np.testing.assert_array_equal(y[0], w[0])
