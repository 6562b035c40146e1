"""Builds the benchmark's C programs against the libraries beside the Python package."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenweld
from bench import ROOT

LIBRARIES = Path(tenweld.__file__).parents[2] / "lib"


def build_c(source: Path, folder: Path, library: str) -> Path:
    program = folder / source.stem
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", f"-l{library}", "-o", str(program)]
    subprocess.run(["cc", "-O2", f"-I{ROOT / 'include'}", source, *linking], check=True)
    return program


def as_bytes(arrays: Iterable[NDArray[Any]]) -> bytes:
    return b"".join(np.array(each.shape, np.int64).tobytes() + each.tobytes() for each in arrays)
