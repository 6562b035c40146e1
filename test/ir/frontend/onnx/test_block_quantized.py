"""Weights of a few bits with a scale for each block, against their formulas in NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx_cases import case, floats, node_model, values
from quantized_cases import (
    check_expected,
    check_refused,
    codes,
    contrib,
    packed,
    real,
    scales,
    stored_bytes,
)

import tenweld
from commands import emit

pytestmark = pytest.mark.opencl_sample(1)


def spread(parameter, block, size, axis=-1):
    return np.float64(parameter).repeat(block, axis).take(range(size), axis)


def nbits(bits, depth, columns=21, block=32, zeros="", groups=None, dtype=np.float32, **attributes):
    """`zeros` is "packed", "float" or "flat", which also flattens the scales."""
    blocks = -(-depth // block)
    x, bias = values(2, 3, depth).astype(dtype), values(columns).astype(dtype)
    weights, scale = codes(columns, blocks, block, bits=bits), scales(columns, blocks, dtype=dtype)
    zero = codes(columns, blocks, bits=bits) if zeros else np.full(scale.shape, 2 ** (bits - 1))
    if zeros == "float":
        stored = zero = (zero + 0.25).astype(dtype)
    else:
        stored = packed(zero, bits) if zeros else None
    which = np.arange(depth) // block if groups is None else groups
    matrix = real(weights.reshape(columns, -1)[:, :depth], scale[:, which], zero[:, which])
    if zeros == "flat":
        scale, stored = scale.ravel(), stored.ravel()
    return contrib(
        "MatMulNBits",
        *(x, packed(weights, bits), scale, stored, groups, bias),
        **{"K": depth, "N": columns, "bits": bits, "block_size": block} | attributes,
        expect=np.float32(np.float64(x) @ matrix.T + np.float64(bias)),
    )


def bnb4(kind, codebook):
    x, weights, scale = values(3, 33), codes(7 * 33 + 1, bits=4), scales(15)
    matrix = (floats(codebook)[weights[:-1]] * spread(scale, 16, 7 * 33)).reshape(7, 33)
    return contrib(
        "MatMulBnb4",
        *(x, weights[::2] << 4 | weights[1::2], scale),
        K=33,
        N=7,
        block_size=16,
        quant_type=kind,
        expect=np.float32(x @ matrix.T),
    )


FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
INDICES = np.array([[3, -1, 0], [-19, 17, 3]])


def gathered(dtype, bits, shape, gather_axis=0, quantize_axis=1, has_zeros=True):
    """`dtype` is u8 for codes that the operator itself unpacks."""
    storage = np.int8 if dtype == ml_dtypes.int4 else np.uint8
    table, size = codes(*shape, dtype=storage, bits=bits), shape[quantize_axis]
    blocks = [-(-n // 16) if axis == quantize_axis else n for axis, n in enumerate(shape)]
    scale, zero = scales(*blocks), codes(*blocks, dtype=storage, bits=bits)
    if not has_zeros:
        zero[...] = 2 ** (bits - 1) if dtype == np.uint8 else 0
    numbers = real(table, *(spread(p, 16, size, quantize_axis) for p in (scale, zero)))
    table, zero = (packed(x, bits) if dtype == np.uint8 else x.astype(dtype) for x in (table, zero))
    return contrib(
        "GatherBlockQuantized",
        *(table, INDICES, scale, *[zero] * has_zeros),
        block_size=16,
        gather_axis=gather_axis,
        quantize_axis=quantize_axis,
        **({"bits": bits} if dtype == np.uint8 else {}),
        expect=np.float32(numbers.take(INDICES, gather_axis)),
    )


FLOAT8_TABLE = values(19, 40).astype(ml_dtypes.float8_e4m3fn)
PRODUCTS = [
    nbits(4, 128),
    nbits(4, 80, zeros="packed"),
    nbits(4, 96, zeros="flat", block=16),
    nbits(4, 70, zeros="float"),
    nbits(4, 64, zeros="packed", groups=np.int32(np.arange(64) % 2)),
    nbits(2, 80, zeros="packed", block=16),
    nbits(2, 9, columns=1),
    nbits(8, 100, zeros="packed"),
    nbits(8, 64, block=64),
    bnb4(0, [*FP4, *-FP4]),
]
GATHERS = [
    gathered(np.uint8, 4, (19, 48)),
    gathered(np.uint8, 2, (19, 2, 36), quantize_axis=2, has_zeros=False),
    gathered(np.uint8, 8, (19, 20)),
    gathered(ml_dtypes.int4, 4, (19, 48)),
    gathered(ml_dtypes.uint4, 4, (19, 35), has_zeros=False),
    gathered(ml_dtypes.int4, 4, (19, 6), quantize_axis=0),
    gathered(ml_dtypes.uint4, 4, (32, 19), gather_axis=1, quantize_axis=0),
    contrib(
        "GatherBlockQuantized",
        *(FLOAT8_TABLE, INDICES, scales(1, 1)),
        block_size=0,
        expect=np.float32(FLOAT8_TABLE)[INDICES] * scales(1, 1),
    ),
]


@pytest.mark.parametrize("spec", PRODUCTS)
def test_product(spec, device):
    check_expected(spec, "weights", device)


@pytest.mark.parametrize("spec", GATHERS)
def test_gather(spec, device):
    check_expected(spec, "indices", device)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_product_of_halves(dtype, device):
    spec = nbits(4, 96, zeros="packed", dtype=dtype).values[0]
    model, feeds = node_model(spec, "weights")
    result = device.compile(model).run(feeds)["y0"]
    assert result.dtype == dtype
    error = 4 * float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(np.float32(result), spec[4], rtol=error, atol=error)


@pytest.mark.parametrize(("level", "is_quantized"), [(0, False), (3, False), (4, True)])
def test_only_accuracy_level_4_lets_activations_be_quantised(level, is_quantized, tmp_path):
    model, _ = node_model(nbits(4, 64, accuracy_level=level).values[0], "weights")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert ("tw.map round" in emit(tmp_path / "model.onnx", "graph")) == is_quantized


@pytest.mark.parametrize("row", [48, 35])
@pytest.mark.parametrize("index", [19, -20])
def test_an_index_out_of_range_names_the_node(row, index):
    model, _ = node_model(gathered(ml_dtypes.int4, 4, (19, row)).values[0], "indices")
    with pytest.raises(tenweld.Error, match=r'node "n".*out of range'):
        tenweld.compile(model).run({"x1": np.full_like(INDICES, index)})


@pytest.mark.parametrize(
    ("spec", "form"),
    [
        (nbits(4, 1024, columns=512, zeros="packed"), "weights"),
        (gathered(ml_dtypes.int4, 4, (2000, 240)), "indices"),
    ],
)
def test_weights_stay_as_small_as_they_came(spec, form, tmp_path):
    model, _ = node_model(spec.values[0], form)
    assert stored_bytes(model, tmp_path) < 1.15 * model.ByteSize()


X, WEIGHTS, SCALES = values(2, 64), codes(5, 2, 16), scales(5, 2)
SIZES = {"K": 64, "N": 5, "block_size": 32}
TABLE = codes(4, 32, dtype=np.int8, bits=4).astype(ml_dtypes.int4)


def product(*operands, **attributes):
    return contrib("MatMulNBits", X, *operands, **SIZES | attributes)


def dequantized(*operands, **attributes):
    return case("DequantizeLinear", TABLE, *operands, opset=21, **attributes)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (product(WEIGHTS, SCALES, block_size=24), "a block_size that is a power of 2"),
        (product(WEIGHTS, SCALES, block_size=8), "a block_size that is a power of 2 from 16"),
        (product(WEIGHTS, SCALES, block_size=-32), "not -32"),
        (product(WEIGHTS, SCALES, bits=3), "needs 2, 4 or 8 bits, not 3"),
        (product(WEIGHTS, SCALES, N=-5), "needs N to be between 0 and"),
        (product(WEIGHTS, SCALES, K=63), "cannot multiply"),
        (product(WEIGHTS, SCALES, weight_prepacked=1), "not supported with weight_prepacked = 1"),
        (product(WEIGHTS[:4], SCALES), "needs u8[5, 2, 16] for B, not u8[4, 2, 16]"),
        (product(WEIGHTS, SCALES.T), "needs f32[5, 2] for the scales, not f32[2, 5]"),
        (product(WEIGHTS, np.float16(SCALES)), "needs f32[5, 2] for the scales, not f16[5, 2]"),
        (product(WEIGHTS, SCALES, codes(10)), "u8[5, 1] for the packed zero points, not u8[10]"),
        (product(WEIGHTS, SCALES, None, np.full(64, 2, np.int32)), "has 2 in g_idx"),
        (product(WEIGHTS, SCALES, None, None, values(4)), "needs f32[5] for the bias"),
        (
            contrib("GatherBlockQuantized", TABLE, [0], scales(4, 1), block_size=16),
            "the shape [4, 2] for the scales, not f32[4, 1]",
        ),
        (
            contrib("GatherBlockQuantized", TABLE, [0], scales(4, 1), codes(4, 1)),
            "needs int4 for the zero point of the data, not u8",
        ),
        (dequantized(scales(4, 2), block_size=-16), "needs a positive block_size, not -16"),
        (dequantized(floats(1), block_size=-16), "needs a positive block_size, not -16"),
        (dequantized(scales(4, 2), block_size=15), "[4, 3] for the scale with a block_size of 15"),
        (dequantized(scales(4, 2), block_size=32), "[4, 1] for the scale with a block_size of 32"),
        (dequantized(scales(4, 2)), "needs the shape [32] for the scale, not f32[4, 2]"),
        (dequantized(scales(4, 2), TABLE[:, :1], block_size=16), "[4, 2] for the zero point"),
        (dequantized(floats(1), TABLE[0]), "needs one element in the zero point"),
        (dequantized(floats(1), np.int8(0)), "needs int4 for the zero point, not i8"),
        (dequantized(np.int32(1)), "needs floats for the scale, not i32"),
    ],
)
def test_refusal(spec, message):
    check_refused(spec, message)
