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
EXPORTS = Path(__file__).parent / "exports"
CHECKPOINT_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
]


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
    file_name: str = "model.onnx"
    folder: str = "onnx"

    def file(self) -> Path:
        return Path(hf_hub_download(self.repository, f"{self.folder}/{self.file_name}"))


@dataclasses.dataclass(frozen=True)
class TorchExport:
    """What a script in bench/workloads/exports writes with the peers' packages."""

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


@dataclasses.dataclass(frozen=True)
class Packages:
    """What exports/requirements-NAME.txt lists, installed apart from the peers."""

    name: str

    def requirements(self) -> Path:
        return EXPORTS / f"requirements-{self.name}.txt"

    def version(self) -> str:
        return f"{self.name}-{hashlib.sha256(self.requirements().read_bytes()).hexdigest()[:8]}"

    def folder(self) -> Path:
        def install(folder: Path) -> None:
            run_module("pip", "install", "--no-deps", "--target", folder, "-r", self.requirements())

        return cached_folder(self.version(), install)

    def environment(self) -> Mapping[str, str]:
        return os.environ | {"PYTHONPATH": str(self.folder())}


@dataclasses.dataclass(frozen=True)
class OptimumExport:
    repository: str
    task: str
    # One of the files that the task gives.
    file_name: str = "model.onnx"
    attention: str = "sdpa"

    def file(self) -> Path:
        optimum = Packages("optimum")

        def export(folder: Path) -> None:
            run_module(
                "bench.workloads.exports.with_optimum",
                *(folder / self.file_name, self.repository, self.task),
                f"--attention={self.attention}",
                environment=optimum.environment(),
            )

        name = f"{Path(self.repository).name}-{self.attention}-{metadata.version('torch')}"
        return cached_folder(f"{name}-{optimum.version()}", export) / self.file_name


@dataclasses.dataclass(frozen=True)
class Rewritten:
    """What ONNX Runtime's tools make of an f32 file. `form` is one of the module `tools`'s."""

    name: str
    original: Source
    form: str
    tools: str = "quantizers"

    def file(self) -> Path:
        def rewrite(folder: Path) -> None:
            arguments = (folder / "model.onnx", self.original.file(), self.form)
            run_module(f"bench.workloads.{self.tools}", *arguments)

        name = f"{self.name}-{self.form}-{metadata.version('onnxruntime')}"
        return cached_folder(name, rewrite) / "model.onnx"


@dataclasses.dataclass(frozen=True)
class GenaiExport:
    """What onnxruntime-genai's model builder writes for a CPU."""

    repository: str
    precision: str

    def file(self) -> Path:
        genai = Packages("genai")

        def export(folder: Path) -> None:
            checkpoint = [Path(hf_hub_download(self.repository, name)) for name in CHECKPOINT_FILES]
            run_module(
                "bench.workloads.exports.with_genai",
                *("--input", checkpoint[0].parent),
                *("--output", folder, "--cache_dir", folder / "cache"),
                *("--precision", self.precision, "--execution_provider", "cpu"),
                *("--extra_options", "hf_token=false"),
                environment=genai.environment(),
            )

        name = f"{Path(self.repository).name}-{self.precision}-{genai.version()}"
        return cached_folder(name, export) / "model.onnx"


@dataclasses.dataclass(frozen=True)
class GgufExport:
    """The same weights for llama.cpp."""

    repository: str
    precision: str

    def file(self) -> Path:
        llama = Packages("llama")

        def export(folder: Path) -> None:
            arguments = (folder / "model.gguf", self.repository, self.precision)
            run_module(
                "bench.workloads.exports.to_gguf", *arguments, environment=llama.environment()
            )

        name = f"{Path(self.repository).name}-{self.precision}-{llama.version()}"
        return cached_folder(name, export) / "model.gguf"
