"""Writes the node tests that the installed onnx generates: `python make_node_tests.py FOLDER`.

Each gets a folder with its model. Where all its inputs and outputs are tensors, the folder also
holds them, laid out as in the releases of onnx that shipped these tests.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def write_case(case, folder):
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    if not all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output]):
        return
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for role, values in [("input", inputs), ("output", outputs)]:
            for index, value in enumerate(values):
                is_stored = isinstance(value, onnx.TensorProto)
                tensor = value if is_stored else numpy_helper.from_array(np.asarray(value))
                onnx.save_tensor(tensor, data / f"{role}_{index}.pb")


if __name__ == "__main__":
    # Some cases overflow or divide by zero on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    for case in collect_testcases():
        write_case(case, Path(sys.argv[1], case.name))
