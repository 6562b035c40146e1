"""Prints the tensor cores' table. The method is in bench/README.md."""

import argparse
import contextlib
import subprocess
import sys
from importlib import metadata

import tenweld
from bench.filters import add_filters, matching
from bench.tensor_cores.results import HEADER, Result, table_lines
from bench.tensor_cores.rows import ROWS
from bench.tensor_cores.worker import Worker, row_named


def describe_machine() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    card, driver = subprocess.check_output(query, text=True).strip().split(", ")
    packages = ["torch", "triton", "transformers"]
    libraries = [each.name for each in metadata.distributions() if each.name.startswith("nvidia")]
    packages += sorted(name for name in libraries if "cublas" in name or "cudnn" in name)
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    return f"{card}, driver {driver}\ntenweld {tenweld.__version__}, {versions}\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.tensor_cores", description=__doc__)
    add_filters(parser, ROWS)
    parser.add_argument("--kernels", action="store_true", help="show each kernel's time too")
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile where there is another peer"
    )
    args = parser.parse_args()
    args.rows = matching(parser, args.filters, ROWS)
    return args


def main() -> int:
    args = parse_arguments()
    notes, has_failed = [], False
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(contextlib.closing(Worker(name, args))) for name in args.rows
        ]
        print(describe_machine(), HEADER, sep="\n", flush=True)
        failures = [worker.receive() for worker in workers]
        for name, worker, failure in zip(args.rows, workers, failures, strict=True):
            outcome = failure or worker.take_turn()
            worker.close()
            if isinstance(outcome, Result):
                lines = table_lines(name, row_named(name, args).targets, outcome)
                notes += [f"{name}: {kernels}" for kernels in outcome.kernels]
            else:
                lines, has_failed = [f"| {name} | FAILED |"], True
                notes.append(f"{name}: {outcome}")
            print(*lines, sep="\n", flush=True)
    print(*(f"\n{note}" for note in notes), sep="\n")
    return 1 if has_failed else 0


if __name__ == "__main__":
    sys.exit(main())
