"""Figures that only a fresh process can give, such as the cost of a first call."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from bench.workloads import ROOT, BenchError

COLD_STARTS = 3


def json_from(engine: str, *command: object, environment: Mapping[str, str] = os.environ) -> Any:
    """What a module prints in a fresh process. `command` is its name and its arguments."""
    process = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
    )
    if process.returncode != 0:
        raise BenchError(f"{engine} ended with status {process.returncode}")
    return json.loads(process.stdout)


def medians_of(
    labels: Collection[str], sample: Callable[[str], Mapping[str, float]]
) -> dict[str, dict[str, float]]:
    """For each label, each figure's median over `COLD_STARTS` samples. The labels take turns."""
    rounds = [{label: sample(label) for label in labels} for _ in range(COLD_STARTS)]
    return {
        label: {name: statistics.median(each[label][name] for each in rounds) for name in figures}
        for label, figures in rounds[0].items()
    }
