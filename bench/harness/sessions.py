"""An engine with one file, which it loads once for all the inputs that it is given."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bench import Arrays, Call
from bench.harness.contest import Entrant, to_arrays
from bench.harness.engines import onnxruntime_session, openvino_request
from bench.workloads.workload import aligned


@dataclasses.dataclass(frozen=True)
class Session:
    """It is pickled, and opened in the engine's own process. Tenweld's file is a compiled one."""

    engine: str
    file: Path
    threads: int
    # For ONNX Runtime: avoid the products of bytes that can saturate, which it uses without VNNI.
    is_exact: bool = False
    # For OpenVINO.
    precision: str = "f32"

    def load(self, inputs: Arrays) -> Call:
        """Leaves out the inputs that the file does not have."""
        names, run = open_session(self)
        return functools.partial(run, {name: aligned(inputs[name]) for name in names})

    def entrant(self, inputs: Arrays) -> Entrant:
        return Entrant(self.engine, functools.partial(self.load, inputs))

    def first_outputs(self, samples: list[Arrays]) -> list[NDArray[Any]]:
        return [to_arrays(self.load(inputs)())[0].copy() for inputs in samples]


@functools.lru_cache(maxsize=1)
def open_session(session: Session) -> tuple[list[str], Callable[[Arrays], Any]]:
    """The names of the inputs, and the function that takes them."""
    if session.engine == "tenweld":
        import tenweld

        model = tenweld.load(session.file, threads=session.threads)
        return [each.name for each in model.inputs], model.run
    if session.engine == "openvino":
        request = openvino_request(session.file, session.threads, session.precision)
        run = functools.partial(request.infer, share_inputs=True, share_outputs=True)
        return [each.any_name for each in request.model_inputs], run
    entries = {"session.x64quantprecision": "1"} if session.is_exact else {}
    peer = onnxruntime_session(session.file, session.threads, entries)
    outputs = [each.name for each in peer.get_outputs()]
    return [each.name for each in peer.get_inputs()], functools.partial(peer.run, outputs)
