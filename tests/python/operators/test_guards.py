"""What operators assume at load holds in ordinary calls, and leaves no clamp and no read by the host."""

import re

import numpy as np
import pytest

from tests.python.graphs import load

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, float unit = {1}, int64[1] first = {0},
    int64[1] axis = {1},
    int64[1] last = {9223372036854775807}, int64[1] last32 = {2147483647}, int64[4] copied = {0, 0, -1, 2},
    int64[2] halves = {2, -1}, int64[6] pads = {0, 1, 0, 0, 2, 0}, float[3] scales = {1, 2, 1}>"""
BODIES = [
    "y = Slice(x, first, last, axis)",
    "y = Slice(x, first, last32, axis)",
    "end = Shape<start=1, end=2>(x)  y = Slice(x, first, end, axis)",
    "y = Reshape(x, copied)",
    "rows = Shape<end=2>(x)  shape = Concat<axis=0>(rows, halves)  y = Reshape(x, shape)",
    "count = Size(x)  y = Range(zero, count, one)",
    "shape = Shape(x)  y = Expand(unit, shape)",
    "y = Pad(x, pads)",
    'y = Resize(x, "", scales)',
    "y = Attention<q_num_heads=2, kv_num_heads=2, is_causal=1>(x, x, x)",
]


@pytest.mark.parametrize("body", BODIES)
def test_one_variant_serves_ordinary_sizes(body):
    model = load(f"g (float[batch, length, 4] x) => (y) {CONSTANTS} {{ {body} }}", opset=23)

    for batch, length in [(1, 1), (1, 0), (3, 700), (1, 5)]:
        model.run({"x": np.ones((batch, length, 4), np.float32)})

    assert model.statistics()["variants_lowered"] == 1
    graph = model.inspect("optimized")
    assert not re.search(r"read\(|\[[^]\n]*(min\(|max\(|\?)", graph), graph


def test_attention_with_shared_heads_and_a_cache_is_one_kernel():
    model = load(
        """g (float[b, 4, n, 8] q, float[b, 2, n, 8] k, float[b, 2, n, 8] v, bool[b, 1, n, t] mask,
              float[b, 2, p, 8] keys, float[b, 2, p, 8] values) => (y) {
            y = Attention<is_causal=1>(q, k, v, mask, keys, values) }""",
        opset=23,
    )

    graph = model.inspect("optimized")

    assert "attention" in graph
    assert not any(word in graph for word in ("matmul", "softmax", "expand")), graph
