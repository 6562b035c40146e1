"""The Python package: what it accepts, what it returns and how it fails."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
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


def test_new_values_that_decide_an_axis_compile(summing):
    model = tenweld.compile(summing)
    for axis, shape, compilations in [(0, (1, 3), 1), (1, (2, 1), 2), (0, (1, 3), 2)]:
        assert model.run({"x": np.ones((2, 3)), "axes": [axis]})["y"].shape == shape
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
        ("f32", [0.1, 1e-60, 2**24 + 1, 10**30]),
        ("f16", [0.1, 65519]),
        ("bf16", [0.1, 257]),
        ("f64", [0.5, 2**53 + 1]),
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
        ("f32", [1e300], "1e+300 is beyond its range"),
        ("f32", [10**400], "not an array of float32"),
        ("f32", ["1"], "cannot hold '1' exactly"),
        ("f32", [None], "cannot hold None exactly"),
        ("i64", [1.5], "cannot hold 1.5 exactly"),
        ("i64", ["1"], "cannot hold '1' exactly"),
        ("bool", [2], "cannot hold 2 exactly"),
        ("u8", [-1], "not an array of uint8"),
        ("i64", [[1], [2, 3]], "not an array of int64"),
        ("bool", [[1], [1, 1]], "bool"),
    ],
)
def test_lists_that_do_not_fit_are_refused(name, values, message, tmp_path):
    with pytest.raises(tenweld.InputError, match=re.escape(message)):
        identity(tmp_path, f"{name}[n]").run({"x": values})


@pytest.mark.parametrize(
    ("name", "kept", "changed"),
    [
        ("i64", np.uint64([2**63 - 1]), np.uint64([2**63])),
        ("u64", np.int8([127]), np.int8([-1])),
        ("i32", np.int64([-(2**31)]), np.int64([2**31])),
        ("bool", np.int64([0, 1]), np.int64([2])),
    ],
)
def test_integers_are_converted_only_if_no_value_changes(name, kept, changed, tmp_path):
    model = identity(tmp_path, f"{name}[n]")
    assert_array_equal(model.run({"x": kept})["y"].astype(kept.dtype), kept)
    with pytest.raises(tenweld.InputError, match=f"cannot hold {changed[0].item()} exactly"):
        model.run({"x": changed})


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize(
    "values",
    [
        np.float64([0.1, -1 / 3, 1e-300, np.nan, -np.inf]),
        np.float32([0.1, 1e-30]),
        np.array([0.1], ml_dtypes.bfloat16),
        np.int32([257, 2049]),
    ],
    ids=lambda values: values.dtype.name,
)
def test_arrays_are_rounded_to_floats(name, values, tmp_path):
    result = identity(tmp_path, f"{name}[n]").run({"x": values})["y"]
    assert result.tobytes() == values.astype(result.dtype).tobytes()


def test_rounding_makes_no_infinity(tmp_path):
    with pytest.raises(tenweld.InputError, match=r"is float16, and 1000000\.0 is beyond its range"):
        identity(tmp_path, "f16[n]").run({"x": np.float32([np.inf, 1e6])})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"ids": IDS}, 'missing input "scale"'),
        ({**INPUTS, "mask": IDS}, 'unknown input "mask".*"ids", "scale"'),
        ({**INPUTS, "ids": IDS.astype(np.float32)}, '"ids" must be int64, not float32'),
        ({"ids": IDS, "scales": SCALE}, 'did you mean "scale"'),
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


class Exported:
    """Another library's tensor on the host."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_out_takes_any_alignment_and_library(model, table):
    rows = np.frombuffer(bytearray(193), np.float32, offset=1).reshape(2, 3, 8)
    scaled = np.zeros_like(rows)
    out = {"rows": rows, "scaled": Exported(scaled)}
    assert model.run(INPUTS, out=out)["scaled"] is out["scaled"]
    assert_array_equal(rows, table[IDS])
    assert_array_equal(scaled, table[IDS] * SCALE)


