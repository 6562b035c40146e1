"""Puts a build's Python package and programs on the paths of the tests and of what they start.

The build is in `build/`, or in the folder that TENWELD_BUILD_DIR names. The compile cache is off.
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
os.environ["TENWELD_CACHE_MB"] = "0"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# In each program that a test starts, glibc then fills memory that is freed or not yet written.
os.environ["MALLOC_PERTURB_"] = "165"

if not BUILD.is_dir():
    raise pytest.UsageError(f"no build in {BUILD}: run ./dev build, or set TENWELD_BUILD_DIR")
pytest_plugins = ["devices", "installed"]


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


def pytest_report_header():
    return f"build: {BUILD}"
