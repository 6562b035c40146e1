"""Scripts that export models to ONNX. Each takes the file to write, and then the model's name."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", type=Path)
    parser.add_argument("name", help="a repository on Hugging Face, or one of the script's SEEDED")
    return parser


def settle_norms(model: Any, make_batch: Callable[[], Any]) -> Any:
    """With a new model's statistics, the activations would shrink to nothing within a few layers.

    One batch at full momentum replaces them with those that the layers really see.
    """
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for norm in norms:
            norm.momentum = 1.0
            norm.eps = 1e-5
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0.5, 0.5)
        if norms:
            model.train()(make_batch())
    return model.eval()
