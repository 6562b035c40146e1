"""Compiles a model once, and spreads batches over Ray's workers.

python examples/ray_batches.py             # on a cluster of its own, on this machine's loopback
python examples/ray_batches.py HOST:PORT   # on a running cluster, whose nodes have tenweld
"""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import tenweld

WORKERS, BATCHES = 2, 12


class Worker:
    """Unpickles the model once, and compiles nothing."""

    def __init__(self, model: tenweld.Model) -> None:
        self.model = model

    def infer(self, x: Any) -> tuple[Any, int]:
        return self.model.run({"x": x})["y"], os.getpid()


@contextmanager
def private_cluster() -> Iterator[Any]:
    """Ray, with a cluster that neither listens to nor calls any other machine."""
    with tempfile.TemporaryDirectory() as folder:
        # Without this file in its home, Ray asks the clouds' metadata servers where it runs, even
        # with its usage statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=folder,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            # On Linux too, this chooses the loopback address. Ray reads it as it is imported.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        import ray

        with ray.init(
            "local",
            num_cpus=WORKERS,
            object_store_memory=100 << 20,
            include_dashboard=False,
            _temp_dir=folder,
        ):
            yield ray


@contextmanager
def running_cluster(address: str) -> Iterator[Any]:
    import ray

    with ray.init(address):
        yield ray


def main(address: str | None = None) -> None:
    # Each worker runs the best level that its CPU has, on the one core that Ray gives it.
    levels = ["x86-64-v4", "x86-64-v3", "x86-64-v2"]
    model = tenweld.compile(Path(__file__).with_name("encoder.onnx"), arch=levels, threads=1)
    rng = np.random.default_rng(0)
    batches = [rng.standard_normal((4, 16 + n, 48), np.float32) for n in range(BATCHES)]

    with running_cluster(address) if address else private_cluster() as ray:
        print("cluster:", ray.get_runtime_context().gcs_address)
        shared = ray.put(model)
        workers = [ray.remote(num_cpus=1)(Worker).remote(shared) for _ in range(WORKERS)]
        results = ray.get([workers[n % WORKERS].infer.remote(x) for n, x in enumerate(batches)])

    outputs, processes = zip(*results, strict=True)
    error = max(
        abs(y - model.run({"x": x})["y"]).max() for x, y in zip(batches, outputs, strict=True)
    )
    print(f"{len(outputs)} batches on {len(set(processes))} workers")
    print(f"largest difference from this process: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
