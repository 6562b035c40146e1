"""Tensors that the package knows only through DLPack, as inputs and as `out`."""

import contextlib
import ctypes
import mmap
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenweld
import tenweld.backend
from tenweld._jit import strided

X = np.arange(12, dtype=np.float32).reshape(3, 4)
negate = tenweld.jit(lambda x: -x)


@pytest.fixture(scope="module")
def model():
    return tenweld.compile(negate.trace(X))


class Bare:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Tensor(Bare):
    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [Bare, Tensor])
@pytest.mark.parametrize("x", [X, X[::-1], np.asfortranarray(X), X.astype("f8"), X.astype("i2")])
def test_an_input_needs_nothing_else(wrap, x, model):
    assert_array_equal(model.run({"x": wrap(x)})["result"], -x)
    assert_array_equal(negate(wrap(x)), -x)
    assert model.output_shapes({"x": wrap(x)}) == {"result": (3, 4)}
    assert model.profile({"x": wrap(x)}).launches


def test_a_bound_input_and_a_nodes_input_need_nothing_else():
    import onnx

    bound = tenweld.compile(negate.trace(X), bind={"x": Tensor(X)})
    assert_array_equal(bound.run({})["result"], -X)
    node = onnx.helper.make_node("Neg", ["x"], ["y"])
    assert_array_equal(tenweld.backend.run_node(node, [Tensor(X)])[0], -X)


class CopiesUnlessTold(Tensor):
    def __dlpack__(self, copy=None, **options):
        return self.array.__dlpack__(copy=copy is not False, **options)


class MustCopy(Tensor):
    def __dlpack__(self, copy=None, **options):
        if copy is False:
            raise BufferError("it has to copy")
        return self.array.__dlpack__(copy=True, **options)


class MarksItsCopy(Tensor):
    """It makes one copy, so only the flag gives it away."""

    FLAGS_OFFSET, IS_COPIED = 24, 2

    def __init__(self, array):
        super().__init__(array.copy())

    def __dlpack__(self, max_version=None):
        capsule = self.array.__dlpack__(max_version=max_version)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        get = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        flags = get(capsule, b"dltensor_versioned") + self.FLAGS_OFFSET
        ctypes.c_uint64.from_address(flags).value = self.IS_COPIED
        return capsule


class CopiesSilently(Tensor):
    def __dlpack__(self, **options):
        return self.array.copy().__dlpack__(**options)


class OldAndCopies(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.copy().__dlpack__()


@pytest.fixture(params=["model", "jit"])
def run_into(request, model):
    if request.param == "jit":
        return lambda out: negate(X, out=out)
    return lambda out: model.run({"x": X}, {"result": out})


def test_out_is_asked_not_to_copy(run_into):
    out = CopiesUnlessTold(np.zeros_like(X))
    run_into(out)
    assert_array_equal(out.array, -X)


@pytest.mark.parametrize("wrap", [MustCopy, MarksItsCopy, CopiesSilently, OldAndCopies])
def test_a_copy_serves_as_an_input_but_not_as_out(wrap, run_into):
    with pytest.raises(tenweld.UsageError, match=r"DLPack.* copy"):
        run_into(wrap(np.zeros_like(X)))
    assert_array_equal(negate(wrap(X)), -X)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_tensor_is_exported_with_its_own_gpu_current(library, model, monkeypatch):
    current, seen = [0], []

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        try:
            yield
        finally:
            current.pop()

    class OnSecondGpu:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, **options):
            seen.append(current[-1])
            raise BufferError("there is no such GPU")

    cuda = SimpleNamespace(current_device=lambda: current[-1], device=device, Device=device)
    stand_in = SimpleNamespace(Tensor=OnSecondGpu, ndarray=OnSecondGpu, cuda=cuda)
    monkeypatch.setitem(sys.modules, library, stand_in)
    for call in (
        lambda: model.run({"x": OnSecondGpu()}),
        lambda: model.run({"x": X}, {"result": OnSecondGpu()}),
        lambda: negate(OnSecondGpu()),
    ):
        with pytest.raises(tenweld.Error, match="no such GPU"):
            call()
    assert (seen, current) == ([1, 1, 1], [0])


@pytest.mark.devices("cuda")
def test_pytorch_on_a_gpu_that_is_not_current(device):
    torch = pytest.importorskip("torch")
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = torch.from_numpy(X).to("cuda:1")
    assert_array_equal(negate(x, out=torch.empty_like(x)).cpu().numpy(), -X)
    assert torch.cuda.current_device() == 0


class AsIfOnGpu:
    """A view of `memory` as `strided` sees a GPU's tensor. The CPU also writes in place."""

    device, is_dense = "cpu", False

    def __init__(self, memory, view):
        self.dtype, self.shape, size = view.dtype, view.shape, view.itemsize
        self.strides = tuple(stride // size for stride in view.strides)
        self.bounds = low, high = np.lib.array_utils.byte_bounds(view)
        self.first, self.length = (view.ctypes.data - low) // size, (high - low) // size
        self.whole, self.start = memory, (low - memory.ctypes.data) // size

    def memory(self, shape, before=0):
        return self.whole[self.start - before :][: shape[0]]


STRIDED = {
    "column": lambda a: a[:, 1],
    "columns": lambda a: a[:, 3:20],
    "steps": lambda a: a[1::2, 1::3],
    "transposed": lambda a: a[:33, 5:38].T,
    "reversed": lambda a: a[::-1, 37:2:-1],
    "three axes": lambda a: a.reshape(4, 10, 40)[::-2, None, 1:, ::2].transpose(3, 1, 0, 2),
    "dense": lambda a: a.ravel()[1:18],
    "scalar": lambda a: a[2, 3, ...],
}


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.bool_])
@pytest.mark.parametrize("view", STRIDED.values(), ids=STRIDED)
def test_the_kernel_for_a_strided_buffer_puts_each_element_in_its_place(view, dtype):
    memory = np.random.default_rng(0).integers(0, 2, (40, 40)).astype(dtype)
    expected = memory.copy()
    dense = np.random.default_rng(1).integers(0, 4, view(memory).shape).astype(dtype)
    view(expected)[...] = dense
    strided.write(AsIfOnGpu(memory.ravel(), view(memory)), dense)
    assert memory.tobytes() == expected.tobytes()


def test_the_kernel_for_a_strided_buffer_writes_nothing_between_its_elements():
    """The page between two rows is read-only, so a child that writes to it is killed."""
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.float32)
    rows = memory.reshape(3, -1)
    if not (child := os.fork()):
        try:
            gap = ctypes.c_void_p(rows[1].ctypes.data)
            assert ctypes.CDLL(None).mprotect(gap, mmap.PAGESIZE, mmap.PROT_READ) == 0
            strided.write(AsIfOnGpu(memory, rows[::2]), np.ones_like(rows[::2]))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert rows.mean(1).tolist() == [1, 0, 1]


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
def test_threads_fill_the_columns_of_one_buffer_on_a_gpu(dtype, device):
    torch = pytest.importorskip("torch")
    memory = torch.zeros((100_001, 7), dtype=getattr(torch, dtype), device="cuda")
    increment = tenweld.jit(lambda x: x + 1)

    def count(columns):
        for _ in range(100):
            increment(memory[:, columns], out=memory[:, columns])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, [0, slice(1, 4), slice(5, 7)]))
    assert memory.float().unique(dim=0).tolist() == [[100, 100, 100, 100, 0, 100, 100]]
