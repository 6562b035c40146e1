"""Convolutions and pools, against ONNX Runtime or the specification."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_cases import FORMS, case, check_node, check_runs, floats, parse, values

import tenweld


def conv(input_shape, weight_shape, op="Conv", **attributes):
    channels = weight_shape[0] if op == "Conv" else weight_shape[1] * attributes.get("group", 1)
    weights = values(*weight_shape) / np.float32(np.sqrt(np.prod(weight_shape[1:])))
    return case(op, values(*input_shape), weights, values(channels), **attributes)


def transposed(input_shape, weight_shape, **attributes):
    return conv(input_shape, weight_shape, "ConvTranspose", **attributes)


def integers(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype)


CONVOLUTIONS = [
    conv((2, 5, 13), (7, 5, 3), pads=[2, 1], strides=[2]),
    conv((2, 3, 17, 11), (19, 3, 7, 7), pads=[3, 3, 3, 3], strides=[2, 2]),
    conv((1, 8, 9, 10), (16, 8, 3, 2), dilations=[2, 3], pads=[0, 1, 2, 0]),
    conv((2, 12, 7, 6), (20, 12, 1, 1), strides=[2, 2]),
    conv((1, 1, 8, 9), (6, 1, 3, 3), dilations=[1, 2]),
    # Deeper than one block: several runs in each, and a run in several.
    conv((1, 70, 5, 4), (18, 70, 3, 3), pads=[1, 1, 1, 1]),
    conv((1, 700, 4, 4), (5, 700, 2, 2)),
    conv((2, 12, 6, 7), (18, 4, 3, 3), group=3, auto_pad="SAME_UPPER", strides=[2, 2]),
    conv((2, 19, 9, 11), (19, 1, 3, 3), group=19, pads=[1, 1, 1, 1]),
    conv((1, 16, 9, 12), (16, 1, 5, 5), group=16, auto_pad="SAME_LOWER", strides=[2, 2]),
    conv((1, 4, 6, 7), (12, 1, 3, 3), group=4),
    conv((1, 6, 5, 5), (2, 3, 3, 3), group=2),
    conv((1, 9, 40), (9, 1, 31), group=9, pads=[15, 15]),
    conv((2, 3, 5, 6, 7), (4, 3, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1], strides=[1, 2, 1]),
    conv((1, 4, 3, 3), (5, 4, 3, 3)),
    transposed((2, 3, 5), (3, 4, 4), strides=[2], pads=[1, 1]),
    transposed((1, 4, 5, 6), (4, 3, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    transposed((1, 4, 5, 6), (4, 3, 2, 3), strides=[2, 3], dilations=[2, 1], group=2),
    transposed((1, 2, 4, 5), (2, 3, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    transposed((1, 2, 3, 4, 2), (2, 2, 2, 2, 3), strides=[2, 1, 2]),
    case("ConvInteger", integers(1, 4, 6, 5), integers(3, 4, 3, 3), np.uint8(7), pads=[1] * 4),
]

IMAGES = values(2, 5, 9, 11)
RISING = floats([[[1, 2, 3, 4, 5]]])
POOLS = [
    case("MaxPool", IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    case("MaxPool", IMAGES, kernel_shape=[2, 3], dilations=[2, 1], strides=[2, 3], ceil_mode=1),
    case("MaxPool", IMAGES.round(), kernel_shape=[3, 2], pads=[1, 0, 1, 1], outputs=2),
    case("MaxPool", IMAGES, kernel_shape=[2, 2], storage_order=1, outputs=2),
    case("MaxPool", integers(1, 2, 5, 6, dtype=np.int8), kernel_shape=[3, 3], pads=[1] * 4),
    case("AveragePool", IMAGES, kernel_shape=[3, 3], pads=[1, 2, 0, 1], strides=[2, 2]),
    case("AveragePool", IMAGES, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    case("AveragePool", values(1, 2, 5, 6, 7), kernel_shape=[2, 3, 2], auto_pad="SAME_UPPER"),
    case(
        "AveragePool",
        values(1, 2, 1),
        kernel_shape=[3],
        dilations=[2],
        pads=[1, 2],
        strides=[2],
        ceil_mode=1,
    ),
    case("LpPool", IMAGES, kernel_shape=[2, 3], p=3, pads=[1, 0, 0, 1]),
    *(case(f"Global{kind}Pool", IMAGES) for kind in ["Average", "Max", "Lp"]),
    # `ceil_mode` counts nothing past the padding, and `SAME_LOWER` pads in front.
    case(
        "AveragePool",
        2 * RISING,
        kernel_shape=[2],
        strides=[2],
        ceil_mode=1,
        count_include_pad=1,
        expect=floats([[[3, 7, 10]]]),
    ),
    case(
        "MaxPool",
        RISING,
        kernel_shape=[2],
        strides=[2],
        auto_pad="SAME_LOWER",
        expect=floats([[[1, 3, 5]]]),
    ),
    case(
        "MaxPool",
        floats([[[1, np.nan, 3, 4]]]),
        kernel_shape=[2],
        expect=floats([[[np.nan, np.nan, 4]]]),
    ),
]


@pytest.mark.opencl_sample(6)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spec", CONVOLUTIONS + POOLS)
def test_operator(spec, form, device):
    check_node(spec, form, device)


def with_constants(text, **constants):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def test_one_compilation_serves_every_image_size():
    model = with_constants(
        """g (float[n, 3, h, w] x) => (y) {
          a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, first)
          b = Relu(a)
          c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
          d = Conv<pads = [1, 1, 1, 1], group = 10>(c, depthwise)
          e = Conv<auto_pad = "SAME_UPPER">(d, last)
          y = Add(c, e)
        }""",
        first=values(10, 3, 3, 3) / 4,
        depthwise=values(10, 1, 3, 3) / 4,
        last=values(10, 10, 3, 3) / 8,
    )
    shapes = [(1, 3, 1, 1), (2, 3, 37, 20), (3, 3, 8, 61)]
    assert check_runs(model, *({"x": values(*shape)} for shape in shapes)) == 1


def run_in_form(text, form, device, **arrays):
    """The graph's text has `INPUTS` for the inputs that `form` leaves."""
    if form == "constant":
        return device.compile(with_constants(text.replace("INPUTS", ""), **arrays)).run({})
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    if form == "symbolic":
        shapes["x"][0], shapes["x"][-1] = "n", "width"
    inputs = ", ".join(f"float[{', '.join(map(str, s))}] {name}" for name, s in shapes.items())
    return device.compile(parse(text.replace("INPUTS", inputs))).run(arrays)


