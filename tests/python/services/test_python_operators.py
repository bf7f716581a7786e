import gc
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import supple
from tests.python.graphs import floats, load, parse

TWICE = "g (float[n] x) => (float[] y) { v = local.Op(x)  y = Add(v, v) }"
LAST = "g (float[n] x) => (float[m] y) { y = local.Op(x) }"


def with_op(op, text=TWICE, **options):
    return load(text, operators={"local::Op": op}, **options)


def test_a_bare_function_gets_its_attributes_and_may_return_any_shape():
    def op(x, absent, *, rank, label, weights, table):
        assert (absent, label, weights, table.tolist()) == (None, "é", [0.5, 2], [7])
        return x.reshape((1,) * (rank * x.size) + (-1,)), np.int64(x.size)

    model = with_op(
        op,
        """g (float[n] x) => (float[] y, int64 size) {
        v, size = local.Op<rank=1, label="é", weights=[0.5, 2.0], table=int64[1] {7}>(x, "")  y = Neg(v) }""",
    )
    for x in [[1], [1, 2], [3]]:
        y, size = model.run({"x": x}).values()
        assert (y.shape, y.ravel().tolist(), size) == ((1,) * len(x) + (len(x),), [-v for v in x], len(x))


def test_its_inputs_are_read_only_and_safe_to_keep():
    kept = []
    model = with_op(
        lambda x: kept.append(x) or x, "g (float[n] x) => (float[n] y) { a = Neg(x)  y = local.Op(a) }"
    )
    for value in [1, 2]:
        model.run({"x": [value]})["y"][:] = 0
    model.close()
    assert [(x.tolist(), x.flags.writeable) for x in kept] == [([-1], False), ([-2], False)]


@pytest.mark.parametrize("pure", [False, True])
def test_only_a_pure_operator_is_left_out_and_no_impure_one_is_merged_or_hoisted(pure):
    calls = []
    op = supple.Operator(lambda x, tag: calls.append(tag) or x, shapes=lambda x: x, pure=pure)
    with_op(
        op,
        """g (float[1] x, int64 trips) => (float[1] y) <float[1] one = {1}> {
        unused = local.Op<tag=0>(x)  a = local.Op<tag=1>(one)  b = local.Op<tag=1>(one)  y = Add(a, b)
        none = Loop(trips, "", x) <body = l (int64 i, bool c, float[1] h) => (bool d, float[1] k) {
            d = Identity(c)  k = Identity(h)  ignored = local.Op<tag=2>(x) }> }""",
    ).run({"x": [1], "trips": 2})
    assert calls == ([1, 1] if pure else [0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    ("function", "shapes", "variants"),
    [
        (lambda x: np.tile(x, 2)[1:], lambda x: (2 * x[0] - 1,), 1),
        (lambda x: x[::2], lambda x: [((x[0] + 1) // 2,)], 1),
        (lambda x: x[x > 1], lambda x: (supple.AtMost(x[0]),), 1),
        (lambda x: np.repeat(x, x.astype(int)), lambda x: (None,), 1),
        (lambda x: x[:3], lambda x: (min(x[0], 3),), 4),
    ],
    ids=["exact", "list", "bounded", "unbounded", "branching"],
)
def test_a_shape_rule_runs_over_symbols(function, shapes, variants):
    model = with_op(supple.Operator(function, shapes=shapes))
    for size in [1, 2, 5, 6, 3]:
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], 2 * function(x))
    assert model.statistics()["variants_lowered"] == variants


def test_a_shape_rule_may_read_values_and_attributes_and_give_a_type():
    op = supple.Operator(
        lambda n, extra: np.arange(n[0] + extra, dtype=np.int32),
        shapes=lambda n, extra: supple.Output((n.values[0] + extra,), np.int32),
    )
    model = with_op(op, "g (int64[1] n) => (int32[m] y) { v = local.Op<extra=1>(n)  y = Neg(v) }")
    assert [model.run({"n": [n]})["y"].tolist() for n in (2, 0)] == [[0, -1, -2], [0]]


def test_the_call_object_tells_the_node_the_context_and_the_step():
    calls = []
    context = with_op(supple.Operator(lambda call, x: calls.append(call) or x, wants_call=True)).context()
    for _ in range(2):
        context.run({"x": [1]})
    first, second = calls
    assert (first.step, second.step, first.stream) == (0, 1, 0) and first.context_id == second.context_id
    assert (first.node.name, onnx.NodeProto.FromString(first.node.serialized).op_type) == ("v", "Op")


def raises(x):
    raise ValueError("no such luck")


def failed_future(x):
    future = Future()
    future.set_exception(KeyError("lost"))
    return future


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (raises, "ValueError: no such luck"),
        (failed_future, "KeyError: 'lost'"),
        (lambda x: x.astype(np.float64), "output 0 is float64, but must be float32"),
        (lambda x: "text", "must return arrays, not str"),
        (lambda x: np.array(["text"]), "is string, but must be"),
        (lambda x: None, "returned 0 values, but the node has 1"),
        (lambda x: (x, x), "returned 2 values"),
        (supple.Operator(lambda x: x[1:], shapes=lambda x: x), r"shape \[0\], but must have \[1\]"),
    ],
)
def test_what_goes_wrong_is_a_run_error_with_its_cause(op, message):
    model = with_op(op, LAST)
    for _ in range(2):
        with pytest.raises(supple.RunError, match=f'local::Op "y": .*{message}'):
            model.run({"x": [1]})


