"""Times Tenweld beside its peers. `./dev bench --help` lists the suites, and README.md the methods.

Imports point one way: from `suites` to `harness` to `workloads`. This file has what all share.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]

Arrays = dict[str, NDArray[Any]]
# Runs a workload once, and returns whatever the engine does.
Call = Callable[[], Any]


class BenchError(Exception):
    """A row has no result: an engine failed, or the engines disagree."""
