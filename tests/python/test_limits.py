"""What lies just inside each stated limit works, and what lies outside it is refused."""

import numpy as np
import onnx
import pytest
from onnx import helper

import supple
from tests.python.graphs import floats, load, parse

both_ways = pytest.mark.parametrize("optimize", [True, False])


@both_ways
def test_rank_32_computes_and_rank_33_is_refused(optimize):
    model = load(
        """g (float[] x, float[] z) => (float[] y) <int64[1] last = {-1}> {
        t = Transpose(x)  s = Add(t, z)  p = Softmax(s)  r = ReduceMax(s, last)  y = Mul(p, r) }""",
        18,
        optimize=optimize,
    )
    x = np.arange(2**8, dtype=np.float32).reshape([2, 1, 1, 1] * 8) / 64
    s = x.T + floats(0, 1)
    expected = np.exp(s) / np.exp(s).sum(-1, keepdims=True) * s.max(-1, keepdims=True)
    np.testing.assert_allclose(model.run({"x": x, "z": floats(0, 1)})["y"], expected, rtol=1e-5)
    with pytest.raises(supple.InputError, match="33 dimensions, and the limit is 32"):
        model.run({"x": x[None], "z": floats(0)})


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def nested_branches(depth):
    """Written by hand, since Protocol Buffers' own library stops at a third of this depth."""
    other = helper.make_graph(
        [helper.make_node("Abs", ["x"], ["e"])], "e", [], [onnx.ValueInfoProto(name="e")]
    )
    node = helper.make_node("Neg", ["x"], ["y0"]).SerializeToString()
    for level in range(depth):
        then = field(1, node) + field(12, field(1, f"y{level}".encode()))
        attribute = onnx.AttributeProto(
            name="then_branch", type=onnx.AttributeProto.GRAPH
        ).SerializeToString()
        node = helper.make_node("If", ["c"], [f"y{level + 1}"], else_branch=other).SerializeToString()
        node += field(5, attribute + field(6, then))
    outline = parse(
        f"g (float[1] x) => (float[1] y{depth}) <float[1] zero = {{0}}> {{ c = Greater(x, zero) }}"
    )
    graph = outline.graph.SerializeToString() + field(1, node)
    outline.ClearField("graph")
    return outline.SerializeToString() + field(7, graph)


@both_ways
def test_graphs_nest_64_deep_and_no_deeper(optimize):
    model = supple.load(nested_branches(64), optimize=optimize)
    assert [model.run({"x": floats(x)})["y64"].item() for x in (2, -3)] == [-2, 3]
    for depth in (65, 1000):
        with pytest.raises(supple.ModelError, match="nested more than 64"):
            supple.load(nested_branches(depth))


def test_functions_nest_64_deep_and_no_deeper():
    def calls(depth):
        head = '<domain: "local", opset_import: ["local" : 1, "" : 17]>'
        chain = [f"{head} F{i} (a) => (b) {{ b = local.F{i + 1}(a) }}" for i in range(1, depth)]
        last = f"{head} F{depth} (a) => (b) {{ b = Neg(a) }}"
        return load(f"g (float[1] x) => (float[1] y) {{ y = local.F1(x) }} {' '.join(chain)} {last}")

    assert calls(64).run({"x": floats(2)})["y"] == -2
    with pytest.raises(supple.ModelError, match="nested more than 64"):
        calls(65)


@both_ways
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("node", "sizes"),
    [
        ("y = Expand(x, s)", [2**32, 2**32]),
        ("y = ConstantOfShape(s)", [2**62, 4]),
        ("y = Tile(x, s)", [2**32, 2**32]),
        ("y = Tile(x, s)", [2**63 - 1, 1]),
        ("y = Pad(x, s)", [2**63 - 1, 0, 2**63 - 1, 0]),
        ("y = Reshape(x, s)", [2**63 - 1, 2**63 - 1]),  # Their product wraps round to 1.
        ("y = Resize(x, , , s)", [2**32, 2**32]),
        ("e = Expand(x, s)  t = Transpose(e)  y = MatMul(e, t)", [2**32, 1]),
    ],
)
def test_a_size_that_overflows_is_an_error(node, sizes, is_constant, optimize):
    declared = f"int64[{len(sizes)}] s"
    if is_constant:
        text = f"g (float[a,b] x) => (float[c,d] y) <{declared} = {{{str(sizes)[1:-1]}}}> {{ {node} }}"
    else:
        text = f"g (float[a,b] x, {declared}) => (float[c,d] y) {{ {node} }}"
    with pytest.raises((supple.ModelError, supple.RunError)):
        load(text, optimize=optimize).run({"x": [[1]]} | ({} if is_constant else {"s": sizes}))


@both_ways
def test_an_endless_loop_on_constants_is_left_to_the_run_and_its_timeout(optimize):
    model = load(
        """g (float[1] x) => (float[1] y) <float[1] one = {1}> { y = Add(x, w)
        w = Loop(, , one) <body = b (int64 i, bool c, float[1] h) => (bool c, float[1] k) { k = Sin(h) }> }""",
        optimize=optimize,
    )
    with pytest.raises(supple.DeadlineError):
        model.run({"x": floats(1)}, timeout=0.01)


def test_a_timeout_stops_a_graph_with_no_loop_between_two_kernels():
    nodes = " ".join(f"v{i + 1} = MatMul(v{i}, v0)" for i in range(2000))
    model = load(f"g (float[n,n] v0) => (float[n,n] v2000) {{ {nodes} }}")
    with model.profile() as profile, pytest.raises(supple.DeadlineError):
        model.run({"v0": np.zeros((600, 600), np.float32)}, timeout=0.01)
    assert sum(kernel.calls for kernel in profile.kernels) < 1000


@pytest.mark.cpu_only
def test_plans_are_bounded_and_the_one_unused_for_longest_goes():
    model = load("g (float[n] x) => (float[n] y) { y = Neg(x) }")

    def is_planned(size):
        with model.trace() as trace:
            assert model.run({"x": np.ones(size, np.float32)})["y"].sum() == -size
        return not trace.lines[0].startswith("region create")

    assert not any(is_planned(size) for size in range(2, 130))
    assert is_planned(2) and not is_planned(130)
    assert is_planned(2) and not is_planned(3)


def test_a_new_shape_shares_the_launches_that_it_leaves_alone():
    model = load("""g (float[8] x, float[n] cache) => (float[8] y, float[n] z) {
        a = Softmax(x) b = LogSoftmax(a) y = Softmax(b) z = Neg(cache) }""")
    x = np.arange(8, dtype=np.float32)
    expected = model.run({"x": x, "cache": np.ones(2, np.float32)})["y"]
    # More than a context keeps, so that plans go while others borrow from the oldest.
    for size in [*range(3, 400), 2, 398, 3, 0, 5]:
        before = model.statistics()["launches_planned"]
        outputs = model.run({"x": x, "cache": np.ones(size, np.float32)})
        np.testing.assert_array_equal(outputs["y"], expected)
        assert outputs["z"].sum() == -size
        assert size == 0 or model.statistics()["launches_planned"] - before <= 1


def test_a_trace_keeps_only_its_latest_lines():
    model = load("""g (int64 trips, float[1] x) => (float[1] y) {
        y = Loop(trips, , x) <body = b (int64 i, bool c, float[1] h) => (bool c, float[1] k) { k = Sin(h) }> }""")
    with model.trace() as trace:
        model.run({"trips": 110_000, "x": floats(1)})
    assert len(trace.lines) == 100_000
