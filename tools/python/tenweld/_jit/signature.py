"""What tells one call of a jitted function from another."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tenweld._errors import UsageError
from tenweld._jit.tree import Structure, flatten, paths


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


class Signature(NamedTuple):
    """All that a trace depends on."""

    # How the leaves are nested in `(args, kwargs)`.
    structure: Structure
    # A dtype, a shape and whether it is a Python number; or what is static.
    leaves: tuple[tuple[np.dtype[Any], tuple[int | str, ...], bool] | Static, ...]
    # The GPU that an argument or a buffer lies on.
    gpu: str | None


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []  # Some built-in functions do not tell.


def positional_names(function: Callable[..., Any]) -> list[str]:
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [each.name for each in parameters_of(function) if each.kind in kinds]


def name_leaves(function: Callable[..., Any], structure: Structure) -> list[str]:
    assert structure is not None
    args, kwargs = structure[2]
    assert args is not None and kwargs is not None
    known = positional_names(function)
    roots = [known[at] if at < len(known) else f"args[{at}]" for at in range(len(args[2]))]
    children = zip([*roots, *(kwargs[1] or ())], [*args[2], *kwargs[2]], strict=True)
    return [path for root, child in children for path in paths(child, root)]
