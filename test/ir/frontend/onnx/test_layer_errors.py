"""A layer whose operands do not fit is refused with the node and the cause."""

import re

import numpy as np
import pytest
from onnx_cases import floats, node_model, values
from test_errors import refused

import tenweld

X = values(1, 4, 3, 3)
C = values(4)
BYTES = values(2, 3, dtype=np.int8)
ONE = floats(1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        refused("the shape [4] for the mean, not f32[3]", "BatchNormalization", X, C, C, C[:3], C),
        refused("need training_mode = 1", "BatchNormalization", X, C, C, C, C, outputs=3),
        refused("2 or more axes in the input, not f32[4]", "InstanceNormalization", C, C, C),
        refused("cannot divide 4 into 3 groups", "GroupNormalization", X, C, C, num_groups=3),
        refused("is not defined on i8", "LpNormalization", BYTES),
        refused("needs p = 1 or 2, not 3", "LpNormalization", X, p=3),
        refused("needs a positive size, not 0", "LRN", X, size=0),
        refused("needs 2 pads for 1 axes, not 3", "Pad", C, [1, 1, 1]),
        refused("no elements to pad with along axis 0", "Pad", C, [-4, 1], mode="edge"),
        refused('not supported with mode = "wrap"', "Pad", C, [1, 1], mode="wrap", opset=13),
        refused("a size for each of 4 axes, not [2]", "CenterCropPad", X, [2]),
        refused("the shape [4] for the scale, not f32[3]", "QuantizeLinear", X, C[:3]),
        refused("i8 for the zero point, not u8", "DequantizeLinear", BYTES, ONE, np.uint8(0)),
        refused("with f32 as the quantised type", "MatMulInteger", X, X),
        refused(
            'needs the attribute "q_num_heads"',
            "Attention",
            X[0],
            X[0],
            X[0],
            kv_num_heads=1,
            opset=23,
        ),
        refused("cannot share 3 heads", "Attention", X, X[:, :3], X[:, :3], opset=23),
        refused("both past_key and past_value", "Attention", X, X, X, None, X, opset=23),
        refused("cannot broadcast f32[4] to [1, 4, 3, 3]", "Attention", X, X, X, C, opset=23),
        refused("cannot divide 3 into 2 halves", "RotaryEmbedding", X, X[0], X[0], opset=23),
        refused("needs either scales or sizes", "Resize", C, None, floats([2]), [8]),
        refused("needs 4 scales, not 1", "Resize", X, None, floats([2])),
        refused("by a scale of -1", "Resize", C, None, floats([-1])),
        refused("by a scale of nan", "Resize", C, None, floats([np.nan])),
        refused("axis 0, which is empty, to 2", "Resize", C[:0], None, None, [2]),
        refused("the shape [1, 3, 3] for the labels", "SoftmaxCrossEntropyLoss", X, [0]),
        refused("the shape [1, 4, 3, 2] for the grid", "GridSample", X, X),
        refused("needs 4 or 5 sizes, not [1, 2]", "AffineGrid", X[0], [1, 2]),
        refused("the shape [3, 4] for the regions", "RoiAlign", X, X[0, 0], [0, 0, 0]),
        refused("the shape [4, 3, 2] for the input", "Col2Im", X[0], [4], [3]),
        refused("the shape [1, 18, 1, 1] for the offsets", "DeformConv", X, X, X),
        refused("a last axis of size 1 or 2, not f32[1, 4, 3, 3]", "DFT", X),
        refused("cannot transform axis -1", "DFT", X[..., :2], None, np.int64(-1)),
        refused("frames of 4 from a signal of 3", "STFT", X[0, ..., :1], np.int64(1), C),
        refused("a positive frame_step, not 0", "STFT", X[0, ..., :1], np.int64(0)),
        refused("half the sample rate", "MelWeightMatrix", *np.int64([2, 8, 8]), ONE, 9 * ONE),
        refused("[2, 2] for square matrices, not f32[2, 3]", "Det", values(2, 3)),
    ],
)
def test_bad_layer(spec, message):
    model, _ = node_model(spec, "constant")
    with pytest.raises(tenweld.ModelError, match=f'node "n" .*{re.escape(message)}'):
        tenweld.compile(model)
