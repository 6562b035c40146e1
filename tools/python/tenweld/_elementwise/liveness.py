"""Which of a Python function's variables may still be read after each of its statements."""

import ast
from collections.abc import Sequence
from typing import NamedTuple


def _names_in(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, use)}


def assigned_in(tree: ast.AST) -> set[str]:
    return _names_in(tree, ast.Store)


def _read_in(tree: ast.AST) -> set[str]:
    updated = assigned_in(tree.target) if isinstance(tree, ast.AugAssign) else set()
    return _names_in(tree, ast.Load) | updated


class _Jumps(NamedTuple):
    """What is live where `break` and `continue` lead."""

    on_break: set[str]
    on_continue: set[str]


def find_live_variables(definition: ast.AST) -> dict[ast.stmt, set[str]]:
    """The variables that are live after each statement, and for a loop also between its steps."""
    later = (
        node for node in ast.walk(definition) if isinstance(node, ast.Lambda | ast.GeneratorExp)
    )
    captured = {name for node in later for name in _read_in(node)}
    found: dict[ast.stmt, set[str]] = {}

    def before_loop(node: ast.For | ast.While, after: set[str], jumps: _Jumps) -> set[str]:
        if isinstance(node, ast.For):
            once, each_time, counters = _read_in(node.iter), set(), assigned_in(node.target)
        else:
            once, each_time, counters = set(), _read_in(node.test), set()
        head = each_time | before(node.orelse, after, jumps)
        # The first pass finds all that a step reads, and the second records it.
        for _ in range(2):
            head = head | (before(node.body, head, _Jumps(after, head)) - counters)
        found[node] |= head
        return head | once

    def before(statements: Sequence[ast.stmt], live: set[str], jumps: _Jumps) -> set[str]:
        for node in reversed(statements):
            found[node] = live.union(captured, *jumps)
            match node:
                case ast.If(test, body, orelse):
                    live = _read_in(test) | before(body, live, jumps) | before(orelse, live, jumps)
                case ast.For() | ast.While():
                    live = before_loop(node, live, jumps)
                case ast.Break():
                    live = jumps.on_break
                case ast.Continue():
                    live = jumps.on_continue
                case ast.Return():
                    live = _read_in(node)
                case _:
                    live = live - assigned_in(node) | _read_in(node)
        return live

    if isinstance(definition, ast.FunctionDef):
        before(definition.body, set(), _Jumps(set(), set()))
    return found
