"""Work of which only a slice is used is done only for that slice, and near misses keep their results."""

import re

import numpy as np
import pytest
from graphs import parse

import supple

LAST, FIRST, MIDDLE = "Gather<axis=1>(h, minus)", "Slice(h, zero, one, one)", "Slice(h, one, three, one)"
CONSTANTS = """<int64 minus = {-1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3},
  int64[2] flat = {-1, 4}, int64[4] heads = {0, 0, 2, 2}, int64[3] whole = {0, 0, 4}, float[4] c = {1, -2, 3, 0.5},
  float[4,4] w = {1, 2, 0, -1, 0.5, 0, 1, 1, -1, 1, 2, 0, 0, 0.25, -2, 1}>"""
ATTENTION = """p = MatMul(x, w)  r = Reshape(p, heads)  q = Transpose<perm=[0,2,1,3]>(r)
  s = Reshape(x, heads)  v = Transpose<perm=[0,2,1,3]>(s)  k = Transpose<perm=[0,2,3,1]>(s)
  t = MatMul(q, k)  u = Add(t, mask)  e = Softmax(u)  a = MatMul(e, v)  b = Transpose<perm=[0,2,1,3]>(a)
  j = Reshape(b, whole)  h = Add(j, x)"""


def uncut_work(body, cut, outputs="float[] y"):
    """Checks the results, and gives the kernels that still work on every position."""
    text = f"g (float[batch,length,4] x, float[length,length] mask) => ({outputs}) {CONSTANTS} {{ {body}  y = {cut} }}"
    data = parse(text).SerializeToString()
    optimized, plain = supple.load(data), supple.load(data, optimize=False)
    work = re.findall(r"float32\s?\[[^\]]*length[^\]]*\] = (\w+)\(", optimized.inspect("optimized"))
    random = np.random.default_rng(0)
    for batch, length in [(2, 5), (1, 1), (3, 2), (0, 4), (2, 0)]:
        feeds = {"x": random.random((batch, length, 4), "f"), "mask": random.random((length, length), "f")}
        try:
            expected = plain.run(feeds)
        except supple.RunError:
            with pytest.raises(supple.RunError):
                optimized.run(feeds)
            continue
        for name, actual in optimized.run(feeds).items():
            np.testing.assert_allclose(actual, expected[name], rtol=1e-4, atol=1e-5, strict=True)
    return [name for name in work if name not in ("reshape", "transpose", "slice", "expand")]


@pytest.mark.parametrize("cut", [LAST, FIRST, MIDDLE])
@pytest.mark.parametrize(
    "body",
    [
        "n = LayerNormalization(x, c)  p = MatMul(n, w)  r = Relu(p)  q = MatMul(r, w)  h = Add(q, n)",
        "s = Shape(x)  f = Reshape(x, flat)  p = Gemm(f, w, c)  r = Reshape(p, s)  h = Softmax(r)",
        "t = Tanh(x)  m = ReduceMax<axes=[2]>(t)  h = Sub(t, m)",
        "h = MatMul(mask, x)",
        ATTENTION,
    ],
)
def test_only_the_rows_that_are_used_are_computed(body, cut):
    assert uncut_work(body, cut) == []


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("p = MatMul(x, w)  h = Softmax<axis=1>(p)", ["matmul", "softmax"]),
        ("p = MatMul(x, w)  m = ReduceMax<axes=[1]>(p)  h = Sub(p, m)", ["matmul"]),
        ("p = MatMul(x, w)  h = MatMul(mask, p)", ["matmul"]),
        ("p = MatMul(x, w)  r = CumSum(p, one)  h = Relu(r)", ["matmul", "accumulate"]),
        ("s = Shape(x)  t = Transpose<perm=[0,2,1]>(x)  p = MatMul(w, t)  h = Reshape(p, s)", ["matmul"]),
    ],
)
def test_work_that_mixes_positions_stays_whole(body, left):
    assert uncut_work(body, LAST) == left


