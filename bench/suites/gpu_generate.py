"""Generating text through CUDA with a Llama of 1B's shape, beside the memory's rate."""

import argparse
import dataclasses
import functools
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tenweld
from bench import BenchError
from bench.harness import cuda, generators
from bench.harness.machine import describe_gpu
from bench.harness.options import add_rows
from bench.harness.report import Cells, Report, duration, judged, limited, times
from bench.workloads.sources import TorchExport

NAME = "llama-1b"
ROUNDS, NEW_TOKENS = 3, 65
RATE_TARGET, RATIO_TARGET = 0.75, 2
TENWELD, RATE = "A step", "Of the copy rate"

Prompts = Sequence[Sequence[int]]


@dataclasses.dataclass(frozen=True)
class Row:
    batch: int
    length: int
    precision: str | None = None
    # How far a picked token's logit may lie below the best in f32, in standard deviations of the
    # logits. A random token lies about four below.
    shortfall: float = 0.2


ROWS = {
    "bf16-1x128": Row(1, 128),
    "int4-1x128": Row(1, 128, "int4", shortfall=2.5),
    "bf16-32x2048": Row(32, 2048),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rows(parser, ROWS)
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile")


def copy_rate() -> float:
    """The bytes that a large copy reads and writes in a second."""
    import torch

    source = torch.randn(1 << 28, device="cuda")
    copy = functools.partial(torch.empty_like(source).copy_, source)
    return float(2 * source.nbytes / cuda.median_times({"copy": copy})["copy"])


def bytes_in_step(model: Any, row: Row) -> float:
    """The weights, and the cache at the mean length of the timed steps."""
    config = model.config
    in_token = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    cached = row.batch * (row.length + NEW_TOKENS / 2) * in_token
    return float(2 * (model.num_parameters() + cached))


def check_tokens(model: Any, prompt: Sequence[int], tokens: Sequence[int], row: Row) -> None:
    """Seeded weights give close logits, so a token need only be nearly as good as PyTorch's."""
    import torch

    given = torch.tensor([[*prompt, *tokens[:-1]]], device="cuda")
    weights = {name: each.float() for name, each in model.named_parameters()}
    options = {"logits_to_keep": len(tokens)}
    (logits,) = torch.func.functional_call(model, weights, given, options).logits
    shortfall = (logits.amax(1) - logits[range(len(tokens)), tokens]) / logits.std(1)
    if not shortfall.max() <= row.shortfall:
        raise BenchError(f"a token's logit is {shortfall.max():.2f} deviations below the best")


def seconds_of_step(start: generators.Start) -> tuple[list[int], float]:
    runs = [generators.clocked(start()) for _ in range(ROUNDS + 1)]
    return runs[0][0], statistics.median(statistics.mean(each[1:]) for _, each in runs[1:])


def run(args: argparse.Namespace, report: Report) -> None:
    import torch

    from bench.workloads.exports.decoder import SEEDED

    torch.set_grad_enabled(False)
    with ThreadPoolExecutor() as pool:
        export = pool.submit(TorchExport(NAME, "decoder", [NAME]).file)
        model = SEEDED[NAME]().cuda()
    report.section("Generating text on a GPU")
    report.text(f"`./dev bench gpu-generate`: {describe_gpu(['torch', 'triton', 'transformers'])}")
    rate = copy_rate()
    report.text(
        "The model has Llama 3.2 1B's shape and seeded weights, and is exported with PyTorch. A"
        " row's name gives the batch and the prompt's length. A step is the mean of"
        f" {NEW_TOKENS - 1} greedy ones, as Python sees them. A copy"
        f" reads and writes {rate / 1e12:.2f} TB/s."
    )

    @functools.lru_cache(maxsize=1)
    def generator_for(precision: str | None) -> tenweld.Generator:
        return tenweld.Generator(export.result(), "cuda", precision=precision)

    def prompts_of(row: Row) -> Prompts:
        tokens = np.random.default_rng(0).integers(
            model.config.vocab_size, size=(row.batch, row.length)
        )
        return [each.tolist() for each in tokens]

    @functools.cache
    def own_seconds(row: Row) -> float:
        prompts, generator = prompts_of(row), generator_for(row.precision)
        tokens, seconds = seconds_of_step(
            lambda: (step[-1] or 0 for step in generator.generate_batch(prompts, NEW_TOKENS, []))
        )
        check_tokens(model, prompts[-1], tokens, row)
        return seconds

    def lines(row: Row) -> Iterator[Cells]:
        seconds = own_seconds(row)
        cells = {TENWELD: duration(seconds)}
        peer = None
        if row.precision:
            peer = "Tenweld in bf16", own_seconds(Row(row.batch, row.length))
        else:
            share = bytes_in_step(model, row) / seconds / rate
            cells[RATE] = limited(f"{share:.0%}", share >= RATE_TARGET)
            if row.batch == 1 and not args.quick:
                start = generators.with_static_cache(model, prompts_of(row)[0], NEW_TOKENS)
                tokens, theirs = seconds_of_step(start)
                check_tokens(model, prompts_of(row)[0], tokens, row)
                peer = "transformers", theirs
        if peer:
            cells |= {"Peer": peer[0], "Its time": duration(peer[1]), "Target": times(RATIO_TARGET)}
            cells["Ratio"] = judged(peer[1] / seconds, RATIO_TARGET)
        yield cells

    columns = {"Row": 12, TENWELD: 9, RATE: 0, "Peer": 15, "Its time": 0, "Ratio": 9, "Target": 0}
    report.table(columns, ((name, lines(ROWS[name])) for name in args.rows))
    report.text(
        f"The target is {RATE_TARGET:.0%} of the copy rate, for the weights and the cache."
        " transformers has a static cache, and its step is compiled whole with `reduce-overhead`."
    )
