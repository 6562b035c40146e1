"""An architecture as a row of a benchmark."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import Arrays
from bench.workloads.architectures import ARCHITECTURES
from bench.workloads.sources import TorchExport
from bench.workloads.workload import PLAIN, Place


@dataclasses.dataclass(frozen=True)
class Architecture:
    """In f32 at its batch for a CPU, or in f16 at its batch for a GPU."""

    name: str
    on_gpu: bool = False

    def make_inputs(self) -> Arrays:
        given = ARCHITECTURES[self.name]
        x = given.make(given.gpu_batch if self.on_gpu else given.cpu_batch)
        return {"x": x.astype(np.float16) if self.on_gpu and not given.is_tokens else x}

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        suffix, flags = ("f16", ["--half"]) if self.on_gpu else ("f32", [])
        export = TorchExport(f"{self.name}-{suffix}", "architecture", [self.name, *flags])
        return {PLAIN: export.file()}

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        from bench.workloads.exports.architecture import load

        # Channels-last weights are PyTorch's fastest on tensor cores.
        model = place(load(self.name))
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                layer.to(memory_format=torch.channels_last)
        return lambda x: model(x)

    def flops(self) -> int:
        return 0

    def constant_bytes(self) -> int:
        return 0
