"""The C API, from Binding.cpp. Every array must be dense, row-major and in native byte order."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

_Arrays: TypeAlias = dict[str, NDArray[Any]]
# The name, the element type ("f32") and the shape.
_TensorInfo: TypeAlias = tuple[str, str | None, tuple[int | str | None, ...] | None]
# The kernel, its source nodes, seconds, flops and bytes.
_Launch: TypeAlias = tuple[str, tuple[str, ...], float, int, int]
# The fields of the classes in _machine.py.
_Cpu: TypeAlias = tuple[str, tuple[str, ...], int, int, int, int]
_Gpu: TypeAlias = tuple[str, str, str, str, str | None, str | None, int, int, int, int, int, bool]
_MissingApi: TypeAlias = tuple[str, str, str]

class Model:
    def __init__(
        self,
        source: bytes,
        is_path: bool,
        device: str,
        arch: str,
        threads: int,
        dims: dict[str, int],
        bind: _Arrays,
        /,
    ) -> None: ...
    def inputs(self) -> list[_TensorInfo]: ...
    def outputs(self) -> list[_TensorInfo]: ...
    def threads(self) -> int: ...
    def device(self) -> str: ...
    def compilations(self) -> int: ...
    def run(self, inputs: _Arrays, out: _Arrays, /) -> _Arrays: ...
    def profile(self, inputs: _Arrays, /) -> tuple[list[_Launch], int]: ...

def last_run() -> tuple[str | None, str | None]: ...
def describe_machine() -> tuple[_Cpu, list[_Gpu], list[_MissingApi]]: ...
def measure_ceilings(threads: int, /) -> tuple[float, float]: ...
def version() -> str: ...
