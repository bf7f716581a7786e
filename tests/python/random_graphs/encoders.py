"""Encoders under a padding mask, whose hidden tokens may be left out unless something can see them."""

import numpy as np

from .builder import Value
from .chooser import Chooser
from .patterns import activation, linear

LOWEST = np.finfo(np.float32).min


def self_attention(g: Chooser, x: Value, keep: Value) -> Value:
    batch, length, width = x.shape
    heads = g.one_of(1, 2)

    def projected() -> Value:
        y = x @ g.weight(width, width) * 0.5
        return g.shared(y.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3))

    scores = projected() @ projected().transpose(0, 1, 3, 2) * 0.25
    scores = scores + g.tensor(heads, length, length) if g.chance(0.15) else scores
    keep = keep.reshape(batch, 1, *g.one_of(*[(1, length)] * 9, (length, 1)))
    if g.chance(0.25):
        order = g.positions(length)
        keep = keep.map(
            "And", g.one_of(order.map("LessOrEqual", order.unsqueeze(1)), keep.transpose(0, 1, 3, 2))
        )
    low = g.one_of(-2, 0) if g.near_miss() else g.one_of(LOWEST, LOWEST, -np.inf)
    form = g.one_of("where", "add", "add" if low == -np.inf else "arithmetic")
    if form == "where":
        scores = g.map("Where", keep, scores, low)
    else:
        scores += g.map("Where", keep, 0, low) if form == "add" else (1 - keep.cast(np.float32)) * low
    weights = scores.softmax()
    weights = g.map("Where", weights.map("IsNaN"), 0, weights) if low == -np.inf else weights
    return (weights @ projected()).transpose(0, 2, 1, 3).reshape(*x.shape)


def encoder(g: Chooser) -> Value:
    batch, length, width = g.one_of(1, 2, "a", "a"), g.one_of(4, "b", "b", "b"), 4
    tokens, keep = g.input(batch, length, dtype=np.int64), g.input(batch, length, dtype=bool)
    x = g.node("Gather", g.weight(5, width), tokens, shape=(batch, length, width))
    g.has_masks = True
    for _ in range(g.one_of(1, 1, 2)):
        x = x + g.tensor(length, width) if g.chance(0.2) else x
        x = x + self_attention(g, x, g.input(batch, length, dtype=bool) if g.near_miss() else keep)
        x = g.node("LayerNormalization", x, g.weight(width), exact=False, epsilon=0.1)
        if g.chance(0.5):
            x = x + linear(g, activation(g, linear(g, x, 6)), width) * 0.25
        if g.near_miss():
            x = g.one_of(x.softmax(g.one_of(0, 1)), g.node("CumSum", x, 1), x - x.reduce("Sum", [1]) * 0.25)
    if g.chance(0.5):
        weight = (
            (g.input(batch, length, dtype=bool) if g.near_miss() else keep).cast(np.float32).unsqueeze(-1)
        )
        return g.either_order("Mul", x, weight.expand(*x.shape) if g.chance(0.5) else weight).reduce(
            "Sum", [1]
        )
    start, end = g.one_of((0, 1), (0, 1), (-1, 2**62), (1, 2), (0, 2))
    size = len(range(length)[start:end]) if isinstance(length, int) else g.new_size()
    return g.node("Slice", x, [start], [end], [1], shape=x.with_size(1, size))
