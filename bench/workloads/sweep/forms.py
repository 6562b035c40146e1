"""Each row of the sweep is compiled with fixed sizes, a named batch, and all axes named."""

from pathlib import Path

import onnx

from bench.workloads.workload import PLAIN, Operator

FIXED, BATCH, NAMED = FORMS = ["Fixed", "Named batch", "All named"]


def with_names(file: Path, form: str) -> Path:
    """A copy in which sizes are names. An axis of 1 may broadcast, so it stays, unless a batch."""
    model = onnx.load(file)
    shapes = [each.type.tensor_type.shape.dim for each in model.graph.input]
    batch = shapes[0][0].dim_value
    for shape in shapes:
        for axis, dim in enumerate(shape):
            if axis == 0 and dim.dim_value == batch:
                dim.dim_param = "batch"
            elif form == NAMED and dim.dim_value > 1:
                dim.dim_param = f"axis{axis}_{dim.dim_value}"
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, copy := file.with_stem(form))
    return copy


def files_by_form(row: Operator, folder: Path) -> dict[str, Path]:
    fixed = row.onnx_files(folder)[PLAIN]
    return {FIXED: fixed} | {form: with_names(fixed, form) for form in (BATCH, NAMED)}
