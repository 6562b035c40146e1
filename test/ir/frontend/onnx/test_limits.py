"""A small file that asks for too much is refused, with the cause."""

import numpy as np
import pytest
from onnx_cases import parse

import tenweld


def filled(*shape):
    sizes = ", ".join(map(str, shape))
    return f"""s = Constant<value_ints = [{sizes}]>()
               c = ConstantOfShape<value = int64[1] {{1}}>(s)"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{filled(*[1] * 17)}  y = Neg(c)", "17 axes"),
        (f"{filled(2**40, 2**40)}  y = Neg(c)", '"ConstantOfShape_c".*its size overflows'),
        (
            f"{filled(2**28)}  n = ReduceMax(c)  y = Reshape(x, n)",
            r'"Reshape_y".*computed from \d+ bytes of constants; the limit is 1073741824',
        ),
    ],
    ids=["rank", "overflow", "folding"],
)
def test_too_much(body, message):
    with pytest.raises(tenweld.ModelError, match=message):
        tenweld.compile(parse(f"g (float[1] x) => (y) {{ {body} }}"))


def test_too_many_nodes():
    model = parse("g (float[1] x) => (y) { y = Neg(x) }")
    model.graph.MergeFromString(b"\x0a\x00" * 2**20)
    with pytest.raises(tenweld.ModelError, match="more than 1048576 nodes"):
        tenweld.compile(model)


@pytest.mark.parametrize(
    ("size", "error", "message"),
    [
        (2**14, tenweld.ResourceError, "(?i)out of memory|cannot allocate"),
        (2**17, tenweld.InputError, "too large|overflow"),
    ],
)
def test_an_output_beyond_any_memory(size, error, message):
    model = tenweld.compile(
        parse("""g (float[n] x) => (y) {
            n = Shape(x)  s = Concat<axis = 0>(n, n, n, n)  y = Expand(x, s) }""")
    )
    with pytest.raises(error, match=message):
        model.run({"x": np.ones(size, np.float32)})
    assert model.run({"x": [3]})["y"].tolist() == [[[[3]]]]
