"""The rows of the suite `quantized`: quantised files, and f32 files with `--precision`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from bench import Arrays
from bench.workloads import models, pictures
from bench.workloads.decoding import left_padded
from bench.workloads.sources import GenaiExport, Published, Rewritten, Source
from bench.workloads.texts import SENTENCES, tokenized

CROPS_OF_EACH_PICTURE = 6
SENTENCES_IN_PROMPT = 4
TOKENS = 128


class Row(Protocol):
    def files(self, folder: Path) -> tuple[Path, Path]:
        """The file that is run and its f32 original, written to `folder` unless they are kept."""

    def calls(self) -> Mapping[str, Arrays]:
        """The inputs of each call that is timed."""

    def samples(self) -> list[Arrays]:
        """Realistic inputs, on which the first output's distance from f32 is measured."""


@dataclasses.dataclass(frozen=True)
class WholeModel:
    source: Source
    original: Source
    calls: Callable[[], Mapping[str, Arrays]]
    samples: Callable[[], list[Arrays]]

    def files(self, folder: Path) -> tuple[Path, Path]:
        return self.source.file(), self.original.file()


@dataclasses.dataclass(frozen=True)
class Converted:
    """An f32 file that Tenweld compiles with a lower precision."""

    model: WholeModel
    precision: str
    # Whether the mean of the first output over its tokens is a sentence embedding.
    embeds: bool = True


def encoder(bert: models.Bert, source: Source | None = None) -> WholeModel:
    return WholeModel(
        source or bert.source,
        bert.source,
        lambda: {f"1×{TOKENS}": models.Encoder(bert, 1, TOKENS).make_inputs()},
        functools.partial(tokenized, bert.repository, SENTENCES),
    )


def classifier(name: str, original: Source, form: str) -> WholeModel:
    def samples(each: int = CROPS_OF_EACH_PICTURE) -> list[Arrays]:
        return [{"pixel_values": crop} for crop in pictures.crops(pictures.HELD_OUT, each)]

    source = Rewritten(name, original, form)
    return WholeModel(source, original, lambda: {"1×224×224": samples(1)[0]}, samples)


def smollm(source: Source) -> WholeModel:
    decoder = models.SMOLLM_BY_OPTIMUM

    def calls() -> dict[str, Arrays]:
        return {
            f"token after {TOKENS}": models.DecoderCall(decoder, TOKENS, 1).make_inputs(),
            f"prompt of {TOKENS}": models.DecoderCall(decoder, 0, TOKENS).make_inputs(),
        }

    def samples() -> list[Arrays]:
        starts = range(0, len(SENTENCES), SENTENCES_IN_PROMPT)
        texts = [" ".join(SENTENCES[start : start + SENTENCES_IN_PROMPT]) for start in starts]
        return [
            left_padded(each["input_ids"].tolist()) | decoder.cache(1, 0)
            for each in tokenized(decoder.repository, texts)
        ]

    return WholeModel(source, decoder.source, calls, samples)


CLASSIFIERS = {"resnet-50": models.RESNET.source, "mobilenet-v2": models.MOBILENET.source}

FILES: dict[str, Row] = {
    "minilm-dynamic": encoder(
        models.MINILM, Published("Xenova/all-MiniLM-L6-v2", "model_quantized.onnx")
    ),
    **{
        f"{name}-{form}": classifier(name, original, form)
        for form in ("qdq", "qoperator")
        for name, original in CLASSIFIERS.items()
    },
    **{
        f"smollm2-{form}": smollm(Rewritten("smollm2", models.SMOLLM_BY_OPTIMUM.source, form))
        for form in ("dynamic", "nbits", "nbits-level4", "int4-qdq")
    },
    "smollm2-genai-int4": smollm(GenaiExport(models.SMOLLM_NAME, "int4")),
}

CONVERTED = {
    **{
        f"{name}-precision-{precision}": Converted(encoder(bert), precision)
        for precision in ("int8", "bf16")
        for name, bert in {"minilm": models.MINILM, "bert-base": models.BERT_BASE}.items()
    },
    "smollm2-precision-int4": Converted(
        smollm(models.SMOLLM_BY_OPTIMUM.source), "int4", embeds=False
    ),
}
