"""An ONNX model as a function of its inputs and its weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tenweld import _native
from tenweld._arguments import to_dict, to_text
from tenweld._errors import UsageError
from tenweld._jit import Jitted
from tenweld._jit.context import lift, traced_graph
from tenweld._model.arrays import Array
from tenweld._model.sources import FileSource, read_source


class Module:
    """An ONNX model that can be called inside `jit` and `grad`, with other weights than its own.

    net = tenweld.Module("net.onnx")
    loss = lambda weights, x: net({"x": x}, weights)["y"].sum()
    slopes = tenweld.grad(loss)(net.weights, x)
    """

    def __init__(self, source: FileSource) -> None:
        data, is_path = read_source(source)
        self._native = _native.read_module(data, is_path)
        self.inputs: list[str] = self._native.inputs()
        self.outputs: list[str] = self._native.outputs()
        self._call = Jitted(self._build)

    @property
    def weights(self) -> dict[str, Array]:
        """A copy of each initializer that holds floats and has at least one axis."""
        return {name: view.copy() for name, view in self._native.weights()}

    def __call__(
        self, inputs: Mapping[str, Any], weights: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs by name. A weight that is not given has its stored value."""
        ports = to_dict("inputs", inputs)
        replaced = to_dict("weights", {} if weights is None else weights)
        if twice := ports.keys() & replaced.keys():
            raise UsageError(f"{sorted(twice)} are given both as inputs and as weights")
        outputs: dict[str, Any] = self._call({**ports, **replaced})
        return outputs

    def _build(self, given: dict[str, Any]) -> dict[str, Any]:
        names = [to_text("a name", name) for name in given]
        values = [lift(value) for value in given.values()]
        results = traced_graph()._apply_many(self._native.call, names, values)
        return dict(zip(self.outputs, results, strict=True))
