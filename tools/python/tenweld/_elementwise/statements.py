"""Runs a Python function's statements where their conditions may not be known before a run.

Both sides of such an `if` are traced, and each variable that they leave different becomes a result
of a branch. A loop carries the variables that it assigns. `continue`, `break` and `return` set one
more variable, and what follows them runs only where that is not set. A variable that some paths
leave without a value has a companion that says so, and reading it there fails the run.
"""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tenweld._elementwise.control import choose, cond, is_same, is_traced, require, while_loop
from tenweld._elementwise.expressions import HELPERS, Range, compile_node
from tenweld._elementwise.liveness import assigned_in, find_live_variables
from tenweld._errors import NotKnownError, UsageError
from tenweld._jit.context import lift
from tenweld._jit.graph import Dim, Value
from tenweld._jit.tree import flatten, tree_map

# A constant range up to this long is unrolled, so its counter can index a list.
_MOST_UNROLLED = 16

# The ways a statement can end. These codes are as wide as f32, so both fill the same vector lanes.
_NEXT, _CONTINUE, _BREAK, _RETURN = np.arange(4, dtype=np.int32)
_EXIT, _RESULT, _COUNTER = " exit", " result", " counter"
# The prefix of a companion's name. A variable without a companion has a value on every path.
_IS_SET = " is set "

_CHANGES_NOTHING = "can assign only to its own variables, and changes no object"


@dataclasses.dataclass(frozen=True)
class _State:
    variables: dict[str, Any]
    # The values that `_EXIT` can have.
    exits: frozenset[np.int32] = frozenset([_NEXT])

    def assign(self, changes: dict[str, Any]) -> _State:
        now_set = {_IS_SET + name: True for name in changes if _IS_SET + name in self.variables}
        return _State({**self.variables, **now_set, **changes}, self.exits)

    def narrow(self, exits: Iterable[np.int32]) -> _State:
        """The state where `_EXIT` is known to be one of `exits`."""
        state = _State(self.variables, frozenset(exits))
        return state.assign({_EXIT: min(state.exits)}) if len(state.exits) == 1 else state

    def resume(self, ended: np.int32) -> _State:
        """Goes on with the next statement where `_EXIT` is `ended`."""
        if ended not in self.exits:
            return self
        now = self.variables[_EXIT]
        resumed = choose(now == ended, _NEXT, now, _EXIT) if is_traced(now) else _NEXT
        return self.assign({_EXIT: resumed}).narrow(self.exits - {ended} | {_NEXT})


def _is_scalar(leaf: object) -> bool:
    if isinstance(leaf, Value):
        return leaf.ndim == 0
    return isinstance(leaf, Dim | int | float | np.number | np.bool_)


def _blank(tree: Any) -> Any:
    """Stands in for a value on a path that never reads it."""

    def blank(leaf: Any) -> Any:
        if not is_traced(leaf) or not _is_scalar(leaf):
            return leaf
        return False if lift(leaf).dtype == np.bool_ else 0

    return tree_map(blank, tree)


def _merge(condition: Any, first: _State, second: _State, live: set[str]) -> _State:
    """A variable that one side lacks is dropped, unless it is `live`."""
    yes, no = dict(first.variables), dict(second.variables)
    for own, exits, other in ((yes, first.exits, second), (no, second.exits, first)):
        for name, value in other.variables.items():
            if name not in own and (name in live or name == _RESULT):
                own[name] = _blank(value)
                if name in live and exits != {_RETURN}:
                    own[_IS_SET + name] = False
    all_set = {name: True for name in yes | no if name.startswith(_IS_SET)}
    yes, no = all_set | yes, all_set | no
    same = {name: yes[name] for name in yes if name in no and is_same(yes[name], no[name])}
    names = [name for name in yes if name in no and name not in same]
    yes, no = ({name: side[name] for name in names} for side in (yes, no))
    chosen = choose(condition, yes, no, "the variable ")
    return _State({**same, **chosen}).narrow(first.exits | second.exits)


def _changes_an_object(statement: ast.stmt, state: _State) -> bool:
    """A change to an object would be made once, while tracing, whichever way a run goes."""
    match statement:
        case ast.AugAssign(ast.Name(name)):
            return isinstance(state.variables.get(name), list | dict | set | np.ndarray)
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return name in state.variables
    return any(
        isinstance(part, ast.Subscript | ast.Attribute) and isinstance(part.ctx, ast.Store)
        for part in ast.walk(statement)
    )


def _contents(state: _State) -> object:
    """A snapshot that differs after any call has changed a variable's list or dict."""
    leaves, structure = flatten(state.variables)
    return structure, [id(leaf) for leaf in leaves]


