"""Architectures of vision, text, speech and recommendation, as PyTorch exports them.

Their weights are seeded, and exports/architecture.py builds them. Each maps `x` to `y`.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.workload import Shape


@dataclasses.dataclass(frozen=True)
class Input:
    # Without the batch.
    shape: Shape
    # A batch that is usual on each kind of device, or 0 if it is not timed there.
    gpu_batch: int = 32
    is_tokens: bool = False
    cpu_batch: int = 1

    def make(self, batch: int) -> NDArray[Any]:
        rng, shape = np.random.default_rng(0), (batch, *self.shape)
        if self.is_tokens:
            return rng.integers(1, 30_000, shape)
        return rng.standard_normal(shape, np.float32)


PHOTO = Input((3, 224, 224))
# Timed only by the suite `drawn`, so that no schedule is made to suit them.
UNTUNED = {
    "mnasnet1-0": PHOTO,
    "inception-v3": Input((3, 299, 299)),
    "efficientnet-v2-s": PHOTO,
    "albert": Input((96,), is_tokens=True),
    "gru": Input((80,), is_tokens=True, cpu_batch=4),
}
TUNED = {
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
    "llama-prompt": Input((2048,), 2, is_tokens=True, cpu_batch=0),
    "gpt-2": Input((512,), 8, is_tokens=True),
    "distilbert": Input((128,), is_tokens=True),
    "bilstm": Input((64,), 64, is_tokens=True),
    "whisper-encoder": Input((80, 3000), 8),
    "wav2vec2": Input((64_000,), 8),
    "dlrm": Input((26,), 4096, is_tokens=True, cpu_batch=256),
    **dict.fromkeys(
        ["shufflenet-v2-x1-0", "squeezenet1-1", "regnet-y-800mf", "resnet18"], Input(PHOTO.shape, 0)
    ),
}
ARCHITECTURES = TUNED | UNTUNED
