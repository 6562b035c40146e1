"""Scripts that export models to ONNX. Each takes the file to write, and then the model's name."""

import argparse
from pathlib import Path

import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", type=Path)
    parser.add_argument("name", help="a repository on Hugging Face, or one of the script's SEEDED")
    return parser
