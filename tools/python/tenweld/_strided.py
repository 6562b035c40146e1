"""Copies between strided and dense tensors on a GPU, as small graphs of their own."""

import functools
from typing import Any, NamedTuple

import numpy as np

from tenweld import _native
from tenweld._compile import compile
from tenweld._foreign import GpuTensor
from tenweld._graph import Graph
from tenweld._model import Model
from tenweld._value import Value

# Each is one kernel, and a program seldom has more than a few layouts.
_KEPT_COPIERS = 64


class Layout(NamedTuple):
    """Where the elements of a tensor lie in a run of `length`."""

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
    """From "run" to "dense"."""
    graph = Graph()
    run = graph.input("run", layout.dtype, layout.length)
    graph.output("dense", run[_offsets(graph, layout)])
    return compile(graph, layout.device)


@functools.lru_cache(_KEPT_COPIERS)
def writer(layout: Layout) -> Model:
    """From "run" and "dense" to "updated", the run with those elements."""
    graph = Graph()
    run = graph.input("run", layout.dtype, layout.length)
    dense = graph.input("dense", layout.dtype, layout.shape).ravel()
    offsets = _offsets(graph, layout).ravel()
    graph.output("updated", graph._apply(_native.put_along_axis, run, offsets, dense, 0, None))
    return compile(graph, layout.device)


@functools.lru_cache(_KEPT_COPIERS)
def _copier(device: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Model:
    graph = Graph()
    graph.output("to", graph.input("from", dtype, shape))
    return compile(graph, device)


def read(tensor: GpuTensor) -> object:
    """`tensor` as a dense one, which is a copy only if it must be."""
    if tensor.is_dense:
        return tensor.memory(tensor.shape)
    return reader(_layout_of(tensor)).run({"run": tensor.memory((tensor.length,))})["dense"]


def write(tensor: GpuTensor, dense: object) -> None:
    """The elements between those of a strided `tensor` are written too, with the same values."""
    shape = tensor.shape if tensor.is_dense else (tensor.length,)
    memory = tensor.memory(shape)
    if not tensor.is_dense:
        dense = writer(_layout_of(tensor)).run({"run": memory, "dense": dense})["updated"]
    _copier(tensor.device, tensor.dtype, shape).run({"from": dense}, {"to": memory})
