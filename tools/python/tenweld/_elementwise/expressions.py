"""Python's expressions, where a condition may not be known before a run.

Python asks a condition for its truth in `and`, `or`, `not`, `if ... else` and chained comparisons.
Those are rewritten into calls, and everything else is left to Python.
"""

from __future__ import annotations

import ast
import copy
import functools
import math
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from tenweld import _native
from tenweld._elementwise.control import cond, is_traced, require
from tenweld._errors import UsageError
from tenweld._jit.context import lift, traced_graph
from tenweld._jit.tree import flatten

_Thunk = Callable[[], Any]


def _mapping(name: str) -> Callable[..., Any]:
    return lambda *operands: traced_graph()._map(name, *operands)


def _best(is_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """As in Python, the earlier one stays if the two are equal, or if either is NaN."""

    def pick(best: Any, other: Any) -> Any:
        return _mapping("where")(is_better(lift(other), best), other, best)

    return lambda first, *rest: functools.reduce(pick, (first, *rest) if rest else first)


def _to_number(x: Any, dtype: type) -> Any:
    """As one of Python's own numbers, which take the type of the value that they meet."""
    return traced_graph()._apply(_native.as_number, lift(x).astype(dtype))


def _to_int(x: Any) -> Any:
    if lift(x).dtype.kind not in "biu":
        x = require(x, abs(x) < 2.0**63, "a float must be finite and fit in int64 to become an int")
    return _to_number(x, np.int64)


def _to_float(x: Any) -> Any:
    return _to_number(x, np.float64) if lift(x).dtype.kind in "biu" else x


def _round(x: Any, digits: int | None = None) -> Any:
    return _to_int(_mapping("rint")(x)) if digits is None else lift(x).round(digits)


def _log(x: Any, base: Any = None) -> Any:
    log = _mapping("log")
    return log(x) if base is None else log(x) / log(base)


_SAME_NAMES = "sqrt exp expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf fmod"
# What stands in for a built-in function when an argument is traced.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    min: _best(operator.lt),
    max: _best(operator.gt),
    bool: lambda x: lift(x).astype(np.bool_),
    int: _to_int,
    float: lambda x: _to_number(x, np.float64),
    round: _round,
    divmod: lambda x, y: (x // y, x % y),
    pow: operator.pow,
    math.pow: lambda x, y: _to_float(x) ** y,
    math.fabs: lambda x: abs(_to_float(x)),
    math.log: _log,
    math.trunc: _to_int,
    math.floor: lambda x: _to_int(_mapping("floor")(x)),
    math.ceil: lambda x: _to_int(_mapping("ceil")(x)),
    **{getattr(math, name): _mapping(name) for name in _SAME_NAMES.split()},
    **{getattr(math, name): _mapping(name) for name in ("isnan", "isinf", "isfinite")},
    **{
        getattr(math, f"a{name}"): _mapping(f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}


class Range:
    """A `range` with a bound that is not known before a run."""

    def __init__(self, *bounds: Any) -> None:
        for bound in bounds:
            if (dtype := lift(bound).dtype).kind not in "biu":
                raise UsageError(f"range takes integers, not {dtype}")
        start, self.stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        # The counter is one of Python's own integers, whatever the type of these.
        self.start, self.step = (_to_int(x) if is_traced(x) else int(x) for x in (start, step))
        if is_traced(self.step):
            self.start = require(self.start, self.step != 0, "a range's step must not be 0")


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(map(is_traced, flatten(args)[0])):
        if function is range:
            return Range(*args)
        if isinstance(function, type) and issubclass(function, np.number | np.bool_):
            return lift(*args).astype(function)
        function = next((own for key, own in _FUNCTIONS.items() if key is function), function)
    return function(*args, **kwargs)


def _and(first: Any, second: _Thunk) -> Any:
    return cond(first, second, lambda: first)


def _or(first: Any, second: _Thunk) -> Any:
    return cond(first, lambda: first, second)


def _not(x: Any) -> Any:
    return _mapping("logical_not")(x) if is_traced(x) else not x


# No Python name has a space, so these cannot hide one of the function's own.
HELPERS = {" call": _call, " and": _and, " or": _or, " not": _not, " cond": cond}


def _helper(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f" {name}", ast.Load()), list(args), [])


def _thunk(body: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


def _chain(name: str, parts: list[ast.expr]) -> ast.expr:
    return functools.reduce(lambda first, second: _helper(name, first, _thunk(second)), parts)


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        match node:
            case ast.BoolOp(op, values):
                new = _chain("and" if isinstance(op, ast.And) else "or", values)
            case ast.UnaryOp(ast.Not(), operand):
                new = _helper("not", operand)
            case ast.IfExp(test, body, orelse):
                new = _helper("cond", test, _thunk(body), _thunk(orelse))
            case ast.Compare(left, ops, rights) if len(ops) > 1:
                links = zip([left, *rights], ops, rights, strict=False)
                new = _chain("and", [ast.Compare(a, [op], [b]) for a, op, b in links])
            case ast.Call(function, args, keywords):
                new = ast.Call(ast.Name(" call", ast.Load()), [function, *args], keywords)
            case _:
                return node
        return ast.copy_location(new, node)


def compile_node(node: ast.expr | ast.stmt, filename: str) -> CodeType:
    """For `eval`, with globals that include `HELPERS`. The code keeps the node's line numbers."""
    tree = _Rewriter().visit(copy.deepcopy(node))
    if isinstance(node, ast.expr):
        return compile(ast.fix_missing_locations(ast.Expression(tree)), filename, "eval")
    return compile(ast.fix_missing_locations(ast.Module([tree], [])), filename, "exec")
