"""Quantized products in each format, and now and then in a form that the integer kernels cannot take.

Scales are powers of two, so that results are exact and may be quantized again.
"""

import ml_dtypes
import numpy as np
from onnx.reference.op_run import OpRun

from . import steps
from .builder import Value, can_be_fed
from .chooser import Chooser
from .patterns import epilogue, some_rows

BYTES = (np.uint8, np.int8)


def any_steps(g: Chooser, shape, dtype) -> Value:
    limits = ml_dtypes.iinfo(dtype)
    return g.constant(g.numbers.integers(limits.min, int(limits.max) + 1, shape).astype(dtype))


def scales(g: Chooser, shape=(), size: float = 2**-6) -> Value:
    if g.chance(0.04):  # Known only to the run.
        return g.map("Where", g.input(*shape, dtype=bool), size, size * 2)
    return g.constant(size * 2.0 ** g.numbers.integers(0, 2, shape), np.float32)


def zero_points(g: Chooser, shape, dtype) -> Value:
    if dtype in BYTES and g.chance(0.04):
        return g.input(*shape, dtype=dtype)
    return any_steps(g, shape, dtype) if g.chance(0.7) else g.constant(np.zeros(shape, dtype))


def quantize(g: Chooser, x: Value, dtype=None) -> tuple[Value, Value, Value]:
    """Steps, scale and zero point."""
    dtype = dtype or g.one_of(*BYTES)
    factors = scales(g, size=2**-5), zero_points(g, (), dtype)
    return g.shared(g.node("QuantizeLinear", x, *factors, dtype=dtype)), *factors


def dequantize(g: Chooser, steps: Value, scale: Value, zero_point: Value | None, **attributes) -> Value:
    return g.node("DequantizeLinear", steps, scale, zero_point, dtype=np.float32, **attributes)


def round_trip(g: Chooser, x: Value | None = None) -> Value:
    x = x or g.pick(dtype=np.float32, exact=True)
    steps, scale, zero_point = quantize(g, x, np.int16 if g.chance(0.03) else None)
    if g.near_miss():
        scale, zero_point = g.one_of(
            (scales(g), zero_point), (scale, any_steps(g, (), steps.dtype)), (scale, None)
        )
    return g.shared(dequantize(g, steps, scale, zero_point))


def stored(g: Chooser, shape, dtype) -> Value:
    return g.input(*shape, dtype=dtype) if dtype in BYTES and g.chance(0.05) else any_steps(g, shape, dtype)


