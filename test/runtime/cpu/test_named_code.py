"""With TENWELD_SYMBOLS, perf and gdb show kernels by name, and the results stay the same."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tenweld

GRAPH = """tw.graph(%x: f32[512, 2048], %w: f32[2048, 256]) {
  %product = tw.matmul %x, %w : f32[512, 2048], f32[2048, 256] -> f32[512, 256]
  tw.output ["y"] %product : f32[512, 256]
}"""


@pytest.fixture(scope="module", params=["model.mlir", "model.twm"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "model.mlir").write_text(GRAPH)
    subprocess.run(["tenweld", "compile", "model.mlir", "-o", "model.twm"], cwd=folder, check=True)
    return folder / request.param


def output_of(command, folder, symbols="my symbols"):
    environment = {**os.environ, "TENWELD_SYMBOLS": symbols, "DEBUGINFOD_URLS": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def open_model(path):
    return tenweld.load(path) if path.suffix == ".twm" else tenweld.compile(path)


def test_gdb_stops_in_a_kernel_by_its_name(model, tmp_path):
    steps = ["set breakpoint pending on", "break 'kernel.product'", "run", "info symbol $pc"]
    # The symbols of the command itself would take seconds to read.
    command = ["gdb", "-batch", "-nx", "-readnever", *(f"-ex={step}" for step in steps)]
    output = output_of([*command, "--args", "tenweld", "run", model, "--seed", "0"], tmp_path)
    assert re.search(r"^kernel.product.* in section \.text of .*/my symbols/kernels-", output, re.M)


def test_perf_names_the_kernel_and_the_function_that_it_calls(model, tmp_path):
    record = ["perf", "record", "--event=cpu-clock:u", "--freq=5000", "--no-buildid", "-operf.data"]
    if subprocess.run([*record, "true"], cwd=tmp_path, capture_output=True).returncode != 0:
        pytest.skip("the system does not let perf sample")
    reader = "load" if model.suffix == ".twm" else "compile"
    program = f"""import sys, numpy, tenweld
model = tenweld.{reader}(sys.argv[1])
inputs = dict(x=numpy.ones((512, 2048), "f"), w=numpy.ones((2048, 256), "f"))
for _ in range(20): model.run(inputs)"""
    output_of([*record, sys.executable, "-c", program, model], tmp_path)
    samples = output_of(["perf", "script", "-iperf.data", "--fields=ip,sym,dso"], tmp_path)
    names = set(re.findall(r"(\S+) \(.*/my symbols/kernels-", samples))
    assert {name.split(".")[0] for name in names} == {"kernel", "tile"}


def test_results_have_the_same_bits(model, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    inputs = {"x": random.random((512, 2048), "f"), "w": random.random((2048, 256), "f")}
    plain = open_model(model).run(inputs)["y"]
    monkeypatch.setenv("TENWELD_SYMBOLS", str(tmp_path))
    named = open_model(model)
    (library,) = tmp_path.iterdir()
    np.testing.assert_array_equal(named.run(inputs)["y"], plain)

    def mappings():
        with open("/proc/self/maps") as maps:
            return maps.read()

    assert str(library) in mappings()
    assert not re.search(r" rwxp .*\[stack\]", mappings())
    del named
    assert str(library) not in mappings()


def test_a_folder_may_be_named_like_a_variable_of_the_dynamic_linker(tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_SYMBOLS", str(tmp_path / "$LIB"))
    models = {}
    for op in ["neg", "abs"]:
        (tmp_path / "map.mlir").write_text(
            f'tw.graph(%x: f32[1]) {{ %y = tw.map {op} %x : f32[1]  tw.output ["y"] %y : f32[1] }}'
        )
        models[op] = tenweld.compile(tmp_path / "map.mlir")
    assert [each.run({"x": np.float32([2])})["y"][0] for each in models.values()] == [-2, 2]
    with open("/proc/self/maps") as maps:
        assert f"{tmp_path}/$LIB/kernels-" in maps.read()


def test_a_folder_that_cannot_be_written_is_named(model, tmp_path):
    output = output_of(["tenweld", "run", model, "--seed", "0"], tmp_path, f"{model}/below")
    assert f'cannot load kernels from "{model}/below", which TENWELD_SYMBOLS names: Not a' in output
