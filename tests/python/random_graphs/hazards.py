"""The kinds of hard_cases.toml that a rewrite could get wrong, each in many forms."""

import numpy as np

from .builder import Value, times
from .chooser import Chooser


def transposes_before_a_product(g: Chooser) -> Value:
    """The matrices are square, so that a wrong order still fits."""
    size, rank = g.one_of(2, 3, "a"), g.one_of(2, 2, 3)

    def operand() -> Value:
        x = g.tensor(*[size] * rank)
        for _ in range(g.one_of(0, 1, 1, 2)):
            x = x.transpose(*g.dice.sample(range(rank), rank))
        return x

    a = operand()
    return g.one_of(a @ operand(), a @ a.transpose(*g.dice.sample(range(rank), rank))) + g.tensor(size)


def casts_that_lose_something(g: Chooser) -> Value:
    x = g.pick(dtype=np.float32, exact=True).map("Clip", -2, 2)
    scale, *types = g.one_of(
        (1, np.int32, bool),
        (1, bool, np.int32),
        (1, np.int64),
        (100, np.int32, np.uint8),
        (100, np.int32, np.int8, np.uint32, np.float64),
        (128, np.int16, np.int8, bool),
        (3001, np.float16),
        (3001, np.int32, np.float16, np.int32),
    )
    x = x * scale
    for dtype in types:
        x.exact = True
        x = g.shared(x.cast(dtype))
    return x.cast(np.float32).map("Mod", 4, fmod=1)


def reshapes_that_copy_a_size(g: Chooser) -> Value:
    """A 0 stands for the size of the Reshape's own input, unless `allowzero` is set."""
    x = g.floats(min_rank=1, max_rank=4)
    y = g.one_of(x, x.unsqueeze(0), x.reshape(times(*x.shape), 1), x.reshape(*x.shape[::-1]))
    y = g.node("Reshape", y, [0] * y.rank + [1], shape=(*y.shape, 1))
    return y.reshape(*x.shape) if g.chance(0.7) else y


def operand_that_widens(g: Chooser) -> Value:
    x = g.floats(max_rank=3)
    x = x.reduce("Sum", [g.axis(x)]) if x.rank > 0 and g.chance(0.5) else x
    shape = [g.one_of(3, "b") if size == 1 else 1 for size in (1, *x.shape)[g.one_of(0, 1) :]]
    neutral = g.one_of(0, 1)
    other = g.constant(neutral, np.float32).expand(*shape) if g.chance(0.4) else g.tensor(*shape)
    return g.either_order(("Add", "Mul")[neutral], x, other)


def nothing_to_sum(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    end = g.one_of([0], g.size("a").map("Mod", 2), g.input(1, dtype=np.int64).map("Clip", 0, 1))
    rows = g.node("Slice", x, [0], end, [-1], shape=x.with_size(-1, g.new_size()))
    if g.chance(0.5):
        return rows.reduce(g.one_of("Sum", "Prod")) + 1
    return rows @ g.tensor(rows.shape[-1], 3) + g.tensor(3)


def slices_with_any_bounds(g: Chooser) -> Value:
    x = g.floats(min_rank=1)
    axis = g.axis(x)
    if g.chance(0.3):
        x = g.concat([x, x.map("Neg")], axis)
    for _ in range(g.one_of(1, 2)):
        # The reference does not clamp a start before the first element, if the step is negative.
        step = g.one_of(1, 2, -1, -1, -3)
        start, end = (
            g.one_of(0, 1, 2, 7, -1, *[-3] * (step > 0)),
            g.one_of(0, 1, 3, -1, -2, 2**63 - 1, -(2**63)),
        )
        x = g.node("Slice", x, [start], [end], [axis], [step], shape=x.with_size(axis, g.new_size()))
    return x


def twins(g: Chooser) -> Value:
    """Two nodes that differ in one detail, and must not be merged."""
    x = g.floats(min_rank=2)
    make = g.one_of(
        lambda i: x.map("LeakyRelu", alpha=0.5 + i / 4),
        lambda i: x.softmax(-1 - i),
        lambda i: x.map("Gelu", approximate=["none", "tanh"][i]) * 20,
        lambda i: g.node("CumSum", x, -1, exact=False, reverse=i),
        lambda i: g.node("Trilu", x, upper=i),
        lambda i: g.node("LayerNormalization", x, g.constant([1], np.float32), exact=False, epsilon=0.1 + i),
        lambda i: (1 / ((x.map("Abs") + 1) * [0.0, -0.0][i])).map("Sign"),
        lambda i: g.map("Sub", *(x, 1)[:: 1 - 2 * i]),
    )
    return make(0) - make(1)


def states_that_change_places(g: Chooser) -> Value:
    """A Loop or a Scan whose body hands on its states, and outer values, in any order."""
    x = g.floats(max_rank=3)
    states = [g.new_value(x.shape, x.dtype, exact=False) for _ in range(3)]
    initial = [g.one_of(x, g.tensor(*x.shape)) for _ in states]
    results = [g.new_value(x.shape, x.dtype, exact=False) for _ in states]

    def mixed(step: Value) -> list[Value]:
        return [g.one_of(*states, x, states[0] + states[1] * 0.5, states[2] - step, x + step) for _ in states]

    if g.chance(0.4):
        element = g.new_value((), x.dtype)
        body = g.nested([*states, element], lambda: mixed(element))
        g.add("Scan", [*initial, g.input(g.one_of(3, "c"))], results, body=body, num_scan_inputs=1)
    else:
        trip, goes_on = g.new_value((), np.int64), g.new_value((), bool)
        body = g.nested([trip, goes_on, *states], lambda: [goes_on, *mixed(trip.cast(x.dtype) * 0.25)])
        g.add(
            "Loop", [g.scalar_size(g.one_of(0, 3, "a", "c")), g.constant(True), *initial], results, body=body
        )
    g.results.extend(results[:2])
    return results[2]


def value_under_two_names(g: Chooser) -> Value:
    """Nothing is left to compute once the passes are done, so outputs may be inputs, or each other."""
    x = g.floats()
    g.results.append(g.node("Identity", x))
    return g.one_of(
        g.node("Identity", x), x * 1, x.map("Neg").map("Neg"), x.cast(np.float64).cast(np.float32)
    )


HAZARDS = dict.fromkeys(
    [
        *(transposes_before_a_product, casts_that_lose_something, reshapes_that_copy_a_size),
        *(operand_that_widens, nothing_to_sum, slices_with_any_bounds, twins, states_that_change_places),
        value_under_two_names,
    ],
    1,
)