class _Names(dict[str, Any]):
    """The scope of `eval`. Each read of a variable that may be unset adds a check to the graph."""

    def __getitem__(self, name: str) -> Any:
        value, is_set = super().__getitem__(name), self.get(_IS_SET + name, True)
        if is_set is True:
            return value
        leaves = flatten(value)[0]
        if not leaves or not all(map(_is_scalar, leaves)):
            raise NameError(name, name=name)  # A run can check only numbers.
        demand = f"`{name}` must be set before it is read"
        return tree_map(lambda leaf: require(leaf, is_set, demand), value)


class _Runner:
    def __init__(self, function: FunctionType, definition: ast.AST) -> None:
        code = function.__code__
        self._filename = code.co_filename
        self._live = find_live_variables(definition)
        cells = inspect.getclosurevars(function).nonlocals
        self._outer = {**function.__globals__, **cells, **HELPERS}
        self._locals = {*code.co_varnames, *code.co_cellvars}
        for local in self._locals:
            self._outer.pop(local, None)
        # A lambda keeps this dict, and so reads the variables as they are when it is called.
        self._names = _Names()
        for node in ast.walk(definition):
            if isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom):
                raise self._refuse(node, f"cannot hold `{ast.unparse(node)}`")

    def evaluate(self, node: ast.expr | ast.stmt, state: _State) -> Any:
        self._names.clear()
        self._names.update(self._outer | state.variables)
        before = _contents(state)
        try:
            result = eval(compile_node(node, self._filename), self._names)
        except NameError as error:
            if error.name not in self._locals:
                raise
            reason = f"reads `{error.name}`, which must be set before the branch or the loop too"
            raise self._refuse(node, reason) from error
        except NotKnownError as error:
            reason = f"cannot hold `{ast.unparse(node)}`, which asks Python for an element's value"
            raise self._refuse(node, reason) from error
        if _contents(state) != before:
            raise self._refuse(node, _CHANGES_NOTHING)
        return result

    def run(self, statements: Sequence[ast.stmt], state: _State) -> _State:
        for at, statement in enumerate(statements):
            if _NEXT not in state.exits:
                break
            if len(state.exits) > 1:
                rest = self.run(statements[at:], state.narrow([_NEXT]))
                skipped = state.narrow(state.exits - {_NEXT})
                goes_on = state.variables[_EXIT] == _NEXT
                return _merge(goes_on, rest, skipped, self._live[statements[-1]])
            state = self._statement(statement, state)
        return state

    def _statement(self, node: ast.stmt, state: _State) -> _State:
        match node:
            case ast.If(test, body, orelse):
                condition = self.evaluate(test, state)
                if not is_traced(condition):
                    return self.run(body if condition else orelse, state)
                sides = self.run(body, state), self.run(orelse, state)
                return _merge(condition, *sides, self._live[node])
            case ast.While(test, body, orelse):
                state = self._loop(node, state, lambda now: self.evaluate(test, now), body)
                return self._after_loop(orelse, state)
            case ast.For():
                return self._after_loop(node.orelse, self._for(node, state))
            case ast.Return(value) if value:
                return state.assign({_RESULT: self.evaluate(value, state)}).narrow([_RETURN])
            case ast.Break() | ast.Continue():
                return state.narrow([_BREAK if isinstance(node, ast.Break) else _CONTINUE])
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Expr() | ast.Pass():
                return self._execute(node, state)
        raise self._refuse(node, f"cannot hold `{ast.unparse(node).splitlines()[0]}`")

    def _after_loop(self, orelse: Sequence[ast.stmt], state: _State) -> _State:
        """The loop's own `break` ends here. One in its `else` belongs to the loop around it."""
        if not orelse or _NEXT not in state.exits:
            return state.resume(_BREAK)
        finished = self.run(orelse, state.narrow([_NEXT]))
        if len(state.exits) == 1:
            return finished
        left = state.narrow(state.exits - {_NEXT}).resume(_BREAK)
        return _merge(state.variables[_EXIT] == _NEXT, finished, left, self._live[orelse[-1]])

    def _refuse(self, node: ast.AST, reason: str) -> UsageError:
        line = getattr(node, "lineno", 0)
        return UsageError(f"{self._filename}:{line}: an elementwise function {reason}")

    def _execute(self, node: ast.stmt, state: _State) -> _State:
        if _changes_an_object(node, state):
            raise self._refuse(node, _CHANGES_NOTHING)
        self.evaluate(node, state)
        assigned = assigned_in(node) & self._names.keys()
        return state.assign({name: self._names.get(name) for name in sorted(assigned)})

    def _for(self, node: ast.For, state: _State) -> _State:
        items = self.evaluate(node.iter, state)

        def assign(target: ast.expr, text: str) -> ast.stmt:
            value = ast.Name(text, ast.Load())
            return ast.fix_missing_locations(ast.copy_location(ast.Assign([target], value), node))

        counter = f"{_COUNTER} {node.lineno} {node.col_offset}"
        body = [assign(node.target, counter), *node.body]
        if not isinstance(items, Range | range) or (
            isinstance(items, range) and len(items) <= _MOST_UNROLLED
        ):
            for item in items:
                state = self.run(body, state.assign({counter: item})).resume(_CONTINUE)
                if _NEXT not in state.exits:
                    break
            return state

        def is_within(now: _State) -> Any:
            at, stop, step = now.variables[counter], items.stop, items.step
            return cond(step > 0, lambda: at < stop, lambda: at > stop)

        if not is_traced(items.step) and items.step == 0:
            raise self._refuse(node, "cannot count by 0")
        start = state.assign({counter: items.start})
        return self._loop(node, start, is_within, body, {counter: items.step})

    def _loop(
        self,
        node: ast.For | ast.While,
        state: _State,
        test: Callable[[_State], Any],
        body: Sequence[ast.stmt],
        increments: dict[str, Any] | None = None,
    ) -> _State:
        """Afterwards `_EXIT` is `_NEXT` where `test` ended the loop."""
        entry = test(state)
        if not is_traced(entry) and not entry:
            return state
        steps = increments or {}
        assigned = assigned_in(node)
        companions = (_IS_SET + name for name in assigned)
        in_doubt = [name for name in companions if state.variables.get(name) is not True]
        names = sorted(state.variables.keys() & {*assigned, *in_doubt, *steps})
        # The state at the end of a step, and whether `test` can end the loop.
        ends: list[_State] = []
        tests: list[Any] = []

        def goes_on(carried: dict[str, Any]) -> Any:
            tests.append(test(state.assign(carried).narrow([_NEXT])))
            if _EXIT not in carried:
                return tests[-1]
            return choose(carried[_EXIT] == _NEXT, tests[-1], False, "the condition")

        def step(carried: dict[str, Any]) -> dict[str, Any]:
            ends.append(self.run(body, state.assign(carried).narrow([_NEXT])).resume(_CONTINUE))
            changed = {
                **ends[-1].variables,
                **{name: carried[name] + steps[name] for name in steps},
            }
            return {name: changed[name] for name in carried}

        # A first trace shows what else the loop has to carry: its jumps, and what it defines.
        initial = {name: state.variables[name] for name in names}
        last = while_loop(goes_on, step, initial) if initial else step({})
        end = ends[-1]
        kept = assigned & self._live[node] & (end.variables.keys() - names)
        more = {name: _blank(end.variables[name]) for name in sorted(kept)}
        more |= {_IS_SET + name: False for name in more}
        if _RETURN in end.exits:
            more[_RESULT] = _blank(end.variables[_RESULT])
        if end.exits != {_NEXT} or not initial:
            more[_EXIT] = _NEXT
        if more:
            last = while_loop(goes_on, step, initial | more)
        exits = ends[-1].exits - {_NEXT} | ({_NEXT} if is_traced(tests[-1]) else set())
        if not exits:
            raise self._refuse(node, "has a loop that never ends")
        return state.assign(last).narrow(exits)


