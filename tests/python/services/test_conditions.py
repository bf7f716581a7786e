import numpy as np
import pytest
from onnx import helper

import supple
from tests.python.graphs import load, parse

ASKING = """g (float[n] x, int64[m] k) => (int32 answer) {
    big = Exp(x)  answer = ai.supple.Condition<function="f", reads=[0, 1]>(big, k) }"""


def cases(index, inputs="float[n] x"):
    """Branch 0 negates, branch 1 doubles the length, and branch 2 is the square root."""
    model = parse(f"g ({inputs}) => (float[m] y) {{ index = {index}  y = ai.supple.Case(index) }}")
    bodies = [
        parse(f"b () => (float[m] r) {{ r = {work} }}").graph
        for work in ["Neg(x)", "Concat<axis=0>(x, x)", "Sqrt(x)"]
    ]
    model.graph.node[-1].attribute.append(helper.make_attribute("branches", bodies))
    return model.SerializeToString()


def test_a_condition_gets_shapes_or_values_on_every_run():
    seen = []
    model = load(ASKING, conditions={"f": lambda shape, k: seen.append((shape, k)) or len(seen)})
    with model.trace() as trace:
        answers = [model.run({"x": [1, 2, 3], "k": [4, 5]})["answer"] for _ in range(2)]
    assert [(answer.dtype, answer.shape, answer.item()) for answer in answers] == [
        ("int32", (), 1),
        ("int32", (), 2),
    ]
    assert [(shape, k.tolist()) for shape, k in seen] == [((3,), [4, 5])] * 2
    assert sum(line.startswith('condition function="f" result=2') for line in trace.lines) == 1
    assert not any("Exp" in line for line in trace.lines)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda *_: 1 // 0, "ZeroDivisionError"),
        (lambda *_: 1.5, "TypeError"),
        (lambda *_: 2**31, "must fit int32"),
    ],
)
def test_a_failing_function_fails_the_run(function, message):
    with pytest.raises(supple.RunError, match=f'Condition "answer": .*{message}'):
        load(ASKING, conditions={"f": function}).run({"x": [1], "k": [1]})


def test_an_unknown_name_or_wrong_reads_fails_the_load():
    with pytest.raises(supple.UnsupportedError, match='no condition "f"'):
        load(ASKING, operators={"f": len})
    for reads in ["[0]", "[0, 2]"]:
        with pytest.raises(supple.ModelError, match="a 0 or a 1 for each of the 2 inputs"):
            load(ASKING.replace("[0, 1]", reads), conditions={"f": len})


@pytest.mark.parametrize("index", ["Identity(i)", 'ai.supple.Condition<function="f", reads=[1]>(i)'])
def test_case_runs_one_branch_and_the_last_for_any_other_index(index):
    model = supple.load(cases(index, "float[n] x, int32 i"), conditions={"f": lambda i: i})
    for i, y, node in [
        (0, [-4], "Neg"),
        (1, [4, 4], "Concat"),
        (2, [2], "Sqrt"),
        (3, [2], "Sqrt"),
        (-1, [2], "Sqrt"),
    ]:
        with model.trace() as trace:
            assert model.run({"x": [4], "i": i})["y"].tolist() == y
        ran = {name for name in ["Neg", "Concat", "Sqrt"] if any(f"[{name} " in line for line in trace.lines)}
        assert ran == {node}


def test_a_plugin_brings_a_condition(plugin):
    model = supple.load(cases('ai.supple.Condition<function="is_long", reads=[0]>(x)'), plugins=[plugin])
    assert [model.run({"x": np.ones(size, np.float32)})["y"].sum() for size in (2, 3)] == [-2, 6]
    model = supple.load(cases('ai.supple.Condition<function="is_long", reads=[1]>(x)'), plugins=[plugin])
    with pytest.raises(supple.RunError, match="wants only the shape"):
        model.run({"x": [1]})


def test_an_if_on_shapes_alone_launches_nothing_to_decide():
    model = load("""g (float[n] x) => (float[n] y) <int64 two = {2}> {
        size = Size(x)  long = Greater(size, two)
        y = If(long) <then_branch = t () => (float[n] a) { a = Neg(x) },
                      else_branch = e () => (float[n] b) { b = Abs(x) }> }""")
    for size, y in [(3, -1), (2, 1), (9, -1)]:
        with model.trace() as trace:
            assert model.run({"x": [1] * size})["y"].tolist() == [y] * size
        assert [line.split()[0] for line in trace.lines if not line.startswith("region")] == ["map"]


def test_a_condition_ends_a_loop():
    answers = iter([1, 1, 0])
    model = load(
        """g (float[1] x, bool go) => (float[1] y) {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1] h) => (bool d, float[1] k) {
            k = Add(h, h)  more = ai.supple.Condition<function="f", reads=[0]>(x)  d = Cast<to=9>(more) }> }""",
        conditions={"f": lambda shape: next(answers)},
    )
    assert model.run({"x": [1], "go": True})["y"].tolist() == [8]
