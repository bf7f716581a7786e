"""Quantized products keep their weights as integers, and near misses keep their results."""

import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from small_graphs import Graph, check

import supple

pytestmark = pytest.mark.cpu_only

PRODUCT = "quantized_product"
BYTES = [np.uint8, np.int8]


@pytest.fixture
def g():
    return Graph()


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (5, 7, 17), (7, 64, 64), (210, 130, 150)])
@pytest.mark.parametrize(("a_type", "b_type"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_sums_of_bytes_are_exact(g, rows, depth, columns, a_type, b_type):
    a, a_zero = g.bytes(a_type, rows, depth), g.bytes(a_type)
    b, b_zeros = g.bytes(b_type, depth, columns), g.bytes(b_type, columns)
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zeros)
    assert PRODUCT in check(g, g.MatMulInteger(g.input(a), b, a_zero, b_zeros), expected=[expected])


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_bytes_do_not_saturate(g, weight):
    y = g.MatMulInteger(g.input(np.full((3, 5000), 255, np.uint8)), np.full((5000, 20), weight, np.int8))
    assert check(g, y, expected=[np.full((3, 20), 5000 * 255 * weight, np.int32)]) == [PRODUCT]


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 3, 13, 11), (20, 3, 5, 5), {"pads": [2, 1, 0, 3], "strides": [2, 1]}),
        ((1, 32, 20, 20), (70, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 8, 5, 5), (16, 8, 1, 1), {}),
        ((2, 6, 5, 5), (32, 3, 1, 1), {"group": 2}),
        ((1, 8, 30), (40, 4, 3), {"group": 2, "dilations": [4], "pads": [9, 2]}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_convolutions_pad_with_the_zero_point(g, x_shape, w_shape, attributes):
    x = g.input(g.bytes(np.uint8, *x_shape), free=(0, 2))
    y = g.ConvInteger(x, g.bytes(np.uint8, *w_shape), np.uint8(77), np.uint8(120), **attributes)
    assert PRODUCT in check(g, y)


def test_a_depthwise_convolution_is_exact_in_floats(g):
    x = g.input(g.bytes(np.uint8, 1, 20, 6, 6))
    assert "conv" in check(g, g.ConvInteger(x, g.bytes(np.uint8, 20, 1, 3, 3), np.uint8(255), group=20))


def dynamic_layers(g, x, depth, *widths, dtype=np.int8):
    steps, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    for columns in widths:
        sums = g.MatMulInteger(steps, g.bytes(dtype, depth, columns), zero_point, g.bytes(dtype, columns))
        y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, g.scales(columns)))
        yield g.Add(g.floats(columns), y)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("low", "high"), [(-2, 3), (1, 2), (-2, -1), (0, 0)])
def test_dynamic_quantization_and_its_products_are_one_kernel(g, dtype, low, high):
    x = g.input(g.floats(2, 300, 90, low=low, high=high), free=(0, 1))
    assert check(g, *dynamic_layers(g, x, 90, 40, 70, 9, dtype=dtype)) == [PRODUCT]


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, -np.inf])
def test_dynamic_quantization_of_what_is_not_finite_gives_nan(g, odd):
    x = g.floats(4, 32)
    x[2, 5] = odd
    check(g, *dynamic_layers(g, g.input(x), 32, 16), expected=[np.full((4, 16), np.nan, np.float32)])


@pytest.mark.parametrize("other", ["scale", "zero_point"])
def test_the_factors_of_another_tensor_are_not_taken_as_the_products_own(g, other):
    steps, scale, zero_point = g.DynamicQuantizeLinear(g.input(g.floats(5, 32)), outputs=3)
    _, other_scale, other_zero_point = g.DynamicQuantizeLinear(g.input(g.floats(5, 32, low=0)), outputs=3)
    sums = g.MatMulInteger(
        steps, g.bytes(np.int8, 32, 16), zero_point if other == "scale" else other_zero_point
    )
    y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), other_scale if other == "scale" else scale)
    assert (PRODUCT in check(g, y)) == (other == "scale")


