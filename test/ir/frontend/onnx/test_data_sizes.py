"""Sizes that come from data: one compilation serves all values, also from a saved file."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx_cases import assert_same, floats, parse, reference, values

import tenweld
from commands import cli

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] second = {1},
    float nought = {0}, float half = {0.5}>"""


def model(nodes, inputs="float[n, 3] x", outputs="y"):
    return parse(f"g ({inputs}) => ({outputs}) {NUMBERS} {{ {nodes} }}")


def integers(*elements):
    return np.array(elements, np.int64)


def check(source, runs, device, tmp_path):
    compiled = device.compile(source)
    compiled.save(tmp_path / "model.twm")
    for runner in compiled, tenweld.load(tmp_path / "model.twm"):
        for feeds in runs:
            assert_same(runner.run(feeds), reference(source, feeds))
    assert compiled.compilations == 1


POSITIVE = "keep = Greater(x, nought)"
SELECTIONS = {
    "nonzero": (f"{POSITIVE}  y = NonZero(keep)", "y"),
    "masked-select": (
        f"{POSITIVE}  at = NonZero(keep)  rows = Transpose(at)  v = GatherND(x, rows)  y = Exp(v)",
        "y",
    ),
    "compress": (
        "c = Gather<axis = 1>(x, zero)  keep = Greater(c, nought)  v = Compress<axis = 0>(x, keep)"
        "  t = Transpose(v)  g = MatMul(v, t)  y = Softmax(g)",
        "y",
    ),
    "two-selections-broadcast": (
        f"{POSITIVE}  a = NonZero(keep)  top = ReduceMax(x)  is_top = Equal(x, top)"
        "  b = NonZero(is_top)  y = Sub(a, b)",
        "y",
    ),
    "unique": ("r = Floor(x)  y, at, back, count = Unique(r)", "y, at, back, count"),
    "unique-unsorted": ("r = Floor(x)  y, at, back = Unique<sorted = 0>(r)", "y, at, back"),
    "unique-rows": ("r = Floor(x)  y, at, back, count = Unique<axis = 0>(r)", "y, at, back, count"),
}


@pytest.mark.opencl_sample(2)
@pytest.mark.parametrize(("nodes", "outputs"), SELECTIONS.values(), ids=SELECTIONS)
def test_a_selection(nodes, outputs, device, tmp_path):
    arrays = [values(40, 3), values(1, 3), -abs(values(5, 3)), values(700, 3), abs(values(9, 3))]
    check(model(nodes, outputs=outputs), [{"x": x} for x in arrays], device, tmp_path)


SIZED = {
    "slice": ("y = Slice(x, front, k)", [0, 2, -1, 99, -99]),
    "tile": ("r = Concat<axis = 0>(k, second)  y = Tile(x, r)", [0, 1, 3]),
    "pad": ("p = Concat<axis = 0>(k, front, second, k)  y = Pad(x, p)", [0, 2, -1]),
    "topk": ("y, at = TopK<axis = 0>(x, k)", [1, 6, 3]),
    "reshape": ("m = Neg(second)  s = Concat<axis = 0>(k, m)  y = Reshape(x, s)", [2, 9, 0, 1]),
    "expand": ("s = Concat<axis = 0>(k, second, second)  y = Expand(x, s)", [1, 4, 0]),
    "fill": ("y = ConstantOfShape(k)", [0, 5]),
    "range": ("e = Squeeze(k)  y = Range(one, e, one)", [5, 0, -3, 1000]),
    "one-hot": (
        "i = Cast<to = 7>(x)  v = Concat<axis = 0>(front, second)  y = OneHot(i, k, v)",
        [4, 9],
    ),
    "resize": (
        "c = Shape<start = 1>(x)  s = Concat<axis = 0>(k, c)"
        '  y = Resize<mode = "linear">(x, , , s)',
        [6, 13, 2],
    ),
}


@pytest.mark.opencl_sample(3)
@pytest.mark.parametrize(("nodes", "sizes"), SIZED.values(), ids=SIZED)
def test_a_size_from_an_input(nodes, sizes, device, tmp_path):
    runs = [{"x": values(6, 3), "k": integers(size)} for size in sizes]
    check(model(nodes, "float[n, 3] x, int64[1] k"), runs, device, tmp_path)


def test_a_named_size_of_1_expands_to_a_size_from_an_input(device, tmp_path):
    source = model("y = Expand(x, k)", "float[n, 3] x, int64[2] k")
    runs = [{"x": values(n, 3), "k": integers(k, 3)} for n, k in [(1, 5), (4, 1), (4, 4), (1, 0)]]
    check(source, runs, device, tmp_path)


def test_a_split_by_any_number_of_lengths(device, tmp_path):
    nodes = "parts = SplitToSequence(x, k)  y = SequenceAt(parts, one)"
    runs = [{"x": values(sum(k), 3), "k": integers(*k)} for k in [(1, 2), (3, 0, 4), (2, 5, 1, 1)]]
    check(model(nodes, "float[n, 3] x, int64[m] k"), runs, device, tmp_path)


def test_a_split_of_1_drops_its_axis_as_pytorch_expects(device, tmp_path):
    nodes = "rows = SplitToSequence<keepdims = 0>(x, one)  y = SequenceAt(rows, zero)"
    check(model(nodes), [{"x": values(2, 3)}, {"x": values(99, 3)}], device, tmp_path)


