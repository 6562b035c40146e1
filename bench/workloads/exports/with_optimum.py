"""Exports a model with Optimum. It needs the packages of requirements-optimum.txt on its path."""

from optimum.exporters.onnx import onnx_export_from_model
from optimum.exporters.tasks import TasksManager

from bench.workloads.exports import make_parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("task")
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    args = parser.parse_args()
    model = TasksManager.get_model_from_task(
        args.task,
        args.name,
        framework="pt",
        torch_dtype="float32",
        attn_implementation=args.attention,
    )
    # Optimum chooses the names of the files in the folder.
    onnx_export_from_model(model, args.output.parent, task=args.task, do_validation=False)


if __name__ == "__main__":
    main()