def test_out_overlaps_nothing(model):
    with pytest.raises(tenweld.InputError, match='output "rows" overlaps output "scaled"'):
        model.run(INPUTS, out={"rows": BUFFER, "scaled": BUFFER})
    with pytest.raises(tenweld.InputError, match='output "rows" overlaps input "scale"'):
        model.run({**INPUTS, "scale": BUFFER[1, 2]}, out={"rows": BUFFER})


def test_output_shapes(model, reshape):
    shapes = model.output_shapes({"ids": (2**20, np.int64(2**20)), "scale": SCALE})
    assert shapes == {"scaled": (2**20, 2**20, 8), "rows": (2**20, 2**20, 8)}
    for scale, message in [((7,), "has the wrong shape"), ((-1,), "which is no shape")]:
        with pytest.raises(tenweld.InputError, match=message):
            model.output_shapes({"ids": IDS, "scale": scale})

    reshaping = tenweld.compile(reshape)
    assert reshaping.output_shapes({"x": (6,), "shape": [-1, 2]}) == {"y": (3, 2)}
    with pytest.raises(tenweld.InputError, match=r'only after a run.* input "shape"'):
        reshaping.output_shapes({"x": (6,), "shape": (2,)})


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_halves(name, dtype, tmp_path):
    model, x = identity(tmp_path, f"{name}[n]"), np.array([1.5, -2, 0.25], dtype)
    assert model.inputs[0].dtype == dtype
    assert_array_equal(model.run({"x": x})["y"], x, strict=True)
    assert_array_equal(model.run({"x": [1.5, -2, 0.25]}, {"y": np.empty_like(x)})["y"], x)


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
        ({"rows": BUFFER.tolist()}, "must be a NumPy array or have __dlpack__, not list"),
        ({"rows": Exported(BUFFER[::-1])}, 'out["rows"] must be writable and C-contiguous'),
        ({"rows": Exported(np.frombuffer(bytes(192), "f4"))}, "must be writable"),
        ({"rows": Exported(BUFFER.astype("c8"))}, "has a dtype that is not supported"),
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
        ({"precision": "f8"}, tenweld.UsageError, '"f8"'),
        ({"device": "tpu"}, tenweld.UsageError, '"tpu"'),
        ({"arch": "arm"}, tenweld.UsageError, '"arm"'),
        ({"arch": []}, tenweld.UsageError, "arch is an empty list"),
        ({"threads": 0}, tenweld.UsageError, "threads must be a 64-bit integer of at least 1"),
        ({"dims": {"batch": 1.5}}, tenweld.UsageError, 'dims["batch"] must be'),
        ({"dims": {"length": 1}}, tenweld.UsageError, '"length"'),
        ({"bind": {"scale": SCALE.astype("c8")}}, tenweld.InputError, "the dtype complex64"),
    ],
)
def test_bad_options(options, kind, message, embedding):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        tenweld.compile(**{"source": embedding, **options})
    assert isinstance(caught.value, tenweld.Error)


@pytest.mark.parametrize("arch", [None, ["x86-64-v4", "x86-64-v2"]])
@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes()])
def test_saving_and_loading(form, arch, embedding, table, tmp_path):
    model = tenweld.compile(embedding, arch=arch)
    model.save(tmp_path / "model.twm")
    loaded = tenweld.load(form(tmp_path / "model.twm"), threads=1)
    assert (loaded.inputs, loaded.outputs, loaded.threads) == (model.inputs, model.outputs, 1)
    for each in (model, loaded):
        assert_array_equal(each.run(INPUTS)["scaled"], table[IDS] * SCALE, strict=True)


def test_saving_for_another_machine(embedding, tmp_path):
    tenweld.compile(embedding, arch="aarch64", ahead_of_time=True).save(tmp_path / "arm.twm")
    with pytest.raises(tenweld.Error, match="aarch64"):
        tenweld.load(tmp_path / "arm.twm")
    with pytest.raises(tenweld.UsageError, match="a path must be a string"):
        tenweld.load(3)


def test_precision_narrows_a_products_operands(tmp_path):
    x = np.array([[1 + 2**-10]], np.float32)
    cubes = [
        compile_text(tmp_path, PRODUCTS, precision=each).run({"x": x})["y"]
        for each in (None, "bf16")
    ]
    assert cubes == [pytest.approx(x**3, rel=1e-6), 1]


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
