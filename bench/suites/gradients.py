"""Checks gradients against PyTorch's in f64, and times them beside PyTorch's in f32."""

import argparse
import copy
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import tenweld
from bench import BenchError, Call
from bench.harness.checks import TOLERANCE, largest_error
from bench.harness.machine import describe_cpu
from bench.harness.options import positive
from bench.harness.report import Cells, Report, duration
from bench.harness.timing import repeat, timer
from bench.workloads.nets import Forward, Weights, seeded_nets

CALLS = 15
COLUMNS = {"Row": 27, "Error": 7, "PyTorch's error": 0, "Tenweld": 9, "PyTorch": 9}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="Tenweld's; PyTorch runs on the CPU")
    parser.add_argument("--threads", type=positive, default=torch.get_num_threads(), metavar="N")


def torch_gradients(net: Any, x: Any, target: Any) -> list[Any]:
    loss = ((net(x.requires_grad_()) - target) ** 2).mean()
    return list(torch.autograd.grad(loss, [*net.parameters(), x]))


def worst_error(found: list[Any], exact: list[Any]) -> float:
    pairs = zip(map(np.asarray, found), map(np.asarray, exact), strict=True)
    # Unlike the built-in `max`, NumPy's passes a NaN on.
    return float(np.max([largest_error(*pair) for pair in pairs]))


def median_time(call: Call) -> str:
    return duration(statistics.median(repeat(timer(call), CALLS)))


def compare(net: Any, forward: Forward, x: Any, args: argparse.Namespace) -> Iterator[Cells]:
    target = torch.randn(net(x).shape)
    exact = torch_gradients(copy.deepcopy(net).double(), x.detach().double(), target.double())

    def loss(weights: Weights, x: Any, target: Any) -> Any:
        return ((forward(weights, x) - target) ** 2).mean()

    gradient = tenweld.jit(tenweld.grad(loss, (0, 1)), device=args.device, threads=args.threads)
    weights = {name: weight.detach().numpy() for name, weight in net.named_parameters()}
    arguments = weights, x.detach().numpy(), target.numpy()
    by_weights, by_x = gradient(*arguments)
    error = worst_error([*by_weights.values(), by_x], exact)
    yield {
        "Error": f"{error:.1e}",
        "PyTorch's error": f"{worst_error(torch_gradients(net, x, target), exact):.1e}",
        "Tenweld": median_time(lambda: gradient(*arguments)),
        "PyTorch": median_time(lambda: torch_gradients(net, x, target)),
    }
    if not error <= TOLERANCE:
        raise BenchError(f"a gradient's error is above {TOLERANCE}")


def run(args: argparse.Namespace, report: Report) -> None:
    torch.set_num_threads(args.threads)
    report.section("Gradients")
    report.text(f"`./dev bench gradients`: {describe_cpu(['torch'], args.threads)}")
    report.table(
        COLUMNS, ((name, compare(net, forward, x, args)) for name, net, forward, x in seeded_nets())
    )
