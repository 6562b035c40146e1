"""Calls one of the importer's operators, as an ONNX model of a single node."""

import functools
from collections.abc import Sequence

from tenweld import _native
from tenweld._jit.graph import FOUND, Value
from tenweld._model.arrays import to_dtype_number

_IR_VERSION, _OPSET = 13, 26
# The kinds of attribute in onnx.proto.
_INT, _STRING, _INTS = 2, 3, 7

_Attribute = int | str | tuple[int, ...]


def _varint(number: int) -> bytes:
    rest, low = divmod(number % 2**64, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Protobuf's encoding of fields, each with its number in onnx.proto."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _attribute(name: str, value: _Attribute) -> bytes:
    if isinstance(value, tuple):
        return _message((1, name), (20, _INTS), *[(8, each) for each in value])
    kind, field = (_INT, 3) if isinstance(value, int) else (_STRING, 4)
    return _message((1, name), (20, kind), (field, value))


def _port(name: str, dtype: int, rank: int) -> bytes:
    tensor = _message((1, dtype), (2, _message(*[(1, b"")] * rank)))
    return _message((1, name), (2, _message((1, tensor))))


@functools.lru_cache(256)
def _module(
    operator: str,
    inputs: tuple[tuple[str, int, int], ...],
    count: int,
    attributes: tuple[tuple[str, _Attribute], ...],
) -> _native.Module:
    outputs = [FOUND + "_" * at for at in range(count)]
    node = _message(
        *[(1, name) for name, _, _ in inputs],
        *[(2, name) for name in outputs],
        (4, operator),
        *[(5, _attribute(*each)) for each in attributes],
    )
    graph = _message(
        (1, node),
        (2, operator),
        *[(11, _port(*each)) for each in inputs],
        *[(12, _message((1, name))) for name in outputs],
    )
    model = _message((1, _IR_VERSION), (7, graph), (8, _message((2, _OPSET))))
    return _native.read_module(model, False)


def call(
    operator: str, operands: Sequence[Value], count: int = 1, **attributes: _Attribute
) -> list[Value]:
    """The first `count` outputs of the operator."""
    inputs = [(f"x{at}", to_dtype_number(x.dtype), x.ndim) for at, x in enumerate(operands)]
    module = _module(operator, tuple(inputs), count, tuple(attributes.items()))
    return operands[0].graph._apply_many(module.call, [each[0] for each in inputs], list(operands))
