"""The Python package: what it accepts, what it returns and how it fails."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tenweld

IDS = np.array([[3, 999, 0], [7, 7, 1]])
SCALE = np.arange(8, dtype=np.float32)
INPUTS = {"ids": IDS, "scale": SCALE}


@pytest.fixture
def model(embedding):
    return tenweld.compile(embedding)


def compile_text(folder, text, **options):
    (folder / "model.mlir").write_text(text)
    return tenweld.compile(folder / "model.mlir", **options)


def identity(folder, tensor_type):
    text = f'tw.graph(%x: {tensor_type}) {{ tw.output ["y"] %x : {tensor_type} }}'
    return compile_text(folder, text)


@pytest.mark.parametrize(
    "form", [str, lambda path: path, lambda path: path.read_bytes(), onnx.load]
)
def test_sources_are_not_needed_after_compiling(form, embedding, table):
    model = tenweld.compile(form(embedding))
    embedding.write_bytes(b"")
    outputs = model.run(INPUTS)
    assert list(outputs) == ["scaled", "rows"]
    assert_array_equal(outputs["rows"], table[IDS], strict=True)
    assert_array_equal(outputs["scaled"], table[IDS] * SCALE, strict=True)


def test_the_package_does_not_import_onnx():
    code = "import sys, tenweld; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_signature(model):
    assert model.inputs == (
        tenweld.TensorInfo("ids", np.dtype(np.int64), ("batch", "seq")),
        tenweld.TensorInfo("scale", np.dtype(np.float32), (8,)),
    )
    assert model.outputs[1] == tenweld.TensorInfo("rows", np.dtype("f4"), ("batch", "seq", 8))


def test_options(embedding, table):
    model = tenweld.compile(
        embedding, "cpu", {"batch": np.int64(2)}, "f32", "x86-64-v2", 1, bind={"scale": SCALE}
    )
    assert [(info.name, info.shape) for info in model.inputs] == [("ids", (2, "seq"))]
    assert model.threads == 1
    assert_array_equal(model.run({"ids": IDS})["scaled"], table[IDS] * SCALE)


def test_new_sizes_do_not_compile(model, table):
    for shape in [(1, 1), (5, 17), (0, 3)]:
        ids = np.ones(shape, np.int64)
        assert_array_equal(model.run({"ids": ids, "scale": SCALE})["rows"], table[ids], strict=True)
    assert model.compilations == 1


def test_new_values_that_decide_a_shape_compile(reshape):
    model = tenweld.compile(reshape)
    for shape, compilations in [((2, 3), 1), ((6, 1), 2), ((2, 3), 2)]:
        assert model.run({"x": SCALE[:6], "shape": shape})["y"].shape == shape
        assert model.compilations == compilations


def test_outputs_are_writable_and_outlive_the_model(embedding, table):
    model = tenweld.compile(embedding)
    first, second = model.run(INPUTS), model.run(INPUTS)
    del model
    second["rows"][...] = 0
    assert_array_equal(first["rows"], table[IDS])


@pytest.mark.parametrize("code", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
def test_scalars_of_each_type(code, tmp_path):
    value = np.dtype(code).type(1)
    model = identity(tmp_path, "bool" if code == "?" else f"{code[0]}{8 * value.itemsize}")
    assert_array_equal(model.run({"x": value})["y"], np.array(value), strict=True)


LAYOUTS = {
    "column-major": np.asfortranarray(IDS),
    "reversed": IDS[::-1, ::-2],
    "broadcast": np.broadcast_to(IDS[0], (4, 3)),
    "read-only": np.frombuffer(IDS.tobytes(), np.int64).reshape(2, 3),
    "unaligned": np.frombuffer(bytes(1) + IDS.tobytes(), np.int64, offset=1).reshape(2, 3),
    "big-endian": IDS.astype(">i8"),
    "long long": IDS.astype(np.longlong),
    "list": IDS.tolist(),
    "list of arrays": list(IDS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_layouts(layout, model, table):
    ids = LAYOUTS[layout]
    assert_array_equal(model.run({"ids": ids, "scale": SCALE})["rows"], table[np.asarray(ids)])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("f32", [1, 0.5, float("nan"), -float("inf")]),
        ("f32", []),
        ("u64", [2**64 - 1, 1]),
        ("i32", [2.0, True]),
        ("bool", [0, 1]),
    ],
)
def test_lists_convert(name, values, tmp_path):
    result = identity(tmp_path, f"{name}[n]").run({"x": values})["y"]
    assert_array_equal(result, np.array(values, result.dtype), strict=True)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("f32", [0.1], "cannot hold 0.1 exactly"),
        ("f32", [1e300], "cannot hold 1e+300 exactly"),
        ("f32", [None], "cannot hold None exactly"),
        ("f64", [0.5, 2**53 + 1], "cannot hold 9007199254740993 exactly"),
        ("i64", [1.5], "cannot hold 1.5 exactly"),
        ("i64", ["1"], "cannot hold '1' exactly"),
        ("bool", [2], "cannot hold 2 exactly"),
        ("u8", [-1], "not an array of uint8"),
        ("i64", [[1], [2, 3]], "not an array of int64"),
        ("bool", [[1], [1, 1]], "bool"),
    ],
)
def test_lists_never_change_a_value(name, values, message, tmp_path):
    with pytest.raises(tenweld.InputError, match=re.escape(message)):
        identity(tmp_path, f"{name}[n]").run({"x": values})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"ids": IDS}, 'missing input "scale"'),
        ({**INPUTS, "mask": IDS}, 'unknown input "mask".*"ids", "scale"'),
        ({**INPUTS, "ids": IDS.astype(np.int32)}, '"ids" must be int64, not int32'),
        ({**INPUTS, "scale": SCALE.astype(np.float16)}, '"scale" must be float32, not float16'),
        ({**INPUTS, "ids": None}, '"ids" must be int64, not object'),
        ({**INPUTS, "ids": IDS[0]}, '"ids" has the wrong rank'),
        ({**INPUTS, "scale": SCALE[:2]}, r'"scale" has the wrong shape.*f32\[8\].*f32\[2\]'),
        ({**INPUTS, "ids": IDS + 1}, '"embeddings/Gather".*index 1000'),
    ],
)
def test_the_model_survives_bad_inputs(inputs, message, model, table):
    with pytest.raises(tenweld.InputError, match=message):
        model.run(inputs)
    assert_array_equal(model.run(INPUTS)["scaled"], table[IDS] * SCALE)


def test_all_unsupported_nodes_are_listed(unsupported):
    path, patterns = unsupported
    with pytest.raises(tenweld.ModelError) as caught:
        tenweld.compile(path)
    assert all(re.search(pattern, str(caught.value)) for pattern in patterns)


def test_out_takes_the_callers_buffers(model, table):
    rows = np.full((2, 3, 8), np.nan, np.float32)
    outputs = model.run(INPUTS, out={"rows": rows})
    assert outputs["rows"] is rows
    assert_array_equal(rows, table[IDS])
    assert_array_equal(outputs["scaled"], table[IDS] * SCALE)


BUFFER = np.zeros((2, 3, 8), np.float32)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"row": BUFFER}, 'no output "row"'),
        ({"rows": BUFFER[:1]}, "is f32[2, 3, 8], but its array in out is f32[1, 3, 8]"),
        ({"rows": BUFFER.astype("f8")}, "but its array in out is f64[2, 3, 8]"),
        ({"rows": BUFFER.astype(">f4")}, "has the dtype >f4"),
        ({"rows": BUFFER[::-1]}, "C-contiguous"),
        ({"rows": np.frombuffer(bytes(192), "f4").reshape(2, 3, 8)}, "writable"),
        ({"rows": BUFFER.tolist()}, "must be a NumPy array, not list"),
        ({"rows": BUFFER, "scaled": BUFFER}, 'overlaps the output "rows"'),
        ({"rows": SCALE}, 'overlaps the input "scale"'),
        (BUFFER, "out must be a dict"),
    ],
)
def test_bad_out(out, message, model):
    with pytest.raises(tenweld.UsageError, match=re.escape(message)):
        model.run(INPUTS, out=out)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"source": "absent.onnx"}, tenweld.ResourceError, "cannot read absent.onnx"),
        ({"source": "\udcff.onnx"}, tenweld.ResourceError, r"cannot read \xff.onnx"),
        ({"source": b"not a model"}, tenweld.ModelError, "ONNX"),
        ({"source": 3}, tenweld.UsageError, "source must be a path"),
        ({"precision": "bf16"}, tenweld.UsageError, "precision 'bf16' is not supported"),
        ({"device": "tpu"}, tenweld.UsageError, '"tpu"'),
        ({"arch": "arm"}, tenweld.UsageError, '"arm"'),
        ({"threads": 0}, tenweld.UsageError, "threads must be a 64-bit integer of at least 1"),
        ({"dims": {"batch": 1.5}}, tenweld.UsageError, 'dims["batch"] must be'),
        ({"dims": {"length": 1}}, tenweld.UsageError, '"length"'),
        ({"bind": {"scale": SCALE.astype("f2")}}, tenweld.InputError, "the dtype float16"),
    ],
)
def test_bad_options(options, kind, message, embedding):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        tenweld.compile(**{"source": embedding, **options})
    assert isinstance(caught.value, tenweld.Error)


PRODUCTS = """
tw.graph(%x: f32[n, n]) {
  %0 = tw.matmul %x, %x : f32[n, n], f32[n, n] -> f32[n, n] loc("square")
  %1 = tw.matmul %0, %x : f32[n, n], f32[n, n] -> f32[n, n] loc("cube")
  tw.output ["y"] %1 : f32[n, n]
}
"""


def test_profile(tmp_path):
    profile = compile_text(tmp_path, PRODUCTS).profile({"x": np.ones((32, 32), np.float32)})
    assert [launch.nodes for launch in profile.launches] == [("square",), ("cube",)]
    assert profile.arena_bytes == 32 * 32 * 4
    last = profile.launches[-1]
    assert (last.flops, last.bytes) == (2 * 32**3, 3 * 32 * 32 * 4)
    assert 0 < last.seconds < 10


def test_ceilings():
    ceilings = tenweld.measure_ceilings(1)
    assert 1e8 < ceilings.flops_per_second < 1e13
    assert 1e7 < ceilings.bytes_per_second < 1e13


def test_threads_share_a_model(model, table):
    batches = [np.full((n, 5), n) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda ids: model.run({"ids": ids, "scale": SCALE}), batches)
    for ids, outputs in zip(batches, results, strict=True):
        assert_array_equal(outputs["rows"], table[ids])


def lets_python_run(action):
    """Whether this thread gets a turn in the middle of `action`, with forced switches off."""
    done = []
    thread = threading.Thread(target=lambda: done.append(action()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        interleaved = not done
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    return interleaved


def test_compiling_and_running_release_the_lock(tmp_path):
    model = compile_text(tmp_path, PRODUCTS, threads=1)
    inputs = {"x": np.ones((1024, 1024), np.float32)}
    assert not lets_python_run(lambda: sum(range(100_000)))
    assert lets_python_run(lambda: tenweld.compile(tmp_path / "model.mlir"))
    assert lets_python_run(lambda: model.run(inputs))
