"""Puts steps, patterns and control flow together."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from .builder import Value
from .catalogue import CATALOGUE
from .chooser import SYMBOLS, Chooser
from .encoders import encoder
from .hazards import HAZARDS
from .other_values import OTHER_VALUES
from .patterns import PATTERNS
from .quantized import QUANTIZED
from .steps import STEPS

REWRITTEN = PATTERNS | QUANTIZED | {encoder: 4}
PLAIN = STEPS | CATALOGUE | OTHER_VALUES | HAZARDS | REWRITTEN


def grow(g: Chooser, count: int) -> None:
    choices = PLAIN | (CONTROL if g.depth < 2 else {})
    for step in g.dice.choices(list(choices), list(choices.values()), k=count):
        if (result := step(g)) is not None:
            g.results.append(result)


def nested(g: Chooser, inputs: list[Value], finish):
    """A graph of a few steps, which may use all that lies around it. `finish` gives its outputs."""
    outer = g.results
    g.results, g.depth = outer + [x for x in inputs[2:] if not x.container], g.depth + 1

    def body():
        grow(g, g.dice.randint(0, 3))
        return finish()

    graph = g.nested(inputs, body)
    g.results, g.depth = outer, g.depth - 1
    return graph


def mixed_into(g: Chooser, x: Value) -> Value:
    """A float32 value of the shape of `x` that depends on the latest result."""
    y = g.results[-1].cast(np.float32).map("Clip", -2, 2)
    if y.shape != x.shape and y.rank > 0:
        y = (y.reduce("Sum", range(y.rank), keep=False) * 0.05).map("Tanh")
    return g.one_of(x * 0.5 + y, y - x, x)


def condition(g: Chooser) -> Value:
    form = g.one_of("input", "size", "data", "data", "constant")
    if form == "input":
        return g.input(dtype=bool)
    if form == "size":
        return g.scalar_size(g.one_of(*SYMBOLS)).map("Less", 3)
    if form == "data":
        return g.input(3).reduce("Max", keep=False).map("Greater", 1)
    return g.constant(g.chance(0.5))


def branch(g: Chooser) -> Value:
    x = g.floats()
    differ = x.rank > 0 and g.chance(0.3)
    choice = condition(g)

    def finish(longer: bool) -> list[Value]:
        return [mixed_into(g, x), g.concat([mixed_into(g, x), x], 0) if longer else mixed_into(g, x)]

    first = nested(g, [], lambda: finish(False))
    second = nested(g, [], lambda: finish(differ))
    g.results.append(g.new_value(x.shape, x.dtype, exact=False))
    y = g.new_value(x.with_size(0, g.new_size()) if differ else x.shape, x.dtype, exact=False)
    g.add("If", [choice], [g.results[-1], y], then_branch=first, else_branch=second)
    return y


def branch_of_ranks(g: Chooser) -> Value:
    """What follows can be lowered only once the run has chosen."""
    x = g.floats(max_rank=4)
    choice = condition(g)
    first = nested(g, [], lambda: [mixed_into(g, x).unsqueeze(0)])
    second = nested(g, [], lambda: [mixed_into(g, x)])
    y = g.new_value((), x.dtype, exact=False)
    g.add("If", [choice], [y], then_branch=first, else_branch=second)
    return y.map("Relu").reshape(*x.shape)


def loop(g: Chooser) -> Value:
    initial = g.floats()
    trips = g.one_of(2, *SYMBOLS)
    limit = g.scalar_size(trips)
    form = g.one_of("plain", "stacks", "stops", *["grows"] * (initial.rank > 0))
    start = condition(g) if form == "stops" else g.constant(True)
    trip, goes_on = g.new_value((), np.int64), g.new_value((), bool)
    shape = initial.with_size(0, g.new_size()) if form == "grows" else initial.shape
    state = g.new_value(shape, np.float32, exact=False)

    def finish() -> list[Value]:
        after = mixed_into(g, state) + trip.cast(np.float32) * 0.25
        if form == "stops":
            return [trip.map("Less", g.input(dtype=np.int64)), after]
        if form == "stacks":  # With two axes or more, the reference's stack has the right elements.
            return [goes_on, after, mixed_into(g, state).unsqueeze(0).unsqueeze(0)]
        return [goes_on, g.concat([after, initial], 0) if form == "grows" else after]

    body = nested(g, [trip, goes_on, state], finish)
    last = g.new_value(initial.with_size(0, g.new_size()) if form == "grows" else shape, np.float32, False)
    stack = g.new_value((trips, 1, 1, *shape), np.float32, exact=False)
    g.add("Loop", [limit, start, initial], [last, stack] if form == "stacks" else [last], body=body)
    if form != "stacks":
        return last
    g.values.remove(stack)  # The reference gives it another shape.
    g.results.append(last)
    return stack.reshape(trips, *shape)


def collecting_loop(g: Chooser) -> Value:
    """Appends to a sequence in each trip, as a Python list is exported."""
    x = g.floats(min_rank=1)
    trip, goes_on = g.new_value((), np.int64), g.new_value((), bool)
    initial = g.container("SequenceConstruct", x)
    state, last = (dataclasses.replace(initial, name=g.new_size()) for _ in range(2))

    def finish() -> list[Value]:
        previous = g.node("SequenceAt", state, g.one_of(-1, trip), shape=x.shape, exact=False)
        return [goes_on, g.container("SequenceInsert", state, mixed_into(g, previous))]

    body = nested(g, [trip, goes_on, state], finish)
    g.add("Loop", [g.scalar_size(g.one_of(2, *SYMBOLS)), g.constant(True), initial], [last], body=body)
    return g.node("ConcatFromSequence", last, shape=x.with_size(0, g.new_size()), exact=False, axis=0)


CONTROL = {branch: 3, branch_of_ranks: 1, loop: 3, collecting_loop: 1}


def generate(seed: int, steps: Sequence[Callable] = ()) -> tuple[Chooser, list[Value]]:
    """A graph and its outputs: the last result, and some others. Its steps are random unless given."""
    g = Chooser(seed)
    for step in steps:
        g.results.append(step(g))
    while not any(x in g.values for x in g.results):
        grow(g, g.dice.randint(1, g.one_of(4, 8, 16)))
    g.carried = [(y, x) for y, x in g.carried if y in g.values]
    made = list(dict.fromkeys(x for x in g.results if x in g.values))
    carried = [y for y, _ in g.carried]
    return g, [x for x in made[:-1] if x in carried or g.chance(0.4)] + made[-1:]
