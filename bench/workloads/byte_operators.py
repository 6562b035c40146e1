"""Products and convolutions of 8-bit integers, as quantised models have them."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.workloads.workload import Operand, Operator, Shape, generate

# cuBLAS takes only more rows than this, and is fast only if the other sizes are multiples of it.
CUBLAS_UNIT = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class ByteOperator(Operator):
    """`torch` computes the exact result in f64, and is not timed."""

    # Takes the same arguments, lays them out as the peer likes best, and returns the peer's call.
    peer: Callable[..., Callable[[], Any]]
    # How far a result may be from the exact one. One that is rounded may land beside a tie.
    tolerance: int = 0
    # The names of the inputs' leading dimensions.
    symbols: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        files = super().onnx_files(folder)
        for path in files.values():
            model = onnx.load(path)
            for each in model.graph.input:
                for axis, name in enumerate(self.symbols.get(each.name, "")):
                    each.type.tensor_type.shape.dim[axis].dim_param = name
            del model.graph.value_info[:]
            model.graph.output[0].type.tensor_type.ClearField("shape")
            onnx.save(model, path)
        return files

    def peer_call(self, torch: Any, inputs: Mapping[str, Any]) -> Callable[[], Any]:
        arrays = generate(self.constants)
        constants = {name: torch.tensor(value).cuda() for name, value in arrays.items()}
        return self.peer(torch, **inputs, **constants)


def codes(shape: Shape) -> Operand:
    return lambda rng: rng.integers(-128, 128, shape, np.int8)


def cublas_product(torch: Any, a: Any, b: Any) -> Callable[[], Any]:
    """Both operands get K innermost and are padded, outside the time."""

    def padded(lines: Any, least: int) -> Any:
        count, depth = lines.shape
        more = max(-count % CUBLAS_UNIT, least - count)
        return torch.nn.functional.pad(lines, (0, -depth % CUBLAS_UNIT, 0, more)).contiguous()

    return functools.partial(torch._int_mm, padded(a, CUBLAS_UNIT + 1), padded(b.T, 0).T)


def byte_product(
    m: int, n: int, k: int, is_weight: bool = True, is_symbolic: bool = False
) -> ByteOperator:
    a, b = {"a": codes((m, k))}, {"b": codes((k, n))}
    symbols = {"a": "m"} if is_weight else {"a": "mk", "b": "kn"}
    return ByteOperator(
        inputs=a if is_weight else a | b,
        constants=b if is_weight else {},
        graph="y = MatMulInteger(a, b)",
        torch=lambda torch, a, b: a.double() @ b.double(),
        peer=cublas_product,
        multiply_adds=m * n * k,
        symbols=symbols if is_symbolic else {},
    )


def qdq_convolution(
    batch: int, size: int, channels: int, filters: int, taps: int, stride: int = 1
) -> ByteOperator:
    """With a bias and a ReLU, from bytes to bytes, and with a symbolic batch. The channels are
    innermost, as they are inside a model. PyTorch has no int8 convolution for CUDA, so the peer is
    cuDNN's f16 convolution alone."""
    pad, depth = taps // 2, channels * taps**2
    step, zero = 2.0**-6, -128

    def exact(torch: Any, x: Any, w: Any, scales: Any, bias: Any) -> Any:
        image = (x.double().permute(0, 3, 1, 2) - zero) * step
        weights = w.double() * scales.double().view(-1, 1, 1, 1)
        real = torch.conv2d(image, weights, bias.double(), stride, pad).relu()
        return ((real / step).round() + zero).clamp(-128, 127).permute(0, 2, 3, 1)

    def cudnn(torch: Any, x: Any, w: Any, **others: Any) -> Callable[[], Any]:
        image = x.half().permute(0, 3, 1, 2) * step
        weights = (w.half() * step).contiguous(memory_format=torch.channels_last)
        return functools.partial(torch.conv2d, image, weights, None, stride, pad)

    return ByteOperator(
        inputs={"x": codes((batch, size, size, channels))},
        constants={
            "w": codes((filters, channels, taps, taps)),
            "scales": lambda rng: (rng.uniform(0.5, 1, filters) / 128 / depth**0.5).astype("f"),
            "bias": (filters,),
        },
        graph=f"""
            step = Constant<value_float = {step}>()  zero = Constant<value = int8 {{{zero}}}>()
            t = Transpose<perm = [0, 3, 1, 2]>(x)
            image = DequantizeLinear(t, step, zero)
            weights = DequantizeLinear<axis = 0>(w, scales)
            c = Conv<pads = {[pad] * 4}, strides = {[stride] * 2}>(image, weights, bias)
            r = Relu(c)
            q = QuantizeLinear(r, step, zero)
            y = Transpose<perm = [0, 2, 3, 1]>(q)""",
        torch=exact,
        peer=cudnn,
        tolerance=1,
        multiply_adds=batch * filters * depth * ((size - 1) // stride + 1) ** 2,
        symbols={"x": "b"},
    )