@pytest.mark.parametrize("form", FORMS)
def test_zero_padding_is_not_a_pools_padding(form, device):
    text = """g (INPUTS) => (y) {
      pads = Constant<value_ints = [0, 0, 1, 0, 0, 1]>()
      padded = Pad(x, pads)
      y = MaxPool<kernel_shape = [2], strides = [2]>(padded)
    }"""
    outputs = run_in_form(text, form, device, x=floats([[[-1, -2, -3, -4]]]))
    np.testing.assert_array_equal(outputs["y"], [[[0, -2, 0]]])


@pytest.mark.parametrize("weight_is_input", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_folding_a_norm_leaves_shared_weights_alone(form, weight_is_input, device):
    weight = "" if weight_is_input else "w = Constant<value = float[1, 1, 1] {2}>()"
    text = f"""g (INPUTS) => (y, z) {{
      {weight}
      zero = Constant<value = float[1] {{0}}>()
      one = Constant<value = float[1] {{1}}>()
      three = Constant<value = float[1] {{3}}>()
      a = Conv(x, w)
      y = BatchNormalization<epsilon = 0.0>(a, three, one, zero, one)
      z = Conv<strides = [2]>(x, w)
    }}"""
    arrays = {"x": floats([[[3]]])} | ({"w": floats([[[2]]])} if weight_is_input else {})
    outputs = run_in_form(text, form, device, **arrays)
    assert [output.item() for output in outputs.values()] == [19, 6]


def test_a_scale_does_not_take_f16_weights_out_of_range(device):
    model = with_constants(
        "g (float16[1, 2, 1] x) => (y) { a = Conv<group = 2>(x, w) y = Mul(a, scale) }",
        w=np.float16([2**9, 2**-13]).reshape(2, 1, 1),
        scale=np.float16([2**9, 2**-13]).reshape(2, 1),
    )
    outputs = device.compile(model).run({"x": np.float16([[[2**-10], [2**14]]])})
    np.testing.assert_array_equal(outputs["y"], [[[2**8], [2**-12]]])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Conv(x, w)", r"cannot convolve f32\[1, 4, 5, 5\] with f32\[6, 2, 3, 3\] in 1 groups"),
        ("Conv<group = 0>(x, w)", "in 0 groups"),
        ("Conv<group = 2, dilations = [3, 1]>(x, w)", "cannot fit a window of 7 into an axis of 5"),
        ("Conv<group = 2, strides = [1]>(x, w)", 'needs 2 numbers between 1 and .* as "strides"'),
        ("Conv<group = 2, kernel_shape = [2, 2]>(x, w)", r"has the kernel_shape \[2, 2\]"),
        ("Conv<group = 2>(x, w, x)", "needs the shape \\[6\\] for the bias"),
        ("MaxPool<kernel_shape = [2, 2], pads = [-1, 0, 0, 0]>(x)", 'as "pads"'),
        ("MaxPool(x)", 'needs the attribute "kernel_shape"'),
    ],
)
def test_errors(node, message):
    model = parse(f"g (float[1, 4, 5, 5] x, float[6, 2, 3, 3] w) => (y) {{ y = {node} }}")
    with pytest.raises(tenweld.Error, match=message):
        tenweld.compile(model)
