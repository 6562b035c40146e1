"""The rows of the suite `traced`: functions that each engine is given as Python."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import Call
from bench.workloads.workload import aligned

CHAIN_LENGTH = 1 << 20
BATCH, WIDTH, LAYERS, RATE = 128, 512, 3, 0.01


def chain(library: Any, x: Any, y: Any) -> Any:
    """Eight elementwise operations."""
    return library.sqrt(library.abs(library.tanh(x * y + 0.5) - x) * 2.0 + y)


def arithmetic(library: Any, x: Any, y: Any) -> Any:
    """Eight that are each one instruction, so that memory alone decides."""
    return ((x * y + 0.5) * x - y) * (x - 2.0) * y + x


def chain_inputs() -> list[Any]:
    rng = np.random.default_rng(0)
    return [aligned(rng.random(CHAIN_LENGTH, np.float32)) for _ in range(2)]


def load_chain(function: Callable[..., Any], engine: str, threads: int) -> Call:
    inputs = chain_inputs()
    if engine == "numpy":
        return functools.partial(function, np, *inputs)
    if engine == "tenweld":
        import tenweld

        jitted = tenweld.jit(functools.partial(function, tenweld), threads=threads)
        return functools.partial(jitted, *inputs)

    import torch

    from bench.workloads.torch_modules import prepare_inductor

    torch.set_num_threads(threads)
    prepare_inductor()
    compiled = torch.compile(lambda x, y: function(torch, x, y), dynamic=False)
    return functools.partial(compiled, *map(torch.from_numpy, inputs))


def load_training(engine: str, threads: int) -> Call:
    """A step of gradient descent on a cross-entropy. It gives the loss and the new parameters."""
    rng = np.random.default_rng(0)
    shapes = [(WIDTH, WIDTH), (WIDTH,)] * LAYERS
    parameters = [aligned(rng.standard_normal(each, np.float32) * WIDTH**-0.5) for each in shapes]
    x = aligned(rng.standard_normal((BATCH, WIDTH), np.float32))
    labels = rng.integers(0, WIDTH, BATCH)
    loader = _train_with_tenweld if engine == "tenweld" else _train_with_torch
    return loader(parameters, x, labels, threads)


def _train_with_tenweld(parameters: list[Any], x: Any, labels: Any, threads: int) -> Call:
    import tenweld

    def loss_of(parameters: list[Any], x: Any, labels: Any) -> Any:
        for layer in range(LAYERS):
            weights, bias = parameters[2 * layer : 2 * layer + 2]
            x = (tenweld.relu(x) if layer else x) @ weights.T + bias
        return -tenweld.take_along_axis(tenweld.log_softmax(x), labels[:, None]).mean()

    @tenweld.jit(threads=threads)
    def step(parameters: list[Any], x: Any, labels: Any) -> Any:
        loss, slopes = tenweld.value_and_grad(loss_of)(parameters, x, labels)
        return [loss, *tenweld.tree_map(lambda w, g: w - RATE * g, parameters, slopes)]

    def call() -> Any:
        results = step(parameters, x, labels)
        parameters[:] = results[1:]
        return results

    return call


def _train_with_torch(parameters: list[Any], x: Any, labels: Any, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)
    layers = [(torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)) for _ in range(LAYERS)]
    network = torch.nn.Sequential(*list(itertools.chain(*layers))[1:])
    for own, given in zip(network.parameters(), parameters, strict=True):
        own.data = torch.from_numpy(given)
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE)
    inputs, targets = torch.from_numpy(x), torch.from_numpy(labels)

    def call() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(inputs), targets)
        loss.backward()
        optimizer.step()
        return [loss.detach(), *parameters]

    return call


@dataclasses.dataclass(frozen=True)
class Row:
    load: Callable[[str, int], Call]
    # For each peer, the least that its time over Tenweld's should be.
    targets: dict[str, float]


CHAIN_TARGETS = {"numpy": 4.0, "torch.compile": 1.0}
ROWS = {
    "chain": Row(functools.partial(load_chain, chain), CHAIN_TARGETS),
    "arithmetic": Row(functools.partial(load_chain, arithmetic), CHAIN_TARGETS),
    "training": Row(load_training, {"torch": 1.2}),
}
