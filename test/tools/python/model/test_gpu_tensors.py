"""PyTorch's and CuPy's tensors and streams on a real GPU. Without those, nothing here runs."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenweld

pytestmark = pytest.mark.devices("cuda")

# Three launches. Small integers keep every sum exact.
CUBE = """
tw.graph(%x: f32[n, n]) {
  %0 = tw.matmul %x, %x : f32[n, n], f32[n, n] -> f32[n, n]
  %1 = tw.matmul %0, %x : f32[n, n], f32[n, n] -> f32[n, n]
  %2 = tw.reduce add %1 over [1] : f32[n, n] -> f32[n, 1]
  tw.output ["cube", "sums"] %1, %2 : f32[n, n], f32[n, 1]
}
"""
# About a quarter of a second of a GPU's clock.
LONG_SLEEP = 500_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def compile_text(tmp_path, device):
    def compile_text(text, name=device.name):
        (tmp_path / "model.mlir").write_text(text)
        return tenweld.compile(tmp_path / "model.mlir", device=name)

    return compile_text


def matrix(n, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, (n, n)).astype(np.float32)


def check_cube(torch, outputs, x):
    cube = x @ x @ x
    assert_array_equal(torch.from_dlpack(outputs["cube"]).cpu().numpy(), cube)
    assert_array_equal(torch.from_dlpack(outputs["sums"]).cpu().numpy(), cube.sum(1, keepdims=True))


def empty_outputs(torch, model, n):
    shapes = model.output_shapes({"x": (n, n)})
    return {name: torch.empty(shape, device="cuda") for name, shape in shapes.items()}


@pytest.mark.parametrize("name", ["cuda", "auto"])
def test_replays_use_fresh_buffers(name, torch, compile_text, device):
    model, stream = compile_text(CUBE, name), torch.cuda.Stream()
    xs = [matrix(33, seed) for seed in range(20)]
    inputs = [torch.from_numpy(x).cuda() for x in xs]
    outs = [empty_outputs(torch, model, 33) if call % 2 else None for call in range(len(xs))]
    runs = [model.enqueue({"x": x}, out, stream) for x, out in zip(inputs, outs, strict=True)]
    assert tenweld.last_run().device == device.name
    for x, run in zip(xs, runs, strict=True):
        check_cube(torch, run.wait(), x)


def test_a_run_waits_its_turn_and_the_host_does_not(torch, compile_text, device):
    model = compile_text(CUBE)
    producer, stream, consumer = (torch.cuda.Stream() for _ in range(3))
    source = torch.from_numpy(matrix(64)).cuda()
    x = torch.zeros_like(source)
    for _ in range(3):
        # Loading a kernel may wait for the GPU.
        torch.from_dlpack(model.enqueue({"x": x}, stream=stream).wait()["cube"]).clone()
    with torch.cuda.stream(consumer):
        copy = torch.empty_like(x)
    torch.cuda.synchronize()

    with torch.cuda.stream(producer):
        torch.cuda._sleep(LONG_SLEEP)
        x.copy_(source)
        run = model.enqueue({"x": x}, stream=stream)
    with torch.cuda.stream(consumer):
        copy.copy_(torch.from_dlpack(run.outputs["cube"]))
    assert not run.done()
    consumer.synchronize()
    assert run.done()
    assert_array_equal(copy.cpu().numpy(), np.linalg.matrix_power(matrix(64), 3))


# It lets the next launch start at once, and writes a millisecond later.
LATE_WRITER = """
extern "C" __global__ void write_late(float *x, float value) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (long long start = clock64(); clock64() - start < 2000000;) {}
  x[threadIdx.x] = value;
}
"""


@pytest.mark.parametrize("is_behind_copy", [False, True])
def test_a_single_kernel_waits_for_the_callers_work(is_behind_copy, compile_text):
    cupy = pytest.importorskip("cupy")
    model = compile_text(
        """tw.graph(%x: f32[64]) {
          %0 = tw.map neg %x : f32[64]
          tw.output ["y"] %0 : f32[64]
        }"""
    )
    write_late, stream = cupy.RawKernel(LATE_WRITER, "write_late"), cupy.cuda.Stream()
    with stream:
        written = cupy.zeros(64, np.float32)
        x = written.copy() if is_behind_copy else written
        results = [cupy.zeros(64, np.float32) for _ in range(8)]
        for value, y in enumerate(results):
            write_late((1,), (64,), (written, np.float32(value)))
            if is_behind_copy:
                x.data.copy_from_device_async(written.data, x.nbytes, stream)
            model.enqueue({"x": x}, {"y": y}, stream)
        assert_array_equal(cupy.stack(results).get().T, np.tile(-np.arange(8), (64, 1)))


def test_a_dropped_run_keeps_its_inputs_and_model(torch, compile_text, device):
    model, stream = compile_text(CUBE), torch.cuda.Stream()
    out, x = empty_outputs(torch, model, 64), torch.from_numpy(matrix(64)).cuda()
    model.enqueue({"x": x}, out, stream).wait()
    with torch.cuda.stream(stream):
        out["cube"].zero_()
        torch.cuda._sleep(LONG_SLEEP)
    model.enqueue({"x": x}, out, stream)
    assert not stream.query()
    del x
    spoilers = [torch.zeros((64, 64), device="cuda") for _ in range(8)]
    del model, spoilers
    gc.collect()
    check_cube(torch, out, matrix(64))


def test_threads_and_streams_share_a_model(torch, compile_text, device):
    model = compile_text(CUBE)

    def work(seed):
        stream, xs = torch.cuda.Stream(), [matrix(1 + (seed + 7 * n) % 40, n) for n in range(50)]
        runs = [model.enqueue({"x": torch.from_numpy(x).cuda()}, stream=stream) for x in xs]
        assert_array_equal(model.run({"x": xs[0]})["cube"], xs[0] @ xs[0] @ xs[0])
        for x, run in zip(xs, runs, strict=True):
            check_cube(torch, run.wait(), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize("offset", [4, 1])
def test_slices_at_any_alignment_spare_their_neighbours(offset, torch, compile_text, device):
    model = compile_text(CUBE)
    for n in [0, 1, 3, 7, 33]:
        blocks = torch.full((3, 2000), 7.0, device="cuda")
        x, cube, sums = (
            block[offset : offset + n * width].view(n, width)
            for block, width in zip(blocks, [n, n, 1], strict=True)
        )
        x.copy_(torch.from_numpy(matrix(n)))
        outputs = model.run({"x": x}, out={"cube": cube, "sums": sums})
        assert outputs["cube"] is cube
        check_cube(torch, outputs, matrix(n))
        for tensor in (x, cube, sums):
            tensor.fill_(7)
        assert (blocks == 7).all()


def test_faults_come_at_the_wait(torch, embedding, table, device):
    model, scale = device.compile(embedding), np.ones(8, np.float32)
    runs = [
        model.enqueue({"ids": torch.tensor([[index]], device="cuda"), "scale": scale})
        for index in [1, 1000, 2]
    ]
    with pytest.raises(tenweld.InputError, match=r'"embeddings/Gather".*index 1000'):
        runs[1].wait()
    for index, run in [(1, runs[0]), (2, runs[2])]:
        assert_array_equal(torch.from_dlpack(run.wait()["rows"]).cpu().numpy()[0, 0], table[index])


def test_values_that_decide_a_shape_may_be_anywhere(torch, reshape, device):
    model, x = device.compile(reshape), torch.arange(6.0, device="cuda")
    for place in "cpu", "cuda":
        y = model.run({"x": x, "shape": torch.tensor([2, 3], device=place)})["y"]
        assert torch.equal(torch.from_dlpack(y), x.view(2, 3))


def test_refusals(torch, compile_text, device):
    model, x = compile_text(CUBE), torch.ones((4, 4), device="cuda")
    with pytest.raises(tenweld.InputError, match='input "x" must be C-contiguous'):
        model.run({"x": x.T})
    with pytest.raises(tenweld.InputError, match=r"expected f32\[n, n\], but got bf16\[4, 4\]"):
        model.run({"x": x.bfloat16()})
    with pytest.raises(tenweld.InputError, match="cannot be exported through DLPack"):
        model.run({"x": x.clone().requires_grad_()})
    with pytest.raises(tenweld.UsageError, match="this one runs on the CPU"):
        compile_text(CUBE, "cpu").run({"x": x})
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(tenweld.UsageError, match="being captured"):
            model.enqueue({"x": x}, stream=torch.cuda.current_stream())


def test_cupy(compile_text, device):
    cupy = pytest.importorskip("cupy")
    model, x = compile_text(CUBE), matrix(20)
    managed = cupy.ndarray(x.shape, x.dtype, cupy.cuda.malloc_managed(x.nbytes))
    managed.set(x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for given in [cupy.asarray(x), managed]:
            cube = model.enqueue({"x": given}, stream=stream).outputs["cube"]
            assert_array_equal(cupy.from_dlpack(cube).get(), x @ x @ x)


@pytest.mark.parametrize("allocator", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_other_allocators_of_pytorch(allocator, torch, tmp_path, device):
    path = tmp_path / "model.mlir"
    path.write_text(
        'tw.graph(%x: f32[n]) { %y = tw.map add %x, %x : f32[n]  tw.output ["y"] %y : f32[n] }'
    )
    # The tensor spans several of the blocks that an allocator maps.
    script = f"""if True:
        import tenweld, torch
        x = torch.rand(30_000_000, device="cuda")
        y = tenweld.compile("{path}", "cuda").run({{"x": x}}, out={{"y": torch.empty_like(x)}})["y"]
        assert torch.equal(y, x + x)"""
    environment = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": allocator}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
