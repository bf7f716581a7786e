"""Operators that expand into several core operations, which the passes then meet in their own company."""

import numpy as np

from . import steps
from .builder import Value, can_be_fed, times
from .chooser import Chooser
from .patterns import epilogue


def activation(g: Chooser) -> Value:
    kinds = "Elu Selu Celu HardSigmoid HardSwish Softplus Softsign Mish Gelu Swish Sin Cos Atan Sinh Exp"
    x = g.floats().map("Clip", -3, 3)
    return x.map("PRelu", g.tensor(*x.shape[-1:])) if g.chance(0.1) else x.map(g.one_of(*kinds.split()))


def many_operands(g: Chooser) -> Value:
    x = g.floats()
    return g.map(g.one_of("Sum", "Mean", "Max", "Min"), x, *(g.tensor(*x.shape[-1:]) for _ in range(2)))


def bits(g: Chooser) -> Value:
    x = g.pick("iu")
    if x.dtype.kind == "u" and g.chance(0.4):
        return x.map("BitShift", g.partner(x).map("Min", 7), direction=g.one_of("LEFT", "RIGHT"))
    kind = g.one_of("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
    return x.map(kind) if kind == "BitwiseNot" else g.either_order(kind, x, g.partner(x))


def large_integers(g: Chooser) -> Value:
    """Past what a double holds, so that any detour through floats shows."""
    x = g.pick(dtype=np.int64).map("Clip", -9, 9) + (2**53 + 1) * g.one_of(1, -1, 64)
    y = x.map(g.one_of("Add", "Sub", "Mul", "Div", "Max"), g.one_of(1, 3, -1))
    return (y.cast(np.float64).cast(np.int64) if g.chance(0.2) else y).map("Mod", 7)


def norm_of_vector(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    return x.reduce(g.one_of("L1", "L2", "SumSquare"), [g.axis(x)], keep=g.chance(0.5))


def normalization(g: Chooser) -> Value:
    x = steps.image(g, fixed_channels=True)
    channels, kind = x.shape[1], g.one_of("Instance", "Group", "RMS")
    if kind == "RMS":
        y = g.node("RMSNormalization", x, g.tensor(x.shape[-1]), exact=False, epsilon=0.01)
    else:
        groups = {"num_groups": g.one_of(1, channels, 2 - channels % 2)} if kind == "Group" else {}
        factors = g.tensor(channels), g.tensor(channels)
        y = g.node(f"{kind}Normalization", x, *factors, exact=False, epsilon=0.01, **groups)
    return epilogue(g, y)


def einsum(g: Chooser) -> Value:
    x = g.floats(min_rank=2, max_rank=3)
    own = "ijk"[: x.rank]
    sizes = dict(zip(own, x.shape, strict=True)) | {"n": g.any_size()}
    other = g.dice.sample(list(sizes), g.one_of(1, 2))
    letters = sorted({*own, *other})
    result = g.dice.sample(letters, g.dice.randint(0, len(letters) - 1))
    operand, equation = g.tensor(*map(sizes.get, other)), f"{own},{''.join(other)}->{''.join(result)}"
    return g.node("Einsum", x, operand, shape=[*map(sizes.get, result)], exact=False, equation=equation)


def along_axis(g: Chooser) -> Value:
    """GatherElements or ScatterElements, with the positions in reverse."""
    x = g.pick("fi", min_rank=1, max_rank=3, dtype=g.one_of(np.float32, np.int32))
    axis = g.axis(x) % x.rank
    places = (
        (-1 - g.positions(x.shape[axis])).reshape(x.shape[axis], *[1] * (x.rank - 1 - axis)).expand(*x.shape)
    )
    if g.chance(0.5):
        return g.node("GatherElements", x, places, axis=axis)
    reduction = g.one_of("none", "add")
    updates = g.tensor(*x.shape, dtype=x.dtype)
    return g.node("ScatterElements", x, places, updates, exact=False, axis=axis, reduction=reduction)


def flatten(g: Chooser) -> Value:
    x = g.pick(min_rank=1)
    axis = g.dice.randint(0, x.rank)
    return g.node("Flatten", x, shape=[times(*x.shape[:axis]), times(*x.shape[axis:])], axis=axis)


def picture(g: Chooser) -> Value:
    """Four axes, often channels-last from a convolution, whose last two are not empty."""
    x = g.input(g.one_of(1, "a"), g.one_of(1, 3, 4), g.one_of(2, "b"), g.one_of(3, "c"))
    x = g.node("Pad", x, [0, 0, 1, 1], None, [2, 3], shape=[*x.shape[:2], g.new_size(), g.new_size()])
    channels = g.one_of(4, 8)
    filter_ = g.weight(channels, x.shape[1], 1, 1)
    return g.node("Conv", x, filter_, shape=x.with_size(1, channels), exact=False) if g.chance(0.6) else x


def spatial(g: Chooser) -> Value:
    x = picture(g)
    batch, channels, height, width = x.shape
    shape = [batch, channels, g.new_size(), g.new_size()]
    form = g.one_of("resize", "resize", "transposed", "pixels", "global", "padded pool", "border")
    if form == "resize":
        factors = g.constant([1, 1, g.one_of(1, 2), g.one_of(2, 3)], np.float32)
        y = g.node("Resize", x, None, factors, shape=shape, exact=False, mode=g.one_of("nearest", "linear"))
    elif form == "transposed":
        filter_ = g.tensor(channels, 2, g.one_of(1, 2), g.one_of(2, 3))
        y = g.node(
            "ConvTranspose",
            x,
            filter_,
            shape=[batch, 2, *shape[2:]],
            exact=False,
            strides=[2, g.one_of(1, 2)],
        )
    elif form == "pixels" and channels % 4 == 0:
        shape = [batch, channels // 4, times(2, height), times(2, width)]
        y = g.node("DepthToSpace", x, shape=shape, blocksize=2, mode=g.one_of("DCR", "CRD"))
    elif form == "global":
        y = g.node("GlobalAveragePool", x, shape=[batch, channels, 1, 1], exact=False)
    elif form == "padded pool":  # The zeros count, as a pool's own padding would not.
        padded = g.node("Pad", x, [1, 1, 1, 1], None, [2, 3], shape=[*shape[:2], g.new_size(), g.new_size()])
        y = g.node(g.one_of("AveragePool", "MaxPool"), padded, shape=shape, exact=False, kernel_shape=[2, 2])
    else:
        y = g.node("Pad", x, [1, 0, 0, 1], None, [2, 3], shape=shape, mode=g.one_of("edge", "wrap"))
    return epilogue(g, y) if g.chance(0.5) else y


def attention(g: Chooser) -> Value:
    batch, queries, keys, depth = g.one_of(1, "a"), g.one_of(1, "b"), g.one_of(2, "c"), g.one_of(2, 4)
    key_heads = g.one_of(1, 2)
    query = g.input(batch, key_heads * g.one_of(1, 2), queries, depth)
    if g.chance(0.4):
        tables = [g.tensor(batch, queries, depth // 2) for _ in range(2)]
        query = g.node("RotaryEmbedding", query, *tables, exact=False, interleaved=g.one_of(0, 1))
    key, value = (g.tensor(batch, key_heads, keys, depth) for _ in range(2))
    mask = [g.tensor(queries, keys, dtype=g.one_of(bool, np.float32))] * g.chance(0.5)
    return g.node("Attention", query, key, value, *mask, exact=False, is_causal=g.one_of(0, 1))


def recurrent(g: Chooser) -> Value:
    x = g.floats(min_rank=3, max_rank=3)
    if not (isinstance(x.shape[2], int) and x.shape[2] > 0 and all(map(can_be_fed, x.shape))):
        x = g.input(g.one_of(2, "a"), g.one_of(1, "b"), 3)
    (kind, gates), hidden = g.one_of(("LSTM", 4), ("GRU", 3), ("RNN", 1)), g.one_of(2, 5)
    matrices = [g.tensor(1, gates * hidden, size) * 0.25 for size in (x.shape[2], hidden)]
    shape = [x.shape[0], 1, x.shape[1], hidden]
    return g.node(
        kind, x, *matrices, g.tensor(1, 2 * gates * hidden), shape=shape, exact=False, hidden_size=hidden
    )


def classical(g: Chooser) -> Value:
    x = g.input(g.any_size(), 3)

    def numbers(count: int) -> list[float]:
        return g.random((count,), np.float32).tolist()

    def node(kind: str, x: Value, **attributes) -> Value:
        return g.node(kind, x, domain="ai.onnx.ml", **attributes)

    if g.chance(0.5):
        x = node("Scaler", x, offset=numbers(3), scale=numbers(3))
    if g.chance(0.3):
        x = node("Binarizer", x, threshold=0.5)
    model = {"coefficients": numbers(6), "intercepts": numbers(2), "targets": 2}
    return epilogue(g, node("LinearRegressor", x, shape=x.with_size(1, 2), exact=False, **model))


CATALOGUE = {
    **{
        activation: 2,
        many_operands: 0.5,
        bits: 1,
        large_integers: 1,
        norm_of_vector: 0.7,
        normalization: 1.5,
    },
    **{einsum: 1.5, along_axis: 1, flatten: 0.7, spatial: 2, attention: 1, recurrent: 0.7, classical: 0.5},
}
