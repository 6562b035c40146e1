"""A pytest plugin with Tenweld as its archive unpacks, and a C program that uses that."""

import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

SOURCES = Path(__file__).parent / "tools" / "libraries" / "Inputs"
ENCODER = Path(__file__).resolve().parents[1] / "examples" / "encoder.onnx"
AARCH64_LIBRARIES = Path("/usr/aarch64-linux-gnu")


def require(is_present, what):
    """Skips the test, except in continuous integration."""
    if not is_present:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs {what}")


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pattern(*shape):
    return (np.arange(np.prod(shape)) % 7).astype(np.float32).reshape(shape)


def encoded(batch, length):
    """What the examples' encoder makes of the pattern."""
    session = onnxruntime.InferenceSession(ENCODER)
    return session.run(None, {"x": pattern(batch, length, 48)})[0]


def assert_shows_the_ends(text, *arrays):
    shown = np.array(re.findall(r": (\S+) \.\.\. (\S+)", text), float)
    np.testing.assert_allclose(shown, [each.flat[[0, -1]] for each in arrays], atol=1e-4)


class Installation:
    def __init__(self, prefix, *compiler):
        self.prefix, self.compiler = prefix, compiler
        (self.libraries,) = (path.parent for path in prefix.glob("lib*/**/libtenweld_runtime.a"))

    def pkg_config(self, *arguments):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.libraries / "pkgconfig")}
        return output_of("pkg-config", *arguments, env=environment).split()

    def build(self, source, program, package="tenweld_runtime"):
        """With the shared library."""
        flags = [*self.pkg_config("--cflags", "--libs", package), f"-Wl,-rpath,{self.libraries}"]
        output_of(*self.compiler, source, *flags, "-lm", "-o", program)
        return program


class Runner:
    """run_model.c, after the words that start an emulator."""

    def __init__(self, *command):
        self.command = command

    def attempt(self, model, *calls):
        """Each call is a list of arrays, in the model's order."""
        stream = io.BytesIO()
        for array in (array for call in calls for array in call):
            code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            stream.write(np.array([code, array.ndim, *array.shape, array.nbytes], np.int64))
            stream.write(array.tobytes())
        return subprocess.run([*self.command, model], input=stream.getvalue(), capture_output=True)

    def run(self, model, *calls):
        """The outputs of all calls, in one list."""
        result = self.attempt(model, *calls)
        assert result.returncode == 0, result.stderr.decode()
        stream, outputs = io.BytesIO(result.stdout), []
        while head := stream.read(16):
            code, rank = np.frombuffer(head, np.int64)
            *shape, size = np.frombuffer(stream.read(8 * rank + 8), np.int64)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
            outputs.append(np.frombuffer(stream.read(size), dtype).reshape(shape))
        return outputs


@pytest.fixture(scope="session")
def installation(build_folder, tmp_path_factory):
    """The archive of `./dev dist`, but quicker to compress. It was moved after it was unpacked."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cpack", "--config", build_folder / "CPackConfig.cmake", "-G", "TZST", "-B", folder)
    (archive,) = folder.glob("tenweld-*.tar.zst")
    output_of("cmake", "-E", "tar", "xf", archive, cwd=folder)
    unpacked = folder / archive.name.removesuffix(".tar.zst")
    return Installation(unpacked.rename(folder / "moved"), "cc")


@pytest.fixture(scope="session")
def runner(installation, tmp_path_factory):
    program = tmp_path_factory.mktemp("runner") / "run_model"
    return Runner(installation.build(SOURCES / "run_model.c", program))


@pytest.fixture(scope="session")
def aarch64_runner(build_folder, tmp_path_factory):
    """For qemu-aarch64."""
    prefix = build_folder / "aarch64" / "installed"
    require(prefix.is_dir(), "the runtime for AArch64, which ./dev build makes")
    cross = Installation(prefix, "clang-22", "--target=aarch64-linux-gnu", "-fuse-ld=lld")
    program = tmp_path_factory.mktemp("runner") / "run_model"
    return Runner("-L", AARCH64_LIBRARIES, cross.build(SOURCES / "run_model.c", program))
