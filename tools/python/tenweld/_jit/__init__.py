"""Tracing: graphs that are built in code, and `jit`, which builds one from a Python function and
compiles it once for each signature.

It may import `_model` and the base modules.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import threading
import types
from collections.abc import Callable, Iterable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

import numpy as np
from numpy.typing import ArrayLike

from tenweld._arguments import to_integer, to_integers, to_list, to_text
from tenweld._errors import InputError, ModelError, UsageError
from tenweld._jit import strided
from tenweld._jit.changes import Arguments, buffers_for
from tenweld._jit.complex import Complex, from_pairs, to_pairs
from tenweld._jit.context import graph_of, tracing
from tenweld._jit.graph import Dim, Graph, Value, to_dims
from tenweld._jit.names import name_of, renamed
from tenweld._jit.namespace import with_namespace
from tenweld._jit.out import OutArray, Tensor, keep_apart
from tenweld._jit.signature import Signature, Static, parameters_of, positional_names
from tenweld._jit.sizes import Sizes
from tenweld._jit.trace import Form, Trace, trace_of
from tenweld._jit.tree import Structure, flatten, match, tree_map, unflatten
from tenweld._jit.views import Rules, following
from tenweld._model import Model
from tenweld._model.arrays import Array, refuse_masked
from tenweld._model.compile import compile
from tenweld._model.dlpack import is_foreign
from tenweld._model.foreign import GpuTensor, gpu_of, to_tensor

# Each signature holds machine code, an arena, and a copy of the arrays that the function captured.
DEFAULT_CACHE_SIZE = 64


if TYPE_CHECKING:
    import typing_extensions

    _Result = typing_extensions.TypeVar("_Result", default=Any)
else:
    _Result = TypeVar("_Result")


class _Program:
    """A function for one signature. The first call that needs it compiles, and others wait."""

    def __init__(
        self, trace: Callable[[], Trace], options: dict[str, Any], shared: _Program | None = None
    ) -> None:
        """`shared` has named dimensions. It takes the calls for as long as it can."""
        self._recipe, self._shared = (trace, options), shared
        self._lock = threading.RLock()
        self._model: Model | None = None
        self._can_be_shared = True

    def model(self) -> Model:
        with self._lock:
            if self._model is None:
                make_trace, options = self._recipe
                trace = make_trace()
                self._structure, self._form = trace.structure, trace.form
                self._inputs = list(trace.graph.inputs)
                self._outputs = [
                    (name, re.sub("^result", "out", name), value.dtype, tuple(to_dims(value.shape)))
                    for name, value in trace.graph.outputs.items()
                ]
                self._has_names = any(str in map(type, each[3]) for each in self._outputs)
                self._model = compile(trace.graph, **options)
            return self._model

    def is_shareable(self) -> bool:
        with self._lock:
            if self._can_be_shared:
                try:
                    self.model()
                except Exception:
                    # The function needs its sizes. Any other mistake comes again when it has them.
                    self._can_be_shared = False
            return self._can_be_shared

    def call(self, leaves: Sequence[Any], tensors: Sequence[Tensor], out: Any) -> Any:
        if shared := self._shared:
            if shared._model or shared.is_shareable():
                # These sizes may break what the trace assumed of the names.
                with contextlib.suppress(InputError, ModelError):
                    return shared.call(leaves, tensors, out)
            self._shared = None
        if self._model is None:
            self.model()
        form = self._form
        if form.is_plain:
            return self.run(tensors, out)
        if out is not None and form.complex_results:
            raise UsageError("out= cannot be given to a function that returns complex numbers")
        if form.assigned:
            out = out, buffers_for(form.assigned, leaves, tensors)
        results = self.run([to_pairs(each) for each in tensors], out)
        arrays, structure = flatten(results[0] if form.assigned else results)
        for at in form.complex_results:
            arrays[at] = from_pairs(arrays[at])
        return unflatten(structure, arrays)

    def _sized_outputs(self, inputs: dict[str, Any]) -> list[Any]:
        if not self._has_names:
            return self._outputs
        shapes = self.model().output_shapes(inputs)
        return [(name, what, dtype, shapes[name]) for name, what, dtype, _ in self._outputs]

    def run(self, tensors: Sequence[Tensor], out: Any) -> Any:
        model = self._model or self.model()
        inputs = {
            name: strided.read(tensor) if type(tensor) is GpuTensor else tensor
            for name, tensor in zip(self._inputs, tensors, strict=True)
        }
        if out is None:
            return unflatten(self._structure, model.run(inputs).values())

        given = match(self._structure, out, "out")
        outputs = self._sized_outputs(inputs)
        targets = {
            name: OutArray(what, each, dtype, shape)
            for (name, what, dtype, shape), each in zip(outputs, given, strict=True)
            if each is not None
        }
        keep_apart(list(targets.values()), tensors)
        buffers = {name: target.buffer() for name, target in targets.items()}
        results = model.run(
            inputs, {name: each for name, each in buffers.items() if each is not None}
        )
        for name, target in targets.items():
            target.finish(results[name])
        pairs = zip(results.values(), given, strict=True)
        return unflatten(self._structure, [new if own is None else own for new, own in pairs])


class _Programs:
    """The programs of one function. It holds no `Jitted`, so that dropping that frees them."""

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], size: int, dynamic: bool
    ) -> None:
        self._function, self._options, self._is_dynamic = function, options, dynamic
        self._sizes = Sizes(size)
        self._shared = functools.lru_cache(size)(functools.partial(_share, function, options))

    def make(self, signature: Signature) -> _Program:
        def trace() -> Trace:
            traced = trace_of(self._function, signature)
            self._sizes.record(signature, traced.form)
            return traced

        named = self._sizes.with_names(signature) if self._is_dynamic else None
        return _Program(trace, _for(signature, self._options), named and self._shared(*named))

    def clear(self) -> None:
        self._sizes.clear()
        self._shared.cache_clear()


def _share(
    function: Callable[..., Any], options: dict[str, Any], signature: Signature, form: Form
) -> _Program:
    return _Program(lambda: trace_of(function, signature, form), _for(signature, options))


def _for(signature: Signature, options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "device": options["device"] or signature.gpu or "cpu"}


class Jitted(Generic[_Result]):
    """A function that `jit` has wrapped. Any number of threads may call it at once."""

    def __init__(
        self,
        function: Callable[..., _Result],
        *,
        device: str | None = None,
        static_argnums: int | Iterable[int] = (),
        static_argnames: str | Iterable[str] = (),
        cache_size: int = DEFAULT_CACHE_SIZE,
        dynamic: bool = True,
        precision: str | None = None,
        arch: str | None = None,
        threads: int | None = None,
    ) -> None:
        if not callable(function):
            raise UsageError(f"jit needs a function, not {function!r}")
        if any(x.name == "out" and x.default is x.empty for x in parameters_of(function)):
            raise UsageError('a jitted function cannot need a parameter "out": jit itself takes it')
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = _find_static(function, static_argnums, static_argnames)
        options = {"device": device, "precision": precision, "arch": arch, "threads": threads}
        self._options: dict[str, Any] = {**options, "dynamic": dynamic}
        size = to_integer("cache_size", cache_size, lowest=1)
        self._maker = _Programs(function, options, size, dynamic)
        self._programs = functools.lru_cache(size)(self._maker.make)

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> _Result:
        """Runs the function. `out` has arrays to write its results into, nested as those are."""
        leaves, structure = flatten((args, kwargs))
        if graph := graph_of(*leaves):
            if out is not None:
                raise UsageError("out= cannot be given while a graph is being built")
            with tracing(graph):
                return self._inline(graph, args, kwargs)
        signature, tensors, arrays = self._describe(args, kwargs, leaves, structure)
        if out is not None and not signature.gpu:
            signature = signature._replace(gpu=gpu_of(flatten(out)[0]))
        result: _Result = self._programs(signature).call(arrays, tensors, out)
        return result

    def trace(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for arguments like these, to print or to pass to `tenweld.compile`."""
        signature, *_ = self._describe(args, kwargs, *flatten((args, kwargs)))
        return trace_of(self._function, signature).graph

    def cache_info(self) -> Any:
        """The `hits`, `misses`, `maxsize` and `currsize` of the cache of signatures."""
        return self._programs.cache_info()

    def cache_clear(self) -> None:
        self._programs.cache_clear()
        self._maker.clear()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles by name if another process can import it, and else as a function and options."""
        name = name_of(self)
        if name and self.__module__ != "__main__":
            return name
        options = {
            **self._options,
            "static_argnums": [each for each in self._static if isinstance(each, int)],
            "static_argnames": [each for each in self._static if isinstance(each, str)],
            "cache_size": self.cache_info().maxsize,
        }
        return functools.partial(type(self), **options), (self._twin if name else self._function,)

    @functools.cached_property
    def _twin(self) -> Callable[..., Any]:
        """A decorator has taken the function's name, so `pickle` needs a copy that has one."""
        return renamed(self._function, f"{name_of(self)}._twin")

    def _inline(self, graph: Graph, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Result:
        """The function sees its arguments as it does in a trace of its own."""
        arguments = Arguments()

        def enter(leaf: Any) -> Any:
            is_array = isinstance(leaf, Value | Complex) or _is_array(leaf)
            return arguments.enter(graph, leaf) if is_array else leaf

        def lift(key: int | str, tree: Any) -> Any:
            return tree if key in self._static else tree_map(enter, tree)

        positional = [lift(at, tree) for at, tree in enumerate(args)]
        named = {name: lift(name, tree) for name, tree in kwargs.items()}
        function = with_namespace(self._function, graph) if graph._has_namespace else self._function
        with following(Rules.NUMPY):
            result: _Result = function(*positional, **named)
        arguments.write_back()
        return result

    def _describe(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any], structure: Structure
    ) -> tuple[Signature, list[Tensor], list[Any]]:
        """The signature, and the arguments that are traced: as tensors, and as they were given."""
        if static := self._static:
            args = tuple(Static(arg) if at in static else arg for at, arg in enumerate(args))
            kwargs = {name: Static(arg) if name in static else arg for name, arg in kwargs.items()}
            leaves, structure = flatten((args, kwargs))
        described: list[Any] = []
        tensors, given = [], []
        gpu = None
        for leaf in leaves:
            tensor = leaf if type(leaf) is np.ndarray else self._to_tensor(leaf)
            if tensor is None:
                described.append(leaf if type(leaf) is Static else Static(leaf))
                continue
            if type(tensor) is GpuTensor:
                gpu = tensor.device
            tensors.append(tensor)
            given.append(leaf)
            dtype = tensor.dtype if tensor.dtype.isnative else tensor.dtype.newbyteorder()
            described.append((dtype, tensor.shape, type(leaf) in (int, float)))
        return Signature(structure, tuple(described), gpu), tensors, given

    def _to_tensor(self, leaf: Any) -> Tensor | None:
        """The argument as a tensor, or None if it is static."""
        if _is_number(leaf):
            if type(leaf) is int and not -sys.maxsize - 1 <= leaf <= sys.maxsize:
                raise InputError(f"the argument {leaf} does not fit in int64")
            return np.asarray(leaf)
        if not _is_array(leaf):
            return None
        if is_foreign(leaf):
            return to_tensor("an argument", leaf)
        refuse_masked("an argument", leaf)
        return np.asarray(leaf)


