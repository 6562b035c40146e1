"""Real photographs, as classifiers and detectors take them. They are scikit-image's samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.sources import Packages

# A file is calibrated on the first group, and its accuracy is measured on the second.
CALIBRATION = ["astronaut.png", "coffee.png", "motorcycle_left.png", "hubble_deep_field.jpg"]
HELD_OUT = ["chelsea.png", "rocket.jpg", "camera.png", "coins.png", "grass.png", "ihc.png"]
SIDE = 224
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def opened(name: str) -> Any:
    from PIL import Image

    return Image.open(Packages("pictures").folder() / "skimage" / "data" / name).convert("RGB")


def photograph(name: str, height: int, width: int) -> NDArray[np.float32]:
    """The whole picture as a detector takes it: channels first, from 0 to 1."""
    pixels = np.asarray(opened(name).resize((width, height)), np.float32) / 255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)


def crops(names: list[str], each: int) -> list[NDArray[np.float32]]:
    """`each` seeded square crops of every picture, in batches of one."""
    rng = np.random.default_rng(0)
    batches = []
    for name in names:
        picture = opened(name)
        for _ in range(each):
            side = int(min(picture.size) * rng.uniform(0.6, 1))
            left, top = (int(rng.integers(extent - side + 1)) for extent in picture.size)
            crop = picture.resize((SIDE, SIDE), box=(left, top, left + side, top + side))
            pixels = (np.asarray(crop, np.float32) / 255 - MEAN) / DEVIATION
            batches.append(np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32))
    return batches
