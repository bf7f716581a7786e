"""The quantized operators, against ONNX Runtime and ONNX's reference."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnxruntime import quantization
from small_graphs import Graph, check, in_onnxruntime

import supple

CODEBOOK_FORMATS = [name for name in GGUF_FORMATS if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3"))]


@pytest.fixture
def g():
    return Graph()


@pytest.fixture(params=[np.uint8, np.int8])
def operand(request, g):
    """Makes an input with its scale and zero point; with no shape, only those two."""

    def make(*shape):
        factors = [g.scales() * (1 if shape else 3), g.bytes(request.param)]
        return [g.input(g.bytes(request.param, *shape)), *factors] if shape else factors

    return make


@pytest.mark.parametrize("operator", ["ms_QLinearAdd", "ms_QLinearMul"])
def test_arithmetic(g, operand, operator):
    check(g, getattr(g, operator)(*operand(4, 5, 60), *operand(4, 1, 60), *operand()))


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("Softmax", {"opset": 13, "axis": 1}),
        ("Softmax", {"opset": 12, "axis": 2}),
        ("GlobalAveragePool", {}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": 1}),
        ("AveragePool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "channels_last": 1}),
    ],
)
def test_operators_of_one_input(g, operand, operator, attributes):
    x, (scale, zero_point) = operand(2, 5, 3, 7), operand()
    if operator == "Softmax":
        scale, zero_point = 1 / 256, zero_point.dtype.type(np.iinfo(zero_point.dtype).min)
    check(g, getattr(g, f"ms_QLinear{operator}")(*x, scale, zero_point, **attributes))


def test_concat(g, operand):
    check(g, g.ms_QLinearConcat(*operand(), *operand(2, 30), *operand(2, 5), axis=-1))


def test_where(g, operand):
    check(g, g.ms_QLinearWhere(g.floats(30) > 0, *operand(2, 30), *operand(2, 30), *operand()))


@pytest.mark.parametrize("gives_floats", [False, True])
@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm(g, operand, gives_floats, transposes):
    b = g.bytes(np.int8, 20, 20), g.scales(20), np.zeros(20, np.int8)
    bias = g.random.integers(-999, 999, 20, np.int32)
    output = [] if gives_floats else operand()
    check(g, g.ms_QGemm(*operand(20, 20), *b, bias, *output, alpha=0.5, transA=transposes, transB=transposes))


@pytest.mark.parametrize("channels_last", [None, 1])
@pytest.mark.parametrize("group", [1, 6])
def test_convolution(g, operand, channels_last, group):
    filter = g.bytes(np.int8, 12, 6 // group, 3, 3), g.scales(12) / 4, np.zeros(12, np.int8)
    inputs = *operand(2, 6, 5, 6), *filter, *operand(), g.random.integers(-999, 999, 12, np.int32)
    operator = g.ms_QLinearConv if channels_last else g.QLinearConv
    check(g, operator(*inputs, pads=[1] * 4, group=group, channels_last=channels_last))


def test_products_of_two_inputs(g, operand):
    check(g, g.QLinearMatMul(*operand(2, 5, 9), *operand(2, 9, 30), *operand()))


def test_a_zero_point_for_each_row(g):
    a, b, zeros = g.bytes(np.uint8, 4, 4), g.bytes(np.int8, 4, 4), g.bytes(np.uint8, 4)
    check(g, g.MatMulInteger(g.input(a), b, zeros), expected=[(a.astype(np.int32) - zeros[:, None]) @ b])


@pytest.mark.cpu_only
def test_products_that_give_floats(g):
    b, scales, zeros, bias = g.bytes(np.uint8, 24, 10), g.scales(10), g.bytes(np.uint8, 10), g.floats(10)
    steps = g.input(g.bytes(np.uint8, 2, 3, 24))
    given = g.ms_MatMulIntegerToFloat(steps, b, 0.1, scales, np.uint8(7), zeros, bias)
    dynamic = g.ms_DynamicQuantizeMatMul(g.input(g.floats(2, 3, 24)), b, scales, zeros, bias)
    assert check(g, given, dynamic) == ["quantized_product"] * 2


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantized_lstm_is_the_lstm_of_its_weights(g, per_channel):
    x, bias = g.input(g.floats(5, 2, 6)), g.floats(2, 64)
    steps = [g.bytes(np.int8, 2, depth, 32) for depth in (6, 8)]
    scales = [g.scales(*[2, 32][: 1 + per_channel]) / 4 for _ in steps]
    zeros = np.zeros(scales[0].shape, np.int8)
    weights = [
        (w * scale.reshape(2, 1, -1)).transpose(0, 2, 1) for w, scale in zip(steps, scales, strict=True)
    ]
    attributes = {"direction": "bidirectional", "hidden_size": 8}
    exact = in_onnxruntime(g.model(g.LSTM(x, *weights, bias, **attributes)), g.feeds)
    y = g.ms_DynamicQuantizeLSTM(
        x, *steps, bias, *[None] * 4, scales[0], zeros, scales[1], zeros, **attributes
    )
    check(g, y, expected=exact)
    check(g, y, tolerance=0.03)  # ONNX Runtime also rounds the activations.


@pytest.mark.cpu_only
@pytest.mark.parametrize("columns", [(), (48,)])
def test_attention_multiplies_in_integers(g, columns):
    steps, scale, zero_point = g.DynamicQuantizeLinear(g.input(g.floats(2, 5, 16)), outputs=3)
    weights, scales, zeros = g.bytes(np.int8, 16, 48), g.scales(*columns) / 4, np.zeros(columns, np.int8)
    lengths = g.input(np.array([5, 3], np.int32))
    y = g.ms_QAttention(steps, weights, g.floats(48), scale, scales, lengths, zero_point, zeros, num_heads=2)
    assert check(g, y)[0] == "quantized_product"


def test_embedding(g):
    ids, segments = (g.input(g.random.integers(0, count, (2, 5), np.int32)) for count in (9, 2))
    tables = [g.bytes(np.uint8, *shape) for shape in [(9, 8), (6, 8), (2, 8), (8,), (8,)]]
    factors = [g.scales() for _ in tables] + [g.bytes(np.uint8) for _ in tables]
    mask = g.input(np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32))
    check(g, *g.ms_QEmbedLayerNormalization(ids, segments, *tables, mask, *factors, outputs=2))


def test_n_bits_with_float_zero_points_and_reordered_groups(g):
    x, b = g.input(g.floats(3, 64)), g.bytes(np.uint8, 16, 4, 8)
    groups = g.random.permutation(np.arange(64, dtype=np.int32) // 16)
    attributes = {"K": 64, "N": 16, "block_size": 16, "bits": 4}
    fractional = g.ms_MatMulNBits(x, b, g.scales(64), g.floats(64) + 8, **attributes)
    check(g, fractional, g.ms_MatMulNBits(x, b, g.scales(64), None, groups, **attributes))


def test_n_bits_with_no_weights_gives_the_bias(g):
    bias, empty = g.floats(16), np.zeros((0, 4, 8), np.uint8)
    y = g.ms_MatMulNBits(
        g.input(g.floats(3, 64)), empty, g.scales(0), None, None, bias, K=64, N=16, block_size=16
    )
    check(g, y, expected=[np.tile(bias, (3, 1))])


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "gather_axis", "block_axis"),
    [(np.uint8, 4, 0, 1), (np.uint8, 8, 0, 1), (ml_dtypes.int4, 4, 1, 0), (ml_dtypes.uint4, 4, 0, 0)],
)
def test_gather_from_blocks(g, has_zero_points, dtype, bits, gather_axis, block_axis):
    fields = 8 // bits if dtype is np.uint8 else 1
    blocks = (40, 3) if block_axis == 1 else (3, 48)
    data = g.bytes(np.uint8, 40, 48 // fields).astype(dtype)
    zeros = g.bytes(np.uint8, blocks[0], -(-blocks[1] // fields)).astype(dtype) if has_zero_points else None
    attributes = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": block_axis}
    indices = g.input(np.array([[0, 39, -1], [17, -30, 3]]))
    check(g, g.ms_GatherBlockQuantized(data, indices, g.scales(*blocks), zeros, **attributes))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("size", [32, 37])
def test_blocks_of_each_width_saturate_and_come_back(g, dtype, size):
    scales = g.scales(3, -(-size // 8)) * 9
    factors = scales, g.random.integers(0, 7, scales.shape).astype(dtype)
    x = g.floats(3, size)
    x[0, :2] = 1e6, -1e6
    steps = g.QuantizeLinear(g.input(x, free=()), *factors, block_size=8)
    check(g, g.DequantizeLinear(steps, *factors, block_size=8), tolerance=0)


@pytest.mark.parametrize("format", [name for name in GGUF_FORMATS if name not in CODEBOOK_FORMATS])
def test_each_gguf_format_decodes_any_bytes(format):
    g = Graph(opset=29)
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[format]]
    y = g.DequantizePacked(g.input(g.bytes(np.uint8, 200 * size)), format=format, shape=[100, 2 * elements])
    with np.errstate(all="ignore"):
        check(g, y, expected=ReferenceEvaluator(g.model(y)).run(None, g.feeds), tolerance=0)


@pytest.mark.parametrize(
    ("error", "message", "build"),
    [
        (supple.UnsupportedError, "iq2_xs", lambda g, x: g.DequantizePacked(x, format="gguf:iq2_xs", shape=[256])),
        (supple.ModelError, "whole blocks", lambda g, x: g.DequantizePacked(x, format="gguf:q4_0", shape=[33])),
        (supple.ModelError, "x has the shape", lambda g, x: g.DequantizePacked(x, format="gguf:q4_0", shape=[32])),
        (supple.ModelError, "int8 or uint8", lambda g, x: g.MatMulInteger(x, g.floats(64, 2))),
        (supple.ModelError, "zero point", lambda g, x: g.MatMulInteger(x, x, np.int8(1))),
        (supple.ModelError, "missing", lambda g, x: g.ms_QLinearAdd(x, 1.0, None, x)),
        (supple.ModelError, "reshape", lambda g, x: g.ms_MatMulNBits(g.floats(32), x, g.floats(8), K=32, N=8, block_size=32)),
        (supple.UnsupportedError, "bits", lambda g, x: g.ms_MatMulNBits(x, x, x, K=32, N=8, block_size=32, bits=3)),
    ],
)  # fmt: skip
def test_bad_nodes_are_refused(error, message, build):
    g = Graph(opset=29)
    y = build(g, g.input(g.bytes(np.uint8, 64), free=()))
    with pytest.raises(error, match=message):
        supple.load(g.model(y).SerializeToString())


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def small_network(g):
    def conv(x, inputs, outputs, size, group=1):
        filter = g.floats(outputs, inputs // group, size, size) / np.float32(np.sqrt(inputs // group) * size)
        return g.Conv(x, filter, g.floats(outputs) / 9, pads=[size // 2] * 4, group=group)

    x = g.MaxPool(
        g.Relu(conv(g.input(g.floats(4, 3, 16, 16)), 3, 16, 3)), kernel_shape=[2, 2], strides=[2, 2]
    )
    x = g.Relu(g.Add(conv(g.LeakyRelu(conv(x, 16, 16, 3, group=16)), 16, 16, 1), x))
    x = g.Concat(x, g.Mul(x, g.Sigmoid(conv(x, 16, 16, 1))), axis=1)
    x = g.Flatten(g.GlobalAveragePool(g.AveragePool(x, kernel_shape=[2, 2])))
    x = g.Gemm(g.MatMul(x, g.floats(32, 24) / 4), g.floats(10, 24) / 4, g.floats(10), transB=1)
    return onnx.shape_inference.infer_shapes(g.model(x))


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_what_onnx_runtime_writes(g, tmp_path, form, optimized):
    path = tmp_path / "quantized.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(small_network(g), path, weight_type=quantization.QuantType.QUInt8)
    else:
        steps = quantization.QuantType.QInt8 if form == "QDQ" else quantization.QuantType.QUInt8
        options = {
            "quant_format": quantization.QuantFormat[form],
            "activation_type": steps,
            "per_channel": True,
        }
        quantization.quantize_static(small_network(g), path, Samples(g.feeds), **options)
    if optimized:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        onnxruntime.InferenceSession(path, options)
        path = options.optimized_model_filepath
    (expected,) = in_onnxruntime(onnx.load(path), g.feeds)
    for optimize in (False, True):
        (actual,) = supple.load(path, optimize=optimize).run(g.feeds).values()
        # A step that rounds the other way in one layer may move the last by one of its own.
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1.1 * np.ptp(expected) / 255)


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
@pytest.mark.parametrize("scale", [0.25, 0.3])
def test_quantizing_rounds_halves_to_even_and_saturates(g, activation, scale):
    x = np.float32([[*np.arange(-40, 80, 0.125), np.inf, -np.inf, np.nan, 1e30]] * 2)
    y = g.QuantizeLinear(getattr(g, activation)(g.input(x)), scale, np.uint8(51))
    steps = np.rint((np.maximum(x, 0) if activation == "Relu" else x) / np.float32(scale)) + 51
    (actual,) = supple.load(g.model(y).SerializeToString()).run(g.feeds).values()
    np.testing.assert_array_equal(actual, np.nan_to_num(steps.clip(0, 255)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("last", ["BitwiseXor", "Max"])
def test_arithmetic_on_narrow_integers_wraps_round(g, dtype, last):
    a, b = (g.random.integers(0, 1 << 16, shape).astype(dtype) for shape in [(3, 150), (3, 1)])
    x, y = g.input(a), g.input(b)
    z = getattr(g, last)(g.Mul(g.Sub(g.Add(x, y), dtype(77)), x), y)
    (actual,) = supple.load(g.model(z).SerializeToString()).run(g.feeds).values()
    expected = (np.maximum if last == "Max" else np.bitwise_xor)((a + b - dtype(77)) * a, b)
    np.testing.assert_array_equal(actual, expected, strict=True)
