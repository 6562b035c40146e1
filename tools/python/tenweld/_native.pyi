"""The C API, from Binding.cpp. Every array must be dense, row-major and in native byte order."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

_Arrays: TypeAlias = dict[str, NDArray[Any]]
# The name, the element type ("f32") and the shape.
_TensorInfo: TypeAlias = tuple[str, str | None, tuple[int | str | None, ...] | None]
# The kernel, its source nodes, seconds, flops and bytes.
_Launch: TypeAlias = tuple[str, tuple[str, ...], float, int, int]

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
    def compilations(self) -> int: ...
    def run(self, inputs: _Arrays, out: _Arrays, /) -> _Arrays: ...
    def profile(self, inputs: _Arrays, /) -> tuple[list[_Launch], int]: ...

def measure_ceilings(threads: int, /) -> tuple[float, float]: ...
def version() -> str: ...
