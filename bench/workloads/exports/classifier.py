"""Exports an image classifier with PyTorch, for any batch size and image size."""

from typing import Any

import torch
import transformers

from bench.workloads.exports import make_parser, settle_norms

AXES = {0: "batch", 2: "height", 3: "width"}
SEEDED = {
    # With torchvision's padding.
    "mobilenet-v2": transformers.MobileNetV2Config(num_labels=1000, tf_padding=False),
    "resnet-50": transformers.ResNetConfig(num_labels=1000),
    "vit-base": transformers.ViTConfig(num_labels=1000),
}


def load(name: str) -> Any:
    if name not in SEEDED:
        return transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    torch.manual_seed(0)
    model = transformers.AutoModelForImageClassification.from_config(SEEDED[name])
    return settle_norms(model, lambda: torch.randn(2, 3, 224, 224))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--half", action="store_true", help="in f16")
    parser.add_argument("--torchscript", action="store_true", help="use the older exporter")
    parser.add_argument("--keep-norms", action="store_true", help="do not fold BatchNorm")
    parser.add_argument("--size", type=int, help="fix the images' height and width")
    args = parser.parse_args()

    dtype = torch.float16 if args.half else torch.float32
    axes = {0: AXES[0]} if args.size else AXES
    options: dict[str, Any] = {"dynamic_shapes": [axes], "optimize": not args.keep_norms}
    if args.torchscript:
        options = {
            "dynamic_axes": {"pixel_values": axes, "logits": {0: "batch"}},
            "do_constant_folding": not args.keep_norms,
        }
    torch.onnx.export(
        load(args.name).to(dtype),
        # The exporter fixes any dimension that is 1 in its example.
        (torch.randn(2, 3, args.size or 96, args.size or 128, dtype=dtype),),
        args.output,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamo=not args.torchscript,
        verbose=False,
        **options,
    )


if __name__ == "__main__":
    main()
