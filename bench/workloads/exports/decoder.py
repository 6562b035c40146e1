"""Exports a decoder with `torch.onnx.export`, with its key-value cache as inputs and outputs.

They have the names that Optimum gives them.
"""

from pathlib import Path
from typing import Any

import torch
import transformers

from bench.workloads.exports import make_parser


def llama_1b() -> Any:
    """Llama 3.2 1B's shape, in bf16."""
    config = transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


SEEDED = {"llama-1b": llama_1b}


class WithFlatCache(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns the cache as tensors: each layer's keys, and then its values."""

    def __init__(self, name: str) -> None:
        super().__init__()
        load = transformers.AutoModelForCausalLM.from_pretrained
        self.model = SEEDED[name]() if name in SEEDED else load(name, dtype=torch.float32)
        self.eval()

    def forward(
        self, input_ids: Any, attention_mask: Any, position_ids: Any, past: list[Any]
    ) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            # `update` would copy them.
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(input_ids, attention_mask, position_ids, cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def export(decoder: WithFlatCache, path: Path) -> None:
    config = decoder.model.config
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    # The exporter fixes any dimension that is 0 or 1 in its example, and joins equal ones.
    batch, length, past = 2, 3, 5
    shape = (batch, config.num_key_value_heads, past, config.head_dim)
    example = (
        torch.ones(batch, length, dtype=torch.int64),
        torch.ones(batch, past + length, dtype=torch.int64),
        torch.arange(past, past + length).repeat(batch, 1),
        [torch.zeros(shape, dtype=decoder.model.dtype) for _ in parts],
    )
    torch.onnx.export(
        decoder,
        example,
        path,
        dynamic_shapes=(
            {0: "batch", 1: "length"},
            {0: "batch", 1: "total_length"},
            {0: "batch", 1: "length"},
            [{0: "batch", 2: "past_length"} for _ in parts],
        ),
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{part}" for part in parts],
        output_names=["logits"] + [f"present.{part}" for part in parts],
        verbose=False,
    )


def main() -> None:
    args = make_parser(__doc__).parse_args()
    export(WithFlatCache(args.name), args.output)


if __name__ == "__main__":
    main()
