"""What an ONNX file declares about itself, and a compiled model does not keep.

The numbers of the fields are those of onnx.proto.
"""

import mmap
import os
from dataclasses import dataclass

from tenweld._errors import ModelError, ResourceError
from tenweld._session.protobuf import Message

# What ONNX Runtime reports for a model that has no version.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class ModelMetadata:
    """The result of `InferenceSession.get_modelmeta`."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Axis:
    # A size, a name, or None for neither.
    size: int | str | None
    denotation: str


@dataclass(frozen=True)
class Port:
    """An input or an output, as it is declared."""

    name: str
    # It is 0 unless a tensor's type is declared.
    element_type: int
    axes: tuple[Axis, ...] | None


@dataclass(frozen=True)
class Header:
    metadata: ModelMetadata
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    initializers: tuple[str, ...]


def read_header(source: bytes, is_path: bool) -> Header:
    if not is_path:
        return _header(Message(source))
    try:
        with open(source, "rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise ModelError(f"{os.fsdecode(source)} is empty, or is not a regular file")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _header(Message(data))
    except OSError as error:
        raise ResourceError(f"cannot read {os.fsdecode(source)}: {error.strerror}") from error


def _header(model: Message) -> Header:
    graph = model.child(7)
    metadata = ModelMetadata(
        producer_name=model.text(2),
        graph_name=graph.text(2),
        domain=model.text(4),
        description=model.text(6),
        graph_description=graph.text(10),
        version=model.integer(5, _NO_VERSION),
        custom_metadata_map={entry.text(1): entry.text(2) for entry in model.children(14)},
    )
    return Header(
        metadata,
        inputs=tuple(map(_port, graph.children(11))),
        outputs=tuple(map(_port, graph.children(12))),
        initializers=tuple(tensor.text(8) for tensor in graph.children(5)),
    )


def _port(value_info: Message) -> Port:
    tensor = value_info.child(2).child(1)
    axes = tuple(map(_axis, tensor.child(2).children(1))) if tensor.has(2) else None
    return Port(value_info.text(1), element_type=tensor.integer(1), axes=axes)


def _axis(dimension: Message) -> Axis:
    size = dimension.integer(1, -1)
    return Axis(size if size >= 0 else dimension.text(2) or None, denotation=dimension.text(3))
