"""Files that another program overwrites or truncates while Tenweld uses them.

Each case runs in a process of its own, since a fault here is a SIGBUS.
"""

import collections
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tenweld

# With this many rows of 4 KiB, a file is read, or mapped.
SMALL, LARGE = 64, 2560


def summing_model(rows, value):
    text = """<ir_version: 10, opset_import: ["": 17]>
        g (int64[n] i) => (float[n, 1] y) {
            rows = Gather(w, i)  axes = Constant<value_ints = [1]>()  y = ReduceSum(rows, axes)
        }"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(numpy_helper.from_array(np.full((rows, 1024), value, "f"), "w"))
    return model


def value_in(model, rows):
    """The one value that all of the model's weights have."""
    (value,) = set(model.run({"i": np.arange(rows)})["y"].ravel() / 1024)
    return value


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    for value in 1, 2:
        for rows in SMALL, LARGE:
            tenweld.compile(summing_model(rows, value)).save(folder / f"{rows}-{value}.twm")
            # As in a container's image, where all files have one time.
            os.utime(folder / f"{rows}-{value}.twm", (1, 1))
    return folder


def in_child(check, *arguments, status=0):
    command = [sys.executable, __file__, check.__name__, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stderr


def load_copy(files, path, rows):
    shutil.copy2(f"{files}/{rows}-1.twm", path)
    return tenweld.load(path, threads=2)


def write_one_weight(path):
    with open(path, "r+b") as file:
        file.seek(-8192, os.SEEK_END)
        file.write(b"\x55" * 4)


def harmful_changes(other):
    yield "overwritten", lambda path: shutil.copyfile(other, path)
    yield "overwritten", lambda path: shutil.copy2(other, path)
    yield "overwritten", write_one_weight
    yield "truncated", lambda path: os.truncate(path, 5000)
    yield "truncated", lambda path: os.truncate(path, 0)


def check_harmful_changes(files, path):
    for _, change in harmful_changes(f"{files}/{SMALL}-2.twm"):
        model = load_copy(files, path, SMALL)
        change(path)
        assert value_in(model, SMALL) == 1

    original = Path(f"{files}/{LARGE}-1.twm").read_bytes()
    for cause, change in harmful_changes(f"{files}/{LARGE}-2.twm"):
        model = load_copy(files, path, LARGE)
        assert value_in(model, LARGE) == 1
        change(path)
        message = f"model.twm was {cause} after the model was loaded"
        with pytest.raises(tenweld.ResourceError, match=message):
            value_in(model, LARGE)
        with pytest.raises(tenweld.ResourceError, match=message):
            model.save(f"{path}.saved")
        Path(path).write_bytes(original)
        assert value_in(model, LARGE) == 1
        model.save(f"{path}.saved")
        assert Path(f"{path}.saved").read_bytes() == original


def test_a_changed_file_gives_the_same_results_or_says_why_not(files, tmp_path):
    in_child(check_harmful_changes, files, tmp_path / "model.twm")


def test_a_large_file_stays_mapped_until_it_may_have_been_written_to(files, tmp_path):
    path = tmp_path / "model.twm"

    def resident_kilobytes():
        blocks = Path("/proc/self/smaps").read_text().split(str(path))[1:]
        return sum(int(block.partition("Rss:")[2].split()[0]) for block in blocks)

    def replace(path):
        os.replace(shutil.copy(files / f"{LARGE}-2.twm", tmp_path), path)

    for change in os.unlink, replace, os.utime, lambda path: path.rename(tmp_path / "old.twm"):
        model = load_copy(files, path, LARGE)
        change(path)
        assert value_in(model, LARGE) == 1
        assert (resident_kilobytes() >= 4 * LARGE) == (change in (os.unlink, replace))
        del model


def while_rewriting(path, versions, action, until):
    """Counts what `action` gives, or its errors, while the file is rewritten again and again."""
    outcomes = collections.Counter()
    for attempt in range(5000):
        Path(path).write_bytes(versions[0])
        writer = threading.Timer(attempt % 20 / 2000, Path(path).write_bytes, [versions[1]])
        try:
            outcomes[action(writer.start)] += 1
        except tenweld.Error as error:
            outcomes[str(error)] += 1
        writer.join()
        if attempt >= 20 and any(until in str(outcome) for outcome in outcomes):
            return outcomes
    raise AssertionError(f"no write came at the right moment: {outcomes}")


def check_truncation_during_runs(files, path):
    def run_until_it_fails(start_writer):
        model = tenweld.load(path, threads=2)
        start_writer()
        while value_in(model, LARGE) == 1:
            pass
        return "a wrong result"

    versions = Path(f"{files}/{LARGE}-1.twm").read_bytes(), b"short"
    outcomes = while_rewriting(path, versions, run_until_it_fails, until="was truncated")
    assert all("after the model was loaded" in outcome for outcome in outcomes), outcomes


def test_truncation_in_the_middle_of_a_run(files, tmp_path):
    in_child(check_truncation_during_runs, files, tmp_path / "model.twm")


def check_another_bus_error(files, path):
    model = load_copy(files, path, LARGE)
    other = np.memmap(f"{path}.other", "u1", "w+", shape=8192)
    os.truncate(f"{path}.other", 0)
    print(other[5000], model)


def test_a_bus_error_elsewhere_still_ends_the_process(files, tmp_path):
    in_child(check_another_bus_error, files, tmp_path / "model.twm", status=-signal.SIGBUS)


def check_rewriting_during_compilation(folder, changed):
    os.chdir(folder)
    versions = []
    for value in 2, 1:
        Path("weights.bin").unlink(missing_ok=True)
        external = {"save_as_external_data": changed == "weights.bin", "location": "weights.bin"}
        onnx.save(summing_model(LARGE, value), "model.onnx", **external)
        versions.insert(0, Path(changed).read_bytes())

    def compile_and_run(start_writer):
        start_writer()
        return value_in(tenweld.compile("model.onnx"), LARGE)

    until = f"{changed}: it changed while it was being read"
    outcomes = while_rewriting(changed, versions, compile_and_run, until)
    assert {each for each in outcomes if not isinstance(each, str)} <= {1, 2}, outcomes


@pytest.mark.parametrize("changed", ["model.onnx", "weights.bin"])
def test_a_source_that_is_rewritten_while_it_compiles(changed, tmp_path):
    in_child(check_rewriting_during_compilation, tmp_path, changed)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
