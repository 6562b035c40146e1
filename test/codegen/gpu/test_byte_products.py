"""Products of i8 and u8 are exact on every GPU."""

import re

import numpy as np
import pytest

import tenweld
from codegen.gpu.byte_cases import CASES, LARGE
from commands import cli, emit

GPUS = ["cuda", "opencl-c", "opencl-spirv"]


@pytest.mark.devices(*GPUS)
@pytest.mark.opencl_sample(1)
@pytest.mark.parametrize("case", CASES)
def test_tiled_product_is_exact(case, device, tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_DISABLE", "tensor-cores")
    model = device.compile(CASES[case].save(tmp_path))
    for sizes in CASES[case].sizes:
        if np.prod(sizes) < np.prod(LARGE) and max(sizes) < 10000:
            CASES[case].check(model, sizes)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("disabled", ["", "transpose-weights"])
@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("case", CASES)
def test_tensor_cores_are_exact(case, arch, disabled, device, tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_DISABLE", disabled)
    model = tenweld.compile(CASES[case].save(tmp_path), device.name, arch=arch)
    # Workspaces only grow, so the largest call goes first and leaves its bytes in them.
    for sizes in sorted(CASES[case].sizes, key=np.prod, reverse=True):
        CASES[case].check(model, sizes)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("arch", ["native", "sm_80"])
@pytest.mark.parametrize("rows", [8, 2000])
def test_sums_wrap(rows, arch, device, tmp_path):
    depth = 300_000
    model = tenweld.compile(CASES["u8-u8"].save(tmp_path), device.name, arch=arch)
    inputs = {"a": np.full((depth, rows), 255, np.uint8), "b": np.full((depth, 8), 255, np.uint8)}
    assert (model.run(inputs)["y"] == np.int64(depth * 255 * 255).astype(np.int32)).all()


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_requantising_saturates_and_takes_nan_as_zero(dtype, device, tmp_path):
    name = "u8" if dtype == np.uint8 else "i8"
    (tmp_path / "graph.mlir").write_text(
        f"""tw.graph(%a: u8[4, 16], %b: i8[16, 16], %c: f32[16]) {{
          %0 = tw.matmul %a, %b : u8[4, 16], i8[16, 16] -> i32[4, 16]
          %1 = tw.map cast %0 : i32[4, 16] -> f32[4, 16]
          %2 = tw.map add %1, %c : f32[4, 16], f32[16] -> f32[4, 16]
          %3 = tw.map cast %2 : f32[4, 16] -> {name}[4, 16]
          tw.output ["y"] %3 : {name}[4, 16]
        }}"""
    )
    edges = np.array([0.9, 1.9, 127.9, 128, 255.5, 3e9, np.inf, np.nan], np.float32)
    c = np.concatenate([edges, -edges])
    inputs = {"a": np.zeros((4, 16), np.uint8), "b": np.zeros((16, 16), np.int8), "c": c}
    wanted = np.clip(np.nan_to_num(c), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    y = device.compile(tmp_path / "graph.mlir").run(inputs)["y"]
    np.testing.assert_array_equal(y, [wanted] * 4)


@pytest.mark.parametrize("language", ["ptx", "opencl-c"])
def test_store_with_a_range_is_refused(language, tmp_path):
    (tmp_path / "graph.mlir").write_text(
        """tw.kernel @copy(%in0: f32) -> (%out0: f32, %out1: f32) over [n] {
          %0 = tw.load %in0[d0] : f32
          tw.store %0, %out0[d0] range %out1 : f32
        }
        tw.graph(%x: f32[n]) {
          %0:2 = tw.launch @copy(%x) : f32[n] -> f32[n], f32[2]
          tw.output ["y", "range"] %0#0, %0#1 : f32[n], f32[2]
        }"""
    )
    error = cli("compile", tmp_path / "graph.mlir", f"--emit={language}", "-o", "-", status=1)
    assert "kernel @copy has a store with a range, which only a CPU can run" in error


LOW_BITS = """tw.graph(%x: f32[1]) {
  %0 = tw.map add %x, %x : f32[1]
  %1 = tw.map bitcast %0 : f32[1] -> u32[1]
  %2 = tw.map cast %1 : u32[1] -> TYPE[1]
  tw.output ["y"] %2 : TYPE[1]
}"""


@pytest.mark.devices("cuda")
@pytest.mark.parametrize(("dtype", "wanted"), [("u8", 0x87), ("u16", 0x4387)])
def test_low_bits_of_a_float_are_stored_as_they_are(dtype, wanted, device, tmp_path):
    """Quantising a scalar ends like this."""
    (tmp_path / "graph.mlir").write_text(LOW_BITS.replace("TYPE", dtype))
    x = np.array([0x4AC04387], np.uint32).view(np.float32)
    assert device.compile(tmp_path / "graph.mlir").run({"x": x})["y"] == wanted


@pytest.mark.parametrize("dtype", ["u8", "u16"])
def test_ptx_stores_narrow_integers_from_narrow_registers(dtype, tmp_path):
    (tmp_path / "graph.mlir").write_text(LOW_BITS.replace("TYPE", dtype))
    ptx = emit(tmp_path / "graph.mlir", "ptx")
    assert set(re.findall(r"st\.global\.b\d+\s.*, %([a-z]+)", ptx)) == {"rs"}