def test_a_dynamic_convolution_is_one_kernel(g):
    steps, scale, zero_point = g.DynamicQuantizeLinear(g.input(g.floats(2, 5, 9, 9)), outputs=3)
    sums = g.ConvInteger(
        steps, g.bytes(np.uint8, 12, 5, 3, 3), zero_point, np.uint8(9), pads=[1] * 4, strides=[2, 2]
    )
    y = g.Add(g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, 0.01)), g.floats(12, 1, 1))
    assert check(g, g.Relu(y)) == [PRODUCT]


def rounded(g, x, scale, zero_point):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero_point), scale, zero_point)


def static_conv(g, x, channels):
    filter = g.DequantizeLinear(g.bytes(np.int8, channels, 24, 3, 3), g.scales(channels) / 9, axis=0)
    return g.Conv(x, filter, g.floats(channels), pads=[1] * 4)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels", [24, 64])
@pytest.mark.parametrize("activation", ["Identity", "Relu", "Clip", "Sigmoid"])
@pytest.mark.parametrize("check_floats", [False, True])
def test_a_residual_block_stays_in_bytes(g, dtype, channels, activation, check_floats):
    def activate(x):
        return g.Clip(x, -0.5, 1.3) if activation == "Clip" else getattr(g, activation)(x)

    x = rounded(g, g.input(g.floats(2, 24, 7, 9)), 0.02, dtype(101))
    left = rounded(g, activate(static_conv(g, x, channels)), 0.031, dtype(90))
    right = rounded(g, static_conv(g, x, channels), 0.03125, dtype(0))
    y = g.QuantizeLinear(activate(g.Add(left, right)), 0.0437, dtype(60))
    kernels = check(g, y, check_floats=check_floats)
    assert kernels.count(PRODUCT) == 2 and "conv" not in kernels
    assert kernels.count("map") == (1 if dtype == np.uint8 else 2)


def test_the_rounding_of_a_residual_block_needs_no_tape(g):
    x = rounded(g, g.input(g.floats(1, 24, 5, 5)), 0.02, np.int8(-3))
    y = g.Add(x, rounded(g, static_conv(g, x, 24), 0.03, np.int8(5)))
    y = static_conv(g, rounded(g, g.Relu(y), 0.04, np.int8(-128)), 24)
    model = supple.load(g.model(g.QuantizeLinear(y, 0.05, np.uint8(7))).SerializeToString())
    with model.trace() as trace:
        model.run(g.feeds)
    assert re.findall(r"epilogue=([\w,]+)", "\n".join(trace.lines)) == ["round,add,round", "round"]


@pytest.mark.parametrize("adds", [False, True])
def test_rounded_results_may_be_stored_as_floats(g, adds):
    x = rounded(g, g.input(g.floats(1, 24, 5, 5)), 0.02, np.uint8(100))
    y = rounded(g, static_conv(g, x, 24), 0.03, np.int8(5))
    y = (
        g.DequantizeLinear(g.QuantizeLinear(g.Add(x, y), 0.0437, np.uint8(90)), 0.5, np.uint8(3))
        if adds
        else y
    )
    assert check(g, y) == ["map", PRODUCT]


@pytest.mark.parametrize("transposes", [0, 1])
def test_a_dequantized_matrix_stays_in_bytes_with_either_kind_of_input(g, transposes):
    shape = (40, 64) if transposes else (64, 40)
    b = g.DequantizeLinear(g.bytes(np.int8, *shape), g.scales(40), g.bytes(np.int8, 40), axis=1 - transposes)
    x = g.input(g.floats(3, 64))
    outputs = [g.Gemm(a, b, g.floats(40), transB=transposes) for a in (x, rounded(g, x, 0.02, np.uint8(99)))]
    assert check(g, *outputs).count(PRODUCT) == 2


def test_scales_along_the_depth_are_not_taken_as_those_of_columns(g):
    b = g.DequantizeLinear(g.bytes(np.int8, 32, 32), g.scales(32), axis=0)
    assert PRODUCT not in check(g, g.MatMul(rounded(g, g.input(g.floats(3, 32)), 0.02, np.uint8(99)), b))


def test_an_input_with_a_scale_for_each_channel_is_not_taken_as_steps(g):
    x = g.DequantizeLinear(g.input(g.bytes(np.uint8, 1, 24, 4, 4)), g.scales(24))
    assert PRODUCT not in check(g, static_conv(g, x, 24))


