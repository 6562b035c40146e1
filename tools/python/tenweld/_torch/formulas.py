"""Builds the formulas over sizes that PyTorch writes as Python text. No text is run."""

import ast
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenweld._errors import ModelError
from tenweld._jit.graph import Graph, Value

# fmt: off
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power", ast.USub: "negative",
    ast.Not: "logical_not", ast.And: "logical_and", ast.Or: "logical_or", ast.Eq: "equal",
    ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_FUNCTIONS = {
    "abs": "absolute", "max": "maximum", "min": "minimum", "math.sqrt": "sqrt",
    "torch._sym_sqrt": "sqrt", "torch.sym_max": "maximum", "torch.sym_min": "minimum",
}
# fmt: on
_ROUNDINGS = {"math.ceil": "ceil", "math.floor": "floor", "math.trunc": "trunc", "round": "rint"}
_TO_FLOAT = "float", "torch.sym_float"


def compute(graph: Graph, text: str, known: Mapping[str, Any]) -> Value:
    """`known` has the value of each name, or of a longer part such as "L['x'].size()[0]"."""

    def apply(function: str, *operands: ast.expr) -> Value:
        first, *rest = map(visit, operands)
        if not rest:
            return graph._map(function, first)
        return functools.reduce(functools.partial(graph._map, function), rest, first)

    def visit(node: ast.expr) -> Value:
        match node:
            case _ if (source := ast.unparse(node)) in known:
                return graph.lift(known[source])
            case ast.Constant(value=int() | float() as number):
                return graph.lift(number)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], operand)
            case ast.BoolOp(logic, operands):
                return apply(_OPERATORS[type(logic)], *operands)
            case ast.BinOp(left, arithmetic, right) if type(arithmetic) in _OPERATORS:
                return apply(_OPERATORS[type(arithmetic)], left, right)
            case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
                return apply(_OPERATORS[type(test)], left, right)
            case ast.Call(function, [_, *_] as args, []) if ast.unparse(function) in _FUNCTIONS:
                return apply(_FUNCTIONS[ast.unparse(function)], *args)
            case ast.Call(function, [operand], []) if ast.unparse(function) in _ROUNDINGS:
                return apply(_ROUNDINGS[ast.unparse(function)], operand).astype(np.int64)
            case ast.Call(function, [operand], []) if ast.unparse(function) in _TO_FLOAT:
                return visit(operand) * 1.0
        raise ModelError(f"cannot compute {ast.unparse(node)}, in {text}")

    return visit(ast.parse(text, mode="eval").body)
