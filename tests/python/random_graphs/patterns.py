"""What the passes look for, in many spellings, and now and then just missed."""

import math

import numpy as np

from . import steps
from .builder import Value, can_be_fed, times
from .chooser import Chooser, is_small


def about(g: Chooser, number: float) -> float:
    return number * g.one_of(1.1, -1) if g.near_miss() else number


def same(g: Chooser, x: Value) -> Value:
    return x.map("Tanh") if g.near_miss() else x


def activation(g: Chooser, x: Value | None = None) -> Value:
    x = x or g.floats()
    form = g.one_of("erf", "tanh", "sigmoid", "exp")
    if form == "sigmoid":
        return g.product(same(g, x), g.shared(x.map("Sigmoid")))
    if form == "exp":
        power = g.product(x.map("Clip", -9, 9) if g.near_miss() else x, about(g, -1)).map("Exp")
        return g.one_of(1, x) / g.either_order("Add", power, abs(about(g, 1)))
    if form == "erf":
        gate = g.product(x, about(g, math.sqrt(0.5))).map("Erf")
    elif g.chance(0.5):
        cube = g.one_of([x**3], [x, x, same(g, x)])
        inner = g.either_order("Add", x, g.product(*cube, about(g, 0.044715)))
        gate = g.product(inner, about(g, math.sqrt(2 / math.pi))).map("Tanh")
    else:
        gate = g.product(x, math.sqrt(2 / math.pi), 1 + g.product(x, x, about(g, 0.044715))).map("Tanh")
    if g.chance(0.2):
        return x * (0.5 + g.product(gate, about(g, 0.5)))
    return g.product(same(g, x), g.shared(g.either_order("Add", gate, about(g, 1))), about(g, 0.5))


def statistic(g: Chooser, kind: str, x: Value, axes: list[int]) -> Value:
    """A reduction that keeps its axes, in one of the ways of doing so."""
    kept = [1 if axis - x.rank in axes else size for axis, size in enumerate(x.shape)]
    keep = g.chance(0.6)
    if kind == "Mean" and g.chance(0.5):
        count = times(*(x.shape[axis] for axis in axes))
        total = x.reduce("Sum", axes, keep)
        if isinstance(count, int):
            y = g.product(total, 1 / (max(count, 1) + g.near_miss()))
        else:
            y = total / g.scalar_size(count).cast(x.dtype)
    else:
        y = x.reduce(kind, axes, keep)
    y = y if keep else y.reshape(*kept)
    return y.expand(*x.shape) if g.chance(0.1) else y


def row_axes(g: Chooser, x: Value) -> list[int]:
    return (
        [g.axis(x) % x.rank - x.rank]
        if g.chance(0.15)
        else [-2, -1]
        if x.rank > 1 and g.chance(0.2)
        else [-1]
    )


def crossed_statistics(g: Chooser) -> Value:
    """Like a norm or a softmax of a square matrix, but each row may meet a column's statistic."""
    size = g.one_of(3, "a")
    x = g.input(size, size)
    axis, place = g.one_of(0, 1), g.one_of(0, 1)

    def along(kind: str, y: Value) -> Value:
        return y.reduce(kind, [axis], keep=False).unsqueeze(place)

    if g.chance(0.5):
        return x / (along("Mean", x * x) + 0.25).map("Sqrt")
    powers = (x - along("Max", x)).map("Exp")
    return powers / along("Sum", powers)


