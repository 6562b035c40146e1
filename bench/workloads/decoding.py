"""Greedy decoding with a key-value cache, for models with the input names that Optimum gives."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import Arrays


def cache_names(layers: int, parts: Sequence[str] = ("key", "value")) -> list[str]:
    return [f"past_key_values.{layer}.{part}" for layer in range(layers) for part in parts]


def left_padded(prompts: Sequence[Sequence[int]]) -> Arrays:
    """A batch of prompts that all end in the last column."""
    length = max(map(len, prompts))
    mask = np.array([np.arange(length) >= length - len(prompt) for prompt in prompts], np.int64)
    tokens = np.zeros_like(mask)
    tokens[mask == 1] = np.concatenate(prompts)
    return {
        "input_ids": tokens,
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(axis=1) - 1, 0),
    }


def best_tokens(outputs: Arrays) -> NDArray[np.int64]:
    tokens: NDArray[np.int64] = outputs["logits"][:, -1:].argmax(axis=2)
    return tokens


# How each input that a decoder may have changes from one call to the next.
ADVANCE: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "attention_mask": lambda mask: np.pad(mask, [(0, 0), (0, 1)], constant_values=1),
    "position_ids": lambda positions: positions[:, -1:] + 1,
    "cache_position": lambda positions: positions[-1:] + 1,
    "use_cache_branch": np.ones_like,
}


def greedy(run: Callable[[Arrays], Arrays], inputs: Arrays, steps: int) -> Iterator[Arrays]:
    """The outputs of each call: first on `inputs`, and then on one token at a time."""
    for _ in range(steps):
        outputs = run(inputs)
        yield outputs
        inputs = {
            name: ADVANCE[name](value) if name in ADVANCE else value
            for name, value in inputs.items()
        }
        inputs["input_ids"] = best_tokens(outputs)
        for name, value in outputs.items():
            # An empty tensor stands for a part of the cache that has not changed.
            if name.startswith("present.") and value.size:
                inputs[name.replace("present", "past_key_values")] = value
