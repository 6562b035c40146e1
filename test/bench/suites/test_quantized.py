"""The suite `quantized`. Nothing here depends on how fast anything is."""

import subprocess
import sys

import numpy as np
import pytest

from bench import ROOT
from bench.harness.checks import relative_distance


def test_a_small_row_is_measured_with_fixed_and_symbolic_sizes():
    command = [sys.executable, "-m", "bench", "quantized", "7x333", "--no-openvino"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    cells = [[cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|")]
    rows = [dict(zip(cells[0], line, strict=True)) for line in cells[2:]]
    assert [(row["Call"], row["Over the peer's"]) for row in rows] == [
        ("fixed", "1.00×"),
        ("symbolic", "1.00×"),
    ]


def test_distance_is_over_all_samples_together():
    expected = [np.array([3.0]), np.array([0.0, 4.0])]
    assert relative_distance([np.array([3.0]), np.array([1.0, 4.0])], expected) == pytest.approx(
        0.2
    )
    assert relative_distance([np.array([3.0]), np.array([4.0])], expected) == np.inf