def test_a_zero_point_that_is_not_whole_is_not_taken_as_one(g):
    b = g.Mul(g.Sub(g.Cast(g.bytes(np.uint8, 32, 32), to=TensorProto.FLOAT), 127.5), 0.01)
    assert PRODUCT not in check(g, g.MatMul(g.input(g.floats(3, 32)), b))


def pack(steps, bits):
    steps = np.pad(steps, [(0, 0), (0, -steps.shape[1] % (8 // bits))]).reshape(len(steps), -1, 8 // bits)
    return (steps << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def n_bits_layer(g, x, a, columns, bits, block, has_zero_points, scale_type=np.float32):
    depth = a.shape[-1]
    blocks = -(-depth // block)
    steps = g.random.integers(0, 1 << bits, (columns, blocks, block))
    zeros = g.random.integers(0, 1 << bits, (columns, blocks))
    scales, bias = (
        g.scales(columns, blocks).astype(scale_type).astype(a.dtype),
        g.floats(columns).astype(a.dtype),
    )
    b = (steps - (zeros[..., None] if has_zero_points else 1 << bits - 1)) * scales[..., None].astype(
        np.float64
    )
    packed = pack(steps.reshape(columns, -1), bits).reshape(columns, blocks, -1)
    inputs = x, packed, scales.ravel(), pack(zeros, bits).ravel() if has_zero_points else None, None, bias
    y = g.ms_MatMulNBits(*inputs, K=depth, N=columns, bits=bits, block_size=block)
    return y, (a @ b.reshape(columns, -1)[:, :depth].T + bias).astype(a.dtype)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("rows", "depth", "block"), [(1, 96, 32), (3, 80, 64), (20, 816, 16)])
def test_weights_of_a_few_bits_stay_packed(g, bits, has_zero_points, rows, depth, block):
    a = g.floats(1, rows, depth)
    x = g.input(a, free=(1,))
    forms = [(150, has_zero_points, np.float32), (9, False, np.float16), (40, True, ml_dtypes.bfloat16)]
    layers = [n_bits_layer(g, x, a, columns, bits, block, *more) for columns, *more in forms]
    assert check(g, *[y for y, _ in layers], expected=[wanted for _, wanted in layers]) == [PRODUCT]


@pytest.mark.parametrize("rows", [1, 9])
def test_weights_of_a_few_bits_take_an_epilogue_and_give_float16(g, rows):
    a = g.floats(rows, 64).astype(np.float16)
    y, expected = n_bits_layer(g, g.input(a), a, 64, 4, 32, True)
    assert PRODUCT in check(g, g.Relu(g.Add(y, "x0")), expected=[np.maximum(expected + a, 0)], tolerance=2e-3)


@pytest.mark.parametrize(("depth", "columns"), [(35, 16), (32, 3)])
def test_sizes_that_do_not_suit_the_packed_kernel_are_still_right(g, depth, columns):
    a = g.floats(2, depth)
    y, expected = n_bits_layer(g, g.input(a), a, columns, 4, 16, True)
    assert check(g, y, expected=[expected]) == ["matmul"]


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("depth_axis", [0, 1])
def test_dequantized_blocks_stay_packed(g, dtype, depth_axis):
    def oriented(x):
        return x.T if depth_axis else x

    steps, zeros = (oriented(g.random.integers(-8, 8, (rows, 24)).astype(dtype)) for rows in (96, 3))
    b = g.DequantizeLinear(steps, oriented(g.scales(3, 24)), zeros, axis=depth_axis, block_size=32)
    assert check(g, g.Gemm(g.input(g.floats(2, 96)), b, transB=depth_axis)) == [PRODUCT]


def test_packed_weights_can_still_be_read_as_they_were(g):
    b = g.bytes(np.uint8, 70, 70)
    x, name = g.input(g.bytes(np.uint8, 2, 70)), g.name_of(b)
    model = supple.load(g.model(g.MatMulInteger(x, name), g.Identity(name)).SerializeToString())
    np.testing.assert_array_equal([*model.run(g.feeds).values()][1], b)


@pytest.mark.parametrize("target", ["avx2", "baseline"])
def test_the_other_instruction_sets(target):
    chosen = "exact or saturate or zero_point or one_kernel or finite or stay_packed or (residual and Relu)"
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(command, env=os.environ | {"SUPPLE_SIMD": target}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
