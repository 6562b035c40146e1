"""A compiled model, or a jitted function, travels to other processes."""

import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenweld
from installed import output_of

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
INPUTS = {"ids": [[3, 999]], "scale": [2] * 8}


def test_a_pickle_needs_no_file(embedding, table, device):
    model = device.compile(embedding)
    embedding.unlink()
    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert (restored.inputs, restored.outputs) == (model.inputs, model.outputs)
    assert (restored.device, restored.compilations) == (model.device, 0)
    assert_array_equal(restored.run(INPUTS)["scaled"], 2 * table[[[3, 999]]])


def test_a_pickle_keeps_what_was_asked_for(embedding, tmp_path):
    assert pickle.loads(pickle.dumps(tenweld.compile(embedding, threads=1))).threads == 1
    tenweld.compile(embedding, "auto", ahead_of_time=True).save(tmp_path / "model.twm")
    restored = pickle.loads(pickle.dumps(tenweld.load(tmp_path / "model.twm", 1, device="cpu")))
    assert (restored.device, restored.threads) == ("cpu", 1)


def test_a_model_that_compiles_as_it_runs_is_copied_but_not_pickled(summing):
    model = tenweld.compile(summing)
    with pytest.raises(tenweld.ModelError, match=r'cannot save .*"axes"'):
        pickle.dumps(model)
    inputs = {"x": np.arange(6).reshape(2, 3), "axes": [1]}
    assert copy.deepcopy(model).run(inputs)["y"].tolist() == [[3], [12]]


@tenweld.jit
def doubled(x):
    return 2 * x


def test_a_jitted_function_pickles():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    total = tenweld.jit(np.sum, static_argnames="axis", cache_size=3)
    restored = pickle.loads(pickle.dumps(total))
    assert restored(np.ones((2, 3)), 1).tolist() == [3, 3]
    assert restored.cache_info().maxsize == 3


SCRIPT = """
import multiprocessing, subprocess, sys
import numpy as np, tenweld
from ray import cloudpickle

@tenweld.jit(static_argnums=1)
def total(x, axis=0, *, scale=2):
    return scale * x.sum(axis)

@tenweld.elementwise
def clipped(x):
    return x if x < 2 else 2

if __name__ == "__main__":
    for function in total, clipped:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(function, [np.arange(4)]), flush=True)
        text = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.arange(4)))"
        subprocess.run([sys.executable, "-c", text], input=cloudpickle.dumps(function), check=True)
"""


def test_the_functions_of_a_script_reach_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = output_of(sys.executable, tmp_path / "script.py", timeout=120)
    assert printed.splitlines() == ["12", "12", "[0 1 2 2]", "[0 1 2 2]"]


def test_the_ray_example():
    printed = output_of(sys.executable, EXAMPLES / "ray_batches.py", timeout=300)
    assert "cluster: 127.0.0.1:" in printed
    assert "12 batches on 2 workers\nlargest difference from this process: 0.0\n" in printed
