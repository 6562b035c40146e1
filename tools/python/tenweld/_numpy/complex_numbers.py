"""Arithmetic on complex arrays, by the formulas for their parts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenweld._errors import UsageError
from tenweld._jit.complex import Complex, to_complex
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.graph import Dim, Value, is_complex
from tenweld._jit.tree import flatten, unflatten
from tenweld._numpy.table import FUNCTIONS, array, implements, newer, where

# These treat the real and the imaginary parts of their first argument apart.
_LINEAR = {
    *(np.broadcast_to, np.concatenate, np.copy, np.cumsum, np.diagonal, np.diff, np.expand_dims),
    *(np.fft.fftshift, np.fft.ifftshift, np.flip, np.hstack, np.mean, np.moveaxis, np.ravel),
    *(np.repeat, np.reshape, np.roll, np.squeeze, np.stack, np.sum, np.swapaxes, np.take, np.tile),
    *(np.trace, np.transpose, np.vstack, np.zeros_like, *newer("cumulative_sum")),
}


def common(operands: Sequence[Any], dtype: Any = None) -> list[Complex]:
    """The operands in the complex type that they combine to."""

    def kind(operand: Any) -> Any:
        if isinstance(operand, Dim) or (isinstance(operand, Value) and operand._is_number()):
            return 0.0
        return np.asarray(operand) if isinstance(operand, list) else getattr(operand, "dtype", 0.0)

    kinds = [each for each in map(kind, operands) if not isinstance(each, float)]
    wanted = dtype or (np.result_type(*kinds, 1j) if kinds else np.complex128)
    return [to_complex(traced_graph(), each, wanted) for each in operands]


def _bilinear(product: Callable[[Value, Value], Any]) -> Callable[[Complex, Complex], Complex]:
    return lambda a, b: Complex(
        product(a.real, b.real) - product(a.imag, b.imag),
        product(a.real, b.imag) + product(a.imag, b.real),
    )


_multiply = _bilinear(Value.__mul__)


def _divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, which divides by the larger part first so that no square overflows."""
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = where(is_wide, b.real, b.imag), where(is_wide, b.imag, b.real)
    first, second = where(is_wide, a.real, a.imag), where(is_wide, a.imag, a.real)
    ratio = where(large == 0, 0, small / large)
    scale = where(large == 0, 0, large + small * ratio)
    imag = (second - first * ratio) / scale
    return Complex((first + second * ratio) / scale, where(is_wide, imag, -imag))


def _exp(z: Complex) -> Complex:
    size = lift(np.exp(z.real))
    return Complex(size * np.cos(z.imag), where(z.imag == 0, z.imag, size * np.sin(z.imag)))


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    np.subtract: lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    np.multiply: _multiply,
    np.matmul: _bilinear(Value.__matmul__),
    np.divide: _divide,
    np.square: lambda z: _multiply(z, z),
    np.negative: lambda z: z.map(Value.__neg__),
    np.positive: Complex.copy,
    np.conjugate: Complex.conj,
    np.absolute: lambda z: np.hypot(z.real, z.imag),
    np.exp: _exp,
    np.equal: lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    np.not_equal: lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    np.isnan: lambda z: np.isnan(z.real) | np.isnan(z.imag),
    np.isinf: lambda z: np.isinf(z.real) | np.isinf(z.imag),
    np.isfinite: lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}


def _refusal(name: str) -> UsageError:
    return UsageError(f"{name} is not supported on a graph's complex values in this form")


def call_ufunc(
    name: str, ufunc: np.ufunc, operands: Sequence[Any], dtype: Any, options: dict[str, Any]
) -> Any:
    if ufunc is np.power and type(operands[1]) is int and operands[1] == 2:
        ufunc, operands = np.square, operands[:1]
    if ufunc not in _UFUNCS or options:
        raise _refusal(name)
    return _UFUNCS[ufunc](*common(operands, dtype))


def call_function(name: str, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    if function is np.where and len(args) == 3 and not is_complex(args[0]):
        a, b = common(args[1:])
        return Complex(where(args[0], a.real, b.real), where(args[0], a.imag, b.imag))
    has_more = any(map(is_complex, flatten((args[1:], options))[0]))
    is_other = options.keys() & {"dtype", "initial", "prepend", "append"}
    if function not in _LINEAR or not args or has_more or is_other:
        raise _refusal(name)
    leaves, structure = flatten(args[0])
    # A single array keeps its own parts, so that the result can be a view of them.
    operands = leaves if structure is None else common(leaves)
    parts = [
        FUNCTIONS[function](unflatten(structure, arrays), *args[1:], **options)
        for arrays in ([z.real for z in operands], [z.imag for z in operands])
    ]
    if parts[0].dtype != operands[0].real.dtype:
        raise _refusal(name)
    return Complex(*parts)


@implements(np.real, view=True, complex=True)
def real(val: Any) -> Any:
    return val.real


@implements(np.imag, view=True, complex=True)
def imag(val: Any) -> Any:
    return val.imag


@implements(np.angle, complex=True)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real) if is_complex(z) else np.arctan2(0, array(z))
    return radians * (180 / np.pi) if deg else radians


implements(np.iscomplexobj, complex=True)(is_complex)
implements(np.isrealobj, complex=True)(lambda x: not is_complex(x))
