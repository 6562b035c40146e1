"""Tenweld as a back end of `torch.compile`. PyTorch finds it by name, without an import.

fast = torch.compile(module, backend="tenweld")
"""

from tenweld._torch.backend import backend
from tenweld._torch.report import Report, report

__all__ = ["Report", "backend", "report"]
