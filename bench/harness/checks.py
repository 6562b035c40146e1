"""Comparisons of outputs. A row is timed only if its engines agree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import Arrays, BenchError

# Relative to an output's largest value, or to its norm. It is below the error of tf32.
TOLERANCE = 1e-4
# Relative to the norm of an output in f16: one step of its last bit.
F16_TOLERANCE = 2**-10


def largest_error(actual: NDArray[Any], expected: NDArray[Any], relative: bool = True) -> float:
    """The largest difference, by default over the largest expected value. A NaN gives NaN."""
    difference = np.abs(actual != expected if expected.dtype == bool else actual - expected).max(
        initial=0
    )
    return float(difference / np.abs(expected).max() if relative and difference else difference)


def relative_distance(actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> float:
    """The norm of all the differences together, over that of all the expected values."""
    pairs = list(zip(actual, expected, strict=True))
    if any(got.shape != wanted.shape for got, wanted in pairs):
        return np.inf
    errors = sum(np.square(got - wanted).sum(dtype=np.float64) for got, wanted in pairs)
    return float(np.sqrt(errors / sum(np.square(each).sum(dtype=np.float64) for each in expected)))


def check_agreement(outputs: Mapping[str, Sequence[NDArray[Any]]]) -> None:
    """Raises unless each element of every engine's outputs is close to the first engine's."""
    (first, expected), *others = outputs.items()
    for label, actual in others:
        shapes = [[(str(a.dtype), a.shape) for a in arrays] for arrays in (expected, actual)]
        if shapes[0] != shapes[1]:
            raise BenchError(f"{first} gives {shapes[0]}, but {label} gives {shapes[1]}")
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            if not largest_error(*pair) <= TOLERANCE:
                error = largest_error(*pair, relative=False)
                raise BenchError(f"{first} and {label} differ by {error:.3g} in output {index}")


def check_norms(outputs: Arrays, expected: Arrays) -> None:
    """Raises unless the norm of each output's error is small beside the output's own."""
    for name, wanted in expected.items():
        if wanted.dtype.kind != "f":
            if not np.array_equal(outputs[name], wanted):
                raise BenchError(f'output "{name}" differs')
            continue
        wide = wanted.astype(np.promote_types(wanted.dtype, np.float32), copy=False)
        error, size = (np.linalg.norm(each.ravel()) for each in (outputs[name] - wide, wide))
        if not error <= (F16_TOLERANCE if wanted.dtype == np.float16 else TOLERANCE) * size:
            raise BenchError(f'output "{name}" has a relative error of {error / size:.3g}')
