"""Whole models, and the workloads that call them. Each is compiled for any shape."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import Arrays
from bench.workloads.decoding import cache_names
from bench.workloads.sources import OptimumExport, Published, Source, TorchExport
from bench.workloads.tokens import full_batch
from bench.workloads.workload import PLAIN, Place, generate

FLOAT_BYTES = np.dtype(np.float32).itemsize


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transformer:
    # On Hugging Face, or the name of a seeded model of exports/.
    repository: str
    source: Source
    layers: int
    width: int
    vocabulary: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bert(Transformer):
    has_pooler: bool
    feed_forward_width: int
    vocabulary: int = 30522

    def matrix_elements(self) -> int:
        return self.layers * self.width * (4 * self.width + 2 * self.feed_forward_width)


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A batch with no padding."""

    model: Bert
    batch: int
    length: int

    def make_inputs(self) -> Arrays:
        return full_batch(self.batch, self.length, self.model.vocabulary)

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        return {PLAIN: self.model.source.file()}

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        from bench.workloads.exports.bert import load

        model = place(load(self.model.repository, self.model.has_pooler))
        return lambda **inputs: model(**inputs, use_cache=False).to_tuple()

    def flops(self) -> int:
        attention = 2 * self.model.layers * self.length * self.model.width
        return 2 * self.batch * self.length * (self.model.matrix_elements() + attention)

    def constant_bytes(self) -> int:
        return FLOAT_BYTES * self.model.matrix_elements()


