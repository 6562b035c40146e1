""".twm files: writing them, loading them, and what damage to them does."""

import re
import resource
import signal
import struct

import numpy as np
import onnx
import onnx.parser
import pytest

import tenweld
from commands import cli

PAGE = 4096
LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.twm"


def assert_same_bits(actual, expected):
    assert {name: value.tobytes() for name, value in actual.items()} == {
        name: value.tobytes() for name, value in expected.items()
    }


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def data_offset(twm):
    (index_bytes,) = struct.unpack_from("<Q", twm, 24)
    return -(-(48 + index_bytes) // PAGE) * PAGE


def test_saved_model_gives_the_same_bits(device, lookup, path):
    compiled = device.compile(lookup.path)
    compiled.save(path)
    loaded = tenweld.load(path)
    assert (loaded.inputs, loaded.outputs) == (compiled.inputs, compiled.outputs)
    assert loaded.device == compiled.device
    for length in [1, 5, 16]:
        assert_same_bits(lookup.check(loaded, length), lookup.check(compiled, length))


@pytest.mark.parametrize("compiled_for", ["its kind", "auto"])
def test_file_compiled_without_a_driver_runs(device, compiled_for, lookup, path):
    kind = device.name.partition(":")[0] if compiled_for == "its kind" else "auto"
    cli("compile", lookup.path, "--device", kind, "-o", path)
    lookup.check(tenweld.load(path, device=device.name))


def test_auto_is_saved_and_loaded(lookup, path):
    tenweld.compile(lookup.path, device="auto").save(path)
    loaded = tenweld.load(path)
    assert loaded.device == "auto"
    lookup.check(loaded)


def test_loop_is_saved(path):
    text = """<ir_version: 10, opset_import: ["": 17]>
        g (float[2] start, float[steps, 2] x) => (float[2] last) {
            last = Scan<num_scan_inputs = 1, body = b (float[2] s, float[2] row) => (float[2] t) {
                twice = Add(s, s)
                t = Add(twice, row)
            }>(start, x)
        }"""
    tenweld.compile(onnx.parser.parse_model(text)).save(path)
    inputs = {"start": np.array([1, 0], "f"), "x": np.array([[0, 1], [1, 1], [0, 1]], "f")}
    assert tenweld.load(path).run(inputs)["last"].tolist() == [0b1010, 0b111]


def test_empty_weight_does_not_stand_for_the_next(device, path):
    text = """<ir_version: 10, opset_import: ["": 17]>
        g (int64[m] i, int64[n] j) => (float[m] y, float[n] z)
        <float[0] empty = {}, float[4] table = {1, 2, 3, 4}> {
            y = Gather(empty, i)
            z = Gather(table, j)
        }"""
    device.compile(onnx.parser.parse_model(text)).save(path)
    assert tenweld.load(path).run({"i": [], "j": [3, 2, 1, 0]})["z"].tolist() == [4, 3, 2, 1]


def test_model_without_kernels(path):
    text = '<ir_version: 10, opset_import: ["": 17]> g (float[0] x) => (float[0] y) { y = Neg(x) }'
    tenweld.compile(onnx.parser.parse_model(text)).save(path)
    assert tenweld.load(path).run({"x": np.empty(0, "f")})["y"].shape == (0,)


def test_same_input_gives_the_same_bytes(lookup, twm, path, tmp_path):
    copy = tmp_path / "elsewhere.onnx"
    copy.write_bytes(lookup.path.read_bytes())
    cli("compile", copy, "-o", path)
    assert path.read_bytes() == twm
    tenweld.compile(copy.read_bytes(), threads=1).save(path)
    assert path.read_bytes() == twm


def test_levels_share_their_weights_and_the_best_is_chosen(lookup, path):
    cli("compile", lookup.path, "--arch", ",".join([*LEVELS, "aarch64"]), "-o", path)
    table = lookup.weights["table"].tobytes()
    assert path.read_bytes().count(table) == 1
    assert path.read_bytes().index(table) % PAGE == 0

    outputs = lookup.check(tenweld.load(path))
    best = tenweld.info().cpu.arch
    assert_same_bits(outputs, lookup.check(tenweld.compile(lookup.path, arch=best)))
    # The lowest level has no fused multiply-add, so its bits tell it apart.
    lowest = lookup.check(tenweld.compile(lookup.path, arch=LEVELS[0]))
    assert (outputs["y"] == lowest["y"]).all() == (best == LEVELS[0])


def test_file_for_another_processor_is_verified_but_refused(lookup, path):
    cli("compile", lookup.path, "--arch=aarch64", "-o", path)
    message = r"this processor is x86-64-v\d, and cannot run the model's code, which is for aarch64"
    with pytest.raises(tenweld.Error, match=message):
        tenweld.load(path)


def test_failed_guard_and_fault_are_in_the_users_terms(twm, path):
    path.write_bytes(twm)
    model = tenweld.load(path)
    with pytest.raises(tenweld.InputError, match=r'node "make_\w+" needs .*16.*, but seq is 17'):
        model.run({"ids": np.zeros(17, np.int64)})
    with pytest.raises(tenweld.InputError, match='node "make_rows": index 500 is out of range'):
        model.run({"ids": np.array([500])})


def test_input_that_decides_an_axis_must_be_bound(path, tmp_path):
    text = """<ir_version: 10, opset_import: ["": 17]>
        g (float[2, 2] x, int64[1] axes) => (float[?, ?] y) { y = ReduceSum(x, axes) }"""
    source = tmp_path / "sum.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    message = 'depends on the values of input "axes".*give them with --bind'
    assert re.search(message, cli("compile", source, "-o", path, status=1))
    with pytest.raises(tenweld.ModelError, match=message):
        tenweld.compile(source).save(path)
    assert not path.exists()

    np.save(tmp_path / "axes.npy", [1])
    cli("compile", source, f"--bind=axes={tmp_path}/axes.npy", "-o", path)
    assert "y: f32[2, 1] = [[3], [7]]" in cli("run", path, "--input=x=[[1,2],[3,4]]")


def test_saving_over_a_loaded_file_harms_no_model(lookup, make_lookup, twm, path):
    path.write_bytes(twm)
    path.chmod(0o640)
    loaded = tenweld.load(path)
    loaded.save(path)
    assert path.read_bytes() == twm
    assert path.stat().st_mode & 0o777 == 0o640

    other = make_lookup(1)
    tenweld.compile(other.path).save(path)
    other.check(tenweld.load(path))
    path.unlink()
    lookup.check(loaded)


DAMAGE = {
    "it is empty": lambda twm: b"",
    "it is truncated: it ends within its header": lambda twm: twm[:20],
    r"it is truncated: it has 100 of its \d+ bytes": lambda twm: twm[:100],
    r"it is truncated: it has \d+ of its \d+ bytes": lambda twm: twm[:-1],
    r"it has \d+ bytes, but the model ends after": lambda twm: twm + b"\0",
    "the header is damaged": lambda twm: flipped(twm, 24),
    "the index is damaged": lambda twm: flipped(twm, 200),
    "the code is damaged": lambda twm: flipped(twm, data_offset(twm) + 10),
    r"its format version is 9, newer than the 4 of Tenweld .*; upgrade the runtime": lambda twm: (
        twm[:8] + struct.pack("<Q", 9) + twm[16:]
    ),
    r"its format version is 2, older than the 3 of Tenweld .*; compile the model": lambda twm: (
        twm[:8] + struct.pack("<Q", 2) + twm[16:]
    ),
    "it is not a .twm file": lambda twm: b"\x7fELF" + twm[4:],
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(message, twm, path):
    path.write_bytes(DAMAGE[message](twm))
    with pytest.raises(tenweld.ModelError, match=f"model.twm: {message}"):
        tenweld.load(path)


def test_each_kind_of_file_is_refused_by_the_others_reader(lookup, twm, path):
    with pytest.raises(tenweld.ModelError, match=r"it is not a \.twm file; make one with"):
        tenweld.load(lookup.path)
    path.write_bytes(twm)
    with pytest.raises(tenweld.UsageError, match=r"model\.twm is compiled already"):
        tenweld.compile(path)


def test_check_verifies_the_weights(lookup, twm, path):
    path.write_bytes(twm)
    report = cli("check", path)
    assert "the weights are intact" in report
    assert "y: f32[7, 40] computed on cpu" in report

    start = twm.index(lookup.weights["table"].tobytes())
    path.write_bytes(flipped(twm, start + 5000))
    # Saving must not make the damage look intended.
    tenweld.load(path).save(path)
    assert f"the weight at byte {start} is damaged" in cli("check", path, status=1)


def test_commands_know_a_file_by_its_contents(twm, tmp_path):
    path = tmp_path / "model.bin"
    path.write_bytes(twm)
    assert "\nload  " in cli("bench", path, "--seconds=0")
    assert "give --dim when you compile its source" in cli("run", path, "--dim=seq=2", status=2)


def test_killed_compile_leaves_the_old_output_and_nothing_else(lookup, twm, path):
    def die_halfway():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(twm) // 2,) * 2)

    path.write_bytes(b"old")
    cli("compile", lookup.path, "-o", path, status=-signal.SIGXFSZ, preexec_fn=die_halfway)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_compile_spares_its_source(lookup):
    assert "would overwrite the model" in cli("compile", lookup.path, "-o", lookup.path, status=2)
