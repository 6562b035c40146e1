"""PyTorch's modules, as eager PyTorch, Inductor and Tenweld's back end run them."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import Call
from bench.workloads.architectures import ARCHITECTURES

# fmt: off
MODELS = (
    "resnet18", "mobilenet-v3-large", "efficientnet-b0", "convnext-tiny", "vit-b-16",
    "distilbert", "gpt-2", "t5-encoder", "whisper-encoder", "wav2vec2",
)
# fmt: on
# The batch, the length and the width of a training step.
STEPS = {
    "block-16x128x128": (16, 128, 128),
    "block-16x128x512": (16, 128, 512),
    "block-4x512x512": (4, 512, 512),
    "block-1x2048x512": (1, 2048, 512),
}
LONG_STEPS = {f"memory-1x{length}x512": (1, length, 512) for length in (2048, 4096, 8192)}
HEAD_SIZE = 64
RATE = 1e-3


def prepare_inductor() -> None:
    """conda's PyTorch keeps Sleef apart, where compiled code does not find it. The trial of vector
    code then fails, in a process of its own, and Inductor falls back to scalar loops."""
    import torch._inductor.config

    for library in Path(sys.prefix).glob("lib/libsleef.so"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True


def compiled_by(engine: str, module: Any, **options: Any) -> Callable[..., Any]:
    """`engine` is "tenweld", "torch.compile" for Inductor, or "torch" for eager mode."""
    import torch

    if engine == "tenweld":
        from tenweld.torch import backend

        module = torch.compile(module, backend=backend, **options)
    elif engine == "torch.compile":
        prepare_inductor()
        module = torch.compile(module, **options)
    result: Callable[..., Any] = module
    return result


def load_model(name: str, engine: str, threads: int) -> Call:
    import torch

    from bench.workloads.exports.architecture import load

    torch.set_num_threads(threads)
    described = ARCHITECTURES[name]
    x = torch.from_numpy(described.make(described.cpu_batch))
    model = compiled_by(engine, load(name), fullgraph=True)

    def call() -> Any:
        with torch.no_grad():
            return model(x)

    return call


def load_step(name: str, engine: str, threads: int) -> Call:
    """A step of gradient descent on a transformer's block. It gives the loss and the gradients."""
    import torch

    from bench.workloads.nets import Block

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    shape = (STEPS | LONG_STEPS)[name]
    block = Block(shape[-1], shape[-1] // HEAD_SIZE)
    x, target = torch.randn(2, *shape)
    optimizer = torch.optim.SGD(block.parameters(), RATE)
    forward = compiled_by(engine, block, fullgraph=True)

    def call() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(forward(x), target)
        loss.backward()
        optimizer.step()
        return [loss.detach(), *(each.grad for each in block.parameters())]

    return call
