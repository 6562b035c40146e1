"""Scripts that export models to ONNX. Each takes the file to write as its first argument."""

import argparse
from pathlib import Path


def make_parser(model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=f"Export {model} to ONNX.")
    parser.add_argument("output", type=Path)
    return parser


def add_weight_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--pretrained", help=f"a Hugging Face model (default: {default})")
    parser.add_argument("--half", action="store_true", help="in f16")
