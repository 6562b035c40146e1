"""Greedy generation with each engine. Each function gives the tokens, and the time of each."""

import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.harness.engines import onnxruntime_session

Stream = Iterator[int]
Start = Callable[[], Stream]


def clocked(tokens: Stream) -> tuple[list[int], list[float]]:
    found, ends = [], [time.perf_counter()]
    for token in tokens:
        found.append(token)
        ends.append(time.perf_counter())
    return found, np.diff(ends).tolist()


@functools.lru_cache(maxsize=1)
def own_generator(folder: Path, threads: int) -> Any:
    import tenweld

    return tenweld.Generator(folder, threads=threads)


def with_tenweld(
    folder: Path, threads: int, prompt: Sequence[int], count: int, **options: Any
) -> Stream:
    yield from own_generator(folder, threads).generate(prompt, count, [], **options)


@functools.lru_cache(maxsize=1)
def genai_model(packages: Path, folder: Path, threads: int) -> tuple[Any, Any]:
    sys.path.insert(0, str(packages))
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    config = genai.Config(str(folder))
    options = f'{{"session_options": {{"intra_op_num_threads": {threads}}}}}'
    config.overlay(f'{{"model": {{"decoder": {options}}}}}')
    return genai, genai.Model(config)


def with_genai(
    packages: Path, folder: Path, threads: int, prompt: Sequence[int], count: int
) -> Stream:
    genai, model = genai_model(packages, folder, threads)
    parameters = genai.GeneratorParams(model)
    # Its cache is allocated for the greatest length, so that is no more than is needed.
    length = len(prompt) + count
    parameters.set_search_options(do_sample=False, max_length=length, min_length=length)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(list(prompt))
    for _ in range(count):
        generator.generate_next_token()
        yield int(generator.get_next_tokens()[0])


@functools.lru_cache(maxsize=1)
def llama_cpp_model(packages: Path, path: Path, threads: int, length: int) -> tuple[Any, Any]:
    sys.path.insert(0, str(packages))
    import llama_cpp

    options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True}
    return llama_cpp, llama_cpp.Llama(str(path), n_ctx=length, verbose=False, **options)


def with_llama_cpp(
    packages: Path, path: Path, threads: int, prompt: Sequence[int], count: int
) -> Stream:
    llama_cpp, model = llama_cpp_model(packages, path, threads, len(prompt) + count)
    model.reset()
    tokens = list(prompt)
    for _ in range(count):
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        tokens = [int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())]
        yield tokens[0]


def with_static_cache(model: Any, prompt: Sequence[int], count: int) -> Start:
    """`model` is one of transformers'. This loop costs less than its own `generate`."""
    import torch
    import transformers

    cache = transformers.StaticCache(model.config, max_cache_len=len(prompt) + count)

    def pick(tokens: Any) -> Any:
        return model(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)

    step = torch.compile(pick, mode="reduce-overhead", fullgraph=True)

    def start() -> Stream:
        cache.reset()
        token = pick(torch.tensor([prompt], device=model.device))
        yield int(token)
        for _ in range(count - 1):
            token = step(token).clone()
            yield int(token)

    return start


@functools.lru_cache(maxsize=1)
def whisper_sessions(folder: Path, threads: int) -> list[Any]:
    names = ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"]
    return [onnxruntime_session(folder / name, threads) for name in names]


def whisper_with_onnxruntime(
    folder: Path, threads: int, prompt: Sequence[int], count: int, features: NDArray[np.float32]
) -> Stream:
    encoder, session, later = whisper_sessions(folder, threads)
    (states,) = encoder.run(None, {"input_features": features})
    known = {"input_ids": np.array([prompt]), "encoder_hidden_states": states}
    for step in range(count):
        logits, *caches = session.run(None, {x.name: known[x.name] for x in session.get_inputs()})
        for output, cache in zip(session.get_outputs()[1:], caches, strict=True):
            known[output.name.replace("present", "past_key_values")] = cache
        token, session = int(logits[0, -1].argmax()), later
        known |= {
            "input_ids": np.array([[token]]),
            "cache_position": np.array([len(prompt) + step]),
        }
        yield token