def test_a_size_that_is_computed_through_floats(device, tmp_path):
    nodes = """n = Shape<end = 1>(x)  f = Cast<to = 1>(n)  r = Sqrt(f)  c = Ceil(r)
        k = Cast<to = 7>(c)  y = Slice(x, front, k)"""
    check(model(nodes), [{"x": values(n, 3)} for n in (1, 16, 17, 0, 300)], device, tmp_path)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("is_centred", [0, 1])
@pytest.mark.parametrize("least", ["least", '""'])
def test_suppression(is_centred, least, device, tmp_path):
    def feeds(images, classes, boxes, most):
        rng = np.random.default_rng(boxes)
        return {
            "boxes": rng.random((images, boxes, 4), np.float32),
            "scores": np.float32(rng.integers(0, 200, (images, classes, boxes)) / 200),
            "most": integers(most),
            "least": floats([0.3]),
        }

    source = model(
        f"y = NonMaxSuppression<center_point_box = {is_centred}>"
        f"(boxes, scores, most, half, {least})",
        "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] least",
    )
    sizes = [(1, 1, 500, 2**63 - 1), (2, 3, 129, 7), (1, 2, 0, 5), (1, 1, 9, 0), (3, 1, 1, 1)]
    check(source, [feeds(*size) for size in sizes], device, tmp_path)


FILL = model("v = ConstantOfShape(k)  y = Exp(v)", "int64[2] k")


@pytest.mark.parametrize("size", [(-1, 2), (2**62, 1), (2**30, 2**30), (2**39, 2**39), (2**38, 1)])
def test_a_negative_or_absurd_size_names_its_node_and_the_model_still_runs(size, device):
    compiled = device.compile(FILL)
    with pytest.raises(tenweld.InputError, match=r'ConstantOfShape_v|Exp_y|output "y"'):
        compiled.run({"k": integers(*size)})
    assert_same(compiled.run({"k": integers(2, 3)}), [np.ones((2, 3), np.float32)])
    assert compiled.compilations == 1


def test_a_value_that_decides_an_axis_compiles_again_and_its_node_is_named(tmp_path):
    source = model("y = ReduceSum(x, k)", "float[n, 3] x, int64[1] k")
    compiled = tenweld.compile(source)
    for axis in 0, 1, 0:
        x = values(4, 3)
        assert_same(compiled.run({"x": x, "k": integers(axis)}), [x.sum(axis, keepdims=True)])
    assert compiled.compilations == 2
    onnx.save(source, tmp_path / "m.onnx")
    assert "ReduceSum_y" in cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.twm", status=1)
    assert "ReduceSum_y" in json.loads(cli("explain", tmp_path / "m.onnx", "--json"))["dependence"]


def test_output_shapes_and_out(device):
    compiled = device.compile(model(SELECTIONS["nonzero"][0]))
    x = values(5, 3)
    expected = np.array(np.nonzero(x > 0))
    assert compiled.output_shapes({"x": x}) == {"y": expected.shape}
    with pytest.raises(tenweld.InputError, match=r'known only after a run.*input "x"'):
        compiled.output_shapes({"x": (5, 3)})
    assert_same(compiled.run({"x": x}, out={"y": np.empty_like(expected, order="C")}), [expected])
    with pytest.raises(tenweld.UsageError, match=rf"2, {expected.shape[1]}"):
        compiled.run({"x": x}, out={"y": np.empty((2, 15), np.int64)})


def test_the_work_after_a_selection_is_fused():
    def launches(nodes):
        compiled = tenweld.compile(model(f"c = Cast<to = 9>(x)  {nodes}", "float[n] x"))
        return len(compiled.profile({"x": values(9)}).launches)

    longer = "v = Compress(x, c)  a = Exp(v)  b = Mul(a, v)  y = Tanh(b)"
    assert launches(longer) == launches("y = Compress(x, c)")


def test_threads_share_a_model(device):
    compiled = device.compile(model(SELECTIONS["masked-select"][0]))
    arrays = [values(rows, 3) for rows in range(0, 400, 3)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(
            arrays, pool.map(lambda x: compiled.run({"x": x}), arrays), strict=True
        ):
            assert_same(outputs, [np.exp(x[x > 0])])


def test_a_branch_on_data_with_sizes_that_differ(device, tmp_path):
    nodes = """s = ReduceSum<keepdims = 0>(x)  c = Greater(s, nought)
        v = If(c) <then_branch = t () => (a) { a = Concat<axis = 0>(x, x) },
            else_branch = e () => (b) { keep = Greater(x, half)  b = Compress(x, keep) }>
        y = Neg(v)"""
    arrays = [floats([1, 2]), floats([-9, 1, 0, 3]), floats([-1]), floats([]), values(99)]
    check(model(nodes, "float[n] x"), [{"x": x} for x in arrays], device, tmp_path)


def test_a_branch_that_is_not_taken_cannot_fail(device):
    nodes = """y = If(c) <then_branch = t () => (a) { a = Gather(x, k) },
        else_branch = e () => (b) { b = Slice(x, front, second) }>"""
    compiled = device.compile(model(nodes, "float[n] x, int64[1] k, bool c"))
    feeds = {"x": floats([4, 5]), "k": integers(7)}
    assert_same(compiled.run(feeds | {"c": np.array(False)}), [floats([4])])
    with pytest.raises(tenweld.InputError, match="Gather_a"):
        compiled.run(feeds | {"c": np.array(True)})
