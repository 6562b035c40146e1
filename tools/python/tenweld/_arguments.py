"""Checks of plain arguments, so that a wrong one is a `UsageError` that names it."""

import difflib
import numbers
import operator
import sys
import threading
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tenweld._errors import CancelledError, UsageError


def to_text(what: str, value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise UsageError(f"{what} must be a string without NUL characters, not {value!r}")
    return value


def to_integer(what: str, value: Any, lowest: int | None = None) -> int:
    least = -sys.maxsize - 1 if lowest is None else lowest
    is_one = hasattr(value, "__index__") and not getattr(value, "ndim", 0)
    if not is_one or not least <= operator.index(value) <= sys.maxsize:
        bound = "" if lowest is None else f" of at least {lowest}"
        raise UsageError(f"{what} must be a 64-bit integer{bound}, not {value!r}")
    return operator.index(value)


def to_real(what: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise UsageError(f"{what} must be a number that is known now, not {value!r}")
    return float(value)


def is_several(value: object) -> bool:
    is_one = isinstance(value, str) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_one


def to_list(value: Any) -> list[Any]:
    """Several things, or one."""
    return list(value) if is_several(value) else [value]


def to_integers(what: str, value: object) -> list[int]:
    return [to_integer(what, each) for each in to_list(value)]


def to_threads(threads: int | None) -> int:
    return 0 if threads is None else to_integer("threads", threads, lowest=1)


def to_dict(what: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, which no other thread can change while the C API reads it."""
    if not hasattr(mapping, "keys"):
        raise UsageError(f"{what} must be a dict with names as keys, not {type(mapping).__name__}")
    return dict(mapping)


def list_choices(typed: object, names: Collection[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    listed = ", ".join(f'"{name}"' for name in names) or "none"
    near = difflib.get_close_matches(str(typed), names, n=1)
    return f'{listed}; did you mean "{near[0]}"?' if near else listed


def to_check(cancel: threading.Event | None) -> object:
    if cancel is None:
        return None
    if not callable(getattr(cancel, "is_set", None)):
        raise UsageError(f"cancel must be a threading.Event, not {cancel!r}")
    if cancel.is_set():
        raise CancelledError("the call was cancelled")
    return cancel.is_set
