"""Sorts, scans and scatters whose rows are shared among threads, groups and stages."""

import re

import numpy as np
import pytest

import tenweld
from commands import cli

pytestmark = pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")

DTYPES = {"f32": np.float32, "f16": np.float16, "i64": np.int64, "u8": np.uint8}


@pytest.fixture
def compiled(device, tmp_path):
    """Compiles a graph, with `schedule` in the place of each walk's own if there is one."""

    def compile_text(text, schedule=None):
        path = tmp_path / "graph.mlir"
        path.write_text(text)
        if schedule:
            kernels = cli("compile", path, *device.options, "--emit=kernels", "-o", "-")
            own = r"schedule #tw\.gpu_(walk|choice<.*gpu_walk).* \{"
            path.write_text(re.sub(own, f"schedule #tw.gpu_walk<{schedule}> {{", kernels))
        return device.compile(path)

    return compile_text


# With 8 threads a chunk has 32 keys, so short rows reach every stage. The last merges the rest.
@pytest.mark.parametrize(
    ("dtype", "places", "schedule"),
    [
        ("f32", "n", None),
        ("i64", "n", "threads = 8, pieces = 64"),
        ("u8", "min(n, 40)", "threads = 8, pieces = 512"),
        ("f32", "min(n, 3)", "threads = 8, pieces = 1"),
    ],
)
def test_sorts_are_stable(compiled, dtype, places, schedule):
    model = compiled(
        f"""tw.graph(%x: {dtype}[m, n]) {{
          %0 = tw.sort %x along 1 : {dtype}[m, n] -> i64[m, {places}]
          tw.output ["y"] %0 : i64[m, {places}]
        }}""",
        schedule,
    )
    for shape in [
        (0, 5),
        (3, 0),
        (1, 1),
        (701, 3),
        (5, 32),
        (3, 33),
        (2, 257),
        (2, 2049),
        (1, 17_001),
    ]:
        x = np.random.default_rng(shape).integers(0, 256, shape).astype(DTYPES[dtype])
        if dtype == "f32":
            x[x > 250] = np.nan
        result = model.run({"x": x})["y"]
        expected = np.argsort(x, kind="stable")[:, : result.shape[1]]
        np.testing.assert_array_equal(result, expected, err_msg=str(shape))


@pytest.mark.parametrize(("axis", "exclusive"), [(0, ""), (1, ""), (1, "exclusive")])
def test_scans_of_any_length(compiled, axis, exclusive):
    model = compiled(f"""tw.graph(%x: i64[m, n]) {{
      %0 = tw.scan add %x along {axis} {exclusive} : i64[m, n]
      tw.output ["y"] %0 : i64[m, n]
    }}""")
    for shape in [(0, 5), (3, 0), (1, 1), (701, 3), (9, 17), (5, 513), (3, 9001), (9001, 3)]:
        x = np.random.default_rng(shape).integers(-99, 99, shape)
        expected = x.cumsum(axis) - (x if exclusive else 0)
        np.testing.assert_array_equal(model.run({"x": x})["y"], expected, err_msg=str(shape))


def scatter_rows(fn, dtype, width):
    return f"""tw.graph(%x: {dtype}[m, {width}], %ids: i64[n, 1], %u: {dtype}[n, {width}]) {{
      %0 = tw.scatter {fn} %u to %x[%ids] axes [-1, 1]
          : {dtype}[n, {width}], i64[n, 1] -> {dtype}[m, {width}]
      tw.output ["y"] %0 : {dtype}[m, {width}]
    }}"""


@pytest.mark.parametrize(("fn", "width"), [("", 8), ("add", 8), ("max", 3)])
def test_updates_that_collide(compiled, fn, width):
    model = compiled(scatter_rows(fn, "i64", width))
    # Segments of one update, around the length of a piece, and of many pieces.
    for rows, count in [
        (4, 0),
        (4, 7),
        (900, 33),
        (1, 64),
        (1, 65),
        (9, 300),
        (70, 3001),
        (2, 5000),
    ]:
        rng = np.random.default_rng(count)
        x, updates = rng.integers(-99, 99, (rows, width)), rng.integers(-99, 99, (count, width))
        ids = rng.integers(-rows, rows, (count, 1))
        expected = x.copy()
        for row, update in zip(ids[:, 0], updates, strict=True):
            old = expected[row]
            expected[row] = {"": update, "add": old + update, "max": np.maximum(old, update)}[fn]
        result = model.run({"x": x, "ids": ids, "u": updates})["y"]
        np.testing.assert_array_equal(result, expected, err_msg=f"{count} into {rows}")


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_up_to_32_updates_of_an_element_round_as_in_order(compiled, dtype):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(32), np.arange(1, 33)))
    x, updates = (rng.normal(size=(n, 4)).astype(DTYPES[dtype]) for n in (32, len(ids)))
    result = compiled(scatter_rows("add", dtype, 4)).run(
        {"x": x, "ids": ids[:, None], "u": updates}
    )
    np.add.at(x, ids, updates)
    np.testing.assert_array_equal(result["y"], x)


@pytest.mark.parametrize(
    ("fn", "dtype", "start", "update", "result"),
    [("mul", "f32", 0, 20, 0), ("add", "f16", 0, 1, 2048)],
)
def test_updates_stay_in_order_where_that_decides(compiled, fn, dtype, start, update, result):
    x, updates = (np.full((n, 4), v, DTYPES[dtype]) for n, v in [(1, start), (5000, update)])
    inputs = {"x": x, "ids": np.zeros((5000, 1), np.int64), "u": updates}
    assert (compiled(scatter_rows(fn, dtype, 4)).run(inputs)["y"] == result).all()


def test_a_sorted_scatter_reports_an_index_out_of_range(compiled):
    ids = np.zeros((100, 1), np.int64)
    ids[77] = 5
    inputs = {"x": np.zeros((5, 4), np.float32), "ids": ids, "u": np.ones((100, 4), np.float32)}
    with pytest.raises(tenweld.InputError, match="index 5 is out of range"):
        compiled(scatter_rows("add", "f32", 4)).run(inputs)
