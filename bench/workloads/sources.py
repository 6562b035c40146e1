"""Where the ONNX files of whole models come from. Each is downloaded or exported only once."""

import dataclasses
import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Protocol

from huggingface_hub import hf_hub_download

from bench import ROOT, BenchError

CACHE = ROOT / ".cache" / "bench"
OPTIMUM_REQUIREMENTS = Path(__file__).parent / "exports" / "requirements-optimum.txt"


class Source(Protocol):
    def file(self) -> Path:
        """Any external data lies beside it."""


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder appears only once it is complete. Of several processes, one fills it."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Making {folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=CACHE) as partial:
                fill(Path(partial))
                Path(partial).rename(folder)
    return folder


def run_module(*command: str | Path, environment: Mapping[str, str] = os.environ) -> None:
    process = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    if process.returncode != 0:
        raise BenchError(f"{command[0]} failed:\n{process.stderr}")


@dataclasses.dataclass(frozen=True)
class Published:
    repository: str

    def file(self) -> Path:
        return Path(hf_hub_download(self.repository, "onnx/model.onnx"))


@dataclasses.dataclass(frozen=True)
class TorchExport:
    """What a script in bench/workloads/exports writes with the peers' PyTorch."""

    name: str
    script: str
    arguments: Sequence[str]

    def file(self) -> Path:
        def export(folder: Path) -> None:
            run_module(
                f"bench.workloads.exports.{self.script}", folder / "model.onnx", *self.arguments
            )

        versions = "-".join(map(metadata.version, ["torch", "transformers", "onnxscript"]))
        return cached_folder(f"{self.name}-{versions}", export) / "model.onnx"


def install_optimum(folder: Path) -> None:
    run_module("pip", "install", "--no-deps", "--target", folder, "-r", OPTIMUM_REQUIREMENTS)


@dataclasses.dataclass(frozen=True)
class OptimumExport:
    repository: str
    task: str
    # One of the files that the task gives.
    file_name: str = "model.onnx"
    attention: str = "sdpa"

    def file(self) -> Path:
        optimum = f"optimum-{hashlib.sha256(OPTIMUM_REQUIREMENTS.read_bytes()).hexdigest()[:8]}"

        def export(folder: Path) -> None:
            packages = cached_folder(optimum, install_optimum)
            run_module(
                "bench.workloads.exports.with_optimum",
                *(folder / self.file_name, self.repository, self.task),
                f"--attention={self.attention}",
                environment=os.environ | {"PYTHONPATH": str(packages)},
            )

        name = f"{Path(self.repository).name}-{self.attention}-{metadata.version('torch')}"
        return cached_folder(f"{name}-{optimum}", export) / self.file_name
