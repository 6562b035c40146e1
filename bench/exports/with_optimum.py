"""Exports a model with Optimum. It needs the packages of requirements-optimum.txt on its path."""

import argparse
from pathlib import Path

from optimum.exporters.onnx import onnx_export_from_model
from optimum.exporters.tasks import TasksManager


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a model to ONNX with Optimum.")
    parser.add_argument("output", type=Path, help="Optimum names the files in its folder")
    parser.add_argument("repository")
    parser.add_argument("task")
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    args = parser.parse_args()
    model = TasksManager.get_model_from_task(
        args.task,
        args.repository,
        framework="pt",
        torch_dtype="float32",
        attn_implementation=args.attention,
    )
    onnx_export_from_model(model, args.output.parent, task=args.task, do_validation=False)


if __name__ == "__main__":
    main()
