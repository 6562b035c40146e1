"""Data that shows up what normal random numbers hide, and memory that shows up a stray read."""

import ctypes
import mmap

import numpy as np

from fuzz.graphs.bounds import DTYPES, FLOATS, limits_of

# None is a short binary fraction, so their sums round.
LEVELS = [0.1, 0.8, 10.1, -1 / 3, 41, 1234.567]


def floats(random: np.random.Generator, shape: tuple[int, ...], kind: str) -> np.ndarray:
    if kind == "positive":
        return random.random(shape)
    if kind == "whole":
        return np.rint(random.normal(0, 3, shape))
    if kind == "flat":
        return np.full(shape, random.choice(LEVELS))
    return random.normal(100 if kind == "offset" else 0, 100 if kind == "wide" else 1, shape)


def integers(
    random: np.random.Generator, shape: tuple[int, ...], kind: str, dtype: str
) -> np.ndarray:
    if kind in ("plain", "whole") and dtype != "bool":
        return random.integers(-3 if kind == "plain" else -70, 70, shape).astype(DTYPES[dtype])
    size = () if kind == "flat" else shape
    return np.full(shape, random.integers(*limits_of(dtype), size, DTYPES[dtype], endpoint=True))


def outliers_of(dtype: str, is_finite: bool) -> list[float]:
    if dtype not in FLOATS:
        lowest, highest = limits_of(dtype)
        return [lowest, highest, highest // 2 + 1, 0]
    finite = [6e4, -3e3, 1e-7] if dtype == "f16" else [1e9, -1e9, 1e4, 1e-20, 1e-40]
    return finite if is_finite else [np.nan, np.inf, -np.inf]


def region(random: np.random.Generator, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """A box, which often spans whole rows or all channels."""
    ends = (sorted(random.integers(0, size + 1, 2)) for size in shape)
    return tuple(slice(None) if random.random() < 0.5 else slice(a, b + 1) for a, b in ends)


def tensor(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: str,
    hostility: float,
    is_finite: bool = True,
) -> np.ndarray:
    """With a `hostility` of 0 the values are ordinary. At 1, most tensors have some trap."""

    def happens(chance: float) -> bool:
        return random.random() < chance * hostility

    kinds = ["flat", "flat", "positive", "whole", "offset", "wide"]
    kind = random.choice(kinds) if happens(0.6) else "plain"
    data = floats(random, shape, kind) if dtype in FLOATS else integers(random, shape, kind, dtype)
    data = np.asarray(data)
    if not data.size:
        return data.astype(DTYPES[dtype])
    if happens(0.25):
        data[region(random, shape)] = data.flat[random.integers(data.size)]
    if happens(0.25):
        data[region(random, shape)] = 0
    if happens(0.1):
        data[random.random(shape) > 3 / data.size] = 0
    for is_usual, occurs in [(True, happens(0.25)), (False, not is_finite)]:
        outliers = outliers_of(dtype, is_usual)
        for place in random.integers(data.size, size=random.integers(1, 4) * occurs):
            data.flat[place] = outliers[random.integers(len(outliers))]
    return data.astype(DTYPES[dtype])


def before_guard_page(array: np.ndarray) -> np.ndarray:
    """A copy that ends where its memory does, so that any access past its end is a crash."""
    usable = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    last_page = ctypes.c_void_p(memory.ctypes.data + usable)
    if ctypes.CDLL(None).mprotect(last_page, ctypes.c_size_t(mmap.PAGESIZE), 0) != 0:
        raise OSError("cannot protect a page")
    copy = memory[usable - array.nbytes : usable].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
