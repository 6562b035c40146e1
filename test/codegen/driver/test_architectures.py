"""Files with code for several architectures, and the features that a file comes to need."""

import json
import os
import pickle
import struct

import numpy as np
import onnx
import pytest

import tenweld
from commands import cli, emit

LEVELS = "x86-64-v2, x86-64-v3, x86-64-v4"
WEIGHT = np.random.default_rng(0).integers(-128, 128, (1024, 64), np.int8)


@pytest.fixture
def floats(tmp_path):
    """Multiplies by a constant that is folded."""
    (tmp_path / "graph.mlir").write_text("""tw.graph(%x: f32[3]) {
      %squares = tw.constant f32[3] = [1.0, 4.0, 9.0]
      %roots = tw.map sqrt %squares : f32[3]
      %y = tw.map mul %x, %roots : f32[3]
      tw.output ["y"] %y : f32[3]
    }""")
    return tmp_path / "graph.mlir"


def product_file(folder, signature, operator, weight):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> product {signature} {{ y = {operator}(x, w) }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def integers(tmp_path):
    return product_file(tmp_path, "(uint8[rows, 1024] x) => (int32[] y)", "MatMulInteger", WEIGHT)


def compile_for(archs, source, *options, **settings):
    """The file, and the targets that it has code for."""
    file = source.with_name(f"{archs}.twm")
    report = cli("compile", source, "--arch", archs, "-o", file, "--json", *options, **settings)
    return file, json.loads(report)["targets"]


@pytest.mark.parametrize("arch", ["x86-64-v3+vnni", "x86-64-v4+vnni+bf16", "aarch64+dotprod"])
def test_a_file_does_not_need_a_feature_that_it_does_not_use(arch, floats):
    allowed, _ = compile_for(arch, floats)
    plain, _ = compile_for(arch.partition("+")[0], floats)
    assert allowed.read_bytes() == plain.read_bytes()


def test_a_file_needs_the_features_that_it_uses_also_from_the_cache(integers, tmp_path):
    cached = {**os.environ, "TENWELD_CACHE_DIR": str(tmp_path / "cache"), "TENWELD_CACHE_MB": "9"}
    for arch in ["x86-64-v4+vnni+bf16", "x86-64-v4", "x86-64-v4+vnni+bf16"]:
        assert compile_for(arch, integers, env=cached)[1] == arch.removesuffix("+bf16")
    assert len(list(tmp_path.glob("cache/*"))) == 2


@pytest.mark.runs("{arch} assembly, which is read and not run")
@pytest.mark.parametrize(
    ("arch", "instruction"),
    [
        ("x86-64-v3+vnni", "{vex}\tvpdpbusd"),
        ("x86-64-v4+vnni", "\n\tvpdpbusd"),
        ("x86-64-v4+vnni+amx", "\ttdpbusd"),
        ("aarch64+dotprod", "\tsdot"),
    ],
)
def test_a_feature_brings_its_instruction(arch, instruction, integers):
    assembly = emit(integers, "asm", f"--arch={arch}")
    assert instruction in assembly
    # Zen 4 has AVX-512's encoding, and not the other.
    assert ("{vex}" in assembly) == (arch == "x86-64-v3+vnni")
    assert instruction.split()[-1] not in emit(integers, "asm", f"--arch={arch.partition('+')[0]}")


def test_bf16_products_need_only_their_own_feature(tmp_path):
    source = product_file(
        tmp_path, "(float[32, 1024] x) => (float[] y)", "MatMul", WEIGHT / np.float32(8)
    )
    _, targets = compile_for("x86-64-v4+vnni,x86-64-v4+vnni+bf16", source, "--precision=bf16")
    assert targets == "x86-64-v4, x86-64-v4+bf16"


def test_all_of_x86_shares_one_copy_of_a_weight(integers):
    file, targets = compile_for("x86-64-all", integers)
    assert targets == (
        "x86-64-v2, x86-64-v3, x86-64-v3+vnni, x86-64-v4, x86-64-v4+vnni, x86-64-v4+vnni+amx"
    )
    described = json.loads(cli("info", file, "--json"))["file"]["targets"]
    assert all(each["weight_bytes"] >= WEIGHT.nbytes for each in described)
    # The index and the padding take less than another copy would.
    code = sum(each["code_bytes"] for each in described)
    assert file.stat().st_size - code < 2 * WEIGHT.nbytes
    x = np.random.default_rng(1).integers(0, 256, (2, 1024), np.uint8)
    np.testing.assert_array_equal(tenweld.load(file).run({"x": x})["y"], x.astype(int) @ WEIGHT)


def test_an_object_with_dotprod_is_for_aarch64(integers, tmp_path):
    cli("compile", integers, "--arch=aarch64+dotprod", "--emit=object", "-om.o", cwd=tmp_path)
    em_aarch64 = 183
    assert struct.unpack_from("<H", (tmp_path / "m.o").read_bytes(), 18) == (em_aarch64,)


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
