"""Products with weights of a few bits, as ONNX Runtime's quantiser writes them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from ml_dtypes import bfloat16
from onnx import helper, numpy_helper

from bench import Arrays


@dataclasses.dataclass(frozen=True)
class LowBitProduct:
    """A MatMulNBits of any number of rows."""

    columns: int
    depth: int
    bits: int = 4
    block: int = 128
    dtype: Any = bfloat16
    has_zero_points: bool = False

    @property
    def blocks(self) -> int:
        return -(-self.depth // self.block)

    def tensors(self, seed: int) -> Arrays:
        """The node's constant inputs, in their order."""
        rng = np.random.default_rng(seed)

        def packed(*shape: int, codes: int) -> Any:
            return rng.integers(0, 256, (*shape, -(-codes * self.bits // 8)), np.uint8)

        scales = rng.uniform(1, 3, (self.columns, self.blocks)) / 2**self.bits / self.depth**0.5
        tensors = {"codes": packed(self.columns, self.blocks, codes=self.block)}
        tensors["scales"] = scales.astype(self.dtype)
        if self.has_zero_points:
            tensors["zeros"] = packed(self.columns, codes=self.blocks)
        return tensors

    def weight(self, seed: int) -> Any:
        """What the tensors stand for, as `[columns, depth]` of f32."""
        tensors = self.tensors(seed)

        def unpacked(packed: Any) -> Any:
            shifted = packed[..., None] >> np.arange(0, 8, self.bits, dtype=np.uint8)
            return (shifted & (2**self.bits - 1)).reshape(*packed.shape[:-1], -1).astype(np.float32)

        zeros = 2 ** (self.bits - 1)
        if self.has_zero_points:
            zeros = unpacked(tensors["zeros"])[:, : self.blocks, None]
        scales = tensors["scales"][..., None].astype(np.float32)
        weight = (unpacked(tensors["codes"]) - zeros) * scales
        return weight.reshape(self.columns, -1)[:, : self.depth]

    def model(self, seeds: Sequence[int]) -> onnx.ModelProto:
        """For each seed, `y<seed>` is the product of `x<seed>` with that seed's weight."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        sizes = {"K": self.depth, "N": self.columns, "bits": self.bits, "block_size": self.block}
        graph = onnx.GraphProto(name="products")
        for seed in seeds:
            x, y = f"x{seed}", f"y{seed}"
            tensors = {f"{name}{seed}": value for name, value in self.tensors(seed).items()}
            graph.initializer.extend(numpy_helper.from_array(tensors[n], n) for n in tensors)
            graph.input.append(helper.make_tensor_value_info(x, element, ["rows", self.depth]))
            graph.output.append(helper.make_tensor_value_info(y, element, ["rows", self.columns]))
            node = helper.make_node("MatMulNBits", [x, *tensors], [y], domain="com.microsoft")
            node.attribute.extend(helper.make_attribute(*each) for each in sizes.items())
            graph.node.append(node)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets)
