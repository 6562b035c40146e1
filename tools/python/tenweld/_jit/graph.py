"""A graph that is built in code, its tensors, and its symbolic dimensions.

The three share a module because each makes the others: a graph hands out values, a value's shape
holds dimensions, and arithmetic on either adds to the graph.
"""

from __future__ import annotations

import functools
import inspect
import math
import numbers
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenweld import _native
from tenweld._arguments import to_integer, to_integers, to_list, to_text
from tenweld._errors import InputError, ModelError, NotKnownError, UsageError
from tenweld._jit.views import Cell, Rules, View, current_rules
from tenweld._model.arrays import dtype_named, to_binding, to_dtype_number, view_of
from tenweld._model.dlpack import is_foreign
from tenweld._model.sources import GraphSource, ProgramSource, converted, read_source

DimLike: TypeAlias = "int | str | Dim"
ShapeLike: TypeAlias = "DimLike | Sequence[DimLike]"
Axes: TypeAlias = "int | Sequence[int] | None"

_DIM_FUNCTIONS = {"add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum"}

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}

# It is in the name of each size that a function such as `nonzero` finds in a run.
FOUND = "found"

# `tenweld._numpy` fills this with what NumPy's protocols lead to. The keys are
# "__array_function__", "__array_ufunc__", "__array_namespace__", "__getitem__" and "__setitem__".
PROTOCOLS: dict[str, Callable[..., Any]] = {}


class Graph(GraphSource):
    """A graph under construction, which `tenweld.compile` takes as its source.

    graph = tenweld.Graph()
    x = graph.input("x", "float32", ("rows", 64))
    graph.output("y", tenweld.softmax(x * 2))
    """

    # In a trace of `jit`, the names of the inputs' dimensions, none of which is below 2.
    _traced_names: frozenset[str] | None = None
    # Whether Python code has asked for something that only a run knows.
    _was_asked = False
    # Whether the traced functions see a stand-in for the module `numpy`.
    _has_namespace = False
    # What errors and profiles call the next operations, in place of the line that adds them.
    _label: bytes | None = None

    def __init__(self) -> None:
        self._native = _native.create_graph()

    @functools.cached_property
    def _nonzeros(self) -> dict[_native.Value, _native.Value]:
        """For each mask that has been an index, the coordinates at which it is true."""
        return {}

    @classmethod
    def _around(cls, native: _native.Graph) -> Graph:
        graph = cls.__new__(cls)
        graph._native = native
        return graph

    @classmethod
    def load(cls, source: ProgramSource) -> Graph:
        """The graph of a file, of ONNX bytes, of a `ModelProto`, or of an `ExportedProgram`."""
        if graph := converted(source):
            return cls._around(graph._native)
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
        if is_complex(operand):
            raise UsageError(f"{operand!r} is complex, which is not supported here")
        if isinstance(operand, list | tuple) and holds_symbols(operand):
            stacked: Value = PROTOCOLS["__array_function__"](self, np.array, [operand], {})
            return stacked
        if isinstance(operand, bool | np.generic) or not isinstance(operand, int | float | Dim):
            return self.constant(operand)
        if isinstance(operand, Dim) or (isinstance(operand, int) and operand.bit_length() < 64):
            return self._apply(_native.integer, self._native, to_dim(operand))
        if isinstance(operand, int) and -sys.maxsize - 1 <= operand < 2**64:
            return self.constant(operand)
        return self._apply(_native.real, self._native, float(operand))

    def _apply(self, op: Callable[..., _native.Value], *arguments: Any) -> Value:
        """Calls an operation of the extension, whose values must be of this graph."""
        self._native.set_label(self._label or _find_caller())
        return Value(self, op(*map(_to_native, arguments)))

    def _apply_many(self, op: Callable[..., list[_native.Value]], *arguments: Any) -> list[Value]:
        self._native.set_label(self._label or _find_caller())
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
        listed = [values[at] for at in range(len(operands))]
        kinds = [each.dtype.kind for each in listed]
        if function in _COMPARISONS and sorted(kinds) == ["i", "u"]:
            signed, unsigned = listed[kinds.index("i")], listed[kinds.index("u")]
            if unsigned.dtype == np.uint64 and not signed._is_number():
                # No type holds both. A negative integer and a u64 compare as 0 and 1 do.
                listed[kinds.index("i")] = signed.clip(0).astype(np.uint64)
                listed[kinds.index("u")] = self._map("where", signed < 0, 1, unsigned)
        truths, rest = (listed[:1], listed[1:]) if function == "where" else ([], listed)
        return self._promoting(lambda x: self._apply(_native.map, function, truths + x), rest)

    def _promoting(self, build: Callable[[list[Value]], Value], operands: list[Value]) -> Value:
        """Adds the promotions that the C API leaves out, such as that of i32 and f32 to f64."""
        try:
            return build(operands)
        except ModelError:
            dtypes = {each.dtype for each in operands if not each._is_number()}
            kinds = {kind_of(each) for each in dtypes} - {"b"}
            if len(kinds) < 2:
                raise
        # NumPy has no bf16. Beside an integer it counts as the f32 that it is a part of.
        dtype = np.result_type(*(np.float32 if each.kind == "V" else each for each in dtypes))
        return build([each if each._is_number() else each.astype(dtype) for each in operands])

    def _dim(self, dim: int | str) -> int | Dim:
        if not isinstance(dim, str):
            return dim
        stands_for_int = self._traced_names is not None or f"_{FOUND}" in dim
        return (_Size if stands_for_int else Dim)(self, dim)

    def _combine_dims(self, function: str, lhs: object, rhs: object) -> Any:
        return self._dim(self._native.combine_dims(function, to_dim(lhs), to_dim(rhs)))


