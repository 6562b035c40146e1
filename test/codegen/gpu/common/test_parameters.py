"""A GPU's kernel takes only the parameters that it uses, and never more than the device allows."""

import functools
import re

import numpy as np
import pytest

import tenweld
from codegen.gpu.gpu_graphs import graph_text
from codegen.gpu.test_images import validate
from commands import cli

on_gpus = pytest.mark.devices("cuda", "opencl-c", "opencl-spirv")

# More than CUDA's 512 parameters, and so than SPIR-V's 255 and the 128 that OpenCL guarantees.
MANY = 540


def many_symbols(count):
    """Only `y` is computed, from the last input."""
    inputs = {f"x{k}": f"f32[n{k}]" for k in range(count)}
    last = count - 1
    return graph_text(inputs, [f"%y = tw.map neg %x{last} : f32[n{last}]"], {"y": f"f32[n{last}]"})


def long_iota(count):
    """One buffer, whose length needs every symbol."""
    kind = f"i64[{' + '.join(f'n{k}' for k in range(count))}]"
    inputs = {f"x{k}": f"f32[n{k}]" for k in range(count)}
    return graph_text(inputs, [f"%y = tw.iota d0 : {kind}"], {"y": kind})


def wide_function(count):
    """One op with `count` operands. Every third is a column, and the others are whole."""
    inputs = {f"x{k}": "u8[m, n]" if k % 3 else "u8[m, 1]" for k in range(count)}
    operands = ", ".join(f"%a{k} = %x{k}: {kind}" for k, kind in enumerate(inputs.values()))
    lines = [f"%y = tw.apply ({operands}) -> u8[m, n] {{", "%s0 = tw.map neg %a0 : u8"]
    lines += [f"%s{k} = tw.map sub %a{k}, %s{k - 1} : u8" for k in range(1, count)]
    return graph_text(inputs, [*lines, f"tw.yield %s{count - 1} : u8", "}"], {"y": "u8[m, n]"})


def count_for(device):
    """OpenCL's drivers compile slowly, so they get little more than they have room for."""
    return {"cuda": MANY, "opencl-spirv": 260}.get(device.label, 140)


def build(device, text, tmp_path):
    (tmp_path / "graph.mlir").write_text(text)
    return device.compile(tmp_path / "graph.mlir")


def image_of(text, language, tmp_path):
    source, image = tmp_path / "graph.mlir", tmp_path / f"image.{language}"
    source.write_text(text)
    cli("compile", source, "--emit", language, "-o", image)
    return image


def test_a_kernel_takes_only_what_it_uses(tmp_path):
    source = image_of(many_symbols(MANY), "opencl-c", tmp_path).read_text()
    (signature,) = re.findall(r"^void \w+\((.*)\) \{", source, re.MULTILINE)
    assert [part.split()[0] for part in signature.split(", ")] == ["const", "__global", "ulong"]


@pytest.mark.parametrize("language", ["ptx", "spirv"])
@pytest.mark.parametrize("make", [many_symbols, long_iota, wide_function])
def test_image_is_valid(make, language, tmp_path):
    assert "warning" not in validate(image_of(make(MANY), language, tmp_path))


@on_gpus
def test_any_number_of_symbols(device, tmp_path):
    count = count_for(device)
    model = build(device, long_iota(count), tmp_path)
    # On CUDA, a shape's second run makes a graph, and its third replays that.
    for period in [7, 3, 3, 3]:
        inputs = {f"x{k}": np.zeros(k % period, np.float32) for k in range(count)}
        length = sum(map(len, inputs.values()))
        np.testing.assert_array_equal(model.run(inputs)["y"], np.arange(length))


@on_gpus
def test_any_number_of_inputs(device, tmp_path):
    count = count_for(device)
    build(device, wide_function(count), tmp_path).save(tmp_path / "model.twm")
    model, random = tenweld.load(tmp_path / "model.twm"), np.random.default_rng(0)
    for m, n in [(3, 901), (0, 5), (7, 5), (7, 5), (7, 5)]:
        arrays = [random.integers(0, 256, (m, n if k % 3 else 1), "B") for k in range(count)]
        expected = functools.reduce(lambda total, x: x - total, arrays[1:], -arrays[0])
        outputs = model.run({f"x{k}": array for k, array in enumerate(arrays)})
        np.testing.assert_array_equal(outputs["y"], expected)
