import json

import numpy as np
import onnx
import pytest

import supple
from tests.python.built import command
from tests.python.graphs import floats, load, parse

both_ways = pytest.mark.parametrize("optimize", [True, False])
BIG, INF, NAN = 3e38, np.inf, np.nan
OVERFLOW, INVALID, BY_ZERO = 1, 2, 4


def bits(status):
    value = status.overflow * OVERFLOW + status.invalid * INVALID + status.divide_by_zero * BY_ZERO
    assert bool(status) == (value != 0)
    return value


def checked(text, feeds, opset=17, **options):
    model = load(text, opset, check_floats=True, **options)
    model.run(feeds)
    status = model.float_status(debug=True)
    return bits(status), status.node


@pytest.mark.parametrize(("kind", "big"), [("float", BIG), ("double", 1e308), ("float16", 60000)])
@pytest.mark.parametrize(
    ("node", "a", "b", "expected"),
    [
        ("Add(a, b)", "big", "big", OVERFLOW),
        ("Add(a, b)", INF, 1, 0),
        ("Sub(a, b)", INF, INF, INVALID),
        ("Mul(a, b)", "big", -2, OVERFLOW),
        ("Mul(a, b)", INF, 0, INVALID),
        ("Div(a, b)", 1, 0, BY_ZERO),
        ("Div(a, b)", 0, 0, INVALID),
        ("Div(a, b)", INF, 0, 0),
        ("Div(a, b)", "big", 0.25, OVERFLOW),
        ("Log(a)", 0, 1, BY_ZERO),
        ("Log(a)", -1, 1, INVALID),
        ("Sqrt(a)", -1, 1, INVALID),
        ("Exp(a)", 1000, 1, OVERFLOW),
        ("Exp(a)", -1000, 1, 0),
        ("Sigmoid(a)", -1000, 1, 0),
        ("Softplus(a)", 1000, 1, 0),
    ],
)
def test_each_bit_follows_from_values(kind, big, node, a, b, expected):
    a, b = ([1] * 40 + [big if value == "big" else value] for value in (a, b))
    result = checked(f"g ({kind}[n] a, {kind}[n] b) => ({kind}[n] y) {{ y = {node} }}", {"a": a, "b": b})
    assert result == (expected, "y" if expected else None)


@pytest.mark.parametrize(
    ("source", "to", "value", "expected"),
    [
        ("float", 10, 65519, 0),
        ("float", 10, 65520, OVERFLOW),
        ("double", 1, 1e39, OVERFLOW),
        ("int32", 10, 70000, OVERFLOW),
        ("float", 10, INF, 0),
    ],
)
def test_narrowing_overflows(source, to, value, expected):
    text = f"g ({source}[1] x) => (bool[1] y) {{ narrow = Cast<to={to}>(x)  y = IsNaN(narrow) }}"
    assert checked(text, {"x": [value]})[0] == expected


@both_ways
@pytest.mark.parametrize("size", [3, 300_000])
def test_names_the_first_node_inside_a_fused_kernel_though_the_output_is_finite(optimize, size):
    text = """g (float[n] x) => (float[n] y) <float one = {1}> {
        same = Mul(x, one)  huge = Exp(same)  gone = Reciprocal(huge)  pole = Reciprocal(x)  a = Tanh(pole)  y = Add(gone, a) }"""
    x = np.ones(size, np.float32)
    x[-1] = 100
    assert checked(text, {"x": x}, optimize=optimize) == (OVERFLOW, "huge")
    x[-1], x[0] = 1, 0
    assert checked(text, {"x": x}, optimize=optimize) == (BY_ZERO, "pole")


@both_ways
def test_of_two_faults_in_one_kernel_the_earlier_node_is_first(optimize):
    x = np.ones(300_000, np.float32)
    x[0], x[-1] = -200, 100
    assert checked(
        "g (float[n] x) => (float[n] y) { e = Exp(x)  y = Log(e) }", {"x": x}, optimize=optimize
    ) == (OVERFLOW | BY_ZERO, "e")


LAYERS = {
    "product": "g (float[n,2] x, float[n,2] r) => (float[n,2] y) <float[2,2] w = {1,1,1,1}> { p = MatMul(x, w)",
    "convolution": "g (float[n,2,1] x, float[n,2,1] r) => (float[n,2,1] y) <float[2,2,1] w = {1,1,1,1}> { p = Conv(x, w)",
}


@both_ways
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("x", "r", "expected"),
    [
        ([1, 2], 3, (0, None)),
        ([-BIG, -BIG], 0, (OVERFLOW, "p")),
        ([-BIG, 0], -BIG, (OVERFLOW, "s")),
        ([INF, -INF], 0, (INVALID, "p")),
        ([INF, 0], -INF, (INVALID, "s")),
        ([INF, 0], 0, (0, None)),
        ([NAN, 0], 0, (0, "x")),
        ([0, 0], NAN, (0, "r")),
    ],
)
def test_tells_a_kernels_sums_from_its_epilogue(optimize, layer, x, r, expected):
    shape = (50, 2, 1)[: 2 if layer == "product" else 3]
    feeds = {"x": np.ones(shape, np.float32), "r": np.ones(shape, np.float32)}
    feeds["x"][37].flat, feeds["r"][37] = x, r
    assert checked(LAYERS[layer] + "  s = Add(p, r)  y = Relu(s) }", feeds, optimize=optimize) == expected


