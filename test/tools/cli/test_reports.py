"""What the command tells programs and people: JSON, progress, and names that stay text."""

import dataclasses
import json
import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from test_commands import IDS, SCALE

import tenweld as package
from commands import cli

NAME = '"\\*/ \x1b[2J\n层'


def test_run_prints_every_value_exactly(tmp_path):
    model = tmp_path / "model.mlir"
    model.write_text("""tw.graph(%f: f32[2, 2], %u: u64[1], %i: i8, %b: bool[n]) {
      tw.output ["f", "u", "i", "b"] %f, %u, %i, %b : f32[2, 2], u64[1], i8, bool[n] }""")
    inputs = ["f=[[0.1, nan], [inf, -inf]]", f"u=[{2**64 - 1}]", "i=-3", "b=[true]"]
    report = json.loads(cli("run", model, "--json", *(f"--input={each}" for each in inputs)))
    floats = [[float(np.float32(0.1)), "nan"], ["inf", "-inf"]]
    assert report["device"] == "cpu"
    assert report["outputs"] == [
        {"name": "f", "dtype": "f32", "shape": [2, 2], "values": floats},
        {"name": "u", "dtype": "u64", "shape": [1], "values": [2**64 - 1]},
        {"name": "i", "dtype": "i8", "shape": [], "values": -3},
        {"name": "b", "dtype": "bool", "shape": [1], "values": [True]},
    ]


def test_run_names_its_files(embedding, table, tmp_path):
    report = json.loads(cli("run", embedding, IDS, SCALE, "--json", "--output-dir", tmp_path))
    assert np.array_equal(np.load(report["outputs"][1]["file"]), table[[[3, 999]]])


def test_run_without_inputs_takes_seed_zero(embedding):
    printed = cli("run", embedding)
    assert printed.startswith("random inputs (seed 0): ids i64[7, 7], scale f32[8]\n")
    assert printed == cli("run", embedding, "--seed=0")


def test_check_reports_success_and_failure(embedding):
    report = json.loads(cli("check", embedding, "--json"))
    assert report["passed"] is True
    assert [(each["name"], each["agrees"]) for each in report["outputs"]] == [
        ("scaled", True),
        ("rows", True),
    ]
    command = ["tenweld", "check", embedding, "--json", "--input=ids=[[1000]]"]
    result = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(result.stdout)
    assert (result.returncode, report["passed"]) == (1, False)
    assert "index 1000" in report["error"]


def test_compile_lists_its_files(embedding, tmp_path):
    options = ["--json", "--emit=object", "--arch=x86-64-v3,x86-64-v2", "-o", "model.o"]
    report = json.loads(cli("compile", embedding, *options, cwd=tmp_path))
    assert report["files"] == [
        {"path": name, "bytes": (tmp_path / name).stat().st_size} for name in ("model.o", "model.h")
    ]
    assert report["targets"] == "x86-64-v2, x86-64-v3"
    assert report["compile_seconds"] > 0


@pytest.mark.parametrize("command", ["compile -o model.twm", "run", "bench", "explain"])
def test_a_failure_is_json_too(command, tmp_path):
    words = ["tenweld", *command.split(), "absent.onnx", "--json"]
    result = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert json.loads(result.stdout) == {
        "error": "cannot read absent.onnx: No such file or directory"
    }


def test_info_is_that_of_python():
    expected = json.dumps(dataclasses.asdict(package.info()))
    assert json.loads(cli("info", "--json")) == json.loads(expected)


def test_names_stay_text(tmp_path):
    x, y = (helper.make_tensor_value_info(NAME + end, TensorProto.FLOAT, [NAME]) for end in "xy")
    graph = helper.make_graph([helper.make_node("Neg", [x.name], [y.name], NAME)], "g", [x], [y])
    model = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), model)
    for command in ("run", "check"):
        assert json.loads(cli(command, model, "--json"))["outputs"][0]["name"] == y.name
    assert json.loads(cli("bench", model, "--seconds=0", "--json"))["kernels"][0]["nodes"] == [NAME]
    for printed in cli("run", model), cli("run", model, "--input=z=1", status=1):
        assert "\\x1b[2J" in printed
        assert "\x1b" not in printed


def test_progress_shows_only_on_a_terminal(embedding):
    command = ["tenweld", "bench", embedding, "--seconds=0.5", "--threads=1"]
    options = {"stdout": subprocess.DEVNULL, "env": {**os.environ, "TERM": "xterm"}, "check": True}
    assert subprocess.run(command, stderr=subprocess.PIPE, **options).stderr == b""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb", buffering=0) as errors:
        subprocess.run(command, stderr=errors, **options)
        errors.write(b"\n")
        lines = re.sub(r"\x1b\[\??\d*\w", "", shown.readline().decode()).split("\r")
    assert any(re.fullmatch(r"\d+\.\d s  measuring", line) for line in lines), lines
    assert lines[-3:] == ["", "", "\n"], "the last line is not erased"
