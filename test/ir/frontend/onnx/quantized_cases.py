"""Operands and NumPy formulas for the tests of quantised operators."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx_cases import assert_same, case, node_model

import tenweld

# Scales may be folded, so a result this near to a tie may be rounded either way.
NEAR_TIE = 1e-3


def codes(*shape, dtype=np.uint8, bits=8):
    """Repeatable integers that cover the type's range."""
    lowest = -(2 ** (bits - 1)) if np.issubdtype(dtype, np.signedinteger) else 0
    random = np.random.default_rng([bits, len(shape), *shape])
    return random.integers(lowest, lowest + 2**bits, shape).astype(dtype)


def scales(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).uniform(0.01, 0.03, shape).astype(dtype)


def real(integers, scale, zero=None):
    return (np.float64(integers) - (0 if zero is None else zero)) * np.float64(scale)


def packed(integers, bits):
    """Each row as bytes, with its first integer in the lowest bits."""
    digits = np.unpackbits(integers.view(np.uint8)[..., None], -1, bits, bitorder="little")
    return np.packbits(digits.reshape(*integers.shape[:-1], -1), -1, bitorder="little")


def by_range(x):
    """`x` as DynamicQuantizeLinear leaves it, dequantised."""
    low, high = np.float32(min(x.min(), 0)), np.float32(max(x.max(), 0))
    scale = (high - low) / np.float32(255) or np.float32(1)
    zero = np.rint(-low / scale)
    return real(np.clip(np.rint(np.float32(x) / scale) + zero, 0, 255), scale, zero)


@dataclass
class Quantized:
    """The integers that are nearest to `numbers`."""

    numbers: np.ndarray
    scale: np.float32
    zero: np.integer

    def check(self, actual):
        assert (actual.dtype, actual.shape) == (self.zero.dtype, self.numbers.shape)
        limits = np.iinfo(actual.dtype)
        steps = np.clip(self.numbers / self.scale + self.zero, limits.min, limits.max)
        assert len(np.unique(actual)) > min(actual.size / 4, 10), "the case saturates"
        np.testing.assert_allclose(actual, steps, rtol=0, atol=0.5 + NEAR_TIE)


def contrib(op, *operands, **attributes):
    return case(f"com.microsoft.{op}", *operands, opset=21, **attributes)


def check_results(results, expect):
    if isinstance(expect, Quantized):
        expect.check(*results)
    else:
        assert_same(dict(enumerate(results)), expect if isinstance(expect, list) else [expect])


def check_expected(spec, form, device):
    model, feeds = node_model(spec, form)
    check_results(list(device.compile(model).run(feeds).values()), spec[4])


def check_refused(spec, message):
    with pytest.raises(tenweld.ModelError) as error:
        tenweld.compile(node_model(spec.values[0], "constant")[0])
    assert f'node "n" ({spec.values[0][0]}, opset ' in str(error.value)
    assert message in str(error.value)


def stored_bytes(model, folder):
    """The size of the model's .twm file."""
    tenweld.compile(model).save(folder / "model.twm")
    return (folder / "model.twm").stat().st_size
