"""Checks full-size models against ONNX Runtime, which takes too long for the test suite."""

import argparse
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import tenweld
from bench import Arrays
from bench.harness.checks import largest_error
from bench.harness.engines import onnxruntime_session
from bench.harness.machine import describe_cpu
from bench.harness.options import add_rows, add_threads
from bench.harness.report import Cells, Report, widest
from bench.harness.timing import timed
from bench.workloads import models
from bench.workloads.decoding import best_tokens, cache_names, greedy, left_padded
from bench.workloads.sources import Source
from bench.workloads.tokens import CHECKED_SHAPES, TOLERANCE, padded_batch
from bench.workloads.workload import generate

TARGET_COMPILE_SECONDS = 10
GREEDY_TOKENS = 32
# A batch of one, and a batch with padding.
PROMPTS = [
    ["The three laws of motion, in plain words, are"],
    ["A compiler turns a program that a person can read into", "Once upon a", "Hello"],
]

Run = Callable[[Arrays], Arrays]
# A label, and the inputs of the first call.
Cases = Iterable[tuple[str, Arrays]]


@dataclasses.dataclass(frozen=True)
class Check:
    source: Source
    cases: Callable[[], Cases]
    # Above 1, the model is a decoder, and each engine goes on from its own tokens and cache.
    tokens: int = 1
    # One for each way that the inputs can decide a branch.
    compilations: int = 1
    # Whether `TOLERANCE` is a share of an output's largest value, or else absolute.
    relative: bool = True


def encoder_check(bert: models.Bert) -> Check:
    def cases() -> Cases:
        for batch, length in CHECKED_SHAPES:
            yield f"{batch}×{length}", padded_batch(batch, length, bert.vocabulary)

    return Check(bert.source, cases, relative=False)


def image_check(source: Source, *shapes: tuple[int, int, int]) -> Check:
    return Check(source, lambda: (("×".join(map(str, s)), models.images(*s)) for s in shapes))


def decoder_check(decoder: models.Decoder) -> Check:
    def cases() -> Cases:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(hf_hub_download(decoder.repository, "tokenizer.json"))
        for texts in PROMPTS:
            prompts = left_padded([tokenizer.encode(text).ids for text in texts])
            batch, length = prompts["input_ids"].shape
            yield f"{batch}×{length}", prompts | decoder.cache(batch, 0)

    return Check(decoder.source, cases, tokens=GREEDY_TOKENS)


def whisper_encoder_cases() -> Cases:
    for batch in (1, 2):
        yield f"{batch}×80×3000", generate({"input_features": (batch, 80, 3000)})


def whisper_decoder_cases() -> Cases:
    english_transcript = [50258, 50259, 50359, 50363]
    parts = [f"{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    for batch, length in [(1, 4), (2, 1)]:
        inputs = {
            "input_ids": np.tile(english_transcript[:length], (batch, 1)),
            "use_cache_branch": np.array([False]),
            **generate({"encoder_hidden_states": (batch, 1500, 384)}),
            **generate(dict.fromkeys(cache_names(4, parts), (batch, 6, 0, 64))),
        }
        yield f"{batch}×{length}", inputs


# The usual size, and odd ones that leave a remainder at every stride.
IMAGE_SHAPES = [(1, 224, 224), (3, 97, 131), (2, 33, 33)]

CHECKS = {
    "minilm": encoder_check(models.MINILM),
    "bert-base": encoder_check(models.BERT_BASE),
    "resnet-50": image_check(models.RESNET.source, *IMAGE_SHAPES),
    "resnet-50-batchnorm": image_check(models.RESNET_WITH_NORMS, *IMAGE_SHAPES),
    "mobilenet-v2": image_check(models.MOBILENET.source, *IMAGE_SHAPES),
    "vit-base": image_check(models.VIT.source, (1, 224, 224), (3, 224, 224)),
    "whisper-tiny-encoder": Check(models.WHISPER_ENCODER, whisper_encoder_cases),
    "whisper-tiny-merged-decoder": Check(
        models.WHISPER_DECODER, whisper_decoder_cases, tokens=GREEDY_TOKENS, compilations=2
    ),
    "distilgpt2": decoder_check(models.DISTILGPT2),
    "smollm2-dynamo": decoder_check(models.SMOLLM),
    "smollm2-optimum": decoder_check(models.SMOLLM_BY_OPTIMUM),
}


def difference(actual: NDArray[Any], expected: NDArray[Any], relative: bool) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    return largest_error(actual, expected, relative)


def compare(check: Check, inputs: Arrays, ours: Run, theirs: Run) -> tuple[str, bool]:
    """What was found, and whether it passes."""
    engines = (ours, theirs)
    is_decoder = check.tokens > 1
    calls = [greedy(run, inputs, check.tokens) if is_decoder else [run(inputs)] for run in engines]
    differences = []
    for step, (actual, expected) in enumerate(zip(*calls, strict=True)):
        if is_decoder and not np.array_equal(best_tokens(actual), best_tokens(expected)):
            return f"token {step} differs", False
        differences += [difference(actual[n], expected[n], check.relative) for n in expected]
    largest = np.max(differences)
    same_tokens = f"the same {check.tokens} tokens, " if is_decoder else ""
    return f"{same_tokens}differs by {largest:.1e}", bool(largest <= TOLERANCE)


def findings(check: Check, threads: int) -> Iterator[tuple[str, str, bool]]:
    """For each thing that is checked: its name, what was found, and whether it passes."""
    path = check.source.file()
    cases = list(check.cases())

    def compile_model() -> tenweld.Model:
        model = tenweld.compile(path, threads=threads)
        if not model.compilations:
            # An input decides a branch, so the first call does the compiling.
            model.run(cases[0][1])
        return model

    model, seconds = timed(compile_model)
    # A busy machine is no fault of the product's, so this only warns.
    is_slow = seconds > TARGET_COMPILE_SECONDS
    warning = f", OVER the target of {TARGET_COMPILE_SECONDS} s" if is_slow else ""
    yield "compiling", f"{seconds:.1f} s from cold{warning}", True

    session = onnxruntime_session(path, threads)
    names = [output.name for output in session.get_outputs()]

    def reference(inputs: Arrays) -> Arrays:
        return dict(zip(names, session.run(names, inputs), strict=True))

    for label, inputs in cases:
        yield label, *compare(check, inputs, model.run, reference)
    yield "compilations", str(model.compilations), model.compilations == check.compilations


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, CHECKS)
    add_threads(parser)


def run(args: argparse.Namespace, report: Report) -> None:
    def verify(name: str) -> Iterator[Cells]:
        for case, text, passed in findings(CHECKS[name], args.threads):
            if not passed:
                report.fail(name, f"{case}: {text}")
            yield {"Case": case, "Finding": text, "Verdict": "ok" if passed else "FAILED"}

    os.environ["TENWELD_CACHE_MB"] = "0"
    report.section("Whole models against ONNX Runtime")
    report.text(f"`./dev bench verify`: {describe_cpu(['onnxruntime'], args.threads)}")
    columns = {"Row": widest(args.rows), "Case": 12, "Finding": 38, "Verdict": 0}
    report.table(columns, ((row, verify(row)) for row in args.rows))
    count = len(args.rows)
    report.text(f"{count - len(report.failed)} of {count} models agree with ONNX Runtime.")
