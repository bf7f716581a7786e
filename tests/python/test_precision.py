"""Which tensors are stored as 16-bit floats, and that no kernel of Casts is left between the others."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest

import supple
from tests.python.graphs import floats, load, parse

FREE = {"constant", "reshape", "expand", "transpose", "slice", "concat", "require"}
NARROW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def nodes(model):
    return re.findall(r"%\d+: (\w+)\[(.*?)\] = (\w+)\(", model.inspect("optimized"))


def kernels(model):
    """Each kernel with the type that it writes: "matmul float16"."""
    return [f"{name} {dtype}" for dtype, _, name in nodes(model) if name not in FREE and "status" not in name]


def weights(model):
    return {(shape, dtype) for dtype, shape, name in nodes(model) if name == "constant" and "," in shape}


def with_weights(text, opset=20, dtype=np.float32, **shapes_or_arrays):
    """A model's bytes. Weights that are given as shapes are random."""
    proto = parse(text, opset)
    random = np.random.default_rng(0)
    for name, given in shapes_or_arrays.items():
        array = random.normal(0, 0.1, given) if isinstance(given, tuple) else given
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(dtype), name))
    return proto.SerializeToString()


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def assert_near(actual, expected, precision):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert actual[name].dtype == wanted.dtype
        margin = 4 * float(ml_dtypes.finfo(NARROW[precision]).eps) * float(np.abs(wanted).max())
        np.testing.assert_allclose(actual[name].astype(float), wanted.astype(float), rtol=0, atol=margin)


def reduced(data, feeds, precision="float16", **options):
    """Loads a model at that precision, and checks it against float32."""
    model = supple.load(data, precision=precision, **options)
    assert_near(model.run(feeds), supple.load(data).run(feeds), precision)
    return model


LAYER = """g (float[1,n,64] x, float[n] mask) => (float[1,n,64] y)
        <int64[4] split = {1,-1,2,32}, int64[3] join = {1,-1,64}, float lowest = {-3e38}> {
    normal = LayerNormalization(x, scale)
    q0 = MatMul(normal, wq)  k0 = MatMul(normal, wk)  v0 = MatMul(normal, wv)
    q1 = Reshape(q0, split)  k1 = Reshape(k0, split)  v1 = Reshape(v0, split)
    q = Transpose<perm=[0,2,1,3]>(q1)  k = Transpose<perm=[0,2,3,1]>(k1)  v = Transpose<perm=[0,2,1,3]>(v1)
    bias = Mul(mask, lowest)  scores = MatMul(q, k)  masked = Add(scores, bias)  shares = Softmax(masked)
    heads = MatMul(shares, v)  turned = Transpose<perm=[0,2,1,3]>(heads)  joined = Reshape(turned, join)
    mixed = MatMul(joined, wo)  sum = Add(mixed, normal)  y = LayerNormalization(sum, scale) }"""
LAYER_WEIGHTS = {"scale": np.ones(64), **dict.fromkeys(("wq", "wk", "wv", "wo"), (64, 64))}


@pytest.mark.parametrize("precision", NARROW)
def test_a_transformer_layer_is_narrow_inside_but_for_its_mask(precision):
    data = with_weights(LAYER, **LAYER_WEIGHTS)
    model = reduced(data, {"x": normal(1, 4, 64), "mask": floats(0, 0, 1, 1)}, precision)
    assert sorted(kernels(model)) == sorted(
        [f"{name} {precision}" for name in ("normalize", "matmul", "attention", "matmul")]
        + ["map float32", "normalize float32"]
    )
    assert weights(model) == {("64, 64", precision)}


@pytest.mark.parametrize("optimize", [True, False])
def test_a_row_that_is_all_masked_keeps_its_finite_scores(optimize):
    data = with_weights(LAYER, **LAYER_WEIGHTS)
    model = reduced(data, {"x": normal(1, 3, 64), "mask": floats(1, 1, 1)}, optimize=optimize)
    assert model.repairs == [] and not model.float_status()


