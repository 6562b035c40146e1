"""Arrays that NumPy writes pass through a model unchanged, and NumPy reads them back."""

import io
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16


def serialize(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def run_identity(folder, contents, tensor_type):
    (folder / "x.npy").write_bytes(contents)
    (folder / "identity.mlir").write_text(
        f'tw.graph(%x: {tensor_type}) {{ tw.output ["y"] %x : {tensor_type} }}'
    )
    command = ["tenweld", "run", "identity.mlir", "--input", "x=x.npy", "--output-dir", "."]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def check_round_trip(folder, array, version=None):
    name = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    dims = ", ".join(f"n{axis}" for axis in range(array.ndim))
    result = run_identity(folder, serialize(array, version), f"{name}[{dims}]" if dims else name)
    assert result.returncode == 0, result.stderr
    native = array.astype(array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.load(folder / "y.npy"), native, strict=True)


VALUES = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
@pytest.mark.parametrize("layout", ["<C", ">F"])
def test_types_and_orders(code, layout, tmp_path):
    check_round_trip(tmp_path, VALUES.astype(layout[0] + code, order=layout[1]))


def test_bf16_is_two_opaque_bytes(tmp_path):
    array = VALUES.astype(bfloat16)
    result = run_identity(tmp_path, serialize(array), "bf16[a, b, c]")
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy").view(bfloat16), array, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version, tmp_path):
    check_round_trip(tmp_path, VALUES, version)


@pytest.mark.parametrize(
    "header",
    [
        '{"descr": "<i2", "fortran_order": False, "shape": (3,)}',
        """{"shape":(3,),'fortran_order':False,'descr':"<i2"}""",
    ],
)
def test_double_quotes_in_the_header(header, tmp_path):
    array = np.int16([1, -2, 3])
    start = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode()
    result = run_identity(tmp_path, start + array.tobytes(), "i16[n]")
    assert result.returncode == 0, result.stderr
    for name in ["x.npy", "y.npy"]:
        np.testing.assert_array_equal(np.load(tmp_path / name), array, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 0, 2)])
def test_shapes(shape, tmp_path):
    check_round_trip(tmp_path, np.full(shape, 1.5, np.float32))


GOOD = serialize(np.ones(4, np.float32))
BAD_FILES = {
    "it is empty": b"",
    "it is not a .npy file": b"1,2,3,4\n",
    "it is a zip archive, such as .npz": b"PK\x03\x04",
    "it is truncated inside its header": GOOD[:40],
    "it is truncated: f32[4] takes 16 bytes, but only 15 follow the header": GOOD[:-1],
    "version 4 of the .npy format is not supported": GOOD[:6] + b"\x04" + GOOD[7:],
    "its header is malformed": GOOD.replace(b"(4,)", b"(-4)"),
    "its dtype '<c8' is not supported": serialize(np.ones(4, np.complex64)),
    "its dtype '<U1' is not supported": serialize(np.array(["a"])),
    "its dtype '|O' is not supported": serialize(np.array([None])),
    "it holds a structured array": serialize(np.zeros(4, [("shape", "f4")])),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(message, tmp_path):
    result = run_identity(tmp_path, BAD_FILES[message], "f32[n]")
    assert result.returncode == 1
    assert f'error: input "x": cannot read x.npy: {message}' in result.stderr


def run_difference(folder, *inputs):
    (folder / "difference.mlir").write_text("""tw.graph(%a: f32[m, n], %b: f32[m, n]) {
      %0 = tw.map sub %a, %b : f32[m, n]
      tw.output ["y"] %0 : f32[m, n] }""")
    command = ["tenweld", "run", "difference.mlir", "--output-dir=.", *inputs]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


A = np.arange(60000, dtype=">f4").reshape(200, 300).T
B = np.ones((300, 200), np.float32)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "inputs", [["--input=k=1.npz"], ["--input=a=k=1.npz", "--bind=b=one.npz"]], ids=["all", "each"]
)
def test_archives(save, inputs, tmp_path):
    save(tmp_path / "k=1.npz", b=B, a=A)
    save(tmp_path / "one.npz", B)
    result = run_difference(tmp_path, *inputs)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), A - B)


def archive(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


BAD_ARCHIVES = {
    "cannot read x.npz: it is truncated, or not a .npz file": archive(a=B)[:-30],
    'array "a": it is damaged': archive(a=B).replace(b"\x80\x3f", b"\x80\x40", 1),
    "array \"a\": its dtype '|O' is not supported": archive(a=[None]),
    'unknown input "arr_0"; the model takes "a", "b"': archive(arr_0=B),
}


@pytest.mark.parametrize("message", BAD_ARCHIVES)
def test_bad_archives(message, tmp_path):
    (tmp_path / "x.npz").write_bytes(BAD_ARCHIVES[message])
    result = run_difference(tmp_path, "--input=x.npz")
    assert result.returncode == 1
    assert message in result.stderr
