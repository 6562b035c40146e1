"""`numpy.fft`, on the importer's DFT."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenweld import _ops
from tenweld._arguments import to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.context import traced_graph
from tenweld._jit.graph import Value, is_complex
from tenweld._numpy import onnx
from tenweld._numpy.table import (
    along,
    arange,
    array,
    axis_of,
    check_choice,
    implements,
    real,
    where,
)


def _length(x: Value, axis: int, n: Any, default: Callable[[int], int] = lambda size: size) -> int:
    length = default(int(x.shape[axis_of(x, axis)])) if n is None else to_integer("n", n)
    if length < 1:
        raise ModelError(f"a Fourier transform needs at least one point, not {length}")
    return length


def _signal(a: Any) -> Value:
    """The parts along a new last axis, which has only one element if `a` is real."""
    if is_complex(a):
        return to_complex(traced_graph(), a).pairs()
    x = real(a)
    return (x.astype(np.float32) if x.dtype.itemsize == 2 else x)[..., None]


def _transform(
    a: Any, n: Any, axis: int, norm: str | None, *, inverse: bool, onesided: bool = False
) -> Complex:
    check_choice("norm", norm, None, "backward", "ortho", "forward")
    signal = _signal(a)
    at, length = axis_of(signal[..., 0], axis), _length(signal[..., 0], axis, n)
    operands = [_ops.moveaxis(signal, at, -2)[None], array(length)]
    (pairs,) = onnx.call("DFT", operands, inverse=int(inverse), onesided=int(onesided))
    # The operator divides by the length in the inverse direction, which is NumPy's "backward".
    scale = {"ortho": math.sqrt(length), "forward": length}.get(norm or "backward")
    if scale:
        pairs = pairs * scale if inverse else pairs / scale
    return Complex.of_pairs(_ops.moveaxis(pairs[0], -2, at))


@implements(np.fft.fft, complex=True)
def fft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Complex:
    return _transform(a, n, axis, norm, inverse=False)


@implements(np.fft.ifft, complex=True)
def ifft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Complex:
    return _transform(a, n, axis, norm, inverse=True)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Complex:
    return _transform(a, n, axis, norm, inverse=False, onesided=True)


@implements(np.fft.irfft, complex=True)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Value:
    z = to_complex(traced_graph(), a if is_complex(a) else real(a))
    at, length = axis_of(z.real, axis), _length(z.real, axis, n, lambda size: 2 * size - 2)
    half = z.map(lambda part: along(part, at, None, length // 2 + 1))
    # Each frequency also stands for its mirror image, unless it is its own.
    places = arange(half.shape[at])[(..., *[None] * (z.ndim - at - 1))]
    is_own = (places == 0) | (places * 2 == length)
    doubled = Complex(where(is_own, half.real, half.real * 2), where(is_own, 0, half.imag * 2))
    result = ifft(doubled, length, at, norm).real
    return result.astype(np.float16) if a.dtype == np.float16 else result


def _opposite(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


@implements(np.fft.hfft, complex=True)
def hfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Value:
    return irfft(a.conj(), n, axis, _opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Complex:
    return rfft(a, n, axis, _opposite(norm)).conj()


def _along_several(
    first: Callable[..., Any],
    others: Callable[..., Complex],
    default: Sequence[int] | None,
    a: Any,
    s: Sequence[int] | None = None,
    axes: Any = ...,
    norm: str | None = None,
) -> Any:
    """`first` transforms the last of the axes."""
    axes = default if axes is ... else axes
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    if not len(axes) or (s is not None and len(s) != len(axes)):
        raise UsageError(f"a transform needs axes and a length for each, not {axes!r} and {s!r}")
    steps = [
        (others, None if s is None else a.shape[axis] if s[at] == -1 else s[at], axis)
        for at, axis in enumerate(axes)
    ]
    steps[-1] = first, *steps[-1][1:]
    for transform, length, axis in steps if first is irfft else reversed(steps):
        a = transform(a, length, axis, norm)
    return a


for _first, _others in (fft, fft), (ifft, ifft), (rfft, fft), (irfft, ifft):
    for _suffix, _axes in ("2", (-2, -1)), ("n", None):
        implements(getattr(np.fft, _first.__name__ + _suffix), complex=_first is not rfft)(
            functools.partial(_along_several, _first, _others, _axes)
        )


def _shift(sign: int, x: Any, axes: Any = None) -> Any:
    listed = x._axes(axes)
    return np.roll(x, [sign * (x.shape[at] // 2) for at in listed], listed)


implements(np.fft.fftshift)(functools.partial(_shift, 1))
implements(np.fft.ifftshift)(functools.partial(_shift, -1))
