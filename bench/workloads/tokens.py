"""Inputs for text encoders, and the shapes at which their results are checked."""

import numpy as np
from numpy.typing import NDArray

# (batch, length): a single token, and lengths that end inside a tile and on its edge.
CHECKED_SHAPES = [(batch, length) for batch in (1, 5) for length in (1, 17, 128, 511)]
# The largest difference from ONNX Runtime in any element of an encoder's outputs.
TOLERANCE = 1e-4


def full_batch(batch: int, length: int, vocabulary: int) -> dict[str, NDArray[np.int64]]:
    """Seeded random tokens, with no padding."""
    rng = np.random.default_rng([batch, length])
    return {
        "input_ids": rng.integers(1, vocabulary, (batch, length)),
        "attention_mask": np.ones((batch, length), np.int64),
        "token_type_ids": rng.integers(0, 2, (batch, length)),
    }


def padded_batch(batch: int, length: int, vocabulary: int) -> dict[str, NDArray[np.int64]]:
    """The first row is full, as a tokenizer leaves it, and the others have ever more padding."""
    used = np.ceil(length * np.arange(batch, 0, -1) / batch)
    mask = np.arange(length) < used[:, np.newaxis]
    return {name: value * mask for name, value in full_batch(batch, length, vocabulary).items()}
