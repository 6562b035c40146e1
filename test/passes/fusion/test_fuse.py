"""Graphs that are too long for a file test, or that must be run to be judged."""

import numpy as np
import pytest

import tenweld
from commands import cli, emit


def write_graph(tmp_path, signature, lines):
    path = tmp_path / "graph.mlir"
    path.write_text("\n".join([f"tw.graph({signature}) {{", *lines, "}"]))
    return path


def test_a_chain_of_shuffles_is_cut_before_its_offsets_explode(tmp_path):
    x = expected = np.arange(60, dtype=np.float32).reshape(6, 10)
    lines = []
    for n in range(60):
        lines.append(f"%t{n} = tw.transpose %x{n} [1, 0] : f32[6, 10] -> f32[10, 6]")
        lines.append(f"%x{n + 1} = tw.reshape %t{n} : f32[10, 6] -> f32[6, 10]")
        expected = expected.T.reshape(6, 10)
    path = write_graph(tmp_path, "%x0: f32[6, 10]", [*lines, 'tw.output ["y"] %x60 : f32[6, 10]'])
    np.testing.assert_array_equal(tenweld.compile(path).run({"x0": x})["y"], expected)


def test_softmax_keeps_its_axis_through_a_reshape_of_sizes_that_are_sums(tmp_path):
    q, k, scores, stat = "2, n + 1, 4", "2, n - 1, 4", "2, n + 1, n - 1", "2, n + 1, 1"
    lines = [
        f"%q = tw.concat %first, %x along 1 : f32[2, 1, 4], f32[2, n, 4] -> f32[{q}]",
        f"%k = tw.slice %x from [0, 0, 0] by [1, 1, 1] : f32[2, n, 4] -> f32[{k}]",
        f"%0 = tw.transpose %k [0, 2, 1] : f32[{k}] -> f32[2, 4, n - 1]",
        f"%1 = tw.matmul %q, %0 : f32[{q}], f32[2, 4, n - 1] -> f32[{scores}]",
        f"%2 = tw.reduce max %1 over [2] : f32[{scores}] -> f32[{stat}]",
        f"%3 = tw.map sub %1, %2 : f32[{scores}], f32[{stat}] -> f32[{scores}]",
        f"%4 = tw.map exp %3 : f32[{scores}]",
        f"%5 = tw.reduce add %4 over [2] : f32[{scores}] -> f32[{stat}]",
        f"%6 = tw.map div %4, %5 : f32[{scores}], f32[{stat}] -> f32[{scores}]",
        f"%7 = tw.reshape %6 : f32[{scores}] -> f32[1, {scores}]",
        f"%8 = tw.matmul %7, %k : f32[1, {scores}], f32[{k}] -> f32[1, {q}]",
        f'tw.output ["y"] %8 : f32[1, {q}]',
    ]
    path = write_graph(tmp_path, "%x: f32[2, n, 4], %first: f32[2, 1, 4]", lines)
    cli("check", path)
    assert "#tw.attention" in emit(path, "kernels")


def test_kernels_with_equal_divisions_read_back(tmp_path):
    lines = [
        "%0 = tw.map div %a, %b : i32[n]",
        "%1 = tw.reshape %a : i32[n] -> i32[1, n]",
        "%2 = tw.map div %1, %b : i32[1, n], i32[n] -> i32[1, n]",
        "%3 = tw.map add %0, %2 : i32[n], i32[1, n] -> i32[1, n]",
        'tw.output ["y"] %3 : i32[1, n]',
    ]
    path = write_graph(tmp_path, "%a: i32[n], %b: i32[n]", lines)
    cli("compile", path, "--emit=kernels", "-o", tmp_path / "k.mlir")
    assert tenweld.compile(tmp_path / "k.mlir").run({"a": [9], "b": [2]})["y"].tolist() == [[8]]


@pytest.mark.parametrize("scans_first", [True, False])
def test_a_scan_does_not_store_a_statistic_of_its_rows(tmp_path, scans_first):
    def scale(name):
        return f"tw.map mul {name}, %s : f32[m, 40], f32[m, 1] -> f32[m, 40]"

    def scan(name):
        return f"tw.scan add {name} along 1 : f32[m, 40]"

    first, second = (scan, scale) if scans_first else (scale, scan)
    (tmp_path / "graph.mlir").write_text(f"""tw.graph(%x: f32[m, 40]) {{
      %sums = tw.reduce add %x over [1] : f32[m, 40] -> f32[m, 1]
      %s = tw.map mul %sums, %sums : f32[m, 1]
      %0 = {first("%x")}
      %1 = {second("%0")}
      tw.output ["y", "s"] %1, %s : f32[m, 40], f32[m, 1]
    }}""")
    x = np.random.default_rng(0).integers(-3, 4, (5, 40)).astype(np.float32)
    y, s = tenweld.compile(tmp_path / "graph.mlir").run({"x": x}).values()
    np.testing.assert_array_equal(s, x.sum(1, keepdims=True) ** 2)
    np.testing.assert_array_equal(y, x.cumsum(1) * s)


def test_a_product_keeps_its_columns_together(tmp_path):
    w = np.random.default_rng(0).integers(-3, 4, (64, 512)).astype(np.float32)
    (tmp_path / "w").write_bytes(w.tobytes())
    (tmp_path / "graph.mlir").write_text("""tw.graph(%x: f32[m, 64]) {
      %w = tw.weight f32[64, 512] = "w" at 0
      %0 = tw.matmul %x, %w : f32[m, 64], f32[64, 512] -> f32[m, 512]
      %1 = tw.reshape %0 : f32[m, 512] -> f32[m, 256, 2]
      %2 = tw.transpose %1 [1, 0, 2] : f32[m, 256, 2] -> f32[256, m, 2]
      tw.output ["y"] %2 : f32[256, m, 2]
    }""")
    model = tenweld.compile(tmp_path / "graph.mlir")
    x = w.T[:5].copy()
    expected = (x @ w).reshape(5, 256, 2).swapaxes(0, 1)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)
    # Panels of two columns would be eight times as large.
    model.save(tmp_path / "model.twm")
    assert (tmp_path / "model.twm").stat().st_size < 1.5 * w.nbytes
