"""Generating text with tenweld.Generator, beside onnxruntime-genai and ONNX Runtime."""

import argparse
import functools
import os
import resource
import statistics
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import BenchError
from bench.harness import generators, machine
from bench.harness.contest import Field
from bench.harness.generators import Start
from bench.harness.options import add_rows, add_threads
from bench.harness.report import DETAILS, Cells, Report, duration, judged, limited, megabytes, times
from bench.harness.worker import in_fresh_process
from bench.workloads import models
from bench.workloads.sources import GenaiExport, GgufExport, Packages
from bench.workloads.texts import SENTENCES, tokenized

ROUNDS, NEW_TOKENS = 5, 33
TENWELD, PEER, LLAMA = "Tenweld", "Peer", "llama.cpp"
# For each precision and length of the prompt: the targets for the prompt and for a token.
TARGETS = {
    "int4": {128: (1.3, 1.4), 2048: (1.3, 1.8)},
    "fp32": {128: (1.15, 1.15), 2048: (1.15, 1.15)},
}
WHISPER_TARGET = 1.5
# The start of a transcript in English, without times.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
WHISPER_END = 50257

Run = tuple[list[int], list[float]]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, [*(f"smollm2-{each}" for each in TARGETS), "whisper-tiny"])
    add_threads(parser)


def run_once(start: Start) -> Run:
    return generators.clocked(start())


def peak_bytes(start: Start) -> int:
    run_once(start)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def take_turns(field: Field, starts: Mapping[str, Start], must_agree: bool) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {label: [] for label in starts}
    for _ in range(ROUNDS + 1):
        for label, start in starts.items():
            runs[label].append(field.ask(label, functools.partial(run_once, start)))
    if must_agree and runs[TENWELD][0][0] != runs[PEER][0][0]:
        raise BenchError(f"the tokens differ: {runs[TENWELD][0][0]} and {runs[PEER][0][0]}")
    return {label: each[1:] for label, each in runs.items()}


def compared(
    runs: Mapping[str, list[Run]], seconds_of: Callable[[list[float]], float], target: float
) -> Cells:
    seconds = {label: [seconds_of(each) for _, each in own] for label, own in runs.items()}
    ours = seconds.pop(TENWELD)
    cells = {TENWELD: duration(statistics.median(ours)), "Target": times(target)}
    for label, theirs in seconds.items():
        ratio = float(np.median(np.divide(theirs, ours)))
        cells[label] = judged(ratio, target if label == PEER else None)
    return cells | {
        DETAILS: ", ".join(duration(statistics.median(each)) for each in seconds.values())
    }


def decoder_lines(field: Field, precision: str, threads: int) -> Iterator[Cells]:
    folder = GenaiExport(models.SMOLLM_NAME, precision).file().parent
    genai = functools.partial(generators.with_genai, Packages("genai").folder())
    gguf = GgufExport(models.SMOLLM_NAME, precision).file()
    llama = functools.partial(generators.with_llama_cpp, Packages("llama").folder(), gguf, threads)
    (text,) = tokenized(models.SMOLLM_NAME, [" ".join(SENTENCES)])
    for length, (for_prompt, for_token) in TARGETS[precision].items():
        prompt = np.resize(text["input_ids"], length).tolist()
        given = (folder, threads, prompt, NEW_TOKENS)
        starts = {
            TENWELD: functools.partial(generators.with_tenweld, *given),
            PEER: functools.partial(genai, *given),
            LLAMA: functools.partial(llama, prompt, NEW_TOKENS),
        }
        runs = take_turns(field, starts, must_agree=precision == "fp32")
        yield {"What": f"prompt of {length}", **compared(runs, lambda each: each[0], for_prompt)}
        yield {
            "What": f"token after {length}",
            **compared(runs, lambda each: statistics.mean(each[1:]), for_token),
        }
    ours, theirs, llamas = (
        in_fresh_process(label, functools.partial(peak_bytes, start))
        for label, start in starts.items()
    )
    yield {
        "What": "peak memory",
        TENWELD: megabytes(ours),
        PEER: limited(f"{theirs / ours:.2f}×", ours <= theirs),
        "Target": times(1),
        LLAMA: judged(llamas / ours, None),
        DETAILS: megabytes(theirs),
    }


def spoken(text: str) -> NDArray[np.float32]:
    """Whisper's features of `text` as espeak-ng says it, which is at 22,050 samples a second."""
    from scipy.signal import resample_poly
    from transformers import WhisperFeatureExtractor

    wave = subprocess.check_output(["espeak-ng", "--stdout", "--stdin"], input=text.encode())
    samples = resample_poly(np.frombuffer(wave, "<i2", offset=44) / 2**15, 16_000, 22_050)
    features = WhisperFeatureExtractor()(samples, sampling_rate=16_000)["input_features"]
    return np.asarray(features, np.float32)


def whisper_lines(field: Field, folder: Path, threads: int) -> Iterator[Cells]:
    features = spoken(" ".join(SENTENCES[:6]))
    given = (folder, threads, WHISPER_PROMPT)
    peer = functools.partial(generators.whisper_with_onnxruntime, *given, features=features)
    tokens, _ = field.ask(PEER, functools.partial(run_once, functools.partial(peer, 200)))
    count = tokens.index(WHISPER_END) + 1
    starts = {
        TENWELD: functools.partial(
            generators.with_tenweld, *given, count, encoder_inputs={"input_features": features}
        ),
        PEER: functools.partial(peer, count),
    }
    runs = take_turns(field, starts, must_agree=True)
    yield {"What": f"a transcription of {count} tokens", **compared(runs, sum, WHISPER_TARGET)}


def run(args: argparse.Namespace, report: Report) -> None:
    os.environ |= {"TENWELD_CACHE_MB": "0", "ORT_DISABLE_TELEMETRY": "1"}
    report.section("Generating text")
    report.text(f"`./dev bench generate`: {machine.describe_cpu(['onnxruntime'], args.threads)}")
    report.text(
        "The peer is onnxruntime-genai 0.18 for SmolLM2-135M, and ONNX Runtime with Optimum's files"
        " for Whisper. llama.cpp is compiled for the processor, and has the same weights in Q4_0 or"
        " f32 and a cache in f16. Each ratio is the other's figure over Tenweld's. Peak memory"
        " is that of a process which loads the model's file, reads the longer prompt and generates."
    )
    with Field(ROUNDS) as field:
        rows = {f"smollm2-{each}": decoder_lines(field, each, args.threads) for each in TARGETS}
        if "whisper-tiny" in args.rows:
            folder = models.WHISPER_ENCODER.file().parent
            rows["whisper-tiny"] = whisper_lines(field, folder, args.threads)
        columns = {"Row": 12, "What": 30, TENWELD: 9, PEER: 17, "Target": 0, LLAMA: 9, DETAILS: 0}
        report.table(columns, ((name, rows[name]) for name in args.rows))
