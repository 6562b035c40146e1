"""Cuts an ONNX graph into stages that can be compared one at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

GIVEN = "given:"


def expose(source: Path, names: list[str], output: Path) -> None:
    """Adds the named tensors to the outputs."""
    model = onnx.load(source)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    onnx.save(model, output)


def cut(exposed: Path, samples: Mapping[str, list[NDArray[Any]]], output: Path) -> None:
    """The users of each named tensor read a new input instead, whose name starts with `GIVEN`. Its
    axes have fixed sizes where all of the tensor's samples agree."""
    model = onnx.load(exposed)
    for node in model.graph.node:
        node.input[:] = [GIVEN + name if name in samples else name for name in node.input]
    for name, arrays in samples.items():
        axes = zip(*(array.shape for array in arrays), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        dtype = onnx.helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(GIVEN + name, dtype, shape))
    onnx.save(model, output)
