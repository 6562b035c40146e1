"""A quantised table that is also a product's weight is stored once, and its rows stay exact."""

import numpy as np
import pytest

import tenweld

ROWS, DEPTH, BLOCK = 2003, 192, 32
IDS = np.array([0, ROWS - 1, 17, -5, 1000])
rng = np.random.default_rng(0)


def weight(name, array):
    dtype = {"uint8": "u8", "int8": "i8", "float32": "f32"}[array.dtype.name]
    return f'%{name} = tw.weight {dtype}{list(array.shape)} = "{array.tobytes().hex()}"'


def in_blocks(bits):
    """The lines that make `%w` from codes in blocks, and the weights that they read."""
    blocks = DEPTH // BLOCK
    table = rng.integers(0, 256, (ROWS, DEPTH * bits // 8), np.uint8)
    scales = rng.random((ROWS, blocks), np.float32)
    codes, each, whole = f"[{ROWS}, {DEPTH}]", f"[{ROWS}, {blocks}, 1]", [ROWS, blocks, BLOCK]
    unpack = f"tw.unpack %table bits {bits}" if bits < 8 else "tw.reshape %table"
    lines = f"""
      %codes = {unpack} : u8{list(table.shape)} -> u8{codes}
      %cut = tw.reshape %codes : u8{codes} -> u8{whole}
      %steps = tw.map cast %cut : u8{whole} -> f32{whole}
      %each = tw.reshape %scales : f32{list(scales.shape)} -> f32{each}
      %real = tw.map mul %steps, %each : f32{whole}, f32{each} -> f32{whole}
      %flat = tw.reshape %real : f32{whole} -> f32{codes}
      %w = tw.transpose %flat [1, 0] : f32{codes} -> f32[{DEPTH}, {ROWS}]
      %y = tw.matmul %x, %w : f32[m, {DEPTH}], f32[{DEPTH}, {ROWS}] -> f32[m, {ROWS}]"""
    return "f32", "f32", lines, {"table": table, "scales": scales}


def of_bytes():
    lines = f"""
      %w = tw.transpose %table [1, 0] : i8[{ROWS}, {DEPTH}] -> i8[{DEPTH}, {ROWS}]
      %y = tw.matmul %x, %w : u8[m, {DEPTH}], i8[{DEPTH}, {ROWS}] -> i32[m, {ROWS}]"""
    return "u8", "i32", lines, {"table": rng.integers(-128, 128, (ROWS, DEPTH), np.int8)}


def write(path, form, looked_up=None):
    """The graph multiplies by the weights of `form`, and gathers rows of those or of others."""
    left, result, product, weights = form
    lines = [weight(name, array) for name, array in weights.items()]
    lines += [weight(f"other_{name}", array) for name, array in (looked_up or {}).items()]
    lines.append(product)
    types = []
    for name, array in weights.items():
        whole = weight(name, array).split(" = ")[1].removeprefix("tw.weight ")
        types.append(whole.replace(f"[{ROWS},", "[n,"))
        source = f"other_{name}" if looked_up else name
        gather = f"tw.gather %{source}[%ids] axes [-1, 1]"
        lines.append(f"%{name}_rows = {gather} : {whole}, i64[n, 1] -> {types[-1]}")
    names = ", ".join(f'"{name}"' for name in weights)
    values = ", ".join(f"%{name}_rows" for name in weights)
    lines.append(f'tw.output ["y", {names}] %y, {values} : {result}[m, {ROWS}], {", ".join(types)}')
    header = f"tw.graph(%x: {left}[m, {DEPTH}], %ids: i64[n, 1]) {{"
    path.write_text("\n".join([header, *lines, "}"]))
    return path


def run(model, form, ids=IDS):
    x = np.ones((1, DEPTH), np.float32 if form[0] == "f32" else np.uint8)
    return model.run({"x": x, "ids": ids[:, None]})


FORMS = {"bytes": of_bytes(), **{f"blocks-of-{bits}": in_blocks(bits) for bits in (2, 4, 6, 8)}}


@pytest.mark.parametrize("arch", ["native", "x86-64-v2"])
@pytest.mark.parametrize("name", FORMS)
def test_rows_come_from_the_packed_weight(name, arch, tmp_path):
    form, saved = FORMS[name], tmp_path / "model.twm"
    tenweld.compile(write(tmp_path / "graph.mlir", form), arch=arch).save(saved)
    outputs = run(tenweld.load(saved), form)
    for key, array in form[3].items():
        np.testing.assert_array_equal(outputs[key], array[IDS])
    code_bytes = 48 << 10
    assert saved.stat().st_size < 1.05 * sum(a.nbytes for a in form[3].values()) + code_bytes


def test_an_index_out_of_range_is_reported(tmp_path):
    form = FORMS["blocks-of-4"]
    model = tenweld.compile(write(tmp_path / "graph.mlir", form))
    with pytest.raises(tenweld.Error, match=str(1 << 40)):
        run(model, form, np.array([3, 1 << 40]))


def test_the_cache_tells_a_tied_table_from_another(tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TENWELD_CACHE_MB")
    form, others = FORMS["blocks-of-4"], in_blocks(4)[3]
    for looked_up in (None, others):
        outputs = run(tenweld.compile(write(tmp_path / "graph.mlir", form, looked_up)), form)
        np.testing.assert_array_equal(outputs["table"], (looked_up or form[3])["table"][IDS])
