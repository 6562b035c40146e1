"""Copies between strided and dense tensors on a GPU, as small graphs of their own."""

import functools
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tenweld import _native
from tenweld._jit.graph import Graph, Value
from tenweld._model import Model
from tenweld._model.arrays import name_of_dtype
from tenweld._model.compile import compile
from tenweld._model.foreign import GpuTensor

# A cached copier is a model of one kernel, and a program seldom has more than a few layouts.
_KEPT_COPIERS = 64
# Kernels write in place only at a multiple of this. Elsewhere a copy would overwrite the gaps.
_ALIGNMENT = 16


class Layout(NamedTuple):
    """Where the elements of a tensor lie in a run of `length` consecutive elements."""

    device: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    first: int
    length: int


def _layout_of(tensor: GpuTensor) -> Layout:
    return Layout(*(getattr(tensor, field) for field in Layout._fields))


def _offsets(graph: Graph, layout: Layout) -> Value:
    offsets = graph.lift(layout.first)
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        offsets = (
            offsets[..., None] + graph._apply(_native.arange, graph._native, 0, size, 1) * stride
        )
    return offsets


@functools.lru_cache(_KEPT_COPIERS)
def reader(layout: Layout) -> Model:
    """A model that gathers the strided elements of its input "run" into the output "dense"."""
    graph = Graph()
    run = graph.input("run", layout.dtype, layout.length)
    graph.output("dense", run[_offsets(graph, layout)])
    return compile(graph, layout.device)


@functools.lru_cache(_KEPT_COPIERS)
def writer(layout: Layout) -> Model:
    """A model that stores its input "dense" at the strided places of "run", and nowhere else.

    No op of a graph leaves part of its result unwritten, so this is a kernel in IR text.
    """
    dtype = name_of_dtype(layout.dtype)
    shape, strides = layout.shape or (1,), layout.strides or (1,)
    source, target = "0", str(layout.first)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        source += f" + {math.prod(shape[axis + 1 :])} * d{axis}"
        # An axis of size 1 may have a stride of 0, but a store's offset must use every index.
        target += f" {'-' if stride < 0 else '+'} {abs(stride) if size > 1 else 1} * d{axis}"
    dense = f"{dtype}{list(layout.shape) or ''}"
    run = f"{dtype}[{layout.length}]"
    text = f"""
        tw.kernel @spread(%in: {dtype}) -> (%out: {dtype}) over {list(shape)} {{
          %element = tw.load %in[{source}] : {dtype}
          tw.store %element, %out[{target}] : {dtype}
        }}
        tw.graph(%dense: {dense}) {{
          %run = tw.launch @spread(%dense) : {dense} -> {run}
          tw.output ["run"] %run : {run}
        }}"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spread.mlir")
        path.write_text(text)
        return compile(path, layout.device)


def read(tensor: GpuTensor) -> object:
    """`tensor` as a dense one, which is a copy only if it must be."""
    if tensor.is_dense:
        return tensor.memory(tensor.shape)
    return reader(_layout_of(tensor)).run({"run": tensor.memory((tensor.length,))})["dense"]


def write(tensor: GpuTensor, dense: object) -> None:
    """Writes the elements of `tensor`, and none of the memory between them."""
    if tensor.length == 0:
        return
    before = tensor.bounds[0] % _ALIGNMENT // tensor.dtype.itemsize
    layout = _layout_of(tensor)._replace(first=before + tensor.first, length=before + tensor.length)
    writer(layout).run({"dense": dense}, {"run": tensor.memory((layout.length,), before)})
