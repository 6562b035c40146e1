"""A graph that is built in code, its tensors, and its symbolic dimensions.

The three share a module because each makes the others: a graph hands out values, a value's shape
holds dimensions, and arithmetic on either adds to the graph.
"""

from __future__ import annotations

import inspect
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenweld import _native
from tenweld._arguments import to_integer, to_integers, to_list, to_text
from tenweld._errors import InputError, ModelError, NotKnownError, UsageError
from tenweld._model.arrays import dtype_named, to_binding, to_dtype_number, view_of
from tenweld._model.dlpack import is_foreign
from tenweld._model.sources import FileSource, GraphSource, read_source

DimLike: TypeAlias = "int | str | Dim"
ShapeLike: TypeAlias = "DimLike | Sequence[DimLike]"
Axes: TypeAlias = "int | Sequence[int] | None"

_DIM_FUNCTIONS = {"add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum"}

# What stands in when one of NumPy's functions meets a value. `tenweld._ops` registers them.
BY_NUMPY_FUNCTION: dict[object, Callable[..., Any]] = {}


class Graph(GraphSource):
    """A graph under construction, which `tenweld.compile` takes as its source.

    graph = tenweld.Graph()
    x = graph.input("x", "float32", ("rows", 64))
    graph.output("y", tenweld.softmax(x * 2))
    """

    def __init__(self) -> None:
        self._native = _native.create_graph()

    @classmethod
    def _around(cls, native: _native.Graph) -> Graph:
        graph = cls.__new__(cls)
        graph._native = native
        return graph

    @classmethod
    def load(cls, source: FileSource) -> Graph:
        """The graph of an .onnx or .mlir file, of ONNX bytes, or of an `onnx.ModelProto`."""
        data, is_path = read_source(source)
        return cls._around(_native.read_file(data) if is_path else _native.read_onnx(data))

    @classmethod
    def parse(cls, text: str) -> Graph:
        """The graph that `str` gave `text` for."""
        return cls._around(_native.read_text(to_text("the text", text).encode()))

    def __str__(self) -> str:
        """What the outputs need, as IR text."""
        return self._native.print()

    def input(self, name: str, dtype: DTypeLike, shape: ShapeLike) -> Value:
        """Adds an input. A dimension is a size, or a name for one that may differ in each run."""
        return self._apply(
            _native.input,
            self._native,
            to_text("name", name),
            to_dtype_number(dtype),
            to_dims(shape),
        )

    def output(self, name: str, value: Value | ArrayLike) -> None:
        """Adds an output."""
        self._native.add_output(to_text("name", name), self.lift(value)._native)

    def constant(self, array: ArrayLike) -> Value:
        """A copy of `array`. An array that meets a value becomes one by itself."""
        if is_foreign(array):
            array = view_of("a constant", array)
        try:
            dense = to_binding("constant", array)
        except InputError as error:
            raise UsageError(f"{array!r} is no number or array of a supported type") from error
        return self._apply(_native.constant, self._native, dense)

    @property
    def inputs(self) -> dict[str, Value]:
        return {native.info()[0]: Value(self, native) for native in self._native.inputs()}

    @property
    def outputs(self) -> dict[str, Value]:
        return {native.info()[0]: Value(self, native) for native in self._native.outputs()}

    def lift(self, operand: Any) -> Value:
        """`operand` as a value. A Python number or a dimension takes its partner's type."""
        if isinstance(operand, Value | Dim) and operand.graph is not self:
            raise UsageError(f"{operand!r} belongs to another graph, or to a trace that has ended")
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, bool | np.generic) or not isinstance(operand, int | float | Dim):
            return self.constant(operand)
        if isinstance(operand, Dim) or (isinstance(operand, int) and operand.bit_length() < 64):
            return self._apply(_native.integer, self._native, to_dim(operand))
        if isinstance(operand, int) and -sys.maxsize - 1 <= operand < 2**64:
            return self.constant(operand)
        return self._apply(_native.real, self._native, float(operand))

    def _apply(self, op: Callable[..., _native.Value], *arguments: Any) -> Value:
        """Calls an operation of the extension, whose values must be of this graph."""
        self._native.set_label(_find_caller())
        return Value(self, op(*map(_to_native, arguments)))

    def _apply_many(self, op: Callable[..., list[_native.Value]], *arguments: Any) -> list[Value]:
        self._native.set_label(_find_caller())
        return [Value(self, result) for result in op(*map(_to_native, arguments))]

    def _map(self, function: str, *operands: Any) -> Value:
        values = {at: self.lift(each) for at, each in enumerate(operands) if not _is_huge(each)}
        is_real = function == "divide" or any(v.dtype.kind not in "biu" for v in values.values())
        for at, operand in enumerate(operands):
            if at in values:
                continue
            if not is_real and not 0 <= operand < 2**64:
                raise ModelError(f"{function}: the number {operand} does not fit in 64 bits")
            values[at] = self.lift(float(operand) if is_real else operand)
        return self._apply(_native.map, function, [values[at] for at in range(len(operands))])

    def _dim(self, dim: int | str) -> int | Dim:
        return Dim(self, dim) if isinstance(dim, str) else dim

    def _combine_dims(self, function: str, lhs: object, rhs: object) -> Any:
        return self._dim(self._native.combine_dims(function, to_dim(lhs), to_dim(rhs)))


