"""Puts a build's Python package and programs on the paths of the tests and of what they start.

The build is in `build/`, or in the folder that TENWELD_BUILD_DIR names.
"""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TENWELD_BUILD_DIR", ROOT / "build")).resolve()


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


sys.path.insert(0, str(BUILD / "python"))
prepend("PYTHONPATH", BUILD / "python")
prepend("PATH", BUILD / "bin")


def pytest_configure():
    if not BUILD.is_dir():
        raise pytest.UsageError(f"no build in {BUILD}: run ./dev build, or set TENWELD_BUILD_DIR")


def pytest_report_header():
    return f"build: {BUILD}"
