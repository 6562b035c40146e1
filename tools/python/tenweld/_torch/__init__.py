"""PyTorch's graphs of ATen operators: the back end of `torch.compile`, and exported programs.

It may import `_numpy`, `_ops`, `_layers`, `_grad`, `_jit`, `_model` and the base modules. Its
other modules import PyTorch, so this one loads them only when they are needed.
"""

from tenweld._jit.graph import Graph
from tenweld._model.sources import CONVERTERS


def _read_exported(program: object) -> Graph:
    from tenweld._torch.exported import to_graph

    return to_graph(program)


CONVERTERS["torch.export", "ExportedProgram"] = _read_exported