def _is_number(leaf: object) -> bool:
    return type(leaf) in (bool, int, float) or isinstance(leaf, np.number | np.bool_)


def _is_array(leaf: object) -> bool:
    if _is_number(leaf) or isinstance(leaf, str | Value | Dim | Complex):
        return False
    return hasattr(type(leaf), "__dlpack__") or hasattr(type(leaf), "__array__")


def _find_static(function: Callable[..., Any], numbers: object, names: object) -> set[int | str]:
    """The positions and the names by which the static arguments may be passed."""
    parameters = {each.name: each.kind for each in parameters_of(function)}
    positional = positional_names(function)
    static: set[int | str] = set()
    for number in to_integers("static_argnums", numbers):
        is_open = not parameters or inspect.Parameter.VAR_POSITIONAL in parameters.values()
        if number < 0 or (number >= len(positional) and not is_open):
            raise UsageError(f"static_argnums has {number}, which is no argument's position")
        static.update([number, *positional[number : number + 1]])
    for name in to_list(names):
        is_open = not parameters or inspect.Parameter.VAR_KEYWORD in parameters.values()
        if to_text("static_argnames", name) not in parameters and not is_open:
            raise UsageError(f'static_argnames has "{name}", which is no parameter\'s name')
        static.update([name, *([positional.index(name)] if name in positional else [])])
    return static


