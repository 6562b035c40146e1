"""Two small nets, each written in PyTorch, written with Tenweld's builder, and imported."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn import functional

import tenweld as tw

Weights = dict[str, Any]
Forward = Callable[[Weights, Any], Any]
WIDTH, HEADS = 128, 4


class Block(nn.Module):  # type: ignore[misc]
    """A transformer's block, with causal attention."""

    def __init__(self, width: int = WIDTH, heads: int = HEADS) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> Any:
        joined = self.qkv(self.norm1(x)).reshape(*x.shape[:2], 3, self.heads, -1)
        q, k, v = joined.permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(seen.transpose(1, 2).reshape(x.shape))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


def pair(weights: Weights, layer: str) -> tuple[Any, Any]:
    return weights[f"{layer}.weight"], weights[f"{layer}.bias"]


def linear(weights: Weights, layer: str, x: Any) -> Any:
    matrix, bias = pair(weights, layer)
    return x @ matrix.T + bias


def block(w: Weights, x: Any) -> Any:
    joined = linear(w, "qkv", tw.layer_norm(x, *pair(w, "norm1")))
    q, k, v = joined.reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    seen = tw.attention(q, k, v, causal=True)
    x = x + linear(w, "out", seen.swapaxes(1, 2).reshape(x.shape))
    return x + linear(w, "down", tw.gelu(linear(w, "up", tw.layer_norm(x, *pair(w, "norm2")))))


class ConvNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 16, 3, padding=1), nn.GroupNorm(4, 16)
        self.second = nn.Conv2d(16, 32, 3, stride=2, padding=1)
        self.third = nn.Conv2d(32, 32, 3, padding=1, groups=4)
        self.head = nn.Linear(32 * 4 * 4, 10)

    def forward(self, x: torch.Tensor) -> Any:
        x = functional.max_pool2d(self.norm(self.first(x)).relu(), 3, 2, 1)
        x = functional.avg_pool2d(self.third(self.second(x).relu()).tanh(), 2)
        return self.head(x.flatten(1)).log_softmax(1)


def conv_net(w: Weights, x: Any) -> Any:
    x = tw.group_norm(tw.conv(x, *pair(w, "first"), padding=1), 4, *pair(w, "norm"))
    x = tw.max_pool(tw.relu(x), 3, stride=2, padding=1)
    x = tw.relu(tw.conv(x, *pair(w, "second"), stride=2, padding=1))
    x = tw.avg_pool(tw.tanh(tw.conv(x, *pair(w, "third"), padding=1, groups=4)), 2)
    return tw.log_softmax(linear(w, "head", x.reshape(x.shape[0], -1)))


def imported(net: nn.Module, x: torch.Tensor) -> Forward:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Folding constants would replace a weight by a transposed copy under another name.
        options: Any = {"do_constant_folding": False, "dynamo": False, "opset_version": 17}
        torch.onnx.export(net, (x,), file, input_names=["x"], output_names=["y"], **options)
    module = tw.Module(file.getvalue())
    return lambda weights, x: module({"x": x}, weights)["y"]


def seeded_nets() -> Iterator[tuple[str, nn.Module, Forward, torch.Tensor]]:
    """Each row's name, PyTorch's net, Tenweld's function for the same net, and an input."""
    torch.manual_seed(0)
    nets: list[tuple[str, nn.Module, Forward, tuple[int, ...]]] = [
        ("Transformer block", Block(), block, (8, 64, WIDTH)),
        ("Convolutional net", ConvNet(), conv_net, (16, 3, 32, 32)),
    ]
    for name, net, built, shape in nets:
        # An exporter keeps one of each set of equal weights, and norms start out equal.
        for weight in net.parameters():
            weight.data += 0.02 * torch.randn(weight.shape)
        x = torch.randn(shape)
        for origin, forward in [("built", built), ("imported", imported(net, x))]:
            yield f"{name}, {origin}", net, forward, x
