"""Architectures of vision, text, speech and recommendation, as PyTorch exports them.

Their weights are seeded, and exports/architecture.py builds them. Each maps `x` to `y`.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import Arrays
from bench.workloads.sources import TorchExport
from bench.workloads.workload import PLAIN, Place, Shape


@dataclasses.dataclass(frozen=True)
class Input:
    # Without the batch.
    shape: Shape
    # A batch that is usual on a GPU.
    gpu_batch: int = 32
    is_tokens: bool = False

    def make(self, batch: int) -> NDArray[Any]:
        rng, shape = np.random.default_rng(0), (batch, *self.shape)
        if self.is_tokens:
            return rng.integers(1, 30_000, shape)
        return rng.standard_normal(shape, np.float32)


PHOTO = Input((3, 224, 224))
ARCHITECTURES = {
    "efficientnet-b0": PHOTO,
    "mobilenet-v3-large": PHOTO,
    "convnext-tiny": PHOTO,
    "densenet121": PHOTO,
    "resnext50-32x4d": PHOTO,
    "swin-t": PHOTO,
    "vit-b-16": PHOTO,
    "deeplab-v3": Input((3, 512, 512), 8),
    "u-net": Input((3, 256, 256), 8),
    "t5-encoder": Input((512,), 16, is_tokens=True),
    "llama-prompt": Input((2048,), 2, is_tokens=True),
    "gpt-2": Input((512,), 8, is_tokens=True),
    "distilbert": Input((128,), is_tokens=True),
    "bilstm": Input((64,), 64, is_tokens=True),
    "whisper-encoder": Input((80, 3000), 8),
    "wav2vec2": Input((64_000,), 8),
    "dlrm": Input((26,), 4096, is_tokens=True),
}


@dataclasses.dataclass(frozen=True)
class HalfArchitecture:
    """In f16, at its batch for a GPU."""

    name: str

    def make_inputs(self) -> Arrays:
        given = ARCHITECTURES[self.name]
        x = given.make(given.gpu_batch)
        return {"x": x if given.is_tokens else x.astype(np.float16)}

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        export = TorchExport(f"{self.name}-f16", "architecture", [self.name, "--half"])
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
