"""Products with quantised weights against NumPy, on each instruction set."""

import dataclasses
import re
import shutil

import numpy as np
import pytest

import tenweld
from codegen.cpu.test_assembly import inner_loops
from commands import cli, emit
from installed import Runner, require

DTYPES = {"f32": np.float32, "f16": np.float16}
# They reach each kind of tile, and the last has several blocks of rows.
ROWS = [1, 2, 7, 21, 131]


@dataclasses.dataclass(frozen=True)
class Case:
    """`x @ w + bias`, where `w` is `(codes - zero) * scale - offset` in blocks of the depth."""

    bits: int = 4
    block: int = 32
    depth: int = 96
    columns: int = 85
    signed: bool = False
    # None, a number, "packed" or "real".
    zero: int | str | None = "packed"
    # A type, or "nested" for 6-bit multiples of an f16 that two blocks share.
    scale: str = "f32"
    offset: bool = False
    # If it is stored as [depth, columns].
    depth_first: bool = False
    # The size of the activations' blocks, where they may be quantised.
    quantizes: int = 0

    def build(self):
        """The graph, and the weights as f64."""
        rng, lines = np.random.default_rng(0), []
        blocks = -(-self.depth // self.block)
        byte = "i8" if self.signed else "u8"

        def typed(dtype, *shape):
            """Takes the sizes of the columns, the blocks and the block."""
            return f"{dtype}{list(shape[1:] + shape[:1] if self.depth_first else shape)}"

        def stored(array):
            return np.ascontiguousarray(np.moveaxis(array, 0, -1) if self.depth_first else array)

        def weight(name, array, dtype):
            text = stored(array).tobytes().hex()
            lines.append(f'%{name} = tw.weight {typed(dtype, *array.shape)} = "{text}"')
            return array.astype(np.float64)

        def integers(name, bits, byte, *shape):
            array = rng.integers(0, 1 << bits, shape) - (1 << bits - 1 if byte == "i8" else 0)
            array = array.astype(np.int16).astype(np.uint8).view(byte[0] + "1")
            if bits == 8:
                return weight(name, array, byte)
            digits = np.pad(stored(array).ravel(), (0, -array.size % 8))[:, None]
            digits = digits >> np.arange(bits) & 1
            packed = np.packbits(digits.astype(np.uint8), bitorder="little")
            flat, count = f"{byte}[{packed.size}]", packed.size * 8 // bits
            lines.append(f'%{name}_bytes = tw.weight {flat} = "{packed.tobytes().hex()}"')
            lines.append(
                f"%{name}_all = tw.unpack %{name}_bytes bits {bits} : {flat} -> {byte}[{count}]"
            )
            lines.append(
                f"%{name}_used = tw.slice %{name}_all from [0] by [1] : {byte}[{count}] -> "
                f"{byte}[{array.size}]"
            )
            lines.append(
                f"%{name} = tw.reshape %{name}_used : {byte}[{array.size}] -> {typed(byte, *shape)}"
            )
            return array.astype(np.float64)

        def cast(name, source, before, after, shape):
            types = f"{typed(before, *shape)} -> {typed(after, *shape)}"
            lines.append(f"%{name} = tw.map cast %{source} : {types}")

        def combine(name, fn, lhs, rhs, dtype, shape, other):
            types = f"{typed(dtype, *shape)}, {typed(dtype, *other)} -> {typed(dtype, *shape)}"
            lines.append(f"%{name} = tw.map {fn} %{lhs}, %{rhs} : {types}")

        whole, each = (self.columns, blocks, self.block), (self.columns, blocks, 1)
        w = integers("codes", self.bits, byte, *whole)
        cast("wide", "codes", byte, "i32", whole)
        if self.zero == "packed":
            w = w - integers("zeros", self.bits, byte, *each)
            cast("zero", "zeros", byte, "i32", each)
        elif isinstance(self.zero, int):
            w = w - self.zero
            lines.append(f"%zero = tw.constant {typed('i32', *each)} = {self.zero}")
        is_whole = self.zero not in (None, "real")
        if is_whole:
            combine("centered", "sub", "wide", "zero", "i32", whole, each)
        cast("steps", "centered" if is_whole else "wide", "i32", "f32", whole)
        if self.zero == "real":
            w = w - weight("zero", rng.uniform(5, 9, each).astype(np.float32), "f32")
            combine("shifted", "sub", "steps", "zero", "f32", whole, each)

        if self.scale == "nested":
            pairs, shared = (self.columns, blocks // 2, 2), (self.columns, blocks // 2, 1)
            small = integers("small", 6, "u8", *pairs)
            scale = small * weight("unit", rng.normal(size=shared).astype(np.float16), "f16")
            cast("multiples", "small", "u8", "f32", pairs)
            cast("units", "unit", "f16", "f32", shared)
            combine("paired", "mul", "multiples", "units", "f32", pairs, shared)
            types = f"{typed('f32', *pairs)} -> {typed('f32', *each)}"
            lines.append(f"%scale = tw.reshape %paired : {types}")
        else:
            scale = weight("given", rng.normal(size=each).astype(DTYPES[self.scale]), self.scale)
            cast("scale", "given", self.scale, "f32", each)
        w = w * scale.reshape(each)
        steps = "shifted" if self.zero == "real" else "steps"
        combine("scaled", "mul", steps, "scale", "f32", whole, each)
        if self.offset:
            w = w - weight("offset", rng.normal(size=each).astype(np.float32), "f32")
            combine("moved", "sub", "scaled", "offset", "f32", whole, each)

        padded = typed("f32", self.columns, blocks * self.block)
        cut = typed("f32", self.columns, self.depth)
        x, matrix = f"f32[m, {self.depth}]", f"f32[{self.depth}, {self.columns}]"
        y, bias = f"f32[m, {self.columns}]", f"f32[{self.columns}]"
        lines.append(f"""
          %padded = tw.reshape %{"moved" if self.offset else "scaled"}
              : {typed("f32", *whole)} -> {padded}
          %cut = tw.slice %padded from [0, 0] by [1, 1] : {padded} -> {cut}
          %w = tw.transpose %cut {[0, 1] if self.depth_first else [1, 0]} : {cut} -> {matrix}
          %sums = tw.matmul %x, %w {"{tw.may_quantize}" if self.quantizes else ""}
              : {x}, {matrix} -> {y}
          %y = tw.map add %sums, %bias : {y}, {bias} -> {y}
          tw.output ["y"] %y : {y}""")
        text = "\n".join([f"tw.graph(%x: {x}, %bias: {bias}) {{", *lines, "}"])
        return text, w.reshape(self.columns, -1)[:, : self.depth].T

    def inputs(self, rows):
        rng = np.random.default_rng(rows)
        x = rng.normal(size=(rows, self.depth)).astype(np.float32)
        x[1:2, : self.block] = 0
        return {"x": x, "bias": rng.normal(size=self.columns).astype(np.float32)}

    def check(self, y, w, x, bias):
        if self.quantizes:
            padded = np.pad(x, [(0, 0), (0, -self.depth % self.quantizes)])
            blocks = padded.reshape(len(x), -1, self.quantizes)
            scale = np.abs(blocks).max(2, keepdims=True) * np.float32(1 / 127)
            codes = np.rint(blocks * (1 / np.where(scale == 0, np.float32(1), scale)))
            x = (codes * scale.astype(np.float64)).reshape(padded.shape)[:, : self.depth]
        error = np.abs(y - (x @ w + bias))
        assert (error <= 1e-6 * (np.abs(x) @ np.abs(w) + np.abs(bias))).all()


CASES = {
    "nibbles": Case(),
    "nibbles-integers": Case(quantizes=32),
    "signed-depth-first": Case(signed=True, zero=None, depth_first=True, scale="f16", columns=48),
    "short-last-block": Case(block=64, depth=150, zero=8),
    "short-last-block-integers": Case(block=64, depth=150, zero=8, quantizes=32),
    "two-bits-integers": Case(bits=2, block=16, depth=80, quantizes=16),
    "long-blocks-integers": Case(block=256, depth=512, signed=True, quantizes=128),
    "bytes-integers": Case(bits=8, quantizes=32),
    "bytes-by-channel": Case(bits=8, block=1100, depth=1100, signed=True, zero=None, columns=20),
    "six-bits-integers": Case(bits=6, block=16, zero=32, scale="nested", quantizes=16),
    "three-bits-offset": Case(bits=3, depth=128, zero=None, scale="nested", offset=True),
    "real-zero": Case(zero="real"),
}
# Each instruction set has code of its own for these.
PORTED = ["nibbles", "nibbles-integers", "bytes-integers"]


@pytest.fixture
def source(tmp_path):
    def write(case):
        text, w = case.build()
        (tmp_path / "graph.mlir").write_text(text)
        return tmp_path / "graph.mlir", w

    return write


@pytest.mark.runs("the schedules of {arch}")
@pytest.mark.parametrize(
    ("name", "arch"),
    [
        *((name, "native") for name in CASES),
        *((name, arch) for name in PORTED for arch in ["x86-64-v2", "x86-64-v4+vnni"]),
        ("nibbles-integers", "x86-64-v4"),
    ],
)
def test_agrees_with_numpy_on_any_number_of_threads(name, arch, source, tmp_path):
    case = CASES[name]
    path, w = source(case)
    scheduled, saved = tmp_path / "kernels.mlir", tmp_path / "model.twm"
    cli("compile", path, f"--arch={arch}", "--emit=kernels", "-o", scheduled)
    assert "#tw.low_bit<" in scheduled.read_text()
    # AVX-512's schedules run on any machine, with several instructions for each that it lacks.
    cli("compile", scheduled, "--arch", "native" if "v4" in arch else arch, "-o", saved)
    one, many = (tenweld.load(saved, threads=threads) for threads in (1, 5))
    for rows in ROWS:
        inputs = case.inputs(rows)
        y = one.run(inputs)["y"]
        case.check(y, w, **inputs)
        assert many.run(inputs)["y"].tobytes() == y.tobytes()


@pytest.mark.runs("code for {cpu}, under qemu")
@pytest.mark.parametrize(
    ("name", "cpu", "arch"),
    [
        *((name, "neoverse-n1", "aarch64+dotprod") for name in PORTED),
        ("nibbles-integers", "cortex-a53", "aarch64"),
    ],
)
def test_neon_agrees_with_numpy(name, cpu, arch, source, aarch64_runner, tmp_path):
    require(shutil.which("qemu-aarch64"), "qemu-aarch64")
    case = CASES[name]
    path, w = source(case)
    cli("compile", path, f"--arch={arch}", "-o", tmp_path / "model.twm")
    calls = [case.inputs(rows) for rows in (3, 13)]
    runner = Runner("qemu-aarch64", "-cpu", cpu, *aarch64_runner.command)
    outputs = runner.run(tmp_path / "model.twm", *(list(call.values()) for call in calls))
    for y, inputs in zip(outputs, calls, strict=True):
        case.check(y, w, **inputs)


@pytest.mark.parametrize("name", ["nibbles", "nibbles-integers"])
def test_merged_products_of_different_widths_share_their_rows(name, tmp_path):
    case = CASES[name]
    text, w = case.build()
    mark = "{tw.may_quantize}" if case.quantizes else ""
    (tmp_path / "graph.mlir").write_text(f"""{text[: text.index("tw.output")]}
      %some = tw.slice %w from [0, 3] by [1, 1] : f32[96, 85] -> f32[96, 20]
      %z = tw.matmul %x, %some {mark} : f32[m, 96], f32[96, 20] -> f32[m, 20]
      tw.output ["y", "z"] %y, %z : f32[m, 85], f32[m, 20]
    }}""")
    assert "@products" in emit(tmp_path / "graph.mlir", "kernels")
    model = tenweld.compile(tmp_path / "graph.mlir", threads=3)
    for rows in ROWS:
        inputs = case.inputs(rows)
        outputs = model.run(inputs)
        case.check(outputs["y"], w, **inputs)
        case.check(outputs["z"], w[:, 3:23], inputs["x"], 0)


@pytest.mark.parametrize("bits", [2, 4])
def test_blocks_that_suit_no_tile_are_decoded_by_the_plain_product(bits, source):
    """Each row of the codes starts within a byte, and is read a vector at a time."""
    case = Case(bits=bits, block=5, depth=35, signed=True, depth_first=True)
    path, w = source(case)
    model = tenweld.compile(path)
    for rows in (1, 9):
        inputs = case.inputs(rows)
        case.check(model.run(inputs)["y"], w, **inputs)


def test_sums_of_the_largest_integers_do_not_saturate(tmp_path):
    """The codes of the activations are given, so they can be -128."""
    x, w, y = "[m, 64]", "[64, 32]", "f32[m, 32]"
    (
        tmp_path / "graph.mlir"
    ).write_text(f"""tw.graph(%codes: i8[m, 2, 32], %scales: f32[m, 2, 1]) {{
      %0 = tw.map cast %codes : i8[m, 2, 32] -> f32[m, 2, 32]
      %1 = tw.map mul %0, %scales : f32[m, 2, 32], f32[m, 2, 1] -> f32[m, 2, 32]
      %x = tw.reshape %1 : f32[m, 2, 32] -> f32{x}
      %bytes = tw.weight u8[1024] = "{"ff" * 1024}"
      %2 = tw.unpack %bytes bits 4 : u8[1024] -> u8{w}
      %3 = tw.map cast %2 : u8{w} -> f32{w}
      %half = tw.constant f32 = 0.5
      %w = tw.map mul %3, %half : f32{w}, f32 -> f32{w}
      %y = tw.matmul %x, %w : f32{x}, f32{w} -> {y}
      tw.output ["y"] %y : {y}
    }}""")
    codes = np.repeat(np.int8([-128, 127, -128, 1, -127]), 64).reshape(-1, 2, 32)
    inputs = {"codes": codes, "scales": np.ones((5, 2, 1), np.float32)}
    expected = np.broadcast_to(codes[:, :1, 0] * 64.0 * 7.5, (5, 32))
    np.testing.assert_array_equal(
        tenweld.compile(tmp_path / "graph.mlir").run(inputs)["y"], expected
    )


def test_an_infinite_activation_gives_what_the_plain_sum_does(source):
    case = CASES["nibbles"]
    path, w = source(case)
    inputs = case.inputs(2)
    inputs["x"][0, 40] = np.inf
    y = tenweld.compile(path).run(inputs)["y"]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(y[0], np.inf * w[40])
    assert np.isfinite(y[1]).all()


def test_the_file_holds_only_the_packed_weights(source, tmp_path):
    case = Case(depth=1024, columns=512, quantizes=32)
    cli("compile", source(case)[0], "--arch=x86-64-v3,x86-64-v4+vnni", "-o", tmp_path / "model.twm")
    given = case.depth * case.columns * (4 + (32 + 4) / case.block) / 8
    assert (tmp_path / "model.twm").stat().st_size < 1.25 * given


@pytest.mark.runs("{arch} assembly, which is read and not run")
@pytest.mark.parametrize(
    ("arch", "instruction", "sums"),
    [("x86-64-v4+vnni", r"vpdpbusd\t.*%zmm", 16), ("x86-64-v3", r"vpmaddubsw\t.*%ymm", 8)],
)
def test_the_integer_tile_has_the_instruction_and_does_not_spill(arch, instruction, sums, source):
    assembly = emit(source(CASES["nibbles-integers"])[0], "asm", f"--arch={arch}")
    loop = max(inner_loops(assembly), key=lambda loop: len(re.findall(instruction, loop)))
    steps = 8
    assert len(re.findall(instruction, loop)) == steps * sums
    assert not re.search(r"mm.*(Spill|Reload)", loop)


def test_an_edited_schedule_is_verified(source, tmp_path):
    text = emit(source(CASES["nibbles"])[0], "kernels", "--arch=x86-64-v3")
    for edited, complaint in [
        (re.sub(r"few_n = \d+", "few_n = 8", text), "few_n must be a multiple of 16"),
        (text.replace("tw.map mul", "tw.map max"), "is not a product with weights that are quant"),
    ]:
        (tmp_path / "edited.mlir").write_text(edited)
        assert complaint in cli("compile", tmp_path / "edited.mlir", "-o", tmp_path / "x", status=1)
