"""Runs the examples of the README and the manual, as they stand in the files.

That is each block of Python, and each line of a shell block that calls one of Tenweld's commands.
The lines that install, build or test are left to a fresh machine.
"""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tenweld

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]

COMMAND = re.compile(r"(\w+=\S+ )*(tenweld|tenweld-opt|sed) ")
# What a machine may lack. Comments do not count, and `compile` needs no device.
NEEDS_A_DEVICE = re.compile(r"tenweld (?!compile)[^#]*--device")
NEEDS_MORE = re.compile(r'^[^#\n]*(device="cuda"|\brun_opencl\(|\bray\.|\btorch\.)', re.MULTILINE)

LOSS = """
tw.graph(%w: f32, %b: f32) {
  %0 = tw.map mul %w, %b : f32
  tw.output ["loss"] %0 : f32
}
"""


def blocks(page, language):
    return list(re.finditer(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M))


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block[1].splitlines()]
    return [line for line in lines if COMMAND.match(line) and not NEEDS_A_DEVICE.match(line)]


def script(page):
    """The page's Python, with each line at the number that it has on the page."""
    text = ""
    for block in blocks(page, "python"):
        if not NEEDS_MORE.search(block[1]):
            text += "\n" * (block.string.count("\n", 0, block.start(1)) - text.count("\n"))
            text += block[1]
    return text


def pages_with(examples):
    return [pytest.param(page, id=page.name) for page in PAGES if examples(page)]


def shell(command):
    result = subprocess.run(["bash", "-ec", command], capture_output=True, errors="replace")
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_python(page, **imported):
    Path(f"{page.name}.py").write_text(script(page))
    return runpy.run_path(f"{page.name}.py", imported)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Has the examples, and a file for each name that stands for the reader's own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ["model.onnx", "encoder.onnx"]:
        shutil.copy("examples/encoder.onnx", name)
    np.save("x.npy", np.ones((1, 3, 48), np.float32))
    Path("model.mlir").write_text(LOSS)


def test_the_readme_s_python_gives_the_right_result():
    assert not any(NEEDS_MORE.search(block[1]) for block in blocks(README, "python"))
    names = run_python(README)
    y = names["y"]
    assert y.shape == (2, 100, 48)
    normed = y / np.sqrt(np.mean(y**2, -1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(names["z"], normed / (1 + np.exp(-normed)) * y, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("page", pages_with(lambda page: page != README and script(page)))
def test_python(page):
    run_python(page, np=np, tenweld=tenweld)


@pytest.mark.parametrize("page", pages_with(commands))
def test_commands(page):
    for command in commands(page):
        shell(command)


def test_the_c_program(build_folder):
    page = ROOT / "docs" / "c-api.md"
    Path("run.c").write_text(blocks(page, "c")[0][1])
    Path("include").symlink_to(ROOT / "include")
    Path("build").symlink_to(build_folder)
    Path("negate.mlir").write_text("""
        tw.graph(%x: f32[batch, 4]) {
          %0 = tw.map neg %x : f32[batch, 4]
          tw.output ["y"] %0 : f32[batch, 4]
        }""")
    shell(blocks(page, "sh")[0][1])
    assert shell("./run negate.mlir") == "-1\n"