def _is_huge(operand: object) -> bool:
    """An integer beyond int64, which is a float beside floats and can otherwise only be a u64."""
    return isinstance(operand, int) and not -sys.maxsize - 1 <= operand <= sys.maxsize


def _to_native(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_to_native(each) for each in argument]
    return argument._native if isinstance(argument, Value) else argument


def _find_caller() -> bytes:
    """The line outside this package that is being run, for a run's errors: "model.py:12"."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == "tenweld":
        frame = frame.f_back
    if not frame:
        return b""
    return os.fsencode(f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}")


def to_dim(dim: object) -> int | str:
    """A size or a name, as the extension takes it."""
    if isinstance(dim, Dim):
        return dim.name
    return to_text("a dimension", dim) if isinstance(dim, str) else to_integer("a size", dim)


def to_dims(shape: object) -> list[int | str]:
    return [to_dim(dim) for dim in to_list(shape)]


def _operator(function: str, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: _Symbolic, other: Any) -> Any:
        return self._combine(function, (other, self) if reflected else (self, other))

    return method


def _both(function: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _operator(function), _operator(function, reflected=True)


class _Symbolic:
    """What is not known before a run, and so cannot steer the Python that builds the graph."""

    __slots__ = ("graph",)
    graph: Graph

    __add__, __radd__ = _both("add")
    __sub__, __rsub__ = _both("subtract")
    __mul__, __rmul__ = _both("multiply")
    __truediv__, __rtruediv__ = _both("divide")
    __floordiv__, __rfloordiv__ = _both("floor_divide")
    __mod__, __rmod__ = _both("remainder")
    __pow__, __rpow__ = _both("power")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotKnownError(
            f"{self!r} is not known before a run, so Python cannot branch on it or convert it; "
            "choose with tenweld.where or in a tenweld.elementwise function, or make an argument "
            "of jit static with static_argnames"
        )

    __bool__ = __int__ = __float__ = __index__ = __array__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if "out" in options:
            raise UsageError(
                "a NumPy array cannot hold a graph's values; write `a = a + x`, not `a += x`, and "
                f"give numpy.{ufunc.__name__} no out="
            )
        if method != "__call__" or options:
            raise UsageError(f"numpy.{ufunc.__name__} on a graph's values takes only operands")
        if ufunc is np.matmul:
            return self.graph._apply(_native.matmul, *map(self.graph.lift, operands))
        return self._combine(ufunc.__name__, operands)

    def _combine(self, function: str, operands: Sequence[Any]) -> Any:
        is_integral = all(isinstance(each, numbers.Integral | Dim) for each in operands)
        if is_integral and function in _DIM_FUNCTIONS:
            return self.graph._combine_dims(function, *operands)
        return self.graph._map(function, *operands)


class Dim(_Symbolic):
    """A size that may differ in each run: an input's named dimension, or a formula over them.

    Integer arithmetic on it gives another dimension. Beside a tensor it is a number.
    """

    __slots__ = ("name",)

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def __neg__(self) -> Any:
        return self * -1

    def __eq__(self, other: object) -> bool:
        """Whether `other` is the same formula, or its name."""
        if isinstance(other, Value):
            return NotImplemented
        return isinstance(other, Dim | str) and self.name == to_dim(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Value(_Symbolic):
    """A tensor in a graph. It has the operators and methods of a NumPy array, and never changes."""

    __slots__ = ("_native", "dtype", "shape")

    def __init__(self, graph: Graph, native: _native.Value) -> None:
        self.graph = graph
        self._native = native
        _, dtype, dims = native.info()
        self.dtype: np.dtype[Any] = dtype_named(dtype)
        self.shape: tuple[Any, ...] = tuple(map(graph._dim, dims))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Value({self.dtype}, {self.shape})"

    # Arithmetic

    __and__, __rand__ = _both("bitwise_and")
    __or__, __ror__ = _both("bitwise_or")
    __xor__, __rxor__ = _both("bitwise_xor")
    __lshift__, __rlshift__ = _both("left_shift")
    __rshift__, __rrshift__ = _both("right_shift")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")

    def __neg__(self) -> Value:
        return self.graph._map("negative", self)

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return self.graph._map("absolute", self)

    def __invert__(self) -> Value:
        return self.graph._map("invert", self)

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Value:
        return self.graph._apply(_native.matmul, self, self.graph.lift(other))

    def dot(self, operand: Any, /) -> Value:
        other = self.graph.lift(operand)
        if self.ndim == 0 or other.ndim == 0:
            return self.graph._map("multiply", self, other)
        if other.ndim <= 2:
            return self @ other
        *batch, depth, width = other.shape
        columns = other.transpose(-2, *range(len(batch)), -1)
        products = self @ columns.reshape(depth, math.prod(batch) * width)
        return products.reshape((*self.shape[:-1], *batch, width))

    def __rmatmul__(self, other: Any) -> Value:
        return self.graph.lift(other) @ self

    def astype(self, dtype: DTypeLike) -> Value:
        return self.graph._apply(_native.cast, self, to_dtype_number(dtype))

    def copy(self) -> Value:
        return self

    def round(self, decimals: int = 0) -> Value:
        """Ties go to even."""
        if to_integer("decimals", decimals, lowest=0) == 0 or self.dtype.kind in "iub":
            return self.graph._map("rint", self)
        rounded: Value = (self * 10.0**decimals).round() / 10.0**decimals
        return rounded

    __round__ = round

    def clip(self, min: Any = None, max: Any = None) -> Value:
        raised = self if min is None else self.graph._map("clip_below", self, min)
        return raised if max is None else self.graph._map("clip_above", raised, max)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        if function not in BY_NUMPY_FUNCTION:
            name = f"{function.__module__}.{function.__name__}"
            raise UsageError(f"{name} is not supported on a graph's values")
        return BY_NUMPY_FUNCTION[function](*args, **kwargs)

    # Shapes and indexing

    def _axes(self, axis: Axes) -> list[int]:
        """`axis` as a list of axes that are not negative. None stands for all."""
        axes = list(range(self.ndim)) if axis is None else to_integers("an axis", axis)
        for each in axes:
            if not -self.ndim <= each < self.ndim:
                raise ModelError(f"axis {each} is out of range for {self!r}")
        return [each % self.ndim for each in axes]

    def reshape(self, *shape: ShapeLike) -> Value:
        dims = to_dims(shape[0] if len(shape) == 1 else shape)
        return self.graph._apply(_native.reshape, self, dims)

    def ravel(self) -> Value:
        return self.reshape(self.size)

    flatten = ravel

    def squeeze(self, axis: Axes = None) -> Value:
        ones = [each for each, size in enumerate(self.shape) if size == 1]
        dropped = ones if axis is None else self._axes(axis)
        if not set(dropped) <= set(ones):
            raise ModelError(f"squeeze: axis {axis} of {self!r} does not have size 1")
        return self.reshape([size for each, size in enumerate(self.shape) if each not in dropped])

    def transpose(self, *axes: Axes) -> Value:
        order = axes[0] if len(axes) == 1 else axes or None
        listed = self._axes(None)[::-1] if order is None else to_integers("an axis", order)
        return self.graph._apply(_native.transpose, self, listed)

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        first, second = self._axes((axis1, axis2))
        swapped = {first: second, second: first}
        return self.transpose([swapped.get(axis, axis) for axis in range(self.ndim)])

    @property
    def T(self) -> Value:  # noqa: N802 (NumPy's name)
        return self.transpose()

    @property
    def mT(self) -> Value:  # noqa: N802 (NumPy's name)
        return self.swapaxes(-1, -2)

    def __getitem__(self, key: Any) -> Value:
        return _index(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise UsageError(
            "a graph's value never changes; make a new one with tenweld.where or "
            "tenweld.put_along_axis, and write a result in place with jit's out="
        )

    def __len__(self) -> int:
        if not self.shape:
            raise UsageError(f"{self!r} has no axis to measure or to iterate over")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Value]:
        return (self[position] for position in range(len(self)))

    # Along axes

    def _reduce(self, function: str, axis: Axes, keepdims: bool) -> Value:
        return self.graph._apply(_native.reduce, function, self, self._axes(axis), bool(keepdims))

    def _total(self, function: str, axis: Axes, dtype: DTypeLike | None, keepdims: bool) -> Value:
        if dtype is None:
            return self._reduce(function, axis, keepdims)
        return self.astype(dtype)._reduce(function, axis, keepdims).astype(dtype)

    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Value:
        return self._total("sum", axis, dtype, keepdims)

    def prod(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Value:
        return self._total("prod", axis, dtype, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("min", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("max", axis, keepdims)

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Value:
        return self._total("mean", axis, dtype, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("any", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("all", axis, keepdims)

    def argmin(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("argmin", axis, keepdims)

    def argmax(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce("argmax", axis, keepdims)

    def var(self, axis: Axes = None, *, keepdims: bool = False, ddof: int = 0) -> Value:
        variance = self._reduce("var", axis, keepdims)
        if ddof == 0:
            return variance
        count = self.graph.lift(math.prod(self.shape[each] for each in self._axes(axis)))
        scaled: Value = variance * (count / (count - ddof).clip(0))
        return scaled

    def std(self, axis: Axes = None, *, keepdims: bool = False, ddof: int = 0) -> Value:
        return self.var(axis, keepdims=keepdims, ddof=ddof)._root()

    def _root(self) -> Value:
        """The square root of a sum of squares. As with `abs`, the gradient at 0 is 0."""
        return self.graph._map("where", self == 0, 0, self.graph._map("sqrt", self))

    def _scan(self, function: str, axis: int | None) -> Value:
        if axis is None:
            return self.ravel()._scan(function, 0)
        return self.graph._apply(_native.scan, function, self, to_integer("axis", axis))

    def cumsum(self, axis: int | None = None) -> Value:
        return self._scan("cumsum", axis)

    def cumprod(self, axis: int | None = None) -> Value:
        return self._scan("cumprod", axis)

    def argsort(self, axis: int = -1, *, descending: bool = False) -> Value:
        return self.graph._apply(_native.argsort, self, to_integer("axis", axis), bool(descending))


def _is_index(item: object) -> bool:
    return not (item is None or item is Ellipsis or isinstance(item, slice))


def _slice(x: Value, axis: int, item: slice) -> Value:
    start, stop = (None if bound is None else to_dim(bound) for bound in (item.start, item.stop))
    step = 1 if item.step is None else to_integer("a slice's step", item.step)
    return x.graph._apply(_native.slice, x, axis, start, stop, step)


def _index(x: Value, key: Any) -> Value:
    """NumPy's indexing, as slices and gathers."""
    items = [
        x.graph.lift(item) if _is_index(item) else item
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    places = [place for place, item in enumerate(items) if _is_index(item)]
    indices = [items[place] for place in places]
    if any(each.dtype == np.bool_ for each in indices):
        raise UsageError("a mask as an index gives a shape that no graph knows; use tenweld.where")
    untouched = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if untouched < 0 or sum(item is Ellipsis for item in items) > 1:
        raise ModelError(f"cannot index {x!r} with {key!r}")

    axes = []
    axis = 0
    for item in items:
        if item is None:
            x = x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))
        elif isinstance(item, slice):
            x = _slice(x, axis, item)
        elif item is not Ellipsis:
            axes.append(axis)
        axis += untouched if item is Ellipsis else 1

    if all(each.ndim == 0 for each in indices):
        for axis, each in reversed(list(zip(axes, indices, strict=True))):
            x = x.graph._apply(_native.take, x, [each], axis)
        return x
    if places[-1] - places[0] < len(places):
        return x.graph._apply(_native.take, x, indices, axes[0])
    # The shape of indices that stand apart comes first.
    x = x.transpose(axes + [axis for axis in range(x.ndim) if axis not in axes])
    return x.graph._apply(_native.take, x, indices, 0)