def _is_huge(operand: object) -> bool:
    """An integer beyond int64, which is a float beside floats and can otherwise only be a u64."""
    return isinstance(operand, int) and not -sys.maxsize - 1 <= operand <= sys.maxsize


def holds_symbols(item: object) -> bool:
    """Whether `item` belongs to a graph, or is a list or tuple with something in it that does."""
    if isinstance(item, list | tuple):
        return any(map(holds_symbols, item))
    return isinstance(getattr(item, "graph", None), Graph)


def is_complex(operand: object) -> bool:
    dtype = getattr(operand, "dtype", None)
    return type(operand) is complex or (isinstance(dtype, np.dtype) and dtype.kind == "c")


def kind_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.kind`, but bf16 is a float too."""
    return "f" if dtype.kind == "V" else dtype.kind


def _to_native(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_to_native(each) for each in argument]
    return argument._native if isinstance(argument, Value) else argument


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).partition(".")[0] == "tenweld"


def _find_caller() -> bytes:
    """The line outside this package that is being run, for a run's errors: "model.py:12"."""
    frame = inspect.currentframe()
    while frame and _is_ours(frame):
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


def _operator(function: str, *, reflected: bool = False) -> Callable[[_Symbolic, Any], Value]:
    def method(self: _Symbolic, other: Any) -> Value:
        result: Value = self._combine(function, (other, self) if reflected else (self, other))
        return result

    return method


def _both(function: str) -> tuple[Callable[[_Symbolic, Any], Value], ...]:
    return _operator(function), _operator(function, reflected=True)


def _closed(function: str) -> tuple[Any, Any]:
    """The operators that give a dimension if they are given dimensions and integers."""
    return _operator(function), _operator(function, reflected=True)


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        result: Value = function(self, other)
        # What has no axis is a scalar in NumPy, and never changes.
        if not self.ndim or current_rules() is not Rules.NUMPY:
            return result
        self._store(result)
        return self

    return method


def _as_method(function: Callable[..., Any]) -> Callable[..., Value]:
    def method(self: Value, /, *args: Any, **kwargs: Any) -> Value:
        result: Value = function(self, *args, **kwargs)
        return result

    return method


class _Symbolic:
    """What is not known before a run, and so cannot steer the Python that builds the graph."""

    __slots__ = ("graph",)
    graph: Graph

    __truediv__, __rtruediv__ = _both("divide")
    __pow__, __rpow__ = _both("power")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        self.graph._was_asked = True
        raise NotKnownError(
            f"{self!r} is not known before a run, so Python cannot branch on it or convert it; "
            "choose with tenweld.where or in a tenweld.elementwise function, or make an argument "
            "of jit static with static_argnames"
        )

    __bool__ = __int__ = __float__ = __index__ = _refuse

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        self.graph._was_asked = True
        raise NotKnownError(
            f"{self!r} is not known before a run, so a NumPy array cannot hold it or be indexed "
            "by it; make that array a value with like=, as in np.zeros(3, like=x) or "
            "np.asarray(table, like=x), and cast with astype"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and _is_of_dims(ufunc.__name__, operands):
            return self.graph._combine_dims(ufunc.__name__, *operands)
        return PROTOCOLS["__array_ufunc__"](self.graph, ufunc, method, operands, options)

    def _combine(self, function: str, operands: Sequence[Any]) -> Any:
        if _is_of_dims(function, operands):
            return self.graph._combine_dims(function, *operands)
        is_count = isinstance(self, Dim) or (isinstance(self, Value) and not self.ndim)
        if function == "multiply" and is_count and any(type(x) in (list, tuple) for x in operands):
            self._refuse()  # Python would repeat the sequence.
        if any(map(is_complex, operands)):
            return self.__array_ufunc__(getattr(np, function), "__call__", *operands)
        return self.graph._map(function, *operands)


def _is_of_dims(function: str, operands: Sequence[Any]) -> bool:
    return function in _DIM_FUNCTIONS and all(
        isinstance(each, Dim | numbers.Integral) for each in operands
    )


class Dim(_Symbolic):
    """A size that may differ in each run: an input's named dimension, or a formula over them.

    Integer arithmetic on it gives another dimension. Beside a tensor it is a number.
    """

    __slots__ = ("name",)

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    __add__, __radd__ = _closed("add")
    __sub__, __rsub__ = _closed("subtract")
    __mul__, __rmul__ = _closed("multiply")
    __floordiv__, __rfloordiv__ = _closed("floor_divide")
    __mod__, __rmod__ = _closed("remainder")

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


class _Size(Dim):
    """A dimension in the place of an `int` of NumPy's. It gives no answer that a run may belie."""

    __slots__ = ()

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Dim | str) and self.name == to_dim(other):
            return True
        if not isinstance(other, Dim | numbers.Real):
            return NotImplemented
        is_named = self.name in (self.graph._traced_names or ())
        if is_named and isinstance(other, int) and other < 2:
            return False
        return self._combine("equal", (self, other))

    def _combine(self, function: str, operands: Sequence[Any]) -> Any:
        # Python's truth values add up as integers, and its powers of integers never wrap.
        is_power = function == "power" and not isinstance(operands[1], float)
        is_unlike = is_power or function in _COMPARISONS
        # With one of NumPy's integers the result has that type, whereas a dimension has none.
        is_typed = any(isinstance(each, np.integer) for each in operands)
        if is_typed or (is_unlike and Value not in map(type, operands)):
            self.graph._was_asked = True
        return super()._combine(function, operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        self.graph._was_asked |= _is_of_dims(ufunc.__name__, operands)
        return super().__array_ufunc__(ufunc, method, *operands, **options)

    def __ne__(self, other: object) -> Any:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else np.logical_not(is_equal)

    def __hash__(self) -> int:
        self._refuse()

    def __repr__(self) -> str:
        self.graph._was_asked = True
        return self.name

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this before it says that a size is no `int`."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") == "abc":
            frame = frame.f_back
        self.graph._was_asked |= not _is_ours(frame)
        return type(self)


class Value(_Symbolic):
    """A tensor in a graph. It has the operators and methods of a NumPy array.

    An assignment adds a new tensor to the graph, which the value and its views stand for from then.
    """

    __slots__ = ("_cell", "_is_dense", "dtype", "shape")

    def __init__(self, graph: Graph, native: _native.Value) -> None:
        self.graph = graph
        self._cell = Cell(native)
        _, dtype, dims = native.info()
        self.dtype: np.dtype[Any] = dtype_named(dtype)
        self.shape: tuple[Any, ...] = tuple(map(graph._dim, dims))
        # Whether NumPy's array would be C-contiguous for certain.
        self._is_dense = len(dims) < 2

    @property
    def _native(self) -> _native.Value:
        return self._cell.read()

    def _is_number(self) -> bool:
        """Whether it takes its partner's type, as a Python number does. The C API decides that."""
        if self.ndim or self.dtype not in (np.int64, np.float64):
            return False
        try:
            half = self.graph.constant(np.float16(0))
            return bool(self.graph._apply(_native.map, "add", [self, half]).dtype == np.float16)
        except ModelError:
            return False

    # Views and changes

    def _detached(self) -> Value:
        """A copy, whose layout in NumPy is not known."""
        return Value(self.graph, self._native)

    def _view(
        self, get: Callable[[Value], Value], put: Callable[[Value, Value], Value] | None = None
    ) -> Value:
        """`get(self)` as a view. `put(base, view)` gives the base with a changed view in it."""
        graph = self.graph

        def lower(function: Callable[..., Value]) -> Callable[..., _native.Value]:
            return lambda *natives: function(*(Value(graph, each) for each in natives))._native

        return self._sharing(get(self), View(self._cell, lower(get), put and lower(put)))

    def _view_or_copy(self, result: Value) -> Value:
        """After a change to either of `self` and `result`, the other cannot be read."""
        return self._sharing(result, View(self._cell, None, None))

    def _sharing(self, result: Value, view: View) -> Value:
        shared = result._detached()
        if self.ndim:
            shared._cell, shared._is_dense = Cell(result._native, view), False
        return shared

    def _store(self, result: Value) -> None:
        """Takes the result of an operation, as NumPy's `out=` does."""
        kinds = "buifc"
        if kinds.index(kind_of(result.dtype)) > kinds.index(kind_of(self.dtype)):
            raise ModelError(
                f"cannot store {result.dtype} in {self!r} in place; write `a = a + b`, not `a += b`"
            )
        self._cell.write(result.astype(self.dtype)._broadcast(self.shape)._native)

    def _broadcast(self, shape: ShapeLike) -> Value:
        return self.graph._apply(_native.broadcast_to, self, to_dims(shape))

    def copy(self) -> Value:
        copied = self._detached()
        copied._is_dense = True
        return copied

    __copy__ = _detached

    def __deepcopy__(self, memo: object) -> Value:
        return self._detached()

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None) -> None:
        self[...] = np.sort(self, to_integer("axis", axis))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Value({self.dtype}, {self.shape})"

    # Arithmetic

    __add__, __radd__ = _both("add")
    __sub__, __rsub__ = _both("subtract")
    __mul__, __rmul__ = _both("multiply")
    __floordiv__, __rfloordiv__ = _both("floor_divide")
    __mod__, __rmod__ = _both("remainder")
    __and__, __rand__ = _both("bitwise_and")
    __or__, __ror__ = _both("bitwise_or")
    __xor__, __rxor__ = _both("bitwise_xor")
    __lshift__, __rlshift__ = _both("left_shift")
    __rshift__, __rrshift__ = _both("right_shift")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]

    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ifloordiv__ = _in_place(operator.floordiv)
    __imod__ = _in_place(operator.mod)
    __ipow__ = _in_place(operator.pow)
    __imatmul__ = _in_place(operator.matmul)
    __iand__ = _in_place(operator.and_)
    __ior__ = _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
    __ilshift__ = _in_place(operator.lshift)
    __irshift__ = _in_place(operator.rshift)

    def __neg__(self) -> Value:
        return self.graph._map("negative", self)

    def __pos__(self) -> Value:
        return self._detached()

    def __abs__(self) -> Value:
        return +self if self.dtype == np.bool_ else self.graph._map("absolute", self)

    def __invert__(self) -> Value:
        return self.graph._map("invert", self)

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> Value:
        if is_complex(other):
            product: Value = self._combine("matmul", (self, other))
            return product
        graph, operands = self.graph, [self, self.graph.lift(other)]
        if self.dtype == operands[1].dtype == np.bool_:
            return self.astype(np.float32) @ operands[1] > 0
        return graph._promoting(lambda x: graph._apply(_native.matmul, *x), operands)

    def dot(self, operand: Any, /) -> Value:
        other = self.graph.lift(operand)
        if self.ndim == 0 or other.ndim == 0:
            return self.graph._map("multiply", self, other)
        if other.ndim <= 2:
            return self @ other
        *batch, depth, width = other.shape
        columns = other.transpose(-2, *range(len(batch)), -1)
        products = self @ columns.reshape(depth, math.prod(batch) * width)
        return products.reshape((*self.shape[:-1], *batch, width))._detached()

    def __rmatmul__(self, other: Any) -> Value:
        return self.graph.lift(other) @ self

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Value:
        cast = self.graph._apply(_native.cast, self, to_dtype_number(dtype))
        return self if not copy and self.ndim and cast.dtype == self.dtype else cast

    def round(self, decimals: int = 0) -> Value:
        """Ties go to even."""
        digits = to_integer("decimals", decimals)
        if self.dtype == np.bool_:
            return self.astype(np.float16)
        if digits < 0:
            return ((self / 10.0**-digits).round() * 10.0**-digits).astype(self.dtype)
        if digits == 0 or self.dtype.kind in "iu":
            return self.graph._map("rint", self)
        return (self * 10.0**digits).round() / 10.0**digits

    def __round__(self, digits: int | None = None) -> Value:
        self.graph._was_asked = True  # Python's own floats round otherwise, and to integers.
        return self.round(digits or 0)

    def clip(self, min: Any = None, max: Any = None) -> Value:
        raised = +self if min is None else self.graph._map("clip_below", self, min)
        return raised if max is None else self.graph._map("clip_above", raised, max)

    @property
    def real(self) -> Value:
        return self

    @property
    def imag(self) -> Value:
        return self._view(lambda x: x.graph.lift(np.zeros((), x.dtype))._broadcast(x.shape))

    def conj(self) -> Value:
        return self

    conjugate = conj

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return PROTOCOLS["__array_function__"](self.graph, function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return PROTOCOLS["__array_namespace__"](self.graph)

    device = "cpu"  # The only device that NumPy's functions take.
    item = tolist = _Symbolic._refuse

    # Shapes and indexing

    def _axes(self, axis: Axes) -> list[int]:
        """`axis` as a list of axes that are not negative. None stands for all."""
        axes = list(range(self.ndim)) if axis is None else to_integers("an axis", axis)
        for each in axes:
            if not -self.ndim <= each < self.ndim:
                raise ModelError(f"axis {each} is out of range for {self!r}")
        return [each % self.ndim for each in axes]

    def _reshaped(self, shape: ShapeLike, *, is_view: bool) -> Value:
        """`is_view` says that NumPy gives a view whatever the layout."""
        dims = to_dims(shape)

        def get(x: Value) -> Value:
            return x.graph._apply(_native.reshape, x, dims)

        if not (is_view or self._is_dense):
            return self._view_or_copy(get(self))
        view = self._view(get, lambda base, new: new.reshape(base.shape))
        view._is_dense = self._is_dense
        return view

    def reshape(self, *shape: ShapeLike, order: str = "C") -> Value:
        dims = to_dims(shape[0] if len(shape) == 1 else shape)
        if order == "F":
            return self.T.reshape(dims[::-1]).T
        if order != "C":
            raise UsageError(f'order must be "C" or "F", not {order!r}')
        old, new = ([size for size in each if size != 1] for each in (to_dims(self.shape), dims))
        return self._reshaped(dims, is_view=len(old) < 2 or old == new)

    def ravel(self, order: str = "C") -> Value:
        if order != "C":
            return self._view_or_copy(self.reshape(self.size, order=order))
        return self._reshaped(self.size, is_view=False)

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def squeeze(self, axis: Axes = None) -> Value:
        ones = (each for each, size in enumerate(self.shape) if size == 1)
        dropped = list(ones) if axis is None else self._axes(axis)
        if any(to_dim(self.shape[each]) != 1 for each in dropped):
            raise ModelError(f"squeeze: axis {axis} of {self!r} does not have size 1")
        return self.reshape([size for each, size in enumerate(self.shape) if each not in dropped])

    def transpose(self, *axes: Axes) -> Value:
        order = axes[0] if len(axes) == 1 else axes or None
        listed = self._axes(None)[::-1] if order is None else to_integers("an axis", order)
        return self._view(
            lambda x: x.graph._apply(_native.transpose, x, listed),
            lambda base, new: new.transpose(np.argsort(base._axes(listed)).tolist()),
        )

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
        item: Value = PROTOCOLS["__getitem__"](self, key)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        PROTOCOLS["__setitem__"](self, key, value)

    take = _as_method(np.take)
    repeat = _as_method(np.repeat)
    diagonal = _as_method(np.diagonal)
    trace = _as_method(np.trace)
    searchsorted = _as_method(np.searchsorted)

    def nonzero(self) -> tuple[Value, ...]:
        return tuple(map(self.graph.lift, np.nonzero(self)))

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

    def var(
        self,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        ddof: float = 0,
        correction: float | None = None,
    ) -> Value:
        """`correction` is the Array API's name for `ddof`."""
        variance = self._reduce("var", axis, keepdims)
        lost = ddof if correction is None else correction
        if lost == 0:
            return variance
        count = self.graph.lift(math.prod(self.shape[each] for each in self._axes(axis)))
        return variance * (count / (count - lost).clip(0))

    def std(
        self,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        ddof: float = 0,
        correction: float | None = None,
    ) -> Value:
        return self.var(axis, keepdims=keepdims, ddof=ddof, correction=correction)._root()

    def _root(self) -> Value:
        """The square root of a sum of squares. As with `abs`, the gradient at 0 is 0."""
        return self.graph._map("where", self == 0, 0, self.graph._map("sqrt", self))

    def _scan(self, function: str, axis: int | None, dtype: DTypeLike | None) -> Value:
        if axis is None:
            return self.ravel()._scan(function, 0, dtype)
        if dtype is not None:
            return self.astype(dtype)._scan(function, axis, None).astype(dtype)
        return self.graph._apply(_native.scan, function, self, to_integer("axis", axis))

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
        return self._scan("cumsum", axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
        return self._scan("cumprod", axis, dtype)

    def argsort(
        self,
        axis: int | None = -1,
        kind: str | None = None,
        *,
        stable: bool | None = None,
        descending: bool = False,
    ) -> Value:
        """The sort is stable, which suits every `kind`."""
        x, at = (self.ravel(), 0) if axis is None else (self, to_integer("axis", axis))
        return self.graph._apply(_native.argsort, x, at, bool(descending))
