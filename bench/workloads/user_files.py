"""The rows of the suite `files`: models of many kinds, as their makers and exporters write them."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bench import Arrays
from bench.workloads import models, pictures
from bench.workloads.sources import GenaiExport, Published, Rewritten, Source, TorchExport
from bench.workloads.tokens import padded_batch

Size = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class UserFile:
    source: Source
    # Makes the inputs from the numbers of a size.
    inputs: Callable[..., Arrays]
    # The outputs are checked at all of these sizes, and the first `timed` are timed.
    sizes: Sequence[Size]
    timed: int = 1
    # The least ratio to ONNX Runtime.
    target: float = 1
    # Tensors whose smallest change alters all that follows, so that the stages between them are
    # compared one at a time.
    cuts: Sequence[str] = ()
    # Whether the outputs are a detector's, in which boxes of equal scores may swap places.
    detects: bool = False
    # For a quantised file: its f32 original, from which both engines' distances are compared.
    original: Source | None = None

    def calls(self) -> Mapping[str, Arrays]:
        return {"×".join(map(str, size)): self.inputs(*size) for size in self.sizes}


def piper(phonemes: int) -> Arrays:
    """Piper's phonemes are separated by zeros. With noise scales of 0, its result is repeatable."""
    ids = np.zeros((1, 2 * phonemes + 1), np.int64)
    ids[0, 1::2] = np.random.default_rng(phonemes).integers(14, 60, phonemes)
    return {
        "input": ids,
        "input_lengths": np.array(ids.shape[1:]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro(phonemes: int) -> Arrays:
    rng = np.random.default_rng(phonemes)
    return {
        "input_ids": np.pad(rng.integers(43, 69, (1, phonemes)), [(0, 0), (1, 1)]),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def image(height: int, width: int) -> Arrays:
    return {"image": pictures.photograph(pictures.HELD_OUT[height % 2], height, width)}


def bags(count: int, indices: int) -> Arrays:
    rng = np.random.default_rng([count, indices])
    offsets = np.sort(rng.integers(0, indices, count))
    return {"indices": rng.integers(0, 100_000, indices), "offsets": offsets - offsets[0]}


def digits(rows: int) -> Arrays:
    from sklearn import datasets

    rng = np.random.default_rng(rows)
    known = rng.choice(datasets.load_digits().data, rows)
    return {"X": np.abs(known + (known > 0) * rng.normal(0, 2, known.shape)).astype(np.float32)}


def tokens(length: int, past: int) -> Arrays:
    return models.DecoderCall(models.SMOLLM, past, length).make_inputs()


def torchvision(name: str) -> Source:
    return TorchExport(name.replace("_", "-"), "with_torchvision", [name])


def classical(name: str, target: float = 1) -> UserFile:
    source = TorchExport(f"sklearn-{name}", "with_sklearn", [name])
    return UserFile(source, digits, [(1,), (100,), (10_000,), (7,), (1023,)], 3, target)


KOKORO = Published("onnx-community/Kokoro-82M-v1.0-ONNX")
KOKORO_SIZES = [(40,), (1,), (7,), (23,), (64,)]
# The phonemes' durations are rounded. The pitch is summed into phases of thousands of radians,
# whose sines lose most of their digits. And the phases of their spectrum jump between -pi and pi.
KOKORO_CUTS = [
    "/encoder/Div_output_0",
    "/decoder/decoder/generator/Transpose_output_0",
    "/decoder/decoder/generator/m_source/l_sin_gen/Transpose_3_output_0",
    "/decoder/decoder/generator/STFT_output_0",
]
PICTURE_SIZES = [(480, 640), (320, 320), (301, 451), (97, 233), (613, 400)]
BATCH_SIZES = [(1, 224, 224), (2, 256, 320), (1, 97, 131), (3, 64, 64), (1, 448, 250)]
TOKEN_SIZES = [(1, 128), (128, 0), (1, 0), (17, 0), (1, 511)]

FILES = {
    "piper": UserFile(
        Published("rhasspy/piper-voices", "en_US-ljspeech-medium.onnx", "en/en_US/ljspeech/medium"),
        piper,
        [(50,), (1,), (9,), (31,), (160,)],
    ),
    "kokoro": UserFile(KOKORO, kokoro, KOKORO_SIZES, cuts=KOKORO_CUTS),
    "kokoro-quantized": UserFile(
        dataclasses.replace(KOKORO, file_name="model_quantized.onnx"),
        kokoro,
        KOKORO_SIZES,
        cuts=KOKORO_CUTS,
        original=KOKORO,
    ),
    "ssdlite": UserFile(torchvision("ssdlite"), image, PICTURE_SIZES, detects=True),
    "mask-rcnn": UserFile(torchvision("mask_rcnn"), image, PICTURE_SIZES, detects=True),
    "swin-t": UserFile(torchvision("swin"), models.images, BATCH_SIZES),
    "convnext-t": UserFile(torchvision("convnext"), models.images, BATCH_SIZES),
    "embedding-bag": UserFile(
        torchvision("embedding_bag"), bags, [(256, 8000), (1, 30), (2, 1), (33, 20), (999, 4001)], 2
    ),
    "minilm-optimized": UserFile(
        Rewritten("minilm", models.MINILM.source, "transformers", "optimizers"),
        functools.partial(padded_batch, vocabulary=models.MINILM.vocabulary),
        [(1, 128), (1, 1), (5, 17), (2, 511), (3, 64)],
    ),
    "resnet-50-optimized": UserFile(
        Rewritten("resnet-50", models.RESNET.source, "extended", "optimizers"),
        models.images,
        BATCH_SIZES,
    ),
    "smollm2-genai": UserFile(GenaiExport(models.SMOLLM_NAME, "fp32"), tokens, TOKEN_SIZES, 2),
    "smollm2-genai-int4": UserFile(
        GenaiExport(models.SMOLLM_NAME, "int4"),
        tokens,
        TOKEN_SIZES,
        2,
        original=GenaiExport(models.SMOLLM_NAME, "fp32"),
    ),
    "sklearn-linear": classical("linear"),
    "sklearn-forest": classical("forest", target=2),
    "sklearn-perceptron": classical("perceptron"),
}
