"""The names by which `pickle` finds functions."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any


def name_of(function: Callable[..., Any]) -> str | None:
    """Its qualified name, if looking that up in its module leads back to it."""
    name: str = getattr(function, "__qualname__", "")
    found: object = sys.modules.get(function.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is function else None


def renamed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A copy with another qualified name. Only a plain function can have one."""
    if not isinstance(function, FunctionType):
        return function
    parts = function.__code__, function.__globals__, None, function.__defaults__
    copy = FunctionType(*parts, function.__closure__)
    functools.update_wrapper(copy, function)
    copy.__dict__ = dict(function.__dict__)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, name
    return copy
