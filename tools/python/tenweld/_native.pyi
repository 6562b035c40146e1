"""The C API, from Binding.cpp."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

# In a dict, each a dense, row-major NumPy array in native byte order, or a DLPack capsule. For
# `output_shapes`, also a dtype and a shape.
_Tensors: TypeAlias = Mapping[str, object]
# The name, the element type ("f32") and the shape.
_TensorInfo: TypeAlias = tuple[str, str | None, tuple[int | str | None, ...] | None]
# The kernel, its source nodes, seconds, flops and bytes.
_Launch: TypeAlias = tuple[str, tuple[str, ...], float, int, int]
# The fields of the classes in _machine.py.
_Cpu: TypeAlias = tuple[str, tuple[str, ...], int, int, int, int]
_Gpu: TypeAlias = tuple[str, str, str, str, str | None, str | None, int, int, int, int, int, bool]
_MissingApi: TypeAlias = tuple[str, str, str]

class Pending:
    # An output that is not in `out` is an object with `__dlpack__`, its type ("f32") and shape.
    def results(self) -> dict[str, Any]: ...
    # These three must not follow `wait`. Unlike `wait`, the first can be interrupted.
    def watch_until_done(self) -> None: ...
    def is_done(self) -> bool: ...
    def precede(self, stream: int, /) -> None: ...
    def wait(self) -> None: ...

class State:
    def reset(self) -> None: ...
    def copy(self) -> State: ...
    def truncate(self, length: int, /) -> None: ...
    def set(self, name: str, value: object, /) -> None: ...
    def get(self, name: str, /) -> Any: ...

class Model:
    def inputs(self) -> list[_TensorInfo]: ...
    def optional_inputs(self) -> list[_TensorInfo]: ...
    def outputs(self) -> list[_TensorInfo]: ...
    def threads(self) -> int: ...
    def device(self) -> str: ...
    def compilations(self) -> int: ...
    def save(self, path: bytes, /) -> None: ...
    def output_shapes(self, inputs: _Tensors, /) -> dict[str, tuple[int, ...]]: ...
    def set_seed(self, seed: int, /) -> None: ...
    # From now on it runs on the OpenMP threads of the loaded library, if that has any.
    def share_threads_with(self, library: bytes, /) -> None: ...
    # `is_cancelled` is None, or a function that a long run calls now and then.
    def run(
        self, inputs: _Tensors, out: _Tensors, is_cancelled: object, state: State | None = None, /
    ) -> dict[str, Any]: ...
    # None, with nothing run, unless both are dicts of arrays that need no conversion.
    def run_if_plain(
        self, inputs: object, out: object, state: State | None = None, /
    ) -> dict[str, Any] | None: ...
    def profile(
        self, inputs: _Tensors, state: State | None = None, /
    ) -> tuple[list[_Launch], int]: ...
    def make_state(self, pairs: Mapping[str, str | None], /) -> State: ...
    # None unless all tensors lie on a GPU as the model takes them, and are ready in `stream`.
    def enqueue_if_plain(self, inputs: object, out: object, stream: int, /) -> Pending | None: ...
    def enqueue(
        self, inputs: _Tensors, out: _Tensors, stream: int, is_cancelled: object, /
    ) -> Pending: ...

class Generation:
    # A token for each prompt, or -1.
    def next(self, is_cancelled: object, /) -> list[int]: ...

class Generator:
    def start(
        self,
        prompts: list[list[int]],
        max_new_tokens: int,
        stop_tokens: list[int] | None,
        temperature: float,
        top_k: int,
        top_p: float,
        seed: int,
        encoder_inputs: _Tensors,
        /,
    ) -> Generation: ...

def compile_generator(path: bytes, device: str, precision: str, threads: int, /) -> Generator: ...

class Borrowed:
    # It raises BufferError for a capsule that it cannot take. Strides count elements.
    def __init__(self, capsule: object, /) -> None: ...
    dtype: str
    shape: list[int]
    strides: list[int]
    # The run of memory that the elements lie in, and where in it the first one is.
    address: int
    length: int
    first: int
    is_writable: bool
    def dense(self, shape: list[int], is_on_gpu: bool, before: int, /) -> Any: ...

# The address, DLPack's kind of device, and whether it is marked as a copy. It leaves the capsule
# unused, and raises BufferError for anything else.
def peek_capsule(capsule: object, /) -> tuple[int, int, bool]: ...

# As NumPy's, which is written in Python and slow.
def byte_bounds(array: object, /) -> tuple[int, int]: ...

# It must not outlive its graph.
class Value:
    def info(self) -> tuple[Any, str, tuple[int | str, ...]]: ...

class Graph:
    def print(self) -> str: ...
    def inputs(self) -> list[Value]: ...
    def outputs(self) -> list[Value]: ...
    def combine_dims(self, function: str, lhs: int | str, rhs: int | str, /) -> int | str: ...
    def set_label(self, label: bytes, /) -> None: ...
    def add_output(self, name: str, value: Value, /) -> None: ...

class Slide:
    def __init__(self, stride: int, dilation: int, before: int, after: int, /) -> None: ...

def create_graph() -> Graph: ...
def read_file(path: bytes, /) -> Graph: ...
def read_onnx(data: bytes, /) -> Graph: ...
def read_text(text: bytes, /) -> Graph: ...
def dtype_number(dtype: object, /) -> int: ...

# The operations of tenweld/graph.h, with a list for each array and its count.
_Op: TypeAlias = Callable[..., Value]
input: _Op
constant: _Op
integer: _Op
real: _Op
as_number: _Op
arange: _Op
map: _Op
cast: _Op
reduce: _Op
scan: _Op
argsort: _Op
matmul: _Op
einsum: _Op
reshape: _Op
transpose: _Op
broadcast_to: _Op
concatenate: _Op
pad: _Op
slice: _Op
take: _Op
take_along_axis: _Op
put_along_axis: _Op
softmax: _Op
log_softmax: _Op
layer_norm: _Op
rms_norm: _Op
group_norm: _Op
batch_norm: _Op
attention: _Op
conv: _Op
conv_transpose: _Op
max_pool: _Op
avg_pool: _Op
variable: _Op
stop_gradient: _Op
element: _Op
require: _Op
elementwise: _Op
gradients: Callable[..., list[Value]]
branch: Callable[..., list[Value]]
loop: Callable[..., list[Value]]

class Module:
    def inputs(self) -> list[str]: ...
    def outputs(self) -> list[str]: ...
    def weights(self) -> list[tuple[str, Any]]: ...
    def call(self, names: list[str], values: list[Value], /) -> list[Value]: ...

def read_module(source: bytes, is_path: bool, /) -> Module: ...
def run_opencl(
    source: str,
    arrays: list[Any],
    device: str,
    kernel: str | None,
    build_options: str,
    work_items: int,
    group_size: int,
    /,
) -> None: ...
def compile(
    source: bytes | Graph,
    is_path: bool,
    device: str,
    arch: str,
    precision: str,
    threads: int,
    dims: dict[str, int],
    bind: _Tensors,
    outputs: list[str],
    ahead_of_time: bool,
    /,
) -> Model: ...
def load(source: bytes, is_path: bool, device: str, threads: int, /) -> Model: ...
def last_run() -> tuple[str | None, str | None]: ...
def describe_machine() -> tuple[_Cpu, list[_Gpu], list[_MissingApi]]: ...
def measure_ceilings(threads: int, /) -> tuple[float, float]: ...
def version() -> str: ...
