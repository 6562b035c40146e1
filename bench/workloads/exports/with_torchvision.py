"""Exports one of torchvision's models, with seeded weights, as its documentation shows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision

from bench.workloads import pictures
from bench.workloads.exports import make_parser

NO_WEIGHTS = {"weights": None, "weights_backbone": None}


def calibrate(model: Any, run: Callable[[], object]) -> None:
    """Gives each BatchNorm the statistics that it sees in `run`, as training would."""
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        # Small gains and positive biases keep an untrained net from magnifying rounding errors.
        norm.weight.data.uniform_(0.2, 0.6)
        norm.bias.data.normal_(0.5, 0.2)
        norm.train()
    with torch.no_grad():
        run()
    model.eval()


def export_detector(model: Any, output: Path, names: list[str]) -> None:
    samples = [torch.tensor(pictures.photograph(name, 320, 320)) for name in pictures.CALIBRATION]
    calibrate(model.eval(), lambda: model(samples))
    torch.onnx.export(
        model,
        (samples[:1],),
        output,
        input_names=["image"],
        output_names=names,
        dynamic_axes={"image": {1: "height", 2: "width"}} | {name: {0: "count"} for name in names},
        dynamo=False,
    )


def ssdlite(output: Path) -> None:
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(**NO_WEIGHTS)
    # A trained head takes most anchors for background, and is sure of a few.
    for branch in model.head.classification_head.module_list:
        branch[-1].weight.data.mul_(8)
        branch[-1].bias.data.normal_().view(-1, 91)[:, 0] = 16
    export_detector(model, output, ["boxes", "scores", "labels"])


def mask_rcnn(output: Path) -> None:
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(**NO_WEIGHTS)
    model.roi_heads.box_predictor.cls_score.weight.data.mul_(8)
    model.roi_heads.box_predictor.cls_score.bias.data[0] = 6
    export_detector(model, output, ["boxes", "labels", "scores", "masks"])


def swin(output: Path) -> None:
    torch.onnx.export(
        torchvision.models.swin_t().eval(),
        (torch.randn(2, 3, 256, 288),),
        output,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes={"pixel_values": {0: "batch", 2: "height", 3: "width"}},
        dynamo=False,
    )


def convnext(output: Path) -> None:
    torch.onnx.export(
        torchvision.models.convnext_tiny(layer_scale=0.5).eval(),
        (torch.randn(2, 3, 96, 128),),
        output,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=[{0: "batch", 2: "height", 3: "width"}],
        verbose=False,
    )


def embedding_bag(output: Path) -> None:
    torch.onnx.export(
        torch.nn.EmbeddingBag(100_000, 64).eval(),
        (torch.randint(100_000, (40,)), torch.tensor([0, 7, 19])),
        output,
        input_names=["indices", "offsets"],
        output_names=["bags"],
        dynamic_shapes=[{0: "indices"}, {0: "bags"}],
        verbose=False,
    )


SEEDED = {each.__name__: each for each in (ssdlite, mask_rcnn, swin, convnext, embedding_bag)}

if __name__ == "__main__":
    args = make_parser(__doc__).parse_args()
    torch.manual_seed(0)
    SEEDED[args.name](args.output)
