"""Strings, narrow types, sequences and optionals. Each step goes from ordinary tensors to one."""

import ml_dtypes
import numpy as np

from . import steps
from .builder import Value
from .chooser import Chooser, is_small

MOVES = [
    *(steps.transpose, steps.reshape, steps.unit_axis, steps.expand, steps.slice_),
    *(steps.gather, steps.gather_positions, steps.computed_slice, steps.tile),
]
NARROW_FLOATS = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
]


def moved(g: Chooser, x: Value) -> Value:
    for _ in range(g.one_of(0, 1, 2, 3)):
        g.next_pick = x
        y = g.one_of(*MOVES)(g)
        x = y if y and y.dtype == x.dtype and is_small(y.shape) else x
    return x


def narrow_floats(g: Chooser) -> Value:
    """Each Cast rounds in its own way, so none in a row may go."""
    x = g.pick(dtype=np.float32, exact=True)
    x = g.map("Where", x.map("IsNaN"), 1, x.map("Clip", -400, 400))
    for _ in range(g.one_of(1, 1, 2)):
        x = moved(g, x.cast(getattr(ml_dtypes, g.one_of(*NARROW_FLOATS))))
    return x.cast(g.one_of(np.float32, np.float32, np.float16))


def narrow_integers(g: Chooser) -> Value:
    dtype = g.one_of(ml_dtypes.int4, ml_dtypes.uint4)
    limits = ml_dtypes.iinfo(dtype)
    x = g.pick(dtype=np.int32).map("Clip", int(limits.min), int(limits.max))
    return moved(g, x.cast(dtype)).cast(g.one_of(np.int32, np.int8, np.float32))


def strings(g: Chooser) -> Value:
    x = g.pick(max_rank=3, dtype=np.int64).map("Clip", 0, 3)
    words = g.node("Gather", g.constant(["1", "22", "-3", "40"], object), x, shape=x.shape)
    text = moved(g, words)
    if g.chance(0.4):
        text = text.map("StringConcat", g.constant("7", object))
    if text.rank > 0 and g.chance(0.3):
        text = g.concat([text, text], g.axis(text))
    if g.chance(0.3):
        text = g.map("Where", g.partner(text, bool), text, g.constant("5", object))
    form = g.one_of("cast", "equal", "match")
    if form == "match":
        return g.node("RegexFullMatch", text, dtype=bool, pattern="[12]+7?")
    return text.cast(np.int64) if form == "cast" else text.map("Equal", g.constant("22", object))


def sequence(g: Chooser) -> Value:
    x = g.pick(min_rank=1, max_rank=4)

    def another() -> Value:
        return g.one_of(x, g.tensor(*x.shape, dtype=x.dtype))

    def position(count: int) -> Value:
        return g.tensor(dtype=np.int64).map("Clip", -count, count - 1)

    count = g.one_of(1, 2, 3)
    items = g.container("SequenceConstruct", *(another() for _ in range(count)))
    if g.chance(0.5):
        items, count = g.container("SequenceInsert", items, another()), count + 1
    if count > 1 and g.chance(0.4):
        items, count = g.container("SequenceErase", items, position(count)), count - 1
        items.dtype = x.dtype
    form, axis = g.one_of("at", "at", "length", "stack", "concat"), g.axis(x) % x.rank
    if form == "at":
        return g.node("SequenceAt", items, position(count), shape=x.shape, exact=x.exact)
    if form == "length":
        return g.node("SequenceLength", items, dtype=np.int64)
    stacks = form == "stack"
    shape = (*x.shape[:axis], count, *x.shape[axis:]) if stacks else x.with_size(axis, g.new_size())
    return g.node("ConcatFromSequence", items, shape=shape, exact=x.exact, axis=axis, new_axis=int(stacks))


def unstacked(g: Chooser) -> Value:
    """A sequence whose length follows a size."""
    x = g.pick(min_rank=1, max_rank=4)
    axis = g.axis(x)
    x = g.concat([x, g.tensor(*x.with_size(axis, 1), dtype=x.dtype)], axis)
    items = g.container("SplitToSequence", x, axis=axis)
    if g.chance(0.5):
        return g.node("SequenceAt", items, g.one_of(0, -1), shape=x.with_size(axis, 1), exact=x.exact)
    return g.node("ConcatFromSequence", items, shape=x.shape, exact=x.exact, axis=axis)


OTHER_VALUES = {narrow_floats: 2, narrow_integers: 0.7, strings: 1.5, sequence: 2, unstacked: 1}
