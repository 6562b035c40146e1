"""Draws the boxes that a detector finds on a picture. It needs the package `pillow`.

    python examples/detect.py ssdlite.onnx street.jpg boxes.png

The model is one of torchvision's detectors, which include their resizing and their non-maximum
suppression. This exports one:

    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights="DEFAULT").eval()
    torch.onnx.export(
        model, ([torch.rand(3, 480, 640)],), "ssdlite.onnx", dynamo=False,
        input_names=["image"], output_names=["boxes", "scores", "labels"],
        dynamic_axes={"image": {1: "height", 2: "width"}},
    )
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import tenweld


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("picture")
    parser.add_argument("output", help="the picture to write")
    parser.add_argument("--least-score", type=float, default=0.5)
    args = parser.parse_args()

    picture = ImageOps.exif_transpose(Image.open(args.picture)).convert("RGB")
    model = tenweld.compile(args.model, outputs=["boxes", "scores", "labels"])
    # The model decides how many boxes there are.
    found = model.run({"image": np.asarray(picture).transpose(2, 0, 1) / 255})

    canvas = ImageDraw.Draw(picture)
    for box, score, label in zip(*found.values(), strict=True):
        if score >= args.least_score:
            caption = f"class {label}: {score:.0%}"
            canvas.rectangle(box.tolist(), outline="lime", width=2)
            canvas.text((box[0] + 4, box[1] + 2), caption, fill="lime")
            print(caption, "at", box.round().tolist())
    picture.save(args.output)


if __name__ == "__main__":
    main()
