"""Files with code for several architectures, and the features that a file comes to need."""

import json
import pickle

import numpy as np
import pytest

import tenweld
from commands import cli

LEVELS = "x86-64-v2, x86-64-v3, x86-64-v4"


def graph_file(folder, parameters, lines, result):
    path = folder / "graph.mlir"
    path.write_text(f'tw.graph({parameters}) {{ {lines}  tw.output ["y"] %y : {result} }}')
    return path


@pytest.fixture
def floats(tmp_path):
    """Multiplies by a constant that is folded."""
    lines = """%squares = tw.constant f32[3] = [1.0, 4.0, 9.0]
        %roots = tw.map sqrt %squares : f32[3]
        %y = tw.map mul %x, %roots : f32[3]"""
    return graph_file(tmp_path, "%x: f32[3]", lines, "f32[3]")


def compile_for(archs, source, *options, **environment):
    """The file, and the targets that it has code for."""
    file = source.with_name(f"{archs}.twm")
    report = cli("compile", source, "--arch", archs, "-o", file, "--json", *options, **environment)
    return file, json.loads(report)["targets"]


@pytest.mark.parametrize("arch", ["x86-64-v3+vnni", "x86-64-v4+vnni+bf16", "aarch64+dotprod"])
def test_a_file_does_not_need_a_feature_that_it_does_not_use(arch, floats):
    allowed, _ = compile_for(arch, floats)
    plain, _ = compile_for(arch.partition("+")[0], floats)
    assert allowed.read_bytes() == plain.read_bytes()


def test_constants_are_folded_once_and_each_level_is_compiled_once(floats, tmp_path):
    _, targets = compile_for("x86-64-all", floats, "--dump-ir", tmp_path / "dump")
    assert targets == LEVELS
    assert len({file.parent for file in tmp_path.glob("dump/*/*-tw-fold-constants.mlir")}) == 1
    assert len(list(tmp_path.glob("dump/*/*-tw-tile.mlir"))) == 3


def test_a_list_runs_and_is_pickled_from_python(floats):
    model = pickle.loads(pickle.dumps(tenweld.compile(floats, arch="x86-64-all")))
    assert model.run({"x": np.float32([5, 6, 7])})["y"].tolist() == [5, 12, 21]


@pytest.mark.parametrize("command", [["run"], ["compile", "--emit=asm", "-o", "-"]])
def test_a_list_is_only_for_files(command, floats):
    assert "list" in cli(*command, floats, "--arch=x86-64-all", status=2)


def test_info_says_which_code_this_machine_takes(floats):
    file, _ = compile_for("aarch64,x86-64-all", floats)
    report = json.loads(cli("info", file, "--json"))
    level = report["cpu"]["arch"]
    takers = {each["target"]: each["taken_by"] for each in report["file"]["targets"]}
    assert takers == {name: [] for name in ["aarch64", *LEVELS.split(", ")]} | {level: ["cpu"]}
    (line,) = (line for line in cli("info", file).splitlines() if "taken here by cpu" in line)
    assert line.split()[0] == level
    assert "it is not a .twm file" in cli("info", floats, status=1)