def _find_definition(function: FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    """None if the source is not there, or if it cannot be told from another on its line."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None

    def is_it(node: ast.FunctionDef | ast.Lambda) -> bool:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        return first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name

    kinds = ast.FunctionDef | ast.Lambda
    found = [node for node in ast.walk(tree) if isinstance(node, kinds) and is_it(node)]
    if len(found) > 1 and hasattr(code, "co_positions"):
        # The innermost lambda whose body has all of the code's instructions.
        spans = [(line, start) for line, _, start, end in code.co_positions() if start or end]
        found = [
            node
            for node in found
            if isinstance(body := node.body, ast.expr)
            and all(
                (body.lineno, body.col_offset) <= span <= (body.end_lineno, body.end_col_offset)
                for span in spans
            )
        ][-1:]
    return found[0] if len(found) == 1 else None


def with_traced_control(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, such that it may branch on a graph's scalars. That needs its source."""
    if not isinstance(function, FunctionType) or not (definition := _find_definition(function)):
        return function
    signature = inspect.signature(function, follow_wrapped=False)

    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        state = _State({**bound.arguments, _EXIT: _NEXT})
        runner = _Runner(function, definition)
        if isinstance(definition, ast.Lambda):
            return runner.evaluate(definition.body, state)
        state = runner.run(definition.body, state)
        return state.variables[_RESULT] if state.exits == {_RETURN} else None

    return call
