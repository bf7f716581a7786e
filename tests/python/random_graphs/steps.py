"""Single operators, and the short idioms that go with them. Each gives a new value, or None."""

import numpy as np

from .builder import Value, can_be_fed, factors, times
from .chooser import RARE_TYPES, SYMBOLS, TYPES, Chooser


def unary(g: Chooser) -> Value:
    x = g.pick()
    if x.dtype.kind == "b":
        return x.map("Not")
    if x.dtype.kind == "u":
        return x.map("Abs")
    if x.dtype.kind == "i":
        return x.map(g.one_of("Abs", "Neg", "Sign"))
    if x.exact and g.chance(0.2):
        return x.map(g.one_of("Floor", "Round", "Sign"))
    return x.map(g.one_of("Abs", "Neg", "Neg", "Relu", "Relu", "Tanh", "Sigmoid", "Erf", "LeakyRelu"))


def binary(g: Chooser) -> Value:
    x = g.pick()
    y = g.partner(x)
    if x.dtype.kind == "b":
        return g.either_order(g.one_of("And", "Or", "Xor"), x, y)
    if g.chance(0.15):
        return x.map("Mod" if x.dtype.kind != "f" and g.chance(0.5) else "Div", y.map("Clip", 1, 3))
    return g.either_order(g.one_of("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), x, y)


def power(g: Chooser) -> Value:
    x = g.floats()
    exponent = g.one_of(1, 2, 3, 4, 0.5, -0.5, -1)
    return (x if exponent >= 1 else x.map("Abs") + 0.5) ** exponent


def comparison(g: Chooser) -> Value:
    x = g.pick("fiu", exact=True)
    kind = g.one_of("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    return g.either_order(kind, x, g.partner(x, exact=True))


def where(g: Chooser) -> Value:
    x = g.pick("fiu")
    condition = g.partner(x, bool)
    other = g.partner(x) if condition.shape == x.shape else g.one_of(0, 2)
    return g.map("Where", condition, *g.one_of((x, other), (other, x)))


def casts(g: Chooser) -> Value:
    x = g.pick(exact=g.chance(0.7))
    for _ in range(g.one_of(1, 2, 2, 3)):
        dtype = np.dtype(
            g.one_of(*TYPES[7:], g.one_of(*RARE_TYPES)) if x.exact else g.one_of(np.float32, np.float64)
        )
        if x.dtype.kind == "f" and dtype.kind in "iu":  # Out of range, the result is undefined.
            x = x.map("Clip", 0 if dtype.kind == "u" else -100, 100)
        x = x.cast(dtype)
    return x


def transpose(g: Chooser) -> Value:
    x = g.pick(min_rank=2)
    return x.transpose(*g.dice.sample(range(x.rank), x.rank))


def reshape(g: Chooser) -> Value:
    """Regroups the factors of the sizes, mostly in their order."""
    x = g.pick(min_rank=1)
    primes = {4: [2, 2], 6: [2, 3], 12: [3, 4]}
    parts = [p for size in x.shape for part in factors(size) for p in primes.get(part, [part])]
    if g.chance(0.15):
        g.dice.shuffle(parts)
    shape = [parts[0]]
    for part in parts[1:]:
        shape += [times(shape.pop(), part) if len(shape) == 5 or g.chance(0.4) else part]
    symbolic = [axis for axis, size in enumerate(shape) if isinstance(size, str)]
    if len(symbolic) == 1 and 0 not in shape and g.chance(0.5):
        return g.node("Reshape", x, [-1 if isinstance(size, str) else size for size in shape], shape=shape)
    return x.reshape(*shape)


def unit_axis(g: Chooser) -> Value:
    x = g.pick(max_rank=4)
    if 1 in x.shape and g.chance(0.6):
        axis = x.shape.index(1)
        return g.node("Squeeze", x, [axis], shape=x.shape[:axis] + x.shape[axis + 1 :])
    return x.unsqueeze(g.dice.randint(0, x.rank))


def expand(g: Chooser) -> Value:
    x = g.pick(max_rank=4)
    sizes = [g.one_of(1, 2, *SYMBOLS) if size == 1 else g.one_of(1, size) for size in x.shape]
    return x.expand(*[g.one_of(1, 2, "b")] * g.chance(0.4), *sizes)


def slice_(g: Chooser) -> Value:
    x = g.pick(min_rank=1)
    axis = g.axis(x)
    size = x.shape[axis]
    if g.chance(0.2):
        end = g.size(g.one_of(*SYMBOLS))
        return g.node("Slice", x, [0], end, [axis], shape=x.with_size(axis, g.new_size()))
    start, end, step = g.one_of(
        (0, 2, 1), (1, 2**62, 1), (0, -1, 1), (-2, 99, 1), (0, 99, 2), (-1, -(2**62), -1)
    )
    count = len(range(size)[start:end:step]) if isinstance(size, int) else size if step < 0 else g.new_size()
    return g.node("Slice", x, [start], [end], [axis], [step], shape=x.with_size(axis, count))


def concat(g: Chooser) -> Value:
    x = g.pick(min_rank=1)
    axis = g.axis(x)
    other = g.tensor(*x.with_size(axis, g.one_of(0, 1, 2, "c")), dtype=x.dtype)
    parts = g.one_of([x, other], [other, x], [x, x], [x, other, x])
    joined = g.concat(parts, axis)
    if g.chance(0.7):
        return joined
    start = g.size(parts[0].shape[axis])
    end = start + g.size(parts[1].shape[axis])
    return g.node("Slice", g.shared(joined), start, end, [axis], shape=parts[1].shape)


def gather(g: Chooser) -> Value | None:
    x = g.pick(min_rank=1, max_rank=4)
    axis = g.axis(x) % x.rank
    size = x.shape[axis]
    if isinstance(size, str) or g.chance(0.2):
        indices = g.positions(size)
        if g.chance(0.4):
            indices = g.one_of(-1, g.scalar_size(size) - 1) - indices
    elif size == 0:
        return None
    else:
        shape = g.one_of((), (1,), (2,), ("a",), ("b", 2))
        indices = g.tensor(*shape, dtype=g.one_of(np.int32, np.int64)).map("Clip", -size, size - 1)
    return g.node("Gather", x, indices, shape=x.shape[:axis] + indices.shape + x.shape[axis + 1 :], axis=axis)


def gather_positions(g: Chooser) -> Value:
    """GatherND with a grid of positions, as exporters write `x[rows, columns]`."""
    x = g.pick(min_rank=2, max_rank=3)
    rows, columns = g.positions(x.shape[0]), g.positions(x.shape[1])
    flipped = g.chance(0.3)
    grid = (rows, columns.unsqueeze(1)) if flipped else (rows.unsqueeze(1), columns)
    shape = x.shape[1::-1] if flipped else x.shape[:2]
    indices = g.concat([part.expand(*shape).unsqueeze(-1) for part in grid], -1)
    return g.node("GatherND", x, indices, shape=shape + x.shape[2:])


def computed_slice(g: Chooser) -> Value:
    """Its size depends on data, so the host has to read it in the middle of the run."""
    x = g.pick(min_rank=1)
    axis = g.axis(x)
    bound = g.input(*g.one_of((1,), (3,)), dtype=np.int64)
    bound = bound.reduce("Max") if g.chance(0.5) or bound.shape != (1,) else bound
    bound = bound.cast(np.float32).map("Floor").cast(np.int64) if g.chance(0.5) else bound
    start, end = g.one_of(([0], bound), (bound, [99]))
    return g.node("Slice", x, start, end, [axis], shape=x.with_size(axis, g.new_size()))


def scatter(g: Chooser) -> Value:
    """Into the rows in reverse, or with several updates for one row."""
    x = g.pick("fi", min_rank=1, max_rank=4, dtype=g.one_of(np.float32, np.float32, np.int64))
    rows = g.positions(x.shape[0])
    reduction = g.one_of("none", "add", "max")
    rows = -1 - rows if reduction == "none" or g.chance(0.5) else rows.map("Min", 1)
    return g.node("ScatterND", x, rows.unsqueeze(1), g.tensor(*x.shape, dtype=x.dtype), reduction=reduction)


def selection(g: Chooser) -> Value:
    x = g.pick("fi", min_rank=1, exact=True)
    axis = g.axis(x)
    if g.chance(0.3):
        return g.node("NonZero", x, shape=(x.rank, g.new_size()), dtype=np.int64)
    if g.chance(0.5) or isinstance(x.shape[axis], str) or x.shape[axis] == 0:
        keep = g.tensor(x.shape[axis], dtype=bool)
        return g.node("Compress", x, keep, shape=x.with_size(axis, g.new_size()), axis=axis)
    k = g.dice.randint(1, x.shape[axis])
    outputs = [g.new_value(x.with_size(axis, k), np.dtype(dtype), True) for dtype in (x.dtype, np.int64)]
    g.add("TopK", [x, g.constant([k], np.int64)], outputs, axis=axis, largest=g.one_of(0, 1))
    return g.one_of(*outputs)


def split(g: Chooser) -> Value:
    x = g.pick(min_rank=1)
    axis = g.axis(x)
    halves = [g.new_value(x.shape, x.dtype, x.exact) for _ in range(2)]
    g.add(
        "Split",
        [g.concat([x, g.tensor(*x.shape, dtype=x.dtype)], axis), g.sizes(x.shape[axis:][:1] * 2)],
        halves,
        axis=axis,
    )
    g.results.append(halves[0])
    return halves[1]


def tile(g: Chooser) -> Value:
    x = g.pick(min_rank=1, max_rank=4)
    repeats = [g.one_of(1, 1, 2, "a") for _ in x.shape]
    return g.node("Tile", x, g.sizes(tuple(repeats)), shape=list(map(times, x.shape, repeats)))


def triangle(g: Chooser) -> Value:
    return g.node("Trilu", g.pick("fi", min_rank=2), g.one_of(0, 1, -1), upper=g.one_of(0, 1))


def pad(g: Chooser) -> Value:
    x = g.pick("fi", min_rank=1)
    axis, before, after = g.axis(x), g.one_of(0, 1), g.one_of(0, 2)
    size = x.shape[axis] + before + after if isinstance(x.shape[axis], int) else g.new_size()
    filler = g.constant(g.one_of(0, 1), x.dtype)
    return g.node("Pad", x, [before, after], filler, [axis], shape=x.with_size(axis, size))


def shape_arithmetic(g: Chooser) -> Value:
    x = g.pick(min_rank=1)
    y = g.node("Shape", x, shape=[x.rank], dtype=np.int64).cast(g.one_of(np.int64, np.int32))
    for _ in range(g.dice.randint(1, 3)):
        other = g.one_of(2, 3, g.size(g.any_size()).cast(y.dtype) + 1)
        y = y.map(g.one_of("Add", "Sub", "Sub", "Mul", "Div", "Mod", "Max", "Min"), other)
    return g.one_of(y, y.cast(np.float32), y.map("Less", 3), y.reduce("Sum", keep=False))


def source(g: Chooser) -> Value:
    if g.chance(0.4):
        return g.positions(g.any_size())
    return g.weight(*(g.one_of(1, 2, 3, 4) for _ in range(g.dice.randint(0, 3))), dtype=g.one_of(*TYPES))


def reduction(g: Chooser) -> Value:
    x = g.pick("fi", min_rank=1, dtype=g.one_of(np.float32, np.float32, np.float64, np.int64, np.int32))
    axes = g.dice.sample(range(x.rank), g.dice.randint(1, x.rank))
    has_elements = all(isinstance(x.shape[axis], int) and x.shape[axis] > 0 for axis in axes)
    if x.exact and has_elements and g.chance(0.3):
        kind, last = g.one_of("ArgMax", "ArgMin"), g.one_of(0, 1)
        return g.node(
            kind, x, shape=x.with_size(axes[0], 1), dtype=np.int64, axis=axes[0], select_last_index=last
        )
    if g.chance(0.15):
        return g.node("CumSum", x, axes[0], exact=False, exclusive=g.one_of(0, 1), reverse=g.one_of(0, 1))
    kinds = ["Sum", "Sum", "Max", "Min"] + ["Mean"] * (x.dtype.kind == "f" and has_elements)
    kind = g.one_of(*kinds)
    y = x.reduce(kind, axes, keep=g.chance(0.5))
    return y if has_elements or kind == "Sum" else y.map("Clip", -50, 50)


def softmax(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    return g.node(g.one_of("Softmax", "LogSoftmax"), x, exact=False, axis=g.axis(x))


def matmul(g: Chooser) -> Value:
    a = g.floats(min_rank=1) if g.chance(0.8) else g.pick(min_rank=1, dtype=g.one_of(np.float64, np.int64))
    depth, columns = a.shape[-1], g.any_size()
    batch = [g.one_of(size, 1) for size in a.shape[:-2]] if g.chance(0.3) else []
    if g.chance(0.1):
        return a @ g.tensor(depth, dtype=a.dtype)
    if g.chance(0.3):
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        return a @ g.tensor(*batch, columns, depth, dtype=a.dtype).transpose(*order)
    return a @ g.tensor(*batch, depth, columns, dtype=a.dtype)


def image(g: Chooser, fixed_channels: bool) -> Value:
    x = g.floats(min_rank=3, max_rank=4)
    if (isinstance(x.shape[1], int) and x.shape[1] > 0) or not fixed_channels:
        return x
    return g.input(
        g.any_size(), g.one_of(1, 3, 4, 6), *(size if can_be_fed(size) else 3 for size in x.shape[2:])
    )


def windows(g: Chooser, x: Value, square: bool) -> tuple[list, dict]:
    """The spatial sizes and the attributes of a window that fits any input."""
    taps = [g.one_of(1, 3, 3) for _ in x.shape[2:]]
    taps = taps[:1] * len(taps) if square else taps
    strides = [g.one_of(1, 1, 2) for _ in taps]
    sizes = [
        size if stride == 1 else -(-size // stride) if isinstance(size, int) else g.new_size()
        for size, stride in zip(x.shape[2:], strides, strict=True)
    ]
    return sizes, {"kernel_shape": taps, "strides": strides, "pads": [tap // 2 for tap in taps] * 2}


def conv(g: Chooser) -> Value:
    x = image(g, fixed_channels=True)
    sizes, attributes = windows(g, x, square=False)
    if g.chance(0.3):
        attributes["dilations"] = [2] * len(sizes)
        attributes["pads"] = [
            pad * share
            for share in g.one_of((2, 2), (4, 0), (1, 3))
            for pad in attributes["pads"][: len(sizes)]
        ]
    groups = g.one_of(1, 1, *(n for n in (2, x.shape[1]) if x.shape[1] % n == 0))
    outputs = groups * g.one_of(1, 2, 3, 9)
    filter_ = g.tensor(outputs, x.shape[1] // groups, *attributes["kernel_shape"])
    bias = [g.tensor(outputs)] * g.chance(0.5)
    shape = [x.shape[0], outputs, *sizes]
    return g.node("Conv", x, filter_, *bias, shape=shape, exact=False, group=groups, **attributes)


def pool(g: Chooser) -> Value:
    x = image(g, fixed_channels=False)
    sizes, attributes = windows(g, x, square=True)  # The reference mixes up the axes' pads.
    # The reference's MaxPool drops the padding of a single axis with stride 1.
    kind = "AveragePool" if attributes["strides"] == [1] else g.one_of("MaxPool", "AveragePool")
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.one_of(0, 1)
    return g.node(kind, x, shape=[*x.shape[:2], *sizes], exact=False, **attributes)


STEPS = {
    **{unary: 6, binary: 10, power: 1, comparison: 2, where: 2, casts: 3},
    **{transpose: 5, reshape: 6, unit_axis: 3, expand: 3, slice_: 4, concat: 3, gather: 3, pad: 1},
    **{
        gather_positions: 1,
        computed_slice: 1.5,
        split: 1,
        tile: 1,
        triangle: 0.5,
        scatter: 1,
        selection: 1.5,
    },
    **{shape_arithmetic: 2, source: 2, reduction: 4, softmax: 1, matmul: 3, conv: 1, pool: 1},
}
