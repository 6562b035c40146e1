"""NumPy's arrays change and share memory, whereas a graph's tensors do neither.

A cell holds the tensor that an array stands for at present. A view's cell knows how to compute its
tensor from its base's, and how to put a new one back.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from tenweld import _native
from tenweld._errors import UsageError


class Rules(enum.Enum):
    """How the Python code that is running treats values."""

    # Code that builds a graph itself: `x += 1` binds `x` to a new value.
    BUILDER = enum.auto()
    # A jitted function: `x += 1` changes `x`, as in NumPy.
    NUMPY = enum.auto()
    # A branch or a loop on data is traced once, whatever a run does, so it may change no array.
    SCALAR = enum.auto()


_rules = ContextVar("rules", default=Rules.BUILDER)
current_rules = _rules.get


@contextlib.contextmanager
def following(rules: Rules) -> Iterator[None]:
    """Whatever scalar code calls is scalar code too."""
    token = _rules.set(Rules.SCALAR if _rules.get() is Rules.SCALAR else rules)
    try:
        yield
    finally:
        _rules.reset(token)


class Memory:
    """What an array shares with its views."""

    __slots__ = ("is_assigned", "version")

    def __init__(self) -> None:
        self.version = 0
        # Whether anything but an operator such as `+=` has written to it.
        self.is_assigned = False


class View(NamedTuple):
    base: Cell
    # None if NumPy may have made a copy instead of a view.
    get: Callable[[_native.Value], _native.Value] | None
    # From the base's tensor and the view's new one. None if the view is read-only.
    put: Callable[[_native.Value, _native.Value], _native.Value] | None


class Cell:
    __slots__ = ("_tensor", "_version", "_view", "memory")

    def __init__(self, tensor: _native.Value, view: View | None = None) -> None:
        self.memory: Memory = view.base.memory if view else Memory()
        self._tensor, self._version, self._view = tensor, self.memory.version, view

    def read(self) -> _native.Value:
        if self._version != self.memory.version:
            if not (self._view and self._view.get):
                raise UsageError(
                    "this array may or may not have changed with another one, since NumPy's "
                    "reshape, ravel and einsum give a view or a copy by the layout in memory; call "
                    "copy() on the array before that step for a view, or after it for a copy"
                )
            self._tensor = self._view.get(self._view.base.read())
            self._version = self.memory.version
        return self._tensor

    def write(self, tensor: _native.Value) -> None:
        if current_rules() is Rules.SCALAR:
            raise UsageError("an elementwise function, cond or while_loop cannot change an array")
        if self._view and self._view.get:
            base, _, put = self._view
            if put is None:
                raise UsageError("this view is read-only, as in NumPy; write to its copy()")
            base.write(put(base.read(), tensor))
        else:
            self.memory.version += 1
        self._tensor, self._version = tensor, self.memory.version