@both_ways
def test_names_the_one_at_fault_among_merged_products(optimize):
    text = """g (float[n,1] x) => (float[n,1] q, float[n,1] k, float[n,1] v)
        <float[1,1] a = {1}, float[1,1] b = {1e30}, float[1,1] c = {2}> { q = MatMul(x, a)  k = MatMul(x, b)  v = MatMul(x, c) }"""
    assert checked(text, {"x": [[1], [1e20]]}, optimize=optimize) == (OVERFLOW, "k")


@pytest.mark.parametrize(
    ("node", "x", "expected"),
    [
        ("ReduceSum(x)", BIG, OVERFLOW),
        ("ReduceProd(x)", 1e20, OVERFLOW),
        ("ReduceMax(x)", INF, 0),
        ("CumSum(x, axis)", BIG, OVERFLOW),
        ("Softmax(x)", -INF, INVALID),
        ("Softmax(x)", BIG, 0),
        ("LayerNormalization(x, g)", INF, INVALID),
    ],
)
def test_kernels_along_lines_are_watched(node, x, expected):
    text = f"g (float[2] x) => (float[] y) <int64 axis = {{0}}, float[2] g = {{1,1}}> {{ y = {node} }}"
    assert checked(text, {"x": [x, x]}) == (expected, "y" if expected else None)


def test_names_a_weight_that_held_a_nan_and_a_custom_operator_that_made_one():
    text = "g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {1, nan}> { y = MatMul(x, w) }"
    assert checked(text, {"x": [[1, 1]]}) == (0, "w")
    text = "g (float[1] x) => (float[1] y) { v = local.Op(x)  y = Neg(v) }"
    for shapes in [None, lambda x: x]:
        op = supple.Operator(lambda x: x * np.float32(NAN), shapes=shapes)
        assert checked(text, {"x": [1]}, operators={"local::Op": op}) == (INVALID, "v")


ATTENTION = """g (float[1,1,2,1] q, float[1,1,1,2] k, float[1,1,2,1] v, float[2,2] a, float[2,2] b) => (float[1,1,2,1] y) <float zero = {0}> {
    s = MatMul(q, k)  m = Add(a, b)  t = Add(s, m)  p = Softmax<axis=-1>(t)  GUARD  y = MatMul(w, v) }"""


@both_ways
def test_masks_and_the_nans_that_a_graph_removes_raise_no_alarm(optimize):
    guarded = ATTENTION.replace("GUARD", "bad = IsNaN(p)  w = Where(bad, zero, p)")
    plain = ATTENTION.replace("GUARD", "w = Identity(p)")
    feeds = {"q": [[[[1], [1]]]], "k": [[[[1, 1]]]], "v": [[[[2], [4]]]]}
    partly, wholly = [[0, -BIG], [0, 0]], [[-BIG, -BIG], [0, 0]]
    assert checked(plain, {**feeds, "a": partly, "b": partly}, optimize=optimize) == (0, None)
    assert checked(guarded, {**feeds, "a": wholly, "b": wholly}, optimize=optimize) == (0, None)
    assert checked(plain, {**feeds, "a": wholly, "b": wholly}, optimize=optimize)[0] == INVALID
    rising = [[0, BIG], [0, 0]]
    assert checked(guarded, {**feeds, "a": rising, "b": rising}, optimize=optimize) == (OVERFLOW, "m")
    huge = {**feeds, "q": [[[[BIG], [1]]]], "k": [[[[2, 1]]]], "a": partly, "b": partly}
    assert checked(guarded, huge, optimize=optimize)[0] == OVERFLOW


@both_ways
def test_a_mask_that_also_goes_elsewhere_is_not_exempt(optimize):
    text = "g (float[2] a) => (float[2] y, float[2] m) { m = Add(a, a)  y = Softmax(m) }"
    assert checked(text, {"a": [0, -BIG]}, optimize=optimize) == (OVERFLOW, "m")


