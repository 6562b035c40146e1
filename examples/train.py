"""Trains a small network until it tells three spirals apart.

The forward pass, the backward pass and Adam's update are compiled as one step.

    python examples/train.py [cpu | cuda | opencl]
"""

import sys
from itertools import pairwise
from typing import Any

import numpy as np

import tenweld

POINTS, CLASSES, WIDTH = 300, 3, 32
RATE, MOST_STEPS = 0.01, 2000


def predict(layers: Any, x: Any) -> Any:
    for weights, bias in layers[:-1]:
        x = tenweld.gelu(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def cross_entropy(layers: Any, x: Any, labels: Any) -> Any:
    scores = tenweld.log_softmax(predict(layers, x))
    return -tenweld.take_along_axis(scores, labels[:, None]).mean()


def step(state: Any, count: Any, x: Any, labels: Any) -> Any:
    layers, means, squares = state
    loss, slopes = tenweld.value_and_grad(cross_entropy)(layers, x, labels)
    means = tenweld.tree_map(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
    squares = tenweld.tree_map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, slopes)
    rate = RATE * tenweld.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    layers = tenweld.tree_map(
        lambda w, m, v: w - rate * m / (tenweld.sqrt(v) + 1e-8), layers, means, squares
    )
    return (layers, means, squares), loss


def main(device: str = "cpu") -> None:
    rng = np.random.default_rng(0)
    labels = np.arange(POINTS) % CLASSES
    radius = np.linspace(0.1, 1, POINTS)
    angle = 2 * np.pi * labels / CLASSES + 5 * radius + rng.normal(0, 0.1, POINTS)
    x = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).astype(np.float32)

    layers = [
        (rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32), np.zeros(columns, "f"))
        for rows, columns in pairwise([2, WIDTH, WIDTH, CLASSES])
    ]
    state = layers, *(tenweld.tree_map(np.zeros_like, layers) for _ in range(2))
    compiled_step = tenweld.jit(step, device=device)
    for count in range(1, MOST_STEPS + 1):
        _, loss = compiled_step(state, count, x, labels, out=(state, None))
        if count % 25 == 1:
            print(f"step {count}: loss {loss:.4f}")
        if loss < 0.01:
            break

    guesses = tenweld.jit(predict, device=device)(layers, x).argmax(1)
    print(f"{(guesses == labels).sum()} of {POINTS} right after {count} steps")
    print(f"compilations of the step: {compiled_step.cache_info().misses}")


if __name__ == "__main__":
    main(*sys.argv[1:])
