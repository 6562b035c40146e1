"""Counts which operators the back end has compiled, and which it has left to PyTorch."""

import copy
import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    """What `torch.compile` has given to Tenweld. Each count is of nodes in graphs, not of calls.

    Attributes:
        graphs: The graphs that PyTorch has handed over. Training has a forward and a backward one.
        models: The models that were compiled. An operator that runs in PyTorch may split a graph.
        compiled: The operators in those models.
        in_pytorch: The operators that run in PyTorch, each with the reason.
    """

    graphs: int = 0
    models: int = 0
    compiled: Counter[str] = field(default_factory=Counter)
    in_pytorch: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __str__(self) -> str:
        head = (
            f"graphs: {self.graphs}, models: {self.models}, operators compiled: "
            f"{self.compiled.total()}, operators in PyTorch: {self.in_pytorch.total()}"
        )
        rows = self.in_pytorch.most_common()
        return "\n".join([head, *(f"  {count} × {name}: {why}" for (name, why), count in rows)])


_total = Report()
_lock = threading.Lock()


def record(part: Report) -> None:
    with _lock:
        _total.graphs += part.graphs
        _total.models += part.models
        _total.compiled += part.compiled
        _total.in_pytorch += part.in_pytorch


def report(*, reset: bool = False) -> Report:
    """What this process has compiled so far. With `reset`, the next report counts from here."""
    with _lock:
        result = copy.deepcopy(_total)
        if reset:
            vars(_total).update(vars(Report()))
    return result
