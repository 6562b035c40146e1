"""Builds the benchmark's C programs against the libraries beside the Python package."""

import subprocess
from pathlib import Path

import tenweld
from bench import ROOT

LIBRARIES = Path(tenweld.__file__).parents[2] / "lib"


def build_c(source: Path, folder: Path, library: str) -> Path:
    program = folder / source.stem
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", f"-l{library}", "-o", str(program)]
    subprocess.run(["cc", "-O2", f"-I{ROOT / 'include'}", source, *linking], check=True)
    return program
