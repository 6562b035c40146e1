"""Every writer names the cause when the disk is full, and loses nothing that was there."""

import contextlib
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tenweld

MODEL = Path(__file__).parents[2] / "examples" / "rms_norm.mlir"


@contextlib.contextmanager
def full_disk():
    """A regular file takes 16 bytes and no more, here and in what this process starts."""
    # The limit comes with a signal, for which an OpenCL driver may have installed a handler.
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def run(command, *options, stdout=subprocess.PIPE):
    arguments = ["tenweld", command, MODEL, *options]
    return subprocess.run(
        arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, restore_signals=False
    )


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


WRITERS = [
    ("compile -o old", "old"),
    ("compile --emit=object -o old", "old"),
    ("compile --emit=graph -o old", "old"),
    ("run --output-dir .", "./sum.npy"),
    ("explain --seconds=0 -o old.html", "old.html"),
    ("bench --seconds=0 --trace old.json", "old.json"),
]


@pytest.mark.parametrize(("command", "file"), WRITERS)
def test_the_old_file_stays(command, file):
    Path(file).write_text("old")
    with full_disk():
        result = run(*command.split())
    assert (result.returncode, result.stderr) == (
        1,
        f"error: cannot write {file}: File too large\n",
    )
    assert {path.name: path.read_text() for path in Path().iterdir()} == {Path(file).name: "old"}


def test_an_object_is_not_replaced_without_its_header():
    Path("model.o").write_text("old")
    Path("model.h").symlink_to("/dev/full")
    result = run("compile", "--emit=object", "-o", "model.o")
    assert result.stderr == "error: cannot write model.h: No space left on device\n"
    assert Path("model.o").read_text() == "old"


@pytest.mark.parametrize(
    "command",
    ["compile --emit=graph -o -", "run", "run --json", "check", "explain", "run --help"],
)
def test_standard_output(command):
    with open("/dev/full", "w") as full:
        result = run(*command.split(), stdout=full)
    assert result.returncode == 1
    assert result.stderr.endswith("cannot write to standard output: No space left on device\n")


def test_a_dump():
    with full_disk():
        result = run("run", "--dump-ir=dump")
    assert result.returncode == 1
    assert result.stderr.endswith("cannot write dump/1/00-input.mlir: File too large\n")


def test_saving_from_python():
    model = tenweld.compile(MODEL)
    model.save("model.twm")
    saved = Path("model.twm").read_bytes()
    for source in model, tenweld.load("model.twm"):
        with pytest.raises(tenweld.ResourceError, match="twm: File too large"), full_disk():
            source.save("model.twm")
        with pytest.raises(tenweld.ResourceError, match="/dev/full: No space left on device"):
            source.save("/dev/full")
    assert os.listdir() == ["model.twm"]
    assert Path("model.twm").read_bytes() == saved


def test_the_compile_cache_goes_without(monkeypatch):
    monkeypatch.setenv("TENWELD_CACHE_DIR", "cache")
    monkeypatch.setenv("TENWELD_CACHE_MB", "1")
    with full_disk():
        assert tenweld.jit(lambda x: -x)(np.float32([2])).tolist() == [-2]
    assert os.listdir("cache") == []
    tenweld.jit(lambda x: -x)(np.float32([2]))
    assert len(os.listdir("cache")) == 1
