"""I/O binding and `OrtValue`. What does not name a device runs in ONNX Runtime too."""

import gc
import weakref

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from session_models import AFFINE, X, Y, Z, assert_same, to_bytes

import tenweld
import tenweld.onnxruntime as ort
from tenweld import _native
from tenweld._session.memory import GpuTensor, copying_graph

each_api = pytest.mark.parametrize("api", [ort, onnxruntime], ids=["tenweld", "onnxruntime"])


@each_api
def test_outputs_come_in_the_order_of_binding(api):
    session = api.InferenceSession(AFFINE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("z")
    binding.bind_output("y", "cpu")
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(binding.copy_outputs_to_cpu(), [Z, Y])
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same([each.numpy() for each in binding.get_outputs()], [Y[:1]])


@each_api
@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_memory_at_an_address_is_used_in_each_run(api, element_type):
    session, x, y = api.InferenceSession(AFFINE), np.zeros_like(X), np.zeros_like(Y)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    x[...] = X
    session.run_with_iobinding(binding)
    assert_same(y, Y)
    assert not np.shares_memory(binding.copy_outputs_to_cpu()[0], y)


@each_api
def test_values_of_either_package_are_bound(api):
    session = tenweld.InferenceSession(AFFINE)
    x = api.OrtValue.ortvalue_from_numpy(np.zeros_like(X))
    y = api.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(X)
    session.run_with_iobinding(binding)
    assert_same(y.numpy(), Y)
    assert_same(session.run(["z"], {"x": x}), [Z])
    assert_same(session.run_with_ort_values(["z"], {"x": x})[0].numpy(), Z)


def test_a_state_is_updated_in_place():
    session = ort.InferenceSession(
        to_bytes("g (float[2, 2] x) => (float[2, 2] y) { t = Transpose(x) y = Add(t, t) }")
    )
    state = ort.OrtValue.ortvalue_from_numpy(np.float32([[1, 2], [3, 4]]))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [[8, 24], [16, 32]]


@pytest.mark.parametrize("array", [X, X.astype(np.float16), X > 0, np.array(7), np.int8([])])
def test_a_value_describes_itself_alike(array):
    ours, theirs = (api.OrtValue.ortvalue_from_numpy(array) for api in (ort, onnxruntime))
    getters = "shape data_type element_type device_name tensor_size_in_bytes numpy has_value"
    for name in [*getters.split(), "is_tensor", "is_sparse_tensor", "is_tensor_sequence"]:
        assert_same(getattr(ours, name)(), getattr(theirs, name)())
    assert ours.data_ptr() == array.ctypes.data
    assert_same(np.from_dlpack(ort.OrtValue.from_dlpack(ours)), array)


def test_bits_are_taken_as_bfloat16():
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    widen = to_bytes("g (bfloat16[2, 3] x) => (float[2, 3] y) { y = Cast<to = 1>(x) }")
    assert_same(ort.InferenceSession(widen).run(None, {"x": value}), [X])


def test_a_failed_run_leaves_no_stale_output():
    session = ort.InferenceSession(AFFINE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    binding.clear_binding_inputs()
    with pytest.raises(tenweld.InputError, match='"x"'):
        session.run_with_iobinding(binding)
    with pytest.raises(tenweld.UsageError, match='"y" has no value'):
        binding.get_outputs()


def bind_short_output(session, binding):
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(X[:1].copy()))
    session.run_with_iobinding(binding)


MISTAKES = {
    'unknown input "q"': lambda _, binding: binding.bind_cpu_input("q", X),
    'no output "q"': lambda _, binding: binding.bind_output("q"),
    "the model is on cpu": lambda _, binding: binding.bind_output("y", "cuda"),
    "device_type must be": lambda _, binding: binding.bind_output("y", "dml"),
    "buffer_ptr must be": lambda _, binding: binding.bind_input("x", "cpu", 0, 1, [2, 3], 0),
    "an element type is": lambda _, binding: binding.bind_output("y", buffer_ptr=64),
    "must be an OrtValue": lambda _, binding: binding.bind_ortvalue_input("x", X),
    "no output is bound": lambda session, binding: session.run_with_iobinding(binding),
    "this session's": lambda _, binding: ort.InferenceSession(AFFINE).run_with_iobinding(binding),
    '"y"': bind_short_output,
    "cannot be updated": lambda *_: ort.OrtValue.ortvalue_from_numpy(X).update_inplace(X[0]),
    "C-contiguous": lambda *_: ort.OrtValue.from_dlpack(X.T),
    "is not supported": lambda *_: ort.OrtValue.ortvalue_from_numpy(np.array(["text"])),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused(message):
    session = ort.InferenceSession(AFFINE)
    with pytest.raises((tenweld.UsageError, tenweld.InputError), match=message):
        MISTAKES[message](session, session.io_binding())


@pytest.mark.parametrize(("dtype", "name"), [(np.int64, "i64"), (ml_dtypes.bfloat16, "bf16")])
def test_gpu_memory_is_exported_without_being_read(dtype, name):
    owner = np.zeros(1)
    alive = weakref.ref(owner)
    capsule = GpuTensor(4096, np.dtype(dtype), (2, 3), 1, owner).__dlpack__(stream=1)
    assert _native.peek_capsule(capsule) == (4096, 2, False)
    borrowed = _native.Borrowed(capsule)
    assert (borrowed.dtype, borrowed.shape, borrowed.strides) == (name, [2, 3], [3, 1])
    assert borrowed.dense([6], True, 0).__dlpack_device__() == (2, 1)
    del owner, capsule
    assert alive() is not None
    del borrowed
    gc.collect()
    assert alive() is None


def test_the_model_that_copies_gives_its_input(device):
    source = np.arange(200, dtype=np.uint8)
    outputs = tenweld.compile(copying_graph(), device.name).run({"source": source})
    assert_same(outputs["target"], source)


@pytest.mark.devices("cuda")
def test_binding_on_a_gpu(device):
    session = ort.InferenceSession(AFFINE, providers=["CUDAExecutionProvider"])
    x = ort.OrtValue.ortvalue_from_numpy(np.zeros_like(X), "cuda", 0)
    y = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cuda", 0)
    x.update_inplace(X)
    assert_same(session.run(None, {"x": x}), [Y, Z])
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_ortvalue_output("y", y)
    for place in ("cuda", "cpu"):
        binding.bind_output("z", place)
        session.run_with_iobinding(binding)
        assert [each.device_name() for each in binding.get_outputs()] == ["cuda", place]
        assert_same(binding.copy_outputs_to_cpu(), [Y, Z])
    assert_same(ort.OrtValue.from_dlpack(y).numpy(), Y)
    empty = ort.OrtValue.ortvalue_from_numpy(X[:0], "cuda")
    assert_same(session.run(None, {"x": empty}), [Y[:0], Z[:0]])
