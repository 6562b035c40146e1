"""Tracing: graphs that are built in code, and `jit`, which builds one from a Python function and
compiles it once for each signature.

It may import `_model` and the base modules.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import threading
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from tenweld import _native
from tenweld._arguments import to_integer, to_integers, to_list, to_text
from tenweld._errors import InputError, UsageError
from tenweld._jit import strided
from tenweld._jit.context import graph_of, tracing
from tenweld._jit.graph import Dim, Graph, Value
from tenweld._jit.names import name_of, renamed
from tenweld._jit.out import OutArray, Tensor, keep_apart
from tenweld._jit.tree import Structure, flatten, match, paths, tree_map, unflatten
from tenweld._model import Model
from tenweld._model.arrays import is_supported, refuse_masked
from tenweld._model.compile import compile
from tenweld._model.dlpack import is_foreign
from tenweld._model.foreign import GpuTensor, gpu_of, to_tensor

# Each signature holds machine code, an arena, and a copy of the arrays that the function captured.
DEFAULT_CACHE_SIZE = 64


class Static:
    """An argument, or a part of one, that the function sees as it is."""

    __slots__ = ("_hash", "_key", "value")

    def __init__(self, value: object) -> None:
        self.value = value
        leaves, structure = flatten(value)
        # 1, 1.0 and True are equal, and so are 0.0 and -0.0, but they trace differently.
        kinds = [
            (type(leaf), float(leaf).hex() if isinstance(leaf, float | np.floating) else leaf)
            for leaf in leaves
        ]
        self._key = structure, tuple(kinds)
        try:
            self._hash = hash(self._key)
        except TypeError as error:
            raise UsageError(
                f"an argument that is static, or is no array, must be hashable: {error}"
            ) from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash


class _Signature(NamedTuple):
    """All that a trace depends on."""

    # How the leaves are nested in `(args, kwargs)`.
    structure: Structure
    # A dtype, a shape and whether it is a Python number; or what is static.
    leaves: tuple[tuple[np.dtype[Any], tuple[int, ...], bool] | Static, ...]
    # The GPU that an argument or a buffer lies on.
    gpu: str | None


class _Trace:
    """The graph of one call, and how its inputs and outputs map to arguments and results."""

    def __init__(self, function: Callable[..., Any], signature: _Signature) -> None:
        self.graph = graph = Graph()
        names = _name_leaves(function, signature.structure)
        leaves = []
        for name, leaf in zip(names, signature.leaves, strict=True):
            if isinstance(leaf, Static):
                leaves.append(leaf.value)
                continue
            dtype, shape, is_number = leaf
            if not is_supported(dtype):
                raise InputError(f"{name} has the dtype {dtype}, which is not supported")
            value = graph.input(name, dtype, shape)
            leaves.append(graph._apply(_native.as_number, value) if is_number else value)
        args, kwargs = unflatten(signature.structure, leaves)
        with tracing(graph):
            results, self.structure = flatten(function(*args, **kwargs))
        for name, result in zip(paths(self.structure, "result"), results, strict=True):
            if not isinstance(result, Value | Dim | int | float | np.generic | np.ndarray):
                raise UsageError(f"{name} must be an array or a number, not {result!r}")
            graph.output(name, result)
        if not results:
            raise UsageError("a jitted function must return an array; it cannot change one")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []  # Some built-in functions do not tell.


def _positional_names(function: Callable[..., Any]) -> list[str]:
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [each.name for each in _parameters(function) if each.kind in kinds]


def _name_leaves(function: Callable[..., Any], structure: Structure) -> list[str]:
    assert structure is not None
    args, kwargs = structure[2]
    assert args is not None and kwargs is not None
    known = _positional_names(function)
    roots = [known[at] if at < len(known) else f"args[{at}]" for at in range(len(args[2]))]
    children = zip([*roots, *(kwargs[1] or ())], [*args[2], *kwargs[2]], strict=True)
    return [path for root, child in children for path in paths(child, root)]


class _Program:
    """A function for one signature. The first call that needs it compiles, and others wait."""

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], signature: _Signature
    ) -> None:
        self._recipe = function, options, signature
        self._lock = threading.RLock()
        self._model: Model | None = None

    def model(self) -> Model:
        with self._lock:
            if self._model is None:
                function, options, signature = self._recipe
                trace = _Trace(function, signature)
                device = options["device"] or signature.gpu or "cpu"
                self._structure = trace.structure
                self._inputs = list(trace.graph.inputs)
                self._outputs = [
                    (name, "out" + name.removeprefix("result"), value.dtype, value.shape)
                    for name, value in trace.graph.outputs.items()
                ]
                self._model = compile(trace.graph, **{**options, "device": device})
            return self._model

    def run(self, tensors: Sequence[Tensor], out: Any) -> Any:
        model = self._model or self.model()
        inputs = {
            name: strided.read(tensor) if type(tensor) is GpuTensor else tensor
            for name, tensor in zip(self._inputs, tensors, strict=True)
        }
        if out is None:
            return unflatten(self._structure, model.run(inputs).values())

        given = match(self._structure, out, "out")
        targets = {
            name: OutArray(what, each, dtype, shape)
            for (name, what, dtype, shape), each in zip(self._outputs, given, strict=True)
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


class Jitted:
    """A function that `jit` has wrapped. Any number of threads may call it at once."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        device: str | None = None,
        static_argnums: int | Iterable[int] = (),
        static_argnames: str | Iterable[str] = (),
        cache_size: int = DEFAULT_CACHE_SIZE,
        precision: str | None = None,
        arch: str | None = None,
        threads: int | None = None,
    ) -> None:
        if not callable(function):
            raise UsageError(f"jit needs a function, not {function!r}")
        if any(each.name == "out" and each.default is each.empty for each in _parameters(function)):
            raise UsageError('a jitted function cannot need a parameter "out": jit itself takes it')
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = _find_static(function, static_argnums, static_argnames)
        options = {"device": device, "precision": precision, "arch": arch, "threads": threads}
        self._options: dict[str, Any] = options
        size = to_integer("cache_size", cache_size, lowest=1)
        self._programs = functools.lru_cache(size)(functools.partial(_Program, function, options))

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Runs the function. `out` has arrays to write its results into, nested as those are."""
        leaves, structure = flatten((args, kwargs))
        if graph := graph_of(*leaves):
            if out is not None:
                raise UsageError("out= cannot be given while a graph is being built")
            with tracing(graph):
                return self._inline(graph, args, kwargs)
        signature, tensors = self._describe(args, kwargs, leaves, structure)
        if out is not None and not signature.gpu:
            signature = signature._replace(gpu=gpu_of(flatten(out)[0]))
        return self._programs(signature).run(tensors, out)

    def trace(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for arguments like these, to print or to pass to `tenweld.compile`."""
        signature, _ = self._describe(args, kwargs, *flatten((args, kwargs)))
        return _Trace(self._function, signature).graph

    def cache_info(self) -> Any:
        """The `hits`, `misses`, `maxsize` and `currsize` of the cache of signatures."""
        return self._programs.cache_info()

    def cache_clear(self) -> None:
        self._programs.cache_clear()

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

    def _inline(self, graph: Graph, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """As in a trace of its own, the function sees values for arrays, and changes none."""

        def lift(key: int | str, tree: Any) -> Any:
            if key in self._static:
                return tree
            return tree_map(lambda leaf: graph.lift(leaf) if _is_array(leaf) else leaf, tree)

        named = {name: lift(name, tree) for name, tree in kwargs.items()}
        return self._function(*itertools.starmap(lift, enumerate(args)), **named)

    def _describe(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any], structure: Structure
    ) -> tuple[_Signature, list[Tensor]]:
        if static := self._static:
            args = tuple(Static(arg) if at in static else arg for at, arg in enumerate(args))
            kwargs = {name: Static(arg) if name in static else arg for name, arg in kwargs.items()}
            leaves, structure = flatten((args, kwargs))
        described: list[Any] = []
        tensors = []
        gpu = None
        for leaf in leaves:
            tensor = leaf if type(leaf) is np.ndarray else self._to_tensor(leaf)
            if tensor is None:
                described.append(leaf if type(leaf) is Static else Static(leaf))
                continue
            if type(tensor) is GpuTensor:
                gpu = tensor.device
            tensors.append(tensor)
            dtype = tensor.dtype if tensor.dtype.isnative else tensor.dtype.newbyteorder()
            described.append((dtype, tensor.shape, type(leaf) in (int, float)))
        return _Signature(structure, tuple(described), gpu), tensors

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
    if _is_number(leaf) or isinstance(leaf, str | Value | Dim):
        return False
    return hasattr(type(leaf), "__dlpack__") or hasattr(type(leaf), "__array__")


def _find_static(function: Callable[..., Any], numbers: object, names: object) -> set[int | str]:
    """The positions and the names by which the static arguments may be passed."""
    parameters = {each.name: each.kind for each in _parameters(function)}
    positional = _positional_names(function)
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


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Jitted: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function of arrays, when it is first called with each signature.

    Arguments and results may be nested in tuples, lists and dicts. Arrays and Python's numbers
    are traced, so only their shapes and types are part of the signature. Anything else is static.

    Args:
        device: As for `compile`. By default the GPU that a tensor lies on, or else the CPU.
        static_argnums, static_argnames: Arguments that the function sees as they are, so that it
            can use them as axes or branch on them. Each new value is a new signature.
        cache_size: The most signatures to keep. The one that was used longest ago goes first.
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


_Function = TypeVar("_Function", bound=Callable[..., Any])


def operation(function: _Function) -> _Function:
    """Makes `function` build on its operands' graph, or with only arrays, compile and run."""
    jitted = _Operation(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted(*args, **kwargs)

    return call  # type: ignore[return-value]
