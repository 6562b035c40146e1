"""A row that ends inside a vector is read and written up to its last byte, and no further."""

import itertools
import json
import shutil

import numpy as np
import pytest

import tenweld
from codegen.cpu.footprint import Footprint, kernels_in
from commands import emit
from fuzz.graphs import bounds
from fuzz.graphs.hostile import before_guard_page
from installed import require

DTYPES = {name: np.dtype(kind) for name, kind in bounds.DTYPES.items()}
# One type of each size and kind: the sign of a source makes no difference to a store.
SOURCES = ["f64", "f32", "f16", "bf16", "i64", "i32", "u16", "i8"]


def casts(cases):
    """Kernels that each cast a row, for cases of two types, a length and a number of lanes."""
    kernels, inputs, launches, results = [], [], [], []
    for n, (source, target, length, lanes) in enumerate(cases):
        kernels.append(f"""tw.kernel @k{n}(%in0: {source}) -> (%out0: {target}) over [{length}]
            schedule #tw.loops<lanes = {lanes}, task_size = 8192> {{
          %0 = tw.load %in0[d0] : {source}
          %1 = tw.map cast %0 : {source} -> {target}
          tw.store %1, %out0[d0] : {target}
        }}""")
        inputs.append(f"%x{n}: {source}[{length}]")
        launches.append(
            f"%y{n} = tw.launch @k{n}(%x{n}) : {source}[{length}] -> {target}[{length}]"
        )
        results.append((f'"y{n}"', f"%y{n}", f"{target}[{length}]"))
    names, values, types = (", ".join(column) for column in zip(*results, strict=True))
    graph = [f"tw.graph({', '.join(inputs)}) {{", *launches]
    return "\n".join([*kernels, *graph, f"tw.output [{names}] {values} : {types}", "}"])


def cases_from(source, rows):
    return [(source, target, *row) for target in DTYPES if target != source for row in rows]


@pytest.mark.runs("x86-64-v4 assembly, which is read and not run")
@pytest.mark.parametrize("source", SOURCES)
def test_avx512_code_touches_exactly_the_row(source, tmp_path):
    require(shutil.which("llvm-mc-22"), "llvm-mc-22")
    # LLVM splits a vector that is too wide, so that a tail of 9, 17 or 33 ends in a single lane.
    rows = [(17, 16), (18, 16), (25, 16), (31, 16), (65, 16), (3, 2), (5, 4), (9, 8), (49, 32)]
    cases = cases_from(source, rows) + [(source, "u8", length, 64) for length in (65, 97, 127)]
    (tmp_path / "casts.mlir").write_text(casts(cases))
    kernels = kernels_in(emit(tmp_path / "casts.mlir", "asm", "--arch=x86-64-v4"))
    wrong = []
    for n, case in enumerate(cases):
        sizes = [DTYPES[dtype].itemsize for dtype in case[:2]]
        source_bytes, target_bytes = (set(range(case[2] * size)) for size in sizes)
        footprint = Footprint(kernels[f"k{n}"], sizes)
        # A cast that needs only part of each element may read only that.
        if footprint.writes != {1: target_bytes} or not set() < footprint.reads[0] <= source_bytes:
            wrong.append(case)
    assert not wrong


@pytest.mark.parametrize("source", SOURCES)
def test_bytes_beside_a_row_are_kept(source, tmp_path):
    """It runs the best code that this processor has, with the schedules that Tenweld chooses."""
    cases = list(itertools.product([name for name in DTYPES if name != source], [9, 17, 33, 63]))
    lines = [
        f"%y{n} = tw.map cast %x{length} : {source}[{length}] -> {target}[{length}]"
        for n, (target, length) in enumerate(cases)
    ]
    rows = {f"x{length}": np.arange(1, length + 1).astype(DTYPES[source]) for _, length in cases}
    names = [f"y{n}" for n in range(len(cases))]
    (tmp_path / "casts.mlir").write_text(
        f"tw.graph({', '.join(f'%{name}: {source}[{len(x)}]' for name, x in rows.items())}) {{\n"
        + "\n".join(lines)
        + f"\ntw.output {json.dumps(names)} %{', %'.join(names)} : "
        + ", ".join(f"{target}[{length}]" for target, length in cases)
        + "}"
    )
    margin = 64
    memory = [np.full(n * DTYPES[t].itemsize + 2 * margin, 0xA5, np.uint8) for t, n in cases]
    out = [m[margin:-margin].view(DTYPES[t]) for m, (t, _) in zip(memory, cases, strict=True)]
    tenweld.compile(tmp_path / "casts.mlir").run(
        {name: before_guard_page(x) for name, x in rows.items()}, dict(zip(names, out, strict=True))
    )
    for (target, length), whole in zip(cases, memory, strict=True):
        row = np.arange(1, length + 1).astype(DTYPES[target]).tobytes()
        assert whole.tobytes() == b"\xa5" * margin + row + b"\xa5" * margin, (target, length)


@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("narrow", ["u8", "i8", "i16", "f16", "bf16"])
@pytest.mark.parametrize("length", [17, 33])
def test_a_narrowed_row_keeps_its_neighbour_in_a_concat(narrow, length, device, tmp_path):
    wide, row = f"i32[2, {length}]", f"{narrow}[2, {length}]"
    (tmp_path / "graph.mlir").write_text(f"""tw.graph(%x: {wide}, %y: {wide}) {{
      %0 = tw.map cast %x : {wide} -> {row}
      %1 = tw.map cast %y : {wide} -> {row}
      %2 = tw.concat %0, %1 along 1 : {row}, {row} -> {narrow}[2, {2 * length}]
      tw.output ["z"] %2 : {narrow}[2, {2 * length}]
    }}""")
    x = np.arange(1, 2 * length + 1, dtype=np.int32).reshape(2, length)
    z = device.compile(tmp_path / "graph.mlir").run({"x": x, "y": x + 9})["z"]
    assert z.tobytes() == np.hstack([x, x + 9]).astype(DTYPES[narrow]).tobytes()


def test_a_looked_up_row_that_fills_half_of_a_wide_vector(tmp_path):
    (kernels := tmp_path / "kernels.mlir").write_text(
        """tw.kernel @k(%in0: i64, %in1: f32) -> (%out0: bool) over [n, 8]
            schedule #tw.rows<lanes = 16, in_registers = true, accumulators = 4, task_size = 8192> {
          %0 = tw.load %in0[d0] : i64
          %1 = tw.lookup %in1[d1] at %0 below [n] times [8] : f32
          %2 = tw.load %in1[8 * d0 + d1] : f32
          %3 = tw.map ne %1, %2 : f32, f32 -> bool
          %4 = tw.fold max %3 over [1] : bool
          tw.store %4, %out0[d0] : bool
        }
        tw.graph(%i: i64[n], %x: f32[n, 8]) {
          %0 = tw.launch @k(%i, %x) blame ["lookup"] : i64[n], f32[n, 8] -> bool[n]
          tw.output ["y"] %0 : bool[n]
        }"""
    )
    x = before_guard_page(np.eye(8, dtype=np.float32)[:3])
    differs = tenweld.compile(kernels).run({"i": [2, 1, 0], "x": x})["y"]
    assert differs.tolist() == [True, False, True]