def images(batch: int, height: int = 224, width: int = 224) -> Arrays:
    return generate({"pixel_values": (batch, 3, height, width)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classifier:
    """An image classifier, on images of 224×224."""

    # As for a `Transformer`.
    repository: str
    source: Source
    multiply_adds: int
    parameters: int
    batch: int = 1
    # In f16, PyTorch's model is channels-last, which is its fastest on tensor cores.
    is_half: bool = False

    def make_inputs(self) -> Arrays:
        dtype = np.float16 if self.is_half else np.float32
        return {name: value.astype(dtype) for name, value in images(self.batch).items()}

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        return {PLAIN: self.source.file()}

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        from bench.workloads.exports.classifier import load

        model = place(load(self.repository))
        if self.is_half:
            model = model.to(memory_format=torch.channels_last)
        return lambda pixel_values: model(pixel_values).logits

    def flops(self) -> int:
        return 2 * self.batch * self.multiply_adds

    def constant_bytes(self) -> int:
        return FLOAT_BYTES * self.parameters


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoder(Transformer):
    """A language model, with its cache as inputs and outputs."""

    key_heads: int
    depth: int
    # In one layer.
    matrix_elements: int

    def cache(self, batch: int, length: int) -> Arrays:
        shape = (batch, self.key_heads, length, self.depth)
        return generate(dict.fromkeys(cache_names(self.layers), shape))


@dataclasses.dataclass(frozen=True)
class DecoderCall:
    """`length` new tokens of one sequence, behind `past` that are in the cache."""

    model: Decoder
    past: int
    length: int

    def make_inputs(self) -> Arrays:
        total = self.past + self.length
        return {
            "input_ids": full_batch(1, self.length, self.model.vocabulary)["input_ids"],
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(self.past, total)[np.newaxis],
            **self.model.cache(1, self.past),
        }

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        return {PLAIN: self.model.source.file()}

    def torch_function(self, torch: Any, place: Place) -> Callable[..., Any]:
        from bench.workloads.exports.decoder import WithFlatCache

        model = place(WithFlatCache(self.model.repository))
        return lambda input_ids, attention_mask, position_ids, **past: model(
            input_ids, attention_mask, position_ids, list(past.values())
        )

    def weights(self) -> int:
        model = self.model
        return model.layers * model.matrix_elements + model.width * model.vocabulary

    def flops(self) -> int:
        # A token attends to the cache and, on average, to half of the new ones.
        attention = self.model.layers * self.model.width * (2 * self.past + self.length + 1)
        return 2 * self.length * (self.weights() + attention)

    def constant_bytes(self) -> int:
        return FLOAT_BYTES * self.weights()


MINILM = Bert(
    repository="sentence-transformers/all-MiniLM-L6-v2",
    source=Published("Xenova/all-MiniLM-L6-v2"),
    has_pooler=False,
    layers=6,
    width=384,
    feed_forward_width=1536,
)

BERT_BASE_NAME = "google-bert/bert-base-uncased"
BERT_BASE = Bert(
    repository=BERT_BASE_NAME,
    source=TorchExport("bert-base-uncased", "bert", [BERT_BASE_NAME]),
    has_pooler=True,
    layers=12,
    width=768,
    feed_forward_width=3072,
)
SEEDED_BERT_BASE = dataclasses.replace(
    BERT_BASE, repository="base", source=TorchExport("bert-base-seeded", "bert", ["base"])
)
HALF_BERT_BASE = dataclasses.replace(
    SEEDED_BERT_BASE, source=TorchExport("bert-base-seeded-f16", "bert", ["base", "--half"])
)

RESNET_NAME = "microsoft/resnet-50"
RESNET = Classifier(
    repository=RESNET_NAME,
    source=TorchExport("resnet-50", "classifier", [RESNET_NAME]),
    multiply_adds=4_089_000_000,
    parameters=25_557_000,
)
RESNET_WITH_NORMS = TorchExport(
    "resnet-50-batchnorm", "classifier", [RESNET_NAME, "--torchscript", "--keep-norms"]
)
SEEDED_RESNET = dataclasses.replace(
    RESNET,
    repository="resnet-50",
    source=TorchExport("resnet-50-seeded", "classifier", ["resnet-50", "--size=224"]),
)
HALF_RESNET = dataclasses.replace(
    SEEDED_RESNET,
    source=TorchExport("resnet-50-seeded-f16", "classifier", ["resnet-50", "--half", "--size=224"]),
    is_half=True,
)

MOBILENET = Classifier(
    repository="mobilenet-v2",
    source=TorchExport("mobilenet-v2", "classifier", ["mobilenet-v2", "--torchscript"]),
    multiply_adds=301_000_000,
    parameters=3_505_000,
)

VIT_NAME = "google/vit-base-patch16-224"
VIT = Classifier(
    repository=VIT_NAME,
    source=OptimumExport(VIT_NAME, "image-classification"),
    multiply_adds=17_564_000_000,
    parameters=86_568_000,
)
SEEDED_VIT = dataclasses.replace(
    VIT,
    repository="vit-base",
    source=TorchExport("vit-base-seeded", "classifier", ["vit-base", "--size=224"]),
)

WHISPER_ENCODER = OptimumExport(
    "openai/whisper-tiny", "automatic-speech-recognition-with-past", "encoder_model.onnx"
)
WHISPER_DECODER = dataclasses.replace(WHISPER_ENCODER, file_name="decoder_model_merged.onnx")

DISTILGPT2_NAME = "distilbert/distilgpt2"
DISTILGPT2 = Decoder(
    repository=DISTILGPT2_NAME,
    source=OptimumExport(DISTILGPT2_NAME, "text-generation-with-past", attention="eager"),
    layers=6,
    width=768,
    key_heads=12,
    depth=64,
    vocabulary=50257,
    matrix_elements=12 * 768 * 768,
)

SMOLLM_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM = Decoder(
    repository=SMOLLM_NAME,
    source=TorchExport("smollm2-135m", "decoder", [SMOLLM_NAME]),
    layers=30,
    width=576,
    key_heads=3,
    depth=64,
    vocabulary=49152,
    matrix_elements=576 * (2 * 576 + 2 * 192 + 3 * 1536),
)
SMOLLM_BY_OPTIMUM = dataclasses.replace(
    SMOLLM, source=OptimumExport(SMOLLM_NAME, "text-generation-with-past")
)