def test_work_with_another_use_stays_whole():
    body = "p = MatMul(x, w)  h = Softmax(p)"
    assert uncut_work(body, LAST, "float[] y, float[] p") == ["matmul"]
    other = f"{body}  i = LogSoftmax(p)  z = Slice(i, zero, one, one)"
    assert uncut_work(other, LAST, "float[] y, float[] z") == ["matmul"]


@pytest.mark.parametrize("optimize", [False, True])
def test_last_position_gives_one_row_of_the_outputs_that_it_names(optimize):
    text = f"g (float[batch,length,4] x) => (float[] p, float[] y) {CONSTANTS} {{ p = Tanh(x)  y = MatMul(p, w) }}"
    data = parse(text).SerializeToString()
    whole, cut = supple.load(data), supple.load(data, last_position=["y"], optimize=optimize)
    for length in (5, 1, 0):
        feeds = {"x": np.random.default_rng(0).random((2, length, 4), "f")}
        actual, expected = cut.run(feeds), whole.run(feeds)
        np.testing.assert_array_equal(actual["p"], expected["p"])
        np.testing.assert_allclose(actual["y"], expected["y"][:, -1:], atol=1e-6, strict=True)


@pytest.mark.parametrize(("name", "message"), [("z", "not an output"), ("y", "rank of at least 2")])
def test_last_position_refuses_what_has_no_positions(name, message):
    with pytest.raises(supple.InputError, match=message):
        supple.load(
            parse("g (float[n] x) => (float[n] y) { y = Relu(x) }").SerializeToString(), last_position=[name]
        )


PICKS = [
    "GatherND<batch_dims=1>(h, each)",
    "Gather<axis=1>(h, shared)",
    "Gather(flat_h, shared)",
]


def unpicked_work(body, pick):
    """As `uncut_work`, for positions that are data."""
    inputs = "float[batch,length,4] x, float[length,length] mask, int64[batch,1] each, int64[2] shared"
    text = f"g ({inputs}) => (float[] y) {CONSTANTS} {{ {body}  flat_h = Reshape(h, flat)  y = {pick} }}"
    data = parse(text).SerializeToString()
    optimized, plain = supple.load(data), supple.load(data, optimize=False)
    work = re.findall(r"float32\s?\[[^\]]*length[^\]]*\] = (\w+)\(", optimized.inspect("optimized"))
    random = np.random.default_rng(0)
    for batch, length in [(2, 5), (1, 1), (3, 2)]:
        feeds = {"x": random.random((batch, length, 4), "f"), "mask": random.random((length, length), "f")}
        feeds |= {"each": random.integers(-length, length, (batch, 1)), "shared": np.array([-1, 0])}
        np.testing.assert_allclose(optimized.run(feeds)["y"], plain.run(feeds)["y"], 1e-4, 1e-5, strict=True)
        with pytest.raises(supple.RunError, match="index 99 is outside"):
            optimized.run(feeds | {"each": np.full((batch, 1), 99), "shared": np.array([0, 99])})
    return [name for name in work if name not in ("reshape", "transpose", "slice", "expand")]


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("n = LayerNormalization(x, c)  p = MatMul(n, w)  r = Relu(p)  q = MatMul(r, w)  h = Add(q, n)", []),
        ("s = Shape(x)  f = Reshape(x, flat)  p = Gemm(f, w, c)  r = Reshape(p, s)  h = Softmax(r)", []),
        ("t = Tanh(x)  m = ReduceMax<axes=[2]>(t)  h = Sub(t, m)", []),
        ("p = MatMul(x, w)  h = Softmax<axis=1>(p)", ["matmul", "softmax"]),
        ("p = MatMul(x, w)  h = MatMul(mask, p)", ["matmul", "matmul"]),
    ],
)
def test_only_the_rows_that_a_gather_picks_are_computed(body, left, pick):
    assert unpicked_work(body, pick) == left
