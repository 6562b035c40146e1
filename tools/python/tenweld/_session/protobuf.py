"""Protocol Buffers' wire format, as far as sessions need it without the `onnx` package."""

import mmap
from collections import defaultdict

from tenweld._errors import ModelError

_VARINT, _LENGTH_PREFIXED = 0, 2
# The bytes that a value of each other wire type takes.
_FIXED_SIZES = {1: 8, 5: 4}


class Message:
    """The fields of a message, by their numbers. Contents are read only when they are asked for,
    so a model's weights cost nothing.

    A message may lie in several spans of `data`, which protobuf merges.
    """

    def __init__(self, data: bytes | mmap.mmap, spans: list[tuple[int, int]] | None = None) -> None:
        self._data = data
        self._integers: dict[int, int] = {}
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for start, end in [(0, len(data))] if spans is None else spans:
            self._scan(start, end)

    def has(self, number: int) -> bool:
        return number in self._integers or bool(self._spans.get(number))

    def integer(self, number: int, default: int = 0) -> int:
        value = self._integers.get(number, default) % 2**64
        return value - 2**64 if value >= 2**63 else value

    def text(self, number: int) -> str:
        start, end = (self._spans[number] or [(0, 0)])[-1]
        return self._data[start:end].decode(errors="replace")

    def child(self, number: int) -> "Message":
        """An absent message is an empty one."""
        return Message(self._data, self._spans[number])

    def children(self, number: int) -> list["Message"]:
        return [Message(self._data, [span]) for span in self._spans[number]]

    def _scan(self, position: int, end: int) -> None:
        while position < end:
            key, position = self._varint(position, end)
            number, wire_type = divmod(key, 8)
            if wire_type == _VARINT:
                self._integers[number], position = self._varint(position, end)
            elif wire_type == _LENGTH_PREFIXED:
                length, position = self._varint(position, end)
                self._spans[number].append((position, position + length))
                position += length
            elif wire_type in _FIXED_SIZES:
                position += _FIXED_SIZES[wire_type]
            else:
                raise _malformed(position)
        if position > end:
            raise _malformed(end)

    def _varint(self, position: int, end: int) -> tuple[int, int]:
        value = 0
        for index, byte in enumerate(self._data[position : min(position + 10, end)]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise _malformed(position)


def _malformed(position: int) -> ModelError:
    return ModelError(f"the model is not an ONNX file: it is malformed at byte {position}")


def encode(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A message of pairs of a field's number and its value. An integer must not be negative."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_to_varint(8 * number + _VARINT), _to_varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_to_varint(8 * number + _LENGTH_PREFIXED), _to_varint(len(data)), data]
    return b"".join(parts)


def _to_varint(value: int) -> bytes:
    rest, low = divmod(value, 0x80)
    return bytes([low | 0x80]) + _to_varint(rest) if rest else bytes([low])
