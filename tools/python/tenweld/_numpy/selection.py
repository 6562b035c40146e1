"""Finds a few ranks of a long line without sorting it, by deciding their bits from the top."""

import numpy as np

from tenweld import _ops
from tenweld._jit.context import lift
from tenweld._jit.graph import Value
from tenweld._numpy.arithmetic import bits_of
from tenweld._numpy.table import is_float, where

# Each bit of each rank costs a pass over the line. With these limits, that is cheaper than a sort.
_SHORTEST_LINE, _MOST_RANKS = 50_000, 8


def is_worthwhile(lines: Value, ranks: Value) -> bool:
    length, count = lines.shape[-1], ranks.shape[-1]
    is_fixed = type(length) is int and type(count) is int
    return (
        is_fixed and lines.dtype.kind in "if" and length >= _SHORTEST_LINE and count <= _MOST_RANKS
    )


def _keys_of(x: Value) -> Value:
    """Signed integers in the order of the elements, with NaN last."""
    if not is_float(x):
        return x
    bits = bits_of(x)
    most = np.iinfo(bits.dtype).max
    return where(x != x, most, where(bits < 0, bits ^ most, bits))


def select_neighbours(lines: Value, ranks: Value) -> tuple[Value, Value]:
    """The elements that a sort would put at `ranks` of the last axis, and those just after them."""
    keys, ranks = _keys_of(lines)[..., None, :], ranks[..., None]
    limits = np.iinfo(keys.dtype)
    # The greatest key that has at most `ranks` keys below it.
    found = where((keys < 0).sum(-1, keepdims=True) <= ranks, 0, lift(keys.dtype.type(limits.min)))
    for bit in reversed(range(limits.bits - 1)):
        tried = found + 2**bit
        found = where((keys < tried).sum(-1, keepdims=True) <= ranks, tried, found)
    is_repeated = (keys <= found).sum(-1, keepdims=True) > ranks + 1
    following = where(
        is_repeated, found, where(keys > found, keys, limits.max).min(-1, keepdims=True)
    )
    low, high = (
        _ops.take_along_axis(lines, (keys == each).argmax(-1)) for each in (found, following)
    )
    return low, high