IMAGE = """g (T[1,16,9,9] x) => (T[1,32,4] y) <int64[1] last = {3}, int64 axis = {2}> {
    a = Conv<pads=[1,1,1,1]>(x, filter)  b = Relu(a)  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
    d = CumSum(c, axis)  e = ReduceSum<keepdims=0>(d, last)  f = LogSoftmax(e)  y = Softmax(f) }"""
IMAGE_KERNELS = ["conv", "pool", "accumulate", "reduce", "softmax", "softmax"]


def test_each_kernel_of_an_image_model_writes_narrow():
    data = with_weights(IMAGE.replace("T[", "float["), filter=(32, 16, 3, 3))
    model = supple.load(data, precision="float16")
    feeds = {"x": normal(1, 16, 9, 9) / 8}
    assert_near(model.run(feeds), supple.load(data).run(feeds), "float16")
    # What reaches only a softmax is as a mask.
    types = ["float16"] * 3 + ["float32"] * 3
    assert kernels(model) == [f"{name} {dtype}" for name, dtype in zip(IMAGE_KERNELS, types, strict=True)]


def test_a_half_model_needs_no_casts_and_rounds_where_it_says():
    data = with_weights(IMAGE.replace("T[", "float16["), dtype=np.float16, filter=(32, 16, 3, 3))
    model = supple.load(data)
    assert kernels(model) == [f"{name} float16" for name in IMAGE_KERNELS]
    assert weights(model) == {("32, 16, 3, 3", "float16")}
    feeds = {"x": normal(1, 16, 9, 9).astype(np.float16)}
    np.testing.assert_array_equal(model.run(feeds)["y"], supple.load(data, optimize=False).run(feeds)["y"])


PRODUCTS = "g (float[n,64] x) => (float[n,65] y) { a = MatMul(x, first)  y = MatMul(a, second) }"


@pytest.mark.parametrize(
    ("factor", "precision", "kept"),
    [(1e6, "float16", "float32"), (1e-7, "float16", "float32"), (1e6, "bfloat16", "bfloat16")],
)
def test_a_weight_out_of_range_stays_wide(factor, precision, kept):
    data = with_weights(PRODUCTS, first=(64, 64), second=normal(64, 65) * factor)
    model = reduced(data, {"x": normal(3, 64)}, precision)
    assert weights(model) == {("64, 64", precision), ("64, 65", kept)}


def test_a_table_stays_narrow_where_its_rows_are_an_output():
    data = with_weights("g (int64[n] ids) => (float[n,64] y) { y = Gather(table, ids) }", table=(100, 64))
    assert weights(reduced(data, {"ids": np.array([3, 99])})) == {("100, 64", "float16")}


def test_positions_are_not_rounded():
    data = with_weights(
        """g (int64[n,1] positions, float[n,2] x) => (float[n,2] y) {
            p = Cast<to=1>(positions)  angles = MatMul(p, rates)  s = Sin(angles)  c = Cos(angles)
            a = Mul(s, x)  b = CumSum(a, axis)  y = Mul(b, c) }""".replace(
            ") {", ") <int64 axis = {1}> {", 1
        ),
        rates=floats(1, 0.1).reshape(1, 2),
    )
    reduced(data, {"positions": np.array([[30001], [30002]]), "x": normal(2, 2)}, "bfloat16")


def test_a_carried_cache_stays_wide_and_grows_in_place():
    data = with_weights(
        """g (float[past,64] cache, float[1,64] x) => (float[total,64] longer, float[total,64] y) {
            new = MatMul(x, w)  longer = Concat<axis=0>(cache, new)  y = MatMul(longer, w) }""",
        w=(64, 64),
    )
    model = reduced(data, {"cache": normal(2, 64), "x": normal(1, 64)})
    assert kernels(model) == ["matmul float32"] * 2


