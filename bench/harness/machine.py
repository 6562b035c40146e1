"""The hardware and the versions that a table's figures come from."""

import platform
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import tenweld

# Packages whose makers write their names otherwise.
TITLES = {
    "tenweld": "Tenweld",
    "python": "Python",
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch": "PyTorch",
    "triton": "Triton",
}


def versions(packages: Iterable[str]) -> dict[str, str]:
    own = {"tenweld": tenweld.__version__, "python": platform.python_version()}
    return own | {package: metadata.version(package) for package in packages}


def describe_versions(packages: Iterable[str]) -> str:
    return ", ".join(
        f"{TITLES.get(name, name)} {each}" for name, each in versions(packages).items()
    )


def cpu_info() -> dict[str, str]:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in fields}


def has_vnni() -> bool:
    return not {"avx512_vnni", "avx_vnni"}.isdisjoint(cpu_info()["flags"].split())


def has_avx512() -> bool:
    return "avx512f" in cpu_info()["flags"].split()


def has_bf16() -> bool:
    return "avx512_bf16" in cpu_info()["flags"].split()


def cpu() -> dict[str, Any]:
    info = cpu_info()
    return {
        "cpu": f"{info['model name']} (family {info['cpu family']}, model {info['model']})",
        "vectors": [flag for flag in ("avx2", "avx512f") if flag in info["flags"].split()],
    }


def describe_cpu(packages: Iterable[str] = (), threads: int | None = None) -> str:
    found = cpu()
    parts = [found["cpu"], *map(str.upper, found["vectors"])]
    if threads:
        parts.append(f"{threads} thread{'s' * (threads > 1)}")
    return f"{', '.join(parts)}. {describe_versions(packages)}."


def describe_gpu(packages: Iterable[str]) -> str:
    """Names the versions of cuBLAS and cuDNN too."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    card, driver = subprocess.check_output(query, text=True).strip().split(", ")
    nvidia = [each.name for each in metadata.distributions() if each.name.startswith("nvidia")]
    libraries = sorted(name for name in nvidia if "cublas" in name or "cudnn" in name)
    return f"{card}, driver {driver}. {describe_versions([*packages, *libraries])}."