def test_ctrl_c_inside_an_operator_stays_what_it_is():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        with_op(interrupted).run({"x": [1]})


def test_futures_are_under_way_together():
    waiting = []

    def op(x):
        waiting.append((Future(), x))
        if len(waiting) == 2:
            for future, value in waiting:
                pool.submit(future.set_result, value + 1)
        return waiting[-1][0]

    model = with_op(
        op, "g (float[n] x) => (float[n] y) { a = local.Op(x)  n = Neg(x)  b = local.Op(n)  y = Mul(a, b) }"
    )
    with ThreadPoolExecutor(2) as pool:
        assert model.run({"x": [3]}, timeout=30)["y"].tolist() == [-8]


def test_a_future_that_ends_after_its_timeout_harms_nothing():
    late = Future()
    context = with_op(supple.Operator(lambda x: late if x[0] else x + 1, timeout=0.5)).context()
    with pytest.raises(supple.DeadlineError, match="0.5 s"):
        context.run({"x": [1]})
    y = context.run({"x": [0]})["y"]
    late.set_result(floats(99))
    assert y.tolist() == context.run({"x": [0]})["y"].tolist() == [2]


def test_an_operator_may_run_its_own_model_from_several_threads():
    model = with_op(lambda x: x if x[0] == 0 else model.run({"x": x - 1})["y"] + 1, LAST)
    with ThreadPoolExecutor(4) as pool:
        assert [y["y"].item() for y in pool.map(lambda n: model.run({"x": [n]}), range(20))] == list(
            range(20)
        )


def test_a_function_lives_as_long_as_a_context_and_a_cycle_through_it_is_collected():
    class Owner:
        def negate(self, x):
            return -x

    owner = Owner()
    owner.context = context = with_op(owner.negate, LAST).context().copy()
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert context.run({"x": [1]})["y"].tolist() == [-1]
    del context
    gc.collect()
    assert alive() is None


def test_an_operator_replaces_a_standard_one():
    model = load("g (float[n] x) => (float[n] y) { y = Relu(x) }", operators={"Relu": np.negative})
    assert model.run({"x": [2]})["y"].tolist() == [-2]


@pytest.mark.parametrize(
    ("fallback", "domain", "nodes", "expected"),
    [
        (
            "reference",
            "experimental",
            "k = Constant<value_ints=[1,1,2]>()  b = experimental.Im2Col(a, k)",
            [[3, 1], [1, 3]],
        ),
        (
            "onnxruntime",
            "com.microsoft",
            "row = Squeeze(a)  b, places, counts = com.microsoft.Unique(row)",
            [3, 1],
        ),
    ],
    ids=["reference", "onnxruntime"],
)
def test_a_fallback_runs_what_supple_lacks(fallback, domain, nodes, expected):
    model = parse(f"g (float[1,1,n] x) => (float[] y) {{ a = Neg(x)  {nodes}  y = Abs(b) }}")
    model.opset_import.add(domain=domain, version=1)
    with pytest.raises(supple.UnsupportedError, match=domain):
        supple.load(model.SerializeToString())
    outputs = supple.load(model.SerializeToString(), fallback=fallback).run({"x": [[[3, 1, 3]]]})
    assert outputs["y"].tolist() == expected
    with pytest.raises(supple.UnsupportedError, match="local::Op"):
        load(LAST, fallback=fallback)


@pytest.mark.parametrize(
    "options",
    [
        {"fallback": "torch"},
        {"operators": {"local::Op": 3}},
        {"conditions": {"c": 3}},
        {"operators": {"local::Op": supple.Operator(len, timeout="1")}},
    ],
)
def test_refuses_an_option_that_is_no_operator(options):
    with pytest.raises(supple.InputError):
        load(LAST, **options)


def test_an_exception_is_the_cause_of_the_run_error():
    with pytest.raises(supple.RunError) as error:
        with_op(raises).run({"x": [1]})
    assert isinstance(error.value.__cause__, ValueError) and "\n" not in str(error.value)


def test_a_wrong_type_is_found_where_it_reaches_an_output():
    with pytest.raises(supple.RunError, match='output "y" is float64, but the model declares float32'):
        with_op(lambda x: x.astype(np.float64)).run({"x": [1]})
