"""A model's names stay text wherever they are written."""

import json
import re
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

import tenweld

# Ends a comment, a string, a line or an element in each language, and then says something there.
BREAKOUT = b"*/ \"' ??/\n\\\n\r\t#error INJECTED\n.INJECTED; </script><!-- %s %n {0} $& ../"
# A terminal acts on ESC, on the one-character CSI, and on a change of direction.
CONTROLS = "\x1b[2J \x9b2J \u202e".encode()
NOT_UTF8 = b"\x9b2J \xff \xe5\xb1"
NAME = BREAKOUT + CONTROLS + NOT_UTF8
ONES = b"--input=" + NAME + b"x=[1, 1]"
ZERO = b"--input=" + NAME + b"x=[0]"


def save(path, name, inner_name):
    """y = x / x on integers, which can fail in its node. Protobuf's strings must be valid UTF-8."""
    mark, inner_mark = "@" * len(name), "~" * len(inner_name)
    x, y = (helper.make_tensor_value_info(mark + end, TensorProto.INT32, [mark]) for end in "xy")
    node = helper.make_node("Div", [x.name, x.name], [y.name], inner_mark)
    graph = helper.make_graph([node], mark, [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    contents = model.SerializeToString().replace(inner_mark.encode(), inner_name)
    path.write_bytes(contents.replace(mark.encode(), name))
    return path


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path / "model.onnx", NAME, NAME + b"\0")


def run(*arguments, status=0):
    result = subprocess.run(["tenweld", *arguments], capture_output=True)
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize(
    ("command", "given", "status"),
    [("run", ONES, 0), ("run", ZERO, 1), ("check", ONES, 0), ("explain", ONES, 0)],
    ids=["run", "fault", "check", "explain"],
)
def test_in_the_terminal(command, given, status, model):
    result = run(command, model, given, status=status)
    printed = (result.stdout + result.stderr).decode()
    assert "INJECTED" in printed
    assert status or "\n.INJECTED" not in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("kind", ["llvm", "asm", "ptx", "spirv", "opencl-c"])
def test_code_does_not_depend_on_them(kind, model, tmp_path):
    plain = save(tmp_path / "plain.onnx", b"name", b"node")
    code = [run("compile", each, "--emit", kind, "-o", "-").stdout for each in (model, plain)]
    assert code[0] == code[1]


@pytest.mark.parametrize("kind", ["graph", "kernels"])
def test_ir_text_gives_them_back(kind, model):
    run("compile", model, "--emit", kind, "-o", "model.mlir")
    text = run("compile", "model.mlir", "--emit", kind, "-o", "-").stdout
    assert text == model.with_suffix(".mlir").read_bytes()
    assert text.replace(b"\n", b"").decode("ascii").isprintable()
    assert tenweld.compile("model.mlir").inputs == tenweld.compile(model).inputs


def test_in_a_c_header(model, tmp_path, pytestconfig):
    def preprocessed(source):
        run("compile", source, "--emit=object", "-o", "model.o")
        flags = ["-E", "-P", "-std=c99", "-Wall", "-Werror", f"-I{pytestconfig.rootpath}/include"]
        return subprocess.check_output(["cc", *flags, "model.h"])

    assert preprocessed(model) == preprocessed(save(tmp_path / "plain.onnx", b"name", b"node"))


def test_in_json(model):
    def report(command, *options):
        return json.loads(run(command, model, "--json", ONES, *options).stdout.decode())

    text = NAME.decode(errors="replace")
    assert report("run")["outputs"][0]["name"] == text + "y"
    assert report("check")["outputs"][0]["name"] == text + "y"
    assert report("bench", "--seconds=0")["kernels"][0]["nodes"] == [text]
    assert [text + "\0"] in [step["names"] for step in report("explain")["after"]]


def test_in_the_page(model, tmp_path):
    """test_explain.py shows in a browser that the script, too, keeps them text."""

    def tags(source, ones):
        run("explain", source, ones, "--seconds=0", "-o", "page.html")
        return re.findall(r"<[!/\w]+", (tmp_path / "page.html").read_text())

    plain = save(tmp_path / "plain.onnx", b"name", b"node")
    assert tags(model, ONES) == tags(plain, "--input=namex=[1, 1]")


def test_in_a_file_name(model, tmp_path):
    run("run", model, ONES, "--output-dir=out")
    [file] = (path for path in tmp_path.rglob("*") if path.is_file() and path != model)
    assert re.fullmatch(r"out/[\w.-]+\.npy", str(file.relative_to(tmp_path)), re.ASCII)
    assert np.load(file).tolist() == [1, 1]