def test_the_two_statuses_are_sticky_independent_and_each_contexts_own():
    model = load("g (float[1] x) => (float[1] y) { e = Exp(x)  y = Log(e) }", check_floats=True)
    context, other = model.context(), model.context()
    for x in [100, 1, -200]:
        context.run({"x": [x]})
    assert (bits(context.float_status()), context.float_status().node) == (OVERFLOW | BY_ZERO, None)
    context.clear_float_status()
    assert (bits(context.float_status()), bits(context.float_status(debug=True))) == (0, OVERFLOW | BY_ZERO)
    assert context.float_status(debug=True).label == 'Exp "e"'
    context.run({"x": [-200]})
    context.clear_float_status(debug=True)
    assert (bits(context.float_status()), bits(context.float_status(debug=True))) == (BY_ZERO, 0)
    context.run({"x": [-200]})
    assert context.float_status(debug=True).node == "y"
    assert not other.float_status() and not model.float_status()

    for x in [100, 1]:
        model.run({"x": [x]})
    assert bits(model.float_status()) == OVERFLOW
    model.clear_float_status()
    model.run({"x": [1]})
    assert (bits(model.float_status()), model.float_status(debug=True).node) == (0, "e")


def test_a_status_that_is_not_kept_cannot_be_read():
    model = load("g (float[1] x) => (float[1] y) { y = Exp(x) }")
    for call in [model.float_status, model.clear_float_status, model.context().float_status]:
        with pytest.raises(supple.RunError, match="check_floats"):
            call()


def with_clears(text, **options):
    """ONNX's text has no form for a node without outputs, so `x = ai.supple.Clear...` stands in."""
    model = parse(text)
    graphs = [model.graph] + [a.g for node in model.graph.node for a in node.attribute if a.g.node]
    for node in (node for graph in graphs for node in graph.node if node.op_type == "ClearFloatStatus"):
        node.ClearField("output")
    return supple.load(model.SerializeToString(), **options)


@both_ways
def test_the_operators_see_just_the_work_between_them(optimize):
    text = """g (float[1] x) => (int32[8] before, int32[8] after, int32[8] debug, int32[8] again, float[1] y) {
        c1 = ai.supple.ClearFloatStatus()  before = ai.supple.GetFloatStatus()
        a = Exp(x)  after = ai.supple.GetFloatStatus()
        c2 = ai.supple.ClearFloatStatus()  debug = ai.supple.GetFloatStatus<debug=1>()
        b = Exp(x)  again = ai.supple.GetFloatStatus()  y = Sub(a, b) }"""
    model = with_clears(text, optimize=optimize)
    for debug in [OVERFLOW, OVERFLOW | INVALID]:
        outputs = model.run({"x": [100]})
        words = [outputs[name].tolist() for name in ["before", "after", "debug", "again"]]
        assert words == [[first] + [0] * 7 for first in [0, OVERFLOW, debug, OVERFLOW]]
    with pytest.raises(supple.InputError, match="check_floats cannot be off"):
        with_clears(text, check_floats=False)


@both_ways
def test_a_loop_can_branch_on_the_status(optimize):
    model = with_clears(
        """g (float[1] x, float[1] scale, bool go) => (float[1] last) <int64 word = {0}, float half = {0.5}> {
        last = Loop("", go, scale) <body = b (int64 i, bool c, float[1] s) => (bool again, float[1] next) {
            cleared = ai.supple.ClearFloatStatus()  scaled = Mul(x, s)  status = ai.supple.GetFloatStatus()
            first = Gather(status, word)  again = Cast<to=9>(first)
            next = If(again) <then_branch = t () => (float[1] a) { a = Mul(s, half) },
                              else_branch = e () => (float[1] b) { b = Identity(scaled) }> }> }""",
        optimize=optimize,
    )
    assert model.run({"x": [2.0**120], "scale": [2.0**12], "go": True})["last"].tolist() == [2.0**127]


def test_the_command_prints_the_node_with_the_range_of_its_inputs(tmp_path):
    onnx.save(
        parse("g (float[n] x) => (float[n] y) { a = Add(x, x)  [culprit] e = Exp(a)  y = Tanh(e) }"),
        tmp_path / "m.onnx",
    )
    np.save(tmp_path / "x.npy", floats(-3, 50))
    printed = command(f"run {tmp_path}/m.onnx x={tmp_path}/x.npy --check-floats")
    assert 'float status: overflow\nfirst at Exp "culprit"\n  input 0: float32 [2] from -6 to 100' in printed
    assert 'first NaN in input "x"' in command(f"run {tmp_path}/m.onnx x=nan --check-floats")
    status = json.loads(command(f"run {tmp_path}/m.onnx x=1 --check-floats --json"))["float_status"]
    assert (status["overflow"], status["node"]) == (False, None)


@both_ways
def test_a_logarithm_that_only_sorts_positions_into_buckets_raises_no_alarm(optimize):
    text = """g (float[n] x) => (int64[n] y) <int64 zero = {0}, int64 one = {1}> {
        n = Size(x)  places = Range(zero, n, one)  real = Cast<to=1>(places)  scale = Log(SOURCE)
        bucket = Cast<to=7>(scale)  y = Max(bucket, zero) }"""
    assert checked(text.replace("SOURCE", "real"), {"x": [0, 1]}, optimize=optimize) == (0, None)
    assert checked(text.replace("SOURCE", "x"), {"x": [0, 1]}, optimize=optimize) == (BY_ZERO, "scale")
