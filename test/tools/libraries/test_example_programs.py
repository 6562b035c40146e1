"""The programs in examples/, built against the installed package."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from installed import assert_shows_the_ends, encoded, output_of, pattern

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def build(name, installation, folder):
    warnings = [f"-DCMAKE_{language}_FLAGS=-Wall -Wextra -Werror" for language in ("C", "CXX")]
    prefix = f"-DCMAKE_PREFIX_PATH={installation.prefix}"
    output_of("cmake", "-S", EXAMPLES / name, "-B", folder, "-G", "Ninja", prefix, *warnings)
    output_of("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def aot(installation, tmp_path_factory):
    return build("aot", installation, tmp_path_factory.mktemp("aot"))


def test_c_program_loads_a_file(aot):
    text = output_of(aot / "from_file", aot / "encoder.twm")
    assert_shows_the_ends(text, encoded(1, 5), encoded(3, 100))


def test_c_program_holds_two_models_and_the_runtime(aot, tmp_path):
    program = shutil.copy(aot / "linked", tmp_path)
    assert "libtenweld" not in output_of("ldd", program)
    total = 2 * pattern(5, 64)
    normed = total / np.sqrt(np.mean(total**2, axis=1, keepdims=True) + 1e-5)
    assert_shows_the_ends(output_of(program, cwd=tmp_path), encoded(1, 5), normed)


def test_cpp_program_compiles(installation, tmp_path):
    text = output_of(build("jit", installation, tmp_path) / "jit", EXAMPLES / "encoder.onnx")
    assert_shows_the_ends(text, encoded(1, 5), encoded(3, 100))
    assert text.endswith("compilations: 1\n")


@pytest.fixture(scope="module")
def built(installation, tmp_path_factory):
    return build("builder", installation, tmp_path_factory.mktemp("builder"))


def test_cpp_program_sieves(built):
    assert output_of(built / "sieve") == "78498 primes\n"


def test_cpp_program_builds_one_kernel(built):
    values, kernels = output_of(built / "fused").splitlines()
    total = np.arange(1.0, 9).reshape(2, 4) + np.arange(-1, 3)
    normed = total / np.sqrt(np.mean(total**2, axis=1, keepdims=True) + 1e-5)
    expected = normed / (1 + np.exp(-normed))
    np.testing.assert_allclose(np.array(values.split(), float), expected.ravel(), atol=1e-4)
    assert kernels == "kernels: 1"


def test_a_missing_component_is_named(installation, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Host C)\n"
        "find_package(Tenweld REQUIRED COMPONENTS runtime trainer)\n"
    )
    with pytest.raises(AssertionError, match="this installation has no component trainer"):
        output_of(
            "cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installation.prefix}"
        )
