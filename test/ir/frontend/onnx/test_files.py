"""The ways that a file can hold a model, and the ways that it can be broken."""

import bz2
import gzip
import lzma
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import assert_same, finish, parse, values

import tenweld
from commands import cli

WEIGHT = values(10, 10)
X = values(10)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90387606\n"


def weighted():
    model = parse("g (float[10] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def save_external(folder, **keys):
    model = weighted()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in keys.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i4", "u4", "i8", "u8", "?"])
def test_elements_as_bytes_or_as_a_list(dtype, raw):
    array = np.arange(-50, 50).astype(dtype)
    number = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("w", number, [100], array.tobytes() if raw else array, raw)
    graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("w")], [tensor])
    assert_same(tenweld.compile(finish(graph)).run({}), [array])


def test_external_data_at_an_odd_offset_behind_a_link(tmp_path):
    path = save_external(tmp_path / "snapshot", location="data", offset=3, length=400)
    (tmp_path / "blob").write_bytes(b"abc" + WEIGHT.tobytes())
    (tmp_path / "snapshot/data").symlink_to("../blob")
    model = tenweld.compile(path)
    (tmp_path / "blob").write_bytes(b"")
    assert_same(model.run({"x": X}), [X + WEIGHT])


def test_a_hub_caches_links_to_the_model_and_its_data(tmp_path):
    blob = save_external(tmp_path / "blobs", location="weights/model.data")
    (tmp_path / "blobs/1f3a").write_bytes(WEIGHT.tobytes())
    (tmp_path / "snapshot/weights").mkdir(parents=True)
    (tmp_path / "snapshot/model.onnx").symlink_to(f"../blobs/{blob.name}")
    (tmp_path / "snapshot/weights/model.data").symlink_to("../../blobs/1f3a")
    assert_same(tenweld.compile(tmp_path / "snapshot/model.onnx").run({"x": X}), [X + WEIGHT])


def test_external_data_beyond_four_gigabytes(tmp_path, device):
    offset = 2**32 + 64
    path = save_external(tmp_path, location="data", offset=offset)
    with (tmp_path / "data").open("wb") as sparse:
        sparse.seek(offset)
        sparse.write(WEIGHT.tobytes())
    assert_same(device.compile(path).run({"x": X}), [X + WEIGHT])


def test_dimensions_without_a_name_or_size_are_independent():
    model = parse(
        "g (float[1, 1] x, float[1] y) => (z) { t = Flatten<axis = 0>(x)  z = Add(t, y) }"
    )
    rows, columns = model.graph.input[0].type.tensor_type.shape.dim
    rows.dim_value = -1
    columns.ClearField("dim_value")
    compiled = tenweld.compile(model)
    assert compiled.inputs[0].shape == ("x_dim0", "x_dim1")
    x = values(2, 3)
    assert_same(compiled.run({"x": x, "y": X[:1]}), [x.reshape(1, 6) + X[0]])
    assert compiled.compilations == 1


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize("text", ["past + 1", "d0", "7", '"%s{}\\', "a\nb */", "шаг/层:0"])
def test_any_text_in_names(text, tmp_path, device):
    x, y = f"{text}x", f"{text}y"
    nodes = [helper.make_node("Div", [x, x], [text], text), helper.make_node("Neg", [text], [y])]
    inputs = [helper.make_tensor_value_info(x, TensorProto.INT32, [text])]
    graph = helper.make_graph(nodes, text, inputs, [helper.make_empty_tensor_value_info(y)])
    onnx.save(finish(graph), tmp_path / "model.onnx")
    cli("compile", "model.onnx", "--emit", "graph", "-o", "model.mlir", cwd=tmp_path)
    for file in ["model.onnx", "model.mlir"]:
        compiled = device.compile(tmp_path / file)
        assert (compiled.inputs[0].name, compiled.inputs[0].shape) == (x, (text,))
        assert compiled.run({x: np.int32([3, 4])})[y].tolist() == [-1, -1]
        with pytest.raises(tenweld.InputError, match=re.escape(text)):
            compiled.run({x: np.int32([0])})


