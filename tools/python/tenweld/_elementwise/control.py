"""Branches and loops on scalars that are not known before a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tenweld import _native
from tenweld._errors import UsageError
from tenweld._jit.context import graph_of, lift, traced_graph
from tenweld._jit.graph import Dim, Value
from tenweld._jit.tree import flatten, match, unflatten
from tenweld._jit.views import Rules, following

_State = TypeVar("_State")


def is_traced(value: object) -> bool:
    return isinstance(value, Value | Dim)


def is_same(first: object, second: object) -> bool:
    """True if no run can tell the two apart."""
    is_plain = type(first) is type(second) and isinstance(first, int | float | np.generic)
    return first is second or (is_plain and repr(first) == repr(second))


def require(value: Any, condition: Any, demand: str) -> Value:
    """Returns `value`. A run that needs it where `condition` is false fails with `demand`."""
    return traced_graph()._apply(_native.require, lift(value), lift(condition), demand)


def choose(condition: Value | Dim, if_true: Any, if_false: Any, what: str) -> Any:
    """One of two trees. What only one of them needs runs only if that one is chosen."""
    firsts, structure = flatten(if_true)
    seconds = match(structure, if_false, what)
    differing = [at for at in range(len(firsts)) if not is_same(firsts[at], seconds[at])]
    graph = condition.graph
    sides = ([graph.lift(side[at]) for at in differing] for side in (firsts, seconds))
    chosen = graph._apply_many(_native.branch, graph.lift(condition), *sides)
    for at, value in zip(differing, chosen, strict=True):
        firsts[at] = value
    return unflatten(structure, firsts)


def cond(
    condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands) if condition else if_false(*operands)`, inside `elementwise`."""
    if not is_traced(condition):
        return if_true(*operands) if condition else if_false(*operands)
    with following(Rules.SCALAR):
        return choose(
            condition, if_true(*operands), if_false(*operands), "the second side's result"
        )


def while_loop(
    condition: Callable[[_State], Any], step: Callable[[_State], _State], initial: _State
) -> _State:
    """`while condition(state): state = step(state)` from `initial` on, inside `elementwise`.

    The state is scalars, nested in tuples, lists and dicts. If a step widens a type, as when a
    float is added to the number 0, the two functions are traced again.
    """
    leaves, structure = flatten(initial)
    if graph_of() is None:
        raise UsageError("while_loop is for use inside an elementwise function")
    graph = traced_graph()
    types = firsts = [lift(leaf) for leaf in leaves]
    while True:
        carried = [graph._apply(_native.element, each) for each in types]
        with following(Rules.SCALAR):
            goes_on = lift(condition(unflatten(structure, carried)))
            stepped = match(structure, step(unflatten(structure, carried)), "a step's result")
        nexts = [lift(leaf) for leaf in stepped]
        types = [graph._map("where", True, *pair) for pair in zip(nexts, carried, strict=True)]
        if [each.dtype for each in types] == [each.dtype for each in carried]:
            last = graph._apply_many(_native.loop, carried, firsts, goes_on, nexts)
            state: _State = unflatten(structure, last)
            return state
