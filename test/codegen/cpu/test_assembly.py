"""The intended instructions are emitted, whatever machine the tests run on."""

import re

import pytest

from codegen.test_kernels import attention, layer_norm
from commands import emit

MATMUL = """tw.graph(%a: f32[m, 512], %b: f32[512, 512]) {
  %0 = tw.matmul %a, %b : f32[m, 512], f32[512, 512] -> f32[m, 512]
  %1 = tw.map erf %0 : f32[m, 512]
  tw.output ["y"] %1 : f32[m, 512]
}"""

pytestmark = pytest.mark.runs("{arch} assembly, which is read and not run")


@pytest.fixture
def assemble(tmp_path):
    def assembly_of(text, arch):
        (tmp_path / "graph.mlir").write_text(text)
        return emit(tmp_path / "graph.mlir", "asm", f"--arch={arch}")

    return assembly_of


def inner_loops(assembly):
    """The text of each loop that is one basic block, the most multiply-adds first."""
    blocks = re.findall(
        r"^(\.LBB\w+):((?:(?!^\.LBB).)*?\tj\w+\t\1\n)", assembly, re.MULTILINE | re.DOTALL
    )
    return sorted((body for _, body in blocks), key=lambda body: -body.count("vfmadd"))


@pytest.mark.parametrize(
    ("arch", "register", "sums"), [("x86-64-v4", "zmm", 24), ("x86-64-v3", "ymm", 12)]
)
def test_product_loop_is_multiply_adds_without_spills(assemble, arch, register, sums):
    assembly = assemble(MATMUL, arch)
    loops = inner_loops(assembly[assembly.index("\ntile.") :])
    assert len(loops) >= 6  # One for each number of rows.
    steps = 4
    assert len(re.findall(rf"vfmadd\d+ps\t.*%{register}", loops[0])) == steps * sums
    assert not re.search(r"vmov\w+\t%[xyz]mm", loops[0])
    for loop in loops:
        assert not re.search(r"Spill|%[xyz]mm.*Reload", loop)
        # A tile of few rows waits for memory, and spends its address registers on prefetches.
        if loop.count("vfmadd") > steps * sums / 2:
            # The prefetch's step may be added straight from the arguments.
            assert re.findall(r"(\w+)\t.*%rsp", loop) in ([], ["addq"])


@pytest.mark.parametrize(
    ("arch", "register", "sums"), [("x86-64-v4", "zmm", 16), ("x86-64-v3", "ymm", 12)]
)
def test_attention_products_do_not_spill(assemble, arch, register, sums):
    for loop in inner_loops(assemble(attention("k", 64, 64), arch))[:2]:
        assert len(re.findall(rf"vfmadd\d+ps\t.*%{register}", loop)) == 4 * sums
        assert not re.search(r"Spill|Reload|%rsp", loop)


@pytest.mark.parametrize(
    ("arch", "register", "vectors"), [("x86-64-v4", "zmm", 4), ("x86-64-v3", "ymm", 8)]
)
def test_short_layer_norm_loads_each_element_once(assemble, arch, register, vectors):
    [loop] = inner_loops(assemble(layer_norm(64), arch))
    accesses = [
        line for line in loop.splitlines() if re.search(r"\(%r(?!ip)", line) and "mm" in line
    ]
    stores = [line for line in accesses if re.match(r"\tvmov\w+\t%", line)]
    loads = [line for line in accesses if line not in stores]
    assert all(f"%{register}" in line for line in accesses)
    assert len(loads) == 2 * vectors  # The input and the residual.
    assert len({re.search(r"-?\d*\(.*?\)", line)[0] for line in loads}) == len(loads)
    assert len(stores) == 2 * vectors  # The result and the sum.
    assert "%rsp" not in loop
