"""What a refusal says about the rest of a model, and compiling only a part of it."""

import numpy as np
import onnx
import pytest
from onnx_cases import floats, parse

import tenweld
from commands import cli

X = floats([1, -2])


def model():
    made = parse(
        """g (float[2] x, string[2] text, bool flip) => (y, string[2] upper, z, w) {
        a = Neg(x)  b = com.example.Magic(a)  c = com.example.Magic(b)
        y = com.microsoft.nchwc.ReorderOutput(c)
        upper = StringNormalizer(text)
        z = Relu(x)
        w = If(flip) <then_branch = t () => (u) { u = Abs(a) },
                      else_branch = e () => (v) { v = Identity(z) }> }"""
    )
    made.opset_import.add(domain="com.example", version=1)
    return made


def test_causes_are_counted_and_a_part_is_offered():
    with pytest.raises(tenweld.ModelError) as raised:
        tenweld.compile(model())
    lines = [line.removeprefix("model: ") for line in str(raised.value).splitlines()]
    assert len(lines) == 6
    assert lines[2] == 'node "Magic_b" (com.example.Magic, opset 1) is not supported (2 such nodes)'
    assert lines[3].endswith("save it with the optimisation level ORT_ENABLE_EXTENDED")
    assert lines[5].endswith('with outputs= or --outputs, such as "z", "w", "a"')


def test_a_part_needs_only_its_own_nodes_and_inputs():
    outputs = tenweld.compile(model(), outputs=["z", "a"]).run({"x": X})
    assert {name: array.tolist() for name, array in outputs.items()} == {"z": [1, 0], "a": [-1, 2]}
    assert list(outputs) == ["z", "a"]


def test_a_part_keeps_what_its_branches_use():
    compiled = tenweld.compile(model(), outputs=["w"], bind={"flip": np.array(True)})
    assert compiled.run({"x": X})["w"].tolist() == [1, 2]


def test_a_part_is_refused_only_for_its_own_causes():
    with pytest.raises(tenweld.ModelError) as raised:
        tenweld.compile(model(), outputs=["b"])
    assert str(raised.value).splitlines()[0].endswith("Magic, opset 1) is not supported")
    assert "text" not in str(raised.value)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["q"], 'has no tensor "q"; its outputs are "y", "upper", "z", "w"'),
        (["z", "z"], '"z" is asked for twice'),
        ([], "one or more names"),
        ("z", "must be a list"),
    ],
)
def test_wrong_names(outputs, message):
    with pytest.raises(tenweld.UsageError, match=message):
        tenweld.compile(model(), outputs=outputs)


def test_the_command_line_compiles_and_runs_a_part(tmp_path):
    source, compiled = tmp_path / "model.onnx", tmp_path / "model.twm"
    onnx.save(model(), source)
    cli("compile", source, "--outputs", "a,z", "-o", compiled)
    assert tenweld.load(compiled).run({"x": X})["a"].tolist() == [-1, 2]
    cli("check", "--outputs=a", source)
    assert "give --outputs when you compile" in cli("run", compiled, "--outputs=a", status=2)


def test_only_onnx_has_parts(tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text('tw.graph(%x: f32[2]) { tw.output ["y"] %x : f32[2] }')
    with pytest.raises(tenweld.UsageError, match="only an ONNX model"):
        tenweld.compile(path, outputs=["y"])
