"""Whole models, and the workloads that call them. Each is compiled for any shape."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.decoding import cache_names
from bench.sources import OptimumExport, Published, Source, TorchExport
from bench.tokens import full_batch
from bench.workloads import PLAIN, Arrays, generate

FLOAT_BYTES = np.dtype(np.float32).itemsize


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transformer:
    """A pretrained model on Hugging Face."""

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

    def torch_function(self, torch: Any) -> Callable[..., Any]:
        load = quiet_transformers().BertModel.from_pretrained
        model = load(self.model.repository, add_pooling_layer=self.model.has_pooler).eval()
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
    """An image classifier, on one image of 224×224."""

    # On Hugging Face. None stands for the seeded MobileNetV2.
    repository: str | None
    source: Source
    multiply_adds: int
    parameters: int

    def make_inputs(self) -> Arrays:
        return images(batch=1)

    def onnx_files(self, folder: Path) -> dict[str, Path]:
        return {PLAIN: self.source.file()}

    def torch_function(self, torch: Any) -> Callable[..., Any]:
        from bench.exports.classifier import load

        quiet_transformers()
        model = load(self.repository)
        return lambda pixel_values: model(pixel_values).logits

    def flops(self) -> int:
        return 2 * self.multiply_adds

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

    def torch_function(self, torch: Any) -> Callable[..., Any]:
        from bench.exports.decoder import WithFlatCache

        quiet_transformers()
        model = WithFlatCache(self.model.repository)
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
    source=TorchExport("bert-base-uncased", "bert", ["--pretrained", BERT_BASE_NAME]),
    has_pooler=True,
    layers=12,
    width=768,
    feed_forward_width=3072,
)

RESNET_NAME = "microsoft/resnet-50"
RESNET = Classifier(
    repository=RESNET_NAME,
    source=TorchExport("resnet-50", "classifier", ["--pretrained", RESNET_NAME]),
    multiply_adds=4_089_000_000,
    parameters=25_557_000,
)
RESNET_WITH_NORMS = TorchExport(
    "resnet-50-batchnorm",
    "classifier",
    ["--pretrained", RESNET_NAME, "--torchscript", "--keep-norms"],
)

MOBILENET = Classifier(
    repository=None,
    source=TorchExport("mobilenet-v2", "classifier", ["--torchscript"]),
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