def test_a_nul_in_an_inputs_name():
    model = weighted()
    model.graph.input[0].name = model.graph.node[0].input[0] = "x\0y"
    with pytest.raises(tenweld.ModelError, match=r'input "x\\x00y" holds a NUL character'):
        tenweld.compile(model)


def test_specialising_needs_no_file(tmp_path):
    model = parse("g (float[10] x, int64[2] s) => (y) { t = MatMul(x, w)  y = Reshape(t, s) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    compiled = tenweld.compile(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    for shape in [(2, 5), (5, 2)]:
        assert_same(compiled.run({"x": X, "s": np.int64(shape)}), [(X @ WEIGHT).reshape(shape)])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"location": "../data"}, "within the model's folder"),
        ({"location": "{folder}/data"}, "within the model's folder"),
        ({"location": "sub/../../data"}, "within the model's folder"),
        ({}, "within the model's folder"),
        ({"location": "absent"}, "cannot read .*absent"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "data", "offset": 1}, "has 400 bytes, too few for 400 bytes at offset 1"),
        ({"location": "data", "offset": "x"}, 'offset of its external data is "x"'),
        ({"location": "data", "length": 40}, "needs 400 bytes, but there are 40"),
    ],
)
def test_bad_external_data(tmp_path, keys, message):
    folder = tmp_path / "model"
    path = save_external(folder, **{k: str(v).format(folder=folder) for k, v in keys.items()})
    for data in [tmp_path / "data", folder / "data"]:
        data.write_bytes(WEIGHT.tobytes())
    (folder / "pointer").write_bytes(LFS_POINTER)
    with pytest.raises(tenweld.Error, match=f'model.onnx: tensor "w": .*{message}'):
        tenweld.compile(path)


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(tenweld.Error, match="give the model's path"):
        tenweld.compile(save_external(tmp_path, location="data").read_bytes())


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "holds no graph"),
        (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        ((2).to_bytes(8, "little") + b"{}", "a safetensors file of weights.*export"),
        (b"GGUF\x03\0\0\0", "a GGUF file"),
        (b"PK\x03\x04", "a PyTorch checkpoint"),
        (b"<!DOCTYPE html>", "not a protocol buffer"),
        (b"\x38\x01", "field 7 of a ModelProto has the wrong wire type"),
        (weighted().SerializeToString()[:200], "truncated"),
    ],
    ids=["empty", "pointer", "safetensors", "gguf", "zip", "page", "wire type", "truncated"],
)
def test_not_a_model(tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(tenweld.Error, match=f"model.onnx: .*{message}"):
        tenweld.compile(tmp_path / "model.onnx")


@pytest.mark.parametrize(("module", "name"), [(gzip, "gzip"), (bz2, "bzip2"), (lzma, "xz")])
def test_a_compressed_model(module, name):
    with pytest.raises(tenweld.ModelError, match=f"compressed with {name}.*decompress it"):
        tenweld.compile(module.compress(weighted().SerializeToString()))


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("suffix", ["onnxtxt", "textproto", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_in_text(suffix, encoding, tmp_path):
    path = tmp_path / f"model.{suffix}"
    onnx.save(weighted(), path)
    path.write_text(path.read_text(), encoding)
    with pytest.raises(tenweld.ModelError, match="this is ONNX in a text format"):
        tenweld.compile(path)


def test_a_model_in_the_format_of_onnx_runtime(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(weighted().SerializeToString(), options)
    with pytest.raises(tenweld.ModelError, match=r"ONNX Runtime's \.ort format"):
        tenweld.compile(tmp_path / "model.ort")


@pytest.mark.parametrize("producer", ["ORTModule", "TFL3", "ir_version: 10 " * 400])
def test_a_producers_name_is_not_taken_for_another_format(producer):
    model = weighted()
    model.producer_name = producer
    assert_same(tenweld.compile(model).run({"x": X}), [X + WEIGHT])


IR_TEXT = 'tw.graph(%x: f32[10]) {\n  tw.output ["ü"] %x : f32[10]\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_ir_text_with_a_byte_order_mark(encoding, tmp_path):
    (tmp_path / "model.mlir").write_text("\ufeff" + IR_TEXT, encoding, newline="\r\n")
    np.testing.assert_array_equal(tenweld.compile(tmp_path / "model.mlir").run({"x": X})["ü"], X)
    text = subprocess.check_output(["tenweld-opt", tmp_path / "model.mlir"], text=True)
    assert "tw.output" in text


def test_ir_text_under_another_name():
    with pytest.raises(tenweld.ModelError, match=r"this is IR text.*ends in \.mlir"):
        tenweld.compile(IR_TEXT.encode())


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ([10, 11], r"f32\[10, 11\] needs 440 bytes, but there are 400"),
        ([-10, -10], r"the shape \[-10, -10\] is impossible"),
        ([2**62 + 25, 4], "is impossible"),
    ],
)
def test_a_shape_that_does_not_fit_its_data(dims, message):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(tenweld.Error, match=f'tensor "w": .*{message}'):
        tenweld.compile(model)


def test_no_opset():
    model = weighted()
    model.ClearField("opset_import")
    with pytest.raises(tenweld.Error, match="declares no opset"):
        tenweld.compile(model)


@pytest.mark.parametrize("imports", ['"": 13, "": 11', '"": 11, "": 13', '"": 13, "ai.onnx": 11'])
@pytest.mark.parametrize("in_function", [False, True])
def test_the_highest_import_of_an_opset_counts(imports, in_function):
    # Up to opset 12, Softmax takes all the axes from `axis` on.
    node = "y = Softmax<axis = 0>(x)"
    text = f"<ir_version: 10, opset_import: [{imports}]> g (float[2, 2] x) => (y) {{ {node} }}"
    if in_function:
        text = f"""<ir_version: 10, opset_import: ["": 12, "local": 1]>
            g (float[2, 2] x) => (y) {{ y = local.F(x) }}
            <domain: "local", opset_import: [{imports}]> F (x) => (y) {{ {node} }}"""
    compiled = tenweld.compile(onnx.parser.parse_model(text))
    assert compiled.run({"x": np.zeros((2, 2), np.float32)})["y"].tolist() == [[0.5, 0.5]] * 2


def test_a_damaged_byte_is_never_an_internal_error():
    model = parse("""g (float[n, 4] x) => (y) <int64[2] s = {-1, 2}> {
        r = Reshape(x, s)  y = Transpose<perm = [1, 0]>(r) }""")
    contents = model.SerializeToString()
    refusals = 0
    for position in range(len(contents)):
        damaged = bytearray(contents)
        damaged[position] ^= 0x83
        try:
            tenweld.compile(bytes(damaged))
        except tenweld.ModelError:
            refusals += 1
    assert refusals > len(contents) / 2


def test_a_long_chain_in_reverse_order():
    depth = 20_000
    model = parse(f"""g (float[n] x) => (y) {{
        v0 = Shape(x)  y = ConstantOfShape(v{depth}) }}""")
    model.graph.node.extend(
        helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in reversed(range(depth))
    )
    assert_same(tenweld.compile(model).run({"x": X}), [np.zeros_like(X)])


def test_every_blocker_is_listed(tmp_path):
    model = parse(
        """g (string[2] h, seq(float[2]) s, float[2] x) => (y) {
        a = Rare(x)  b = com.example.Magic(a)  c = Cast<to = 14>(b)  d = Softmax<beta = 2>(c)
        e = Gelu(d)  y = Neg(e) }""",
        opset=17,
    )
    model.opset_import.add(domain="com.example", version=3)
    model.graph.node[0].name = "encoder/rare"
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    with pytest.raises(tenweld.ModelError) as raised:
        tenweld.compile(path)
    assert str(raised.value).splitlines() == [
        f"{path}: {line}"
        for line in [
            'input "h" has the type string, which is not supported',
            'input "s" is not a dense tensor, and only those are supported as inputs and outputs',
            'node "encoder/rare" (Rare, opset 17) is not supported',
            'node "Magic_b" (com.example.Magic, opset 3) is not supported',
            'node "Cast_c" (Cast, opset 17) is not supported with to = complex64',
            'node "Softmax_d" (Softmax, opset 17) is not supported with the attribute "beta"',
            'node "Gelu_e" (Gelu, opset 17) is not supported; export with opset 20 or later',
        ]
    ]
