"""What a build says of the Debian packages that it lacks."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
RUNTIME = {"flatbuffers-compiler", "libflatbuffers-dev", "libfmt-dev", "libxsimd-dev"}
RUNTIME |= {"libxxhash-dev", "opencl-c-headers"}
TOOLCHAIN = {"clang-22", "lld-22"}
LLVM = {"libmlir-22-dev", "llvm-22-dev", "mlir-22-tools"}
COMPILER = {"libcli11-dev", "libminizip-dev", "libprotozero-dev", "libzstd-dev", "zlib1g-dev"}
TESTS = {"libgmock-dev", "libgtest-dev"}


@pytest.fixture
def bare(tmp_path):
    """Options with which CMake finds only what is under tmp_path/root."""
    return [
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path / 'root'}",
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        *(f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "PROGRAM")),
    ]


def named_by(*command):
    variables = {"PATH": str(Path(shutil.which("cmake")).parent)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    text = result.stdout + result.stderr
    assert result.returncode == 1 and text.count("CMake Error") == 1, text
    (packages,) = re.findall(r"apt-get install --no-install-recommends (.*)", text)
    return set(packages.split())


def configure(folder, *options):
    return named_by("cmake", "-S", ROOT, "-B", folder / "build", "-G", "Ninja", *options)


def test_pip_names_all_that_a_bare_machine_lacks(bare, tmp_path):
    named = named_by(
        *(sys.executable, "-m", "pip", "wheel", ROOT, "--wheel-dir", tmp_path),
        *("--no-build-isolation", "--no-deps", "--no-index"),
        f"--config-settings=build-dir={tmp_path / 'build'}",
        f"--config-settings=cmake.args={';'.join(bare)}",
    )
    assert named == RUNTIME | TOOLCHAIN | LLVM | COMPILER | {"python3-dev"}


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("-DTENWELD_RUNTIME_ONLY=ON", RUNTIME | TESTS),
        ("-DCMAKE_CXX_COMPILER=g++", RUNTIME | LLVM | COMPILER | TESTS),
        ("-DMLIR_DIR=/opt/llvm/lib/cmake/mlir", RUNTIME | TOOLCHAIN | COMPILER | TESTS),
    ],
)
def test_a_build_asks_only_for_what_it_uses(option, expected, bare, tmp_path):
    assert configure(tmp_path, *bare, option) == expected


def test_what_is_there_is_not_named_on_the_next_try(bare, tmp_path):
    before = configure(tmp_path, *bare)
    for name in ["usr/include/fmt/format.h", "usr/bin/flatc", "opt/own/include/zstd.h"]:
        file = tmp_path / "root" / name
        file.parent.mkdir(parents=True)
        file.touch(mode=0o755)
    after = configure(tmp_path, "-DCMAKE_PREFIX_PATH=/opt/own")
    assert before - after == {"libfmt-dev", "flatbuffers-compiler", "libzstd-dev"}
