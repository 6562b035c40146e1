"""These tests need PyTorch. `./dev test` runs them with the interpreter in .venv-torch."""

import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    import torch

    import tenweld.torch

    torch.compiler.reset()
    torch.manual_seed(0)
    tenweld.torch.report(reset=True)
