"""Exports a BERT with `torch.onnx.export`, for any batch size and length.

The tests' fixture comes from this command, run with the benchmark's interpreter:

    python -m bench.workloads.exports.bert test/models/Inputs/tiny-bert.onnx tiny
"""

from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

from bench.workloads.exports import make_parser
from bench.workloads.tokens import padded_batch

# Each seeded model's configuration, and the noise that is added to its weights.
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SEEDED = {"tiny": (TINY | {"vocab_size": 100, "intermediate_size": 64}, 0.2), "base": ({}, 0.02)}


def load(name: str, has_pooler: bool = True) -> Any:
    if name not in SEEDED:
        return transformers.BertModel.from_pretrained(name, add_pooling_layer=has_pooler).eval()
    config, noise = SEEDED[name]
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(**config), has_pooler).eval()
    # A new model has zero biases, unit scales and nearly uniform attention, all of which would
    # hide mistakes, and the exporter would drop or share its equal tensors.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += noise * torch.randn_like(parameter)
    return model


def export(model: Any, path: Path) -> None:
    """Writes `path`, and the weights beside it."""
    # The exporter fixes any dimension that is 1 in its example.
    example = padded_batch(batch=2, length=8, vocabulary=model.config.vocab_size)
    torch.onnx.export(
        model,
        (),
        path,
        kwargs={name: torch.from_numpy(value) for name, value in example.items()},
        dynamic_shapes={name: {0: "batch", 1: "length"} for name in example},
        output_names=["last_hidden_state", "pooler_output"],
        verbose=False,
    )


def strip_metadata(path: Path) -> None:
    """Drops the exporter's notes, whose stack traces name files on the exporting machine."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    graph.ClearField("metadata_props")
    for parts in (graph.node, graph.input, graph.output, graph.value_info, graph.initializer):
        for part in parts:
            part.ClearField("metadata_props")
    onnx.save(model, path)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--half", action="store_true", help="in f16")
    args = parser.parse_args()
    model = load(args.name)
    export(model.half() if args.half else model, args.output)
    strip_metadata(args.output)


if __name__ == "__main__":
    main()
