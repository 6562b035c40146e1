"""Attention skips the keys that a mask hides, and its results stay those of the whole formula."""

import numpy as np
import pytest

from codegen.test_kernels import attention, expected_attention, normal

LOWEST = np.finfo(np.float32).min


@pytest.fixture
def attend(device, tmp_path):
    (tmp_path / "graph.mlir").write_text(attention("q, k", 8, 8))
    model = device.compile(tmp_path / "graph.mlir")
    return lambda q, k, v, mask: model.run({"q": q, "k": k, "v": v, "mask": mask})["y"]


def banded(queries, keys, behind, ahead, fill):
    distance = np.arange(keys) - np.arange(queries)[:, None]
    return np.where((-behind <= distance) & (distance <= ahead), 0, fill).astype(np.float32)


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_masks_of_every_shape(attend, fill):
    for length in [1, 2, 7, 70, 450]:
        q, k, v = (3 * normal(2, length, 8) for _ in range(3))
        causal = banded(length, length, length, 0, fill)
        padded_in_front = np.where(np.arange(length) < length // 2, np.float32(fill), causal)
        for mask in [causal, padded_in_front, banded(length, length, 40, 0, fill), causal.T.copy()]:
            expected = expected_attention(q, k, v, mask)
            np.testing.assert_allclose(attend(q, k, v, mask), expected, atol=1e-4)


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_hidden_blocks_are_not_read(attend, fill):
    """A NaN that is multiplied by a weight of zero would show."""
    q, k, v = normal(1, 100, 8), normal(1, 700, 8), normal(1, 700, 8)
    mask = banded(100, 700, 700, 0, fill)
    expected = expected_attention(q, k, v, mask)
    v[:, 128:] = np.nan
    np.testing.assert_allclose(attend(q, k, v, mask), expected, atol=1e-5)


def test_a_large_score_outweighs_a_small_mask(attend):
    q, k, v = normal(1, 3, 8), normal(1, 300, 8), normal(1, 300, 8)
    k[0, -1] = 1e5 * q[0, 0]
    mask = banded(3, 300, 300, 0, -1e4)
    np.testing.assert_allclose(attend(q, k, v, mask)[0, 0], v[0, -1], atol=1e-6)