def norm(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    axes = row_axes(g, x)

    def mean(y: Value) -> Value:
        return statistic(g, "Mean", y, row_axes(g, x) if g.near_miss() else axes)

    def square(y: Value) -> Value:
        return y**2 if g.chance(0.5) else y * same(g, y)

    def factor() -> Value:
        return g.partner(x) if g.near_miss() else g.tensor(*x.shape[-1:])

    form = g.one_of("operator", "rms", "deviation", "deviation", "moments")
    if form == "operator":
        shape = x.shape[axes[0] :]
        factors = [g.tensor(*shape) for _ in range(g.one_of(1, 2))]
        return g.node("LayerNormalization", x, *factors, exact=False, axis=axes[0], epsilon=0.01)
    centre = None if form == "rms" else g.shared(mean(same(g, x)))
    deviation = g.shared(x - centre) if centre else x
    if form == "moments":
        variance = g.either_order("Max", mean(square(x)) - square(centre), 0)
    else:
        variance = mean(square(deviation))
    variance = g.either_order("Add", g.shared(variance), g.one_of(0.01, 0.25))
    root = variance.map("Sqrt") if g.chance(0.8) else variance**0.5
    inverse = g.one_of(root.map("Reciprocal"), 1 / root, variance**-0.5)
    scale, bias = factor(), factor()
    if scale.rank > 1 or bias.rank > 1:
        return g.product(deviation, inverse, scale)
    if centre and g.chance(0.25):
        gain = inverse * scale
        return x * gain + (bias - centre * gain)
    y = g.one_of(deviation / root, g.shared(deviation / root) * scale, g.product(deviation, inverse, scale))
    return g.either_order("Add", y, bias) if g.chance(0.7) else y


def spelt_softmax(g: Chooser, x: Value, axes: list[int], logarithm: bool = False) -> Value:
    greatest = statistic(g, "Min" if g.near_miss() and x.exact else "Max", x, axes)
    shifted = x - (g.map("Max", -np.inf, greatest) if g.chance(0.2) else greatest)
    powers = g.shared(shifted.map("Exp"))
    total = statistic(g, "Sum", powers, row_axes(g, x) if g.near_miss() else axes)
    return shifted - total.map("Log") if logarithm else g.one_of(powers / total, powers * total**-1)


def softmax(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    return spelt_softmax(g, x, row_axes(g, x), logarithm=g.chance(0.2))


def rotation(g: Chooser) -> Value:
    half, axis = g.one_of(1, 2, 8), g.one_of(0, 1, 2)
    shape = [g.any_size(), g.any_size()]
    shape.insert(axis, 2 * half + g.near_miss())
    x = g.tensor(*shape)
    first = same(g, x).cut(axis, int(g.near_miss()), half)
    second = x.cut(axis, half - g.near_miss(), half)
    parts = [second.map("Abs" if g.near_miss() else "Neg"), first]
    turned = g.concat(parts[::-1] if g.near_miss() else parts, axis)
    return g.shared(turned) * g.partner(turned) + x.cut(axis, 0, 2 * half) * g.tensor(*turned.shape[1:])


def epilogue(g: Chooser, y: Value) -> Value:
    """Elementwise work on `y`, with views in between."""
    for _ in range(g.dice.randint(1, 4)):
        choice = g.one_of("bias", "bias", "bias", "binary", "relu", "activation", "transpose", "reshape")
        if choice == "bias" and y.rank > 0:
            axis = g.one_of(y.rank - 1, min(1, y.rank - 1))
            vector = g.tensor(y.shape[axis], *[1] * (y.rank - 1 - axis))
            changed = g.either_order(g.one_of("Add", "Add", "Mul"), y, vector)
            y = changed.map("Max", y) if g.chance(0.15) else changed
        elif choice == "binary":
            y = g.either_order(g.one_of("Add", "Sub", "Mul", "Max"), y, g.partner(y))
        elif choice == "activation":
            y = activation(g, y)
        elif choice == "transpose" and y.rank > 1:
            y = y.transpose(*g.dice.sample(range(y.rank), y.rank))
        elif choice == "reshape" and y.rank > 1:
            y = y.reshape(
                *g.one_of((times(*y.shape[:2]), *y.shape[2:]), (*y.shape[:-2], times(*y.shape[-2:])))
            )
        else:
            y = y.map("Relu")
        g.shared(y)
    return y


def linear(g: Chooser, x: Value, columns: int) -> Value:
    depth = x.shape[-1]
    if g.chance(0.6):
        y = x @ g.tensor(depth, columns)
        return g.either_order("Add", y, g.tensor(columns)) if g.chance(0.7) else y
    flat = x.reshape(times(*x.shape[:-1]), depth)
    flipped = g.chance(0.5)
    weight = g.tensor(*((columns, depth) if flipped else (depth, columns)))
    shape = (flat.shape[0], columns)
    y = g.node("Gemm", flat, weight, g.tensor(columns), shape=shape, exact=False, transB=int(flipped))
    return y.reshape(*x.shape[:-1], columns)


def dense_layers(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    g.results.extend(linear(g, x, g.one_of(1, 3, 4, 20)) for _ in range(g.one_of(0, 0, 1, 2, 5)))
    return epilogue(g, g.shared(linear(g, x, g.one_of(1, 3, 4, 20))))


def norm_layer(g: Chooser) -> Value:
    return epilogue(g, norm(g))


def conv_layer(g: Chooser) -> Value:
    y = g.shared(steps.conv(g))
    if g.chance(0.3):
        scale, bias, mean, spread = (g.weight(y.shape[1]) for _ in range(4))
        y = g.node("BatchNormalization", y, scale, bias, mean, spread.map("Abs") + 0.5, exact=False)
    return epilogue(g, y)


def masked(g: Chooser, scores: Value) -> Value:
    batch, _, queries, keys = scores.shape
    for _ in range(g.one_of(0, 1, 1, 2)):
        shape = [g.one_of(size, 1) for size in scores.shape[:-1]][g.one_of(0, 0, 2) :] + [keys]
        form = g.one_of("bias", "add", "where", "causal", "cap")
        g.has_masks = True
        if form == "bias":
            scores = scores + g.tensor(*shape)
        elif form == "cap":
            scores = (scores / 2).map("Tanh") * 2
        else:
            if form == "causal":
                keep = g.positions(keys).map("LessOrEqual", g.positions(queries).unsqueeze(1))
            else:
                keep = g.tensor(*shape, dtype=bool)
            keep = keep.expand(batch, 1, queries, keys) if g.chance(0.3) else keep
            low = g.one_of(-np.inf, np.finfo(np.float32).min)
            scores = (
                g.map("Where", keep, scores, low)
                if form == "where"
                else scores + g.map("Where", keep, 0, low)
            )
    return scores


def attention(g: Chooser) -> Value:
    batch, queries = g.one_of(1, 2, "a"), g.one_of(1, 3, "b", "b")
    key_heads, repeats, depth = g.one_of(1, 2), g.one_of(1, 1, 2), g.one_of(1, 4, 5)
    heads = key_heads * repeats
    x = g.input(batch, queries, 3)
    memory = x if g.chance(0.7) else g.input(g.one_of(batch, 1), g.one_of(2, "c"), 3)
    past = g.chance(0.3)
    interleaved = g.near_miss()

    def scaled(y: Value) -> Value:
        return g.shared(g.product(y, g.one_of(0.5, 0.3, -0.4))) if g.chance(0.35) else y

    def split(source: Value, count: int, width: int) -> Value:
        y = scaled(
            linear(g, source, count * width) * 0.25 if g.chance(0.1) else linear(g, source, count * width)
        )
        return y.reshape(*source.shape[:2], count, width).transpose(0, 2, 1, 3)

    def remembered(width: int, length) -> Value:
        y = split(memory, key_heads, width)
        if past:
            cache = g.input(y.shape[0], key_heads, "past", width)
            y = g.concat([cache, y], 2)
            y.shape = y.with_size(2, length or y.shape[2])
            g.results.append(y)
            g.carried.append((y, cache))
        if repeats == 1 or (key_heads == 1 and g.chance(0.5)):
            return y
        wide = (repeats, key_heads) if interleaved else (key_heads, repeats)
        y = y.unsqueeze(1 if interleaved else 2).expand(y.shape[0], *wide, *y.shape[2:])
        return y.reshape(y.shape[0], heads, *y.shape[3:])

    def flat(y: Value) -> Value:
        y = y if y.shape[:2] == (batch, heads) else y.expand(batch, heads, 1, 1)
        return y.reshape(times(batch, heads), *y.shape[2:])

    query = scaled(split(x, heads, depth))
    key = scaled(remembered(depth, None))
    keys = key.shape[2]
    value = remembered(g.one_of(depth, 3), keys)
    if g.chance(0.3):
        transposed = flat(key).transpose(0, 2, 1).reshape(batch, heads, depth, keys)
    else:
        transposed = key.transpose(0, 1, 3, 2)
    transposed = scaled(transposed)
    in_three_axes = g.chance(0.25)
    product = flat(query) @ flat(transposed) if in_three_axes else query @ transposed
    scores = g.shared(scaled(g.shared(product)))
    scores = masked(g, scores.reshape(batch, heads, queries, keys) if in_three_axes else scores)
    scores = flat(scores) if in_three_axes else scores
    weights = spelt_softmax(g, scores, [-1]) if g.chance(0.1) else scores.softmax(-2 if g.near_miss() else -1)
    if g.chance(0.5):
        weights = g.map("Where", weights.map("IsNaN"), int(g.near_miss()), weights)
    y = g.shared(weights) @ (flat(value) if in_three_axes else value)
    y = y.reshape(batch, heads, queries, value.shape[3]) if in_three_axes else y
    y = y.transpose(0, 2, 1, 3).reshape(batch, queries, heads * value.shape[3]) if g.chance(0.7) else y
    return g.map("Where", y.map("IsNaN"), 7, y) if g.chance(0.7) else y


def running_state(g: Chooser) -> Value:
    """An input that the next call may take from this one, appended to or worked on."""
    x = g.pick("fi", min_rank=1)
    if not all(map(can_be_fed, x.shape)):
        return x
    axis = g.axis(x)
    if g.chance(0.6):
        state = g.input(*x.with_size(axis, f"past{len(g.carried)}"), dtype=x.dtype)
        y = g.concat(g.one_of([state, x], [state, x], [state, x, x], [x, state]), axis)
        g.results.append(g.node("Slice", state, [0], [2], [axis], shape=x.with_size(axis, g.new_size())))
    else:
        state = g.input(*x.shape, dtype=x.dtype)
        y = g.one_of(x - state, x.map("Max", state), g.node("Identity", state), g.node("Identity", x))
    g.carried.append((y, state))
    return y


def one_hot(g: Chooser) -> Value:
    x = g.pick(min_rank=1, max_rank=3, dtype=g.one_of(np.int32, np.int64)).unsqueeze(-1)
    classes = np.arange(5) * (2 if g.near_miss() else 1) + g.one_of(0, 0, -2, 1)
    table = g.random((5, 3), np.float32)
    hot = g.shared(g.either_order("Equal", x, g.constant(classes, x.dtype)).cast(np.float32))
    return epilogue(g, g.shared(hot @ g.constant(table)))


def embedding(g: Chooser) -> Value:
    indices = g.input(*g.one_of(("a",), ("a", "b"), (3,)), dtype=np.int64)
    return epilogue(g, g.node("Gather", g.weight(5, 3), indices, shape=(*indices.shape, 3)))


def long_formula(g: Chooser) -> Value:
    """More instructions and inputs than one tape holds."""
    parts = [g.floats(max_rank=2)]
    for _ in range(g.one_of(15, 40)):
        other = g.one_of(g.one_of(*parts), g.tensor(*parts[0].shape[-1:]), 0.5)
        parts.append(g.either_order(g.one_of("Add", "Sub", "Max", "Min"), parts[-1] * 0.5, other))
    return parts[-1]


def some_rows(g: Chooser, y: Value | None = None) -> Value:
    """Some positions of a layer's result, for which alone the layer may then be computed."""
    y = y or g.one_of(dense_layers, dense_layers, norm_layer, softmax, attention, conv_layer, activation)(g)
    for _ in range(g.one_of(0, 0, 1, 2) if y.rank > 0 else 0):
        form = g.one_of("linear", "residual", "softmax", "mean")
        if form == "linear":
            y = linear(g, y.map("Tanh"), g.one_of(1, 3, 4))
        elif form == "residual":
            y = y + g.one_of(y.map("Tanh"), g.partner(y))
        else:
            y = y.softmax(g.axis(y)) if form == "softmax" else y - y.reduce("Sum", [g.axis(y)]) * 0.125
    if y.rank == 0 or not is_small(y.shape):
        return y
    if y.rank < 5 and g.chance(0.3):
        g.next_pick = y
        return steps.gather(g) or y
    axis = g.axis(y)

    def rows(start: int, end: int) -> Value:
        size = y.shape[axis]
        count = len(range(size)[start:end]) if isinstance(size, int) else g.new_size()
        return g.node("Slice", y, [start], [end], [axis], shape=y.with_size(axis, count))

    bounds = [(0, 1), (-1, 2**62), (1, 3), (1, 2**62), (0, -1), (2, 1)]
    if g.near_miss():
        g.results.append(rows(*g.one_of(*bounds)))
    return rows(*g.one_of(*bounds))


def large_matrix(g: Chooser) -> Value:
    """Large enough to be stored in 16 bits, unless one element needs more of them."""
    matrix = g.random((260, 256), np.float32)
    if g.chance(0.5):
        matrix.flat[g.dice.randrange(matrix.size)] = g.one_of(257, 2049, 70001, 2**17)
    return g.input(g.one_of(1, "a"), 260) @ g.constant(matrix)


PATTERNS = {
    **{some_rows: 5, rotation: 1, large_matrix: 0.1},
    **{activation: 3, norm: 5, softmax: 2, dense_layers: 4, conv_layer: 3, attention: 4},
    **{norm_layer: 2, crossed_statistics: 1, running_state: 2, one_hot: 1, embedding: 1, long_formula: 0.3},
}
