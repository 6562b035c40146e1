"""Generating tokens with a decoder or an encoder-decoder."""

import numbers
import operator
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

import numpy as np

from tenweld import _native
from tenweld._arguments import to_check, to_dict, to_integer, to_text, to_threads
from tenweld._errors import InputError, UsageError
from tenweld._model.arrays import to_binding
from tenweld._model.sources import to_path


class Generator:
    """A language model that picks each next token on its own device. Threads may share one.

    Args:
        source: A folder as Optimum or onnxruntime-genai's builder writes it, a decoder's .onnx
            file, or a .twm file from `tenweld compile --generate`.
        device: As for `compile`, like `threads` and `precision`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        device: str = "cpu",
        threads: int | None = None,
        precision: str | None = None,
    ) -> None:
        narrowest = "f32" if precision is None else to_text("precision", precision)
        self._native = _native.compile_generator(
            to_path(source), to_text("device", device), narrowest, to_threads(threads)
        )

    def generate(
        self,
        prompt_ids: Iterable[SupportsIndex],
        max_new_tokens: int = 64,
        stop_tokens: Iterable[SupportsIndex] | None = None,
        temperature: float = 0.0,
        **options: Any,
    ) -> Iterator[int]:
        """Yields the tokens that follow a prompt, up to a stop token, which is left out.

        The arguments are those of `generate_batch`.
        """
        steps = self.generate_batch(
            [prompt_ids], max_new_tokens, stop_tokens, temperature, **options
        )
        return (token for (token,) in steps if token is not None)

    def generate_batch(
        self,
        prompts: Iterable[Iterable[SupportsIndex]],
        max_new_tokens: int = 64,
        stop_tokens: Iterable[SupportsIndex] | None = None,
        temperature: float = 0.0,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        encoder_inputs: Mapping[str, Any] | None = None,
        cancel: threading.Event | None = None,
    ) -> Iterator[list[int | None]]:
        """Yields a list at each step, with each prompt's new token, or None if it has none.

        Args:
            prompts: Lists of token ids, of any lengths.
            max_new_tokens: For each prompt.
            stop_tokens: By default, those that the model's JSON files name.
            temperature: 0 picks the likeliest token. Otherwise the logits are divided by it, and a
                token is drawn.
            top_k: Draws only among this many of the likeliest tokens.
            top_p: Draws only among the fewest tokens whose chances add up to this share.
            seed: Makes the draws repeat.
            encoder_inputs: Arrays with a row for each prompt, such as Whisper's "input_features".
                Without them, an encoder-decoder gives the prompts to its encoder.
            cancel: Another thread can set it, and the next step then raises `CancelledError`.
        """
        if top_p is not None and not 0 < _to_real("top_p", top_p) <= 1:
            raise UsageError(f"top_p must be above 0 and at most 1, not {top_p}")
        arrays = to_dict("encoder_inputs", {} if encoder_inputs is None else encoder_inputs)
        generation = self._native.start(
            [_to_tokens("a prompt", prompt) for prompt in prompts],
            to_integer("max_new_tokens", max_new_tokens, lowest=0),
            None if stop_tokens is None else _to_tokens("stop_tokens", stop_tokens),
            _to_real("temperature", temperature),
            0 if top_k is None else to_integer("top_k", top_k, lowest=1),
            0.0 if top_p is None else max(float(top_p), float(np.finfo(np.float32).tiny)),
            secrets.randbits(64) if seed is None else to_integer("seed", seed, lowest=0),
            {to_text("a name", name): to_binding(name, value) for name, value in arrays.items()},
        )
        return _steps(generation, cancel)


def _steps(
    generation: _native.Generation, cancel: threading.Event | None
) -> Iterator[list[int | None]]:
    while max(tokens := generation.next(to_check(cancel))) >= 0:
        yield [token if token >= 0 else None for token in tokens]


def _to_real(what: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise UsageError(f"{what} must be a number, not {value!r}")
    return float(value)


def _to_tokens(what: str, ids: Iterable[SupportsIndex]) -> list[int]:
    if isinstance(ids, bytes):
        raise InputError(f"{what} must be a list of token ids, not bytes")
    try:
        tokens = [operator.index(token) for token in ids]
    except TypeError:
        raise InputError(f"{what} must be a list of token ids, not {ids!r:.60}") from None
    if any(token.bit_length() > 63 for token in tokens):
        raise InputError(f"{what} has a token that is out of range")
    return tokens