def weights(g: Chooser, shape: tuple[int, ...], channels: int, dtype, block: int = 0) -> Value:
    """With one scale, or one for each channel or block, along the right axis or another."""
    axis = g.dice.randrange(len(shape)) if g.near_miss() else 1 - channels if block else channels
    factors = list(shape) if block else g.one_of((), (shape[axis],))
    if block:
        factors[axis] = -(-shape[axis] // block)
    zero_point = zero_points(g, factors, dtype) if g.chance(0.7) else None
    parts = stored(g, shape, dtype), scales(g, factors, 2**-8), zero_point
    return g.shared(dequantize(g, *parts, axis=axis, block_size=block))


def rows(g: Chooser, *depths: int) -> Value:
    x = g.pick(min_rank=1, max_rank=3, dtype=np.float32, exact=True)
    if not depths and isinstance(x.shape[-1], int) and 0 < x.shape[-1] < 70:
        return x
    depths = depths or (1, 3, 4, 16, 33)
    return g.input(*(size if can_be_fed(size) else 2 for size in x.shape[:-1]), g.one_of(*depths))


def convolution(g: Chooser) -> tuple[Value, tuple[int, ...], list, dict]:
    """An input, the shapes of the filter and the result, and the attributes."""
    x = g.input(g.one_of(1, "a"), g.one_of(1, 2, 4, 6), *g.one_of(("b",), ("b", "c"), (3, "c")))
    sizes, attributes = steps.windows(g, x, square=False)
    groups = g.one_of(1, 1, *(n for n in (2, x.shape[1]) if x.shape[1] % n == 0))
    outputs = groups * g.one_of(1, 3, 16 if groups < 3 else 2)
    filter_ = (outputs, x.shape[1] // groups, *attributes["kernel_shape"])
    return x, filter_, [x.shape[0], outputs, *sizes], attributes | {"group": groups}


def finish(g: Chooser, y: Value) -> Value:
    """What follows an exact result."""
    form = g.one_of("nothing", "requantize", "requantize", "epilogue", "rows")
    if form == "requantize":
        y = g.one_of(y, y.map("Relu"), y.map("Clip", 0, 6), y * g.one_of(0.5, -2))
        y.exact = True
        return round_trip(g, g.shared(y))
    return y if form == "nothing" else epilogue(g, y) if form == "epilogue" else some_rows(g, y)


def bias(g: Chooser, count: int) -> Value:
    if g.chance(0.5):
        return g.weight(count)
    return dequantize(
        g, g.constant(g.numbers.integers(-999, 999, count), np.int32), scales(g, (), 2**-12), None
    )


def product(g: Chooser, x: Value, columns: int, dtype, block: int = 0) -> Value:
    if g.chance(0.3):
        return x @ weights(g, (columns, x.shape[-1]), 0, dtype, block).transpose(1, 0)
    return x @ weights(g, (x.shape[-1], columns), 1, dtype, block)


def dequantized_product(g: Chooser) -> Value:
    x, dtype = round_trip(g, rows(g)), g.one_of(*BYTES, *BYTES, ml_dtypes.int4)
    for _ in range(g.one_of(0, 0, 0, 2)):  # Like Q, K and V.
        g.results.append(product(g, x, g.one_of(3, 16), dtype))
    y = g.shared(product(g, x, g.one_of(1, 3, 16, 20, 65), dtype))
    return finish(g, g.either_order("Add", y, bias(g, y.shape[-1])) if g.chance(0.6) else y)


def dequantized_convolution(g: Chooser) -> Value:
    x, filter_, shape, attributes = convolution(g)
    inputs = round_trip(g, x), weights(g, filter_, 0, g.one_of(*BYTES)), *[bias(g, shape[1])] * g.chance(0.6)
    return finish(g, g.shared(g.node("Conv", *inputs, shape=shape, exact=False, **attributes)))


def integer_product(g: Chooser) -> Value:
    """MatMulInteger or ConvInteger, as dynamic quantization writes them."""
    if g.chance(0.3):
        kind, (x, matrix, shape, attributes) = "ConvInteger", convolution(g)
        channels = (shape[1], *[1] * (len(shape) - 2))
    else:
        kind, x, attributes, channels = "MatMulInteger", rows(g), {}, (g.one_of(1, 3, 16, 20),)
        matrix, shape = (x.shape[-1], *channels), x.with_size(-1, *channels)

    def dynamically(source: Value) -> list[Value]:
        outputs = [
            g.new_value(source.shape, np.uint8),
            g.new_value((), np.float32),
            g.new_value((), np.uint8),
        ]
        g.add("DynamicQuantizeLinear", [source], outputs)
        return [g.shared(output) for output in outputs]

    parts = dynamically(x) if g.chance(0.7) else list(quantize(g, x))
    if g.near_miss():
        part = g.one_of(1, 2) if parts[0].dtype == np.uint8 else 1
        parts[part] = dynamically(x.map("Abs"))[part]
    steps, scale, zero_point = parts
    dtype = g.one_of(*BYTES)
    own_zero_points = zero_points(g, g.one_of((), channels) if kind == "MatMulInteger" else (), dtype)
    inputs = steps, stored(g, matrix, dtype), None if g.near_miss() else zero_point, own_zero_points
    y = g.shared(g.node(kind, *inputs, shape=shape, dtype=np.int32, **attributes))
    if g.chance(0.3):
        y = g.either_order("Add", y, g.partner(y) if g.near_miss() else g.weight(*channels, dtype=np.int32))
    if g.chance(0.15):
        return y
    y = g.shared(y.cast(np.float32))
    factor = g.partner(y) * 2**-8 if g.near_miss() else scales(g, g.one_of((), channels), 2**-8)
    y = g.product(y, scale, factor, *[scale] * g.near_miss())
    return g.one_of(epilogue, some_rows)(g, y) if g.chance(0.6) else y


def linear_operator(g: Chooser) -> Value:
    """QLinearMatMul or QLinearConv."""
    if g.chance(0.5):
        kind, (x, matrix, shape, attributes) = "QLinearConv", convolution(g)
        biases = [g.constant(g.numbers.integers(-999, 999, shape[1]), np.int32)] * g.chance(0.5)
    else:
        kind, x, attributes, biases = "QLinearMatMul", rows(g), {}, []
        matrix = (x.shape[-1], g.one_of(1, 3, 20))
        shape = x.with_size(-1, matrix[1])
    own, result = g.one_of(*BYTES), g.one_of(*BYTES)
    # The zero point is even, since the reference adds it before it rounds, which moves ties.
    factors = scales(g, (), 2**-4), g.constant(g.one_of(0, 2, 100), result)
    inputs = *quantize(g, x), stored(g, matrix, own), scales(g, (), 2**-8), zero_points(g, (), own), *factors
    return dequantize(g, g.node(kind, *inputs, *biases, shape=shape, dtype=result, **attributes), *factors)


def block_product(g: Chooser) -> Value:
    """Only the weights are quantized."""
    x, columns = rows(g, 16, 32, 40, 64, 12), g.one_of(3, 8, 20, 33)
    if g.chance(0.6):
        dtype = g.one_of(*BYTES, ml_dtypes.int4, ml_dtypes.uint4)
        return finish(g, g.shared(product(g, x, columns, dtype, g.one_of(0, 4, 8, 16, 32, 6))))
    bits, block, depth = g.one_of(2, 4, 4, 8), g.one_of(16, 32), x.shape[-1]
    blocks = -(-depth // block)
    inputs = [stored(g, (columns, blocks, block * bits // 8), np.uint8), scales(g, (columns, blocks), 2**-8)]
    inputs += [any_steps(g, (columns, -(-blocks * bits // 8)), np.uint8)] * g.chance(0.5)
    attributes = {"domain": "com.microsoft", "K": depth, "N": columns, "bits": bits, "block_size": block}
    y = g.node("MatMulNBits", x, *inputs, shape=x.with_size(-1, columns), exact=False, **attributes)
    return finish(g, g.shared(y))


class MatMulNBits(OpRun):
    """For the reference evaluator."""

    op_domain = "com.microsoft"

    def _run(self, x, steps, scale, zero_point=None, *, K, N, bits, block_size):
        def fields(packed):
            wide = packed[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
            return wide.reshape(*packed.shape[:-1], -1).astype(np.float32)

        middle = 2 ** (bits - 1) if zero_point is None else fields(zero_point)[:, : scale.shape[1], None]
        return (x @ ((fields(steps) - middle) * scale[..., None]).reshape(N, -1)[:, :K].T,)


QUANTIZED = {
    **{round_trip: 1, dequantized_product: 2.5, dequantized_convolution: 1.5},
    **{integer_product: 3, linear_operator: 1, block_product: 2},
}
