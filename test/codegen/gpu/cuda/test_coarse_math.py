"""On CUDA, functions of 16-bit floats use the approximate instructions, and still round well."""

import math

import ml_dtypes
import numpy as np
import pytest

FUNCTIONS = {
    "exp": np.exp,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
}


@pytest.mark.devices("cuda")
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_number_gives_a_neighbour_of_its_result(function, name, dtype, device, tmp_path):
    (tmp_path / "graph.mlir").write_text(f"""tw.graph(%x: {name}[n]) {{
      %0 = tw.map {function} %x : {name}[n]
      tw.output ["y"] %0 : {name}[n]
    }}""")
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    result = device.compile(tmp_path / "graph.mlir").run({"x": x})["y"]
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[function](x.astype(np.float64))
        low, high = ((exact * (1 + side * 2.0**-13)).astype(dtype) for side in (-1, 1))
    is_nan = np.isnan(exact)
    assert np.isnan(result[is_nan].astype(np.float32)).all()
    bits = result.view(np.uint16)
    wrong = ~is_nan & (bits != low.view(np.uint16)) & (bits != high.view(np.uint16))
    assert not wrong.any(), (x[wrong][:5], result[wrong][:5])
