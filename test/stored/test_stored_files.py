"""The files that earlier releases wrote still load, and give the results that they gave then.

Each folder of Inputs holds what store.py wrote with one release.
"""

import io
import json
import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenweld
from commands import cli
from stored import store

INPUTS = Path(__file__).parent / "Inputs"


def each_file(*patterns):
    files = sorted(file for pattern in patterns for file in INPUTS.glob(f"*/{pattern}"))
    assert files, f"no stored file matches {patterns}"
    return pytest.mark.parametrize("file", files, ids=lambda file: str(file.relative_to(INPUTS)))


def tensors_file(file, role):
    return file.with_name(f"{file.name.partition('.')[0]}.{role}.npz")


def inputs_of(file):
    return dict(np.load(tensors_file(file, "inputs")))


def assert_right(file, outputs):
    """Another processor, or another schedule, may round differently."""
    expected = np.load(tensors_file(file, "outputs"))
    for actual, (name, right) in zip(outputs, expected.items(), strict=True):
        tolerance = {"float16": 3e-3, "float32": 1e-5}.get(right.dtype.name, 0)
        margin = tolerance * np.abs(right).max()
        np.testing.assert_allclose(actual, right, 0, margin, err_msg=name, strict=True)


def assert_runs(file, model):
    outputs = model.run(inputs_of(file))
    assert list(outputs) == np.load(tensors_file(file, "outputs")).files
    assert_right(file, outputs.values())


@pytest.fixture
def source(file, tmp_path):
    """`file`, as the release wrote it."""
    if file.suffix != ".xz":
        return file
    (tmp_path / file.stem).write_bytes(lzma.decompress(file.read_bytes()))
    return tmp_path / file.stem


@each_file("*.twm.xz")
def test_a_compiled_file_runs(file, source, device):
    assert_runs(file, tenweld.load(source, device=device.name))


@each_file("*.twm.xz")
def test_the_c_runtime_runs_a_compiled_file(file, source, runner):
    assert_right(file, runner.run(source, inputs_of(file).values()))


@each_file("attention.twm.xz")
def test_a_compiled_file_keeps_its_guards(source):
    with pytest.raises(tenweld.InputError, match="needs length <= 8, but length is 9"):
        tenweld.load(source, device="cpu").run({"ids": [0] * 9})


@each_file("*.twm.xz", "*.graph.mlir", "*.cpu.mlir")
def test_the_command_runs_a_file(file, source, tmp_path):
    inputs = tensors_file(file, "inputs")
    options = "--device=cpu", f"--input={inputs}", f"--output-dir={tmp_path}", "--json"
    outputs = json.loads(cli("run", source, *options))["outputs"]
    assert_right(file, [np.load(output["file"]) for output in outputs])


@each_file("*.graph.mlir", "*.cpu.mlir")
def test_text_runs_on_a_cpu(file):
    assert_runs(file, tenweld.compile(file))


@each_file("*.opencl.mlir", "*.sm_*.mlir")
def test_kernels_for_gpus_compile(file, tmp_path):
    cli("compile", file, *store.TARGETS[file.suffixes[0][1:]], "-o", tmp_path / "model.twm")


@pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")
@pytest.mark.opencl_sample(1)
@each_file("*.opencl.mlir")
def test_kernels_run_on_any_gpu(file, device):
    assert_runs(file, device.compile(file))


@pytest.mark.devices("cuda")
@each_file("*.sm_*.mlir")
def test_kernels_for_tensor_cores_run(file, device):
    arch = file.suffixes[0][1:]
    (gpu,) = (gpu for gpu in tenweld.info().gpus if gpu.device == device.name)
    if arch == "sm_90a" and not gpu.arch.startswith("sm_90"):
        pytest.skip("only Hopper runs sm_90a")
    assert_runs(file, tenweld.compile(file, device.name, arch=arch))


@pytest.fixture(autouse=True)
def store_is_the_script(monkeypatch):
    """The pickles name the functions of store.py, which was `__main__` when it wrote them."""
    for name in ("slope", "halvings"):
        monkeypatch.setattr(sys.modules["__main__"], name, getattr(store, name), raising=False)


@each_file("rows.pickle")
def test_a_pickled_model_runs(file):
    model = pickle.loads(file.read_bytes())
    assert (type(model), model.threads) == (tenweld.Model, 1)
    assert_runs(file, model)


@each_file("functions.pickle")
def test_pickled_functions_run(file):
    for function, x, options, result in pickle.loads(file.read_bytes()):
        assert isinstance(function, tenweld.Jitted)
        np.testing.assert_allclose(function(np.array(x), **options), result, rtol=1e-14)


@each_file("records.pickle")
def test_pickled_records_are_the_same(file):
    records, text = pickle.loads(file.read_bytes())
    assert repr(records) == text


@each_file("names.pickle")
def test_every_public_name_is_found(file):
    # In a new process, where the pickle itself has to import the package.
    program = """import pickle, sys
public = pickle.load(sys.stdin.buffer)
print(all(value is getattr(sys.modules["tenweld"], name) for name, value in public.items()))"""
    found = subprocess.check_output([sys.executable, "-c", program], input=file.read_bytes())
    assert found == b"True\n"


def names_in(data):
    """The classes and functions of the package that a pickle refers to."""
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return {name for name in names if name.startswith("tenweld.")}


@each_file("rows.pickle", "functions.pickle", "records.pickle")
def test_new_pickles_use_the_same_names(file):
    """Each further name would have to stay in place for ever too."""
    stored = file.read_bytes()
    assert names_in(pickle.dumps(pickle.loads(stored))) == names_in(stored) != set()