class _Decorator(Protocol):
    def __call__(self, function: Callable[..., _Result], /) -> Jitted[_Result]: ...


@overload
def jit(function: Callable[..., _Result], /, **options: Any) -> Jitted[_Result]: ...
@overload
def jit(**options: Any) -> _Decorator: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function of arrays, when it is first called with each signature.

    Arguments and results may be nested in tuples, lists and dicts. Arrays and Python's numbers
    are traced, so only their shapes and types are part of the signature. Anything else is static.

    Args:
        device: As for `compile`. By default the GPU that a tensor lies on, or else the CPU.
        static_argnums, static_argnames: Arguments that the function sees as they are, so that it
            can use them as axes or branch on them. Each new value is a new signature.
        cache_size: The most signatures to keep. The one that was used longest ago goes first.
        dynamic: Whether sizes that change become named dimensions, so that one model serves them.
        precision, arch, threads: As for `compile`.
    """
    return functools.partial(Jitted, **options) if function is None else Jitted(function, **options)


class _Operation(Jitted):
    """One of the package's functions. Its number arguments are axes or sizes, and so static."""

    def _to_tensor(self, leaf: Any) -> Tensor | None:
        return None if _is_number(leaf) else super()._to_tensor(leaf)

    def _inline(self, graph: Graph, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """An array may hold sizes too, so the function lifts those that are operands."""
        return self._function(*args, **kwargs)


_Rest = ParamSpec("_Rest")


class Operation(Protocol[_Rest]):
    """A function that gives a value for a value, and an array for an array."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: Value | Dim | Sequence[Value], /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> Value: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: ArrayLike, y: Value | Dim, /, *args: Any, **kwargs: Any
    ) -> Value: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: ArrayLike, y: ArrayLike, z: Value | Dim, /, *args: Any, **kwargs: Any
    ) -> Value: ...
    @overload
    def __call__(self, x: ArrayLike, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Array: ...


def operation(function: Callable[Concatenate[Any, _Rest], Any]) -> Operation[_Rest]:
    """Makes `function` build on its operands' graph, or with only arrays, compile and run."""
    return cast("Operation[_Rest]", untyped_operation(function))


def untyped_operation(function: Callable[_Rest, Any]) -> Callable[_Rest, Any]:
    """As `operation`, for a function whose first argument does not tell what it gives."""
    jitted = _Operation(function)

    @functools.wraps(function)
    def call(*args: _Rest.args, **kwargs: _Rest.kwargs) -> Any:
        return jitted(*args, **kwargs)

    return call