def test_loop_states_stay_wide():
    text = """g (float[1] x, int64 trips) => (float[1] y) <bool go = {1}, float[1] one = {1}> {
        y = Loop(trips, go, x) <body = b (int64 i, bool on, float[1] sum) => (bool still, float[1] next) {
            still = Identity(on)  next = Add(sum, one) }> }"""
    assert load(text, precision="bfloat16").run({"x": floats(1000), "trips": np.array(3)})["y"] == 1003


def test_large_values_stay_wide_until_a_norm_tames_them(device):
    text = """g (float[n,64] x) => (float[n,64] y) {
        before = MatMul(x, w)  large = MatMul(before, huge)  tame = LayerNormalization(large, scale)
        branch = MatMul(tame, w)  carried = Add(branch, large)  bounded = Tanh(carried)  again = MatMul(carried, w)
        last = LayerNormalization(again, scale)  sum = MatMul(bounded, w)  y = Add(sum, last) }"""
    data = with_weights(text, w=(64, 64), huge=np.eye(64) * 6e4, scale=np.ones(64))
    model = supple.load(data, precision="float16")
    assert np.isfinite(model.run({"x": normal(2, 64) * 10})["y"]).all()
    assert sorted(model.repairs) == ["again", "branch", "carried", "large"]
    assert model.statistics()["variants_lowered"] == (2 if device == "cpu" else 3)  # A GPU screens first.


@pytest.mark.parametrize(
    "work",
    [
        "MaxPool<kernel_shape=[1]>(x)",
        "ReduceMax<axes=[2]>(x)",
        "CumSum(x, axis)",
        "LayerNormalization(x, scale)",
    ],
)
def test_an_overflow_in_a_kernel_with_no_tape_is_repaired(work):
    text = f"""g (float[1,1,2] x) => (float[1,1,m] y) <int64 axis = {{2}}, float[2] scale = {{1e5,1e5}}> {{
        large = {work}  y = CumSum(large, axis) }}"""
    feeds = {"x": floats(1e5, 3e5).reshape(1, 1, 2)}
    model = load(text, precision="float16")
    np.testing.assert_array_equal(model.run(feeds)["y"], load(text).run(feeds)["y"])
    assert model.repairs == ["large"]


@pytest.mark.parametrize("optimize", [True, False])
def test_float32_rounds_a_half_model_only_at_its_outputs(optimize):
    text = """g (float16[1] x, bool choice, int64 trips) => (float16[1] y) <bool go = {1}, float[1] a = {1}> {
        one = Cast<to=10>(a)  square = Mul(x, x)
        sum = Loop(trips, go, square) <body = b (int64 i, bool on, float16[1] s) => (bool still, float16[1] t) {
            still = Identity(on)  t = Add(s, one) }>
        chosen = If(choice) <then_branch = t () => (float16[1] u) { u = Add(sum, one) },
                             else_branch = e () => (float16[1] v) { v = Identity(x) }>
        y = Sub(chosen, square) }"""
    feeds = {"x": np.array([300], np.float16), "choice": np.array(True), "trips": np.array(3)}
    assert np.isnan(load(text, optimize=optimize).run(feeds)["y"])
    y = load(text, optimize=optimize, precision="float32").run(feeds)["y"]
    assert (y.dtype, y.tolist()) == (np.float16, [4])


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_precision_lets_a_half_model_fuse_as_float32_does(precision):
    text = LAYER.replace("float[", "float16[").replace("float lowest = {-3e38}", "float low = {-6e4}")
    data = with_weights(
        text.replace("bias =", "lowest = Cast<to=10>(low)  bias ="), dtype=np.float16, **LAYER_WEIGHTS
    )
    feeds = {"x": normal(1, 4, 64).astype(np.float16), "mask": np.array([0, 0, 1, 1], np.float16)}
    model = supple.load(data, precision=precision)
    assert_near(model.run(feeds), supple.load(data).run(feeds), "float16")
    assert f"attention {precision}" in kernels(model) and weights(model) == {("64, 64", precision)}
