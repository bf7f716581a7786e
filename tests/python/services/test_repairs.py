from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load

# Only `large` and what carries it pass float16's range, and only for a large x.
LAYERS = """g (float[n,2] x, float[1] count) => (float[n,2] y, float[1] next)
        <float[2,2] a = {1,0,0,1}, float[2,2] b = {300,0,0,-300}, float[2] g = {1,1}, float one = {1}> {
    BEFORE  small = MatMul(x, a)  large = MatMul(small, b)  carried = CumSum(large, axis)  tame = LayerNormalization(carried, g)
    AFTER  y = MatMul(tame, a)  next = Add(count, one) }""".replace(
    "float one", "int64 axis = {0}, float one"
)
LARGE = {"x": [[1000, 900]], "count": floats(0)}
SMALL = {"x": [[1, 2]], "count": floats(0)}


def half(before="", after="", **options):
    return load(LAYERS.replace("BEFORE", before).replace("AFTER", after), precision="float16", **options)


@pytest.mark.parametrize("optimize", [True, False])
def test_an_overflow_is_repaired_once_and_never_shows(optimize):
    model = half(optimize=optimize)
    np.testing.assert_allclose(model.run(SMALL)["y"], [[1, -1]], atol=1e-3)
    assert model.repairs == []
    np.testing.assert_allclose(model.run(LARGE)["y"], [[1, -1]], atol=1e-3)
    assert model.repairs == ["large", "carried"]
    assert not model.float_status() and model.float_status(debug=True).node is None
    variants = model.statistics()["variants_lowered"]
    np.testing.assert_allclose(model.context().run(LARGE)["y"], [[1, -1]], atol=1e-3)
    assert model.statistics()["variants_lowered"] == variants


def test_carried_state_advances_once():
    context = half().context(carry={"next": "count"})
    context.run(SMALL)
    assert np.isfinite(context.run({"x": LARGE["x"]})["y"]).all()
    assert context.state["count"].tolist() == [2]


def test_an_overflow_that_float32_has_too_is_reported():
    model = half()
    assert not np.isfinite(model.run({**LARGE, "x": [[3e37, 1]]})["y"]).all()
    assert model.float_status().overflow and model.float_status(debug=True).node == "large"


def test_after_an_impure_operator_the_repair_is_kept_and_the_run_must_be_retried():
    calls = []
    op = supple.Operator(lambda x: calls.append(1) or x, shapes=lambda x: x)
    model = half("seen = local.Op(x)", operators={"local::Op": op})
    with pytest.raises(supple.RunError, match="repaired, so retry"):
        model.run(LARGE)
    assert (len(calls), "large" in model.repairs) == (1, True)
    assert np.isfinite(model.run(LARGE)["y"]).all()


def test_an_impure_operator_after_the_overflow_sees_only_the_repaired_run():
    seen = []
    op = supple.Operator(
        lambda call, x: seen.append((call.step, x)) or x, shapes=lambda x: x, wants_call=True
    )
    half(after="seen = local.Op(tame)", operators={"local::Op": op}).context().run(LARGE)
    assert [(step, np.isfinite(x).all()) for step, x in seen] == [(0, True)]


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        ("s = Softmax(x)  l = MatMul(s, w)  y = Log(l)", [[0, 30]]),
        ("l = MatMul(x, w)  s = ReduceSum(l)  y = Div(l, s)", [[1e-9, 2e-9]]),
    ],
)
def test_an_underflow_that_would_give_an_infinity_or_a_nan_is_repaired(nodes, x):
    text = f"g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {{1,0,0,1}}> {{ {nodes} }}"
    model = load(text, precision="float16")
    np.testing.assert_allclose(model.run({"x": x})["y"], load(text).run({"x": x})["y"], rtol=1e-3, atol=1e-6)
    assert model.repairs and not model.float_status()


def test_threads_that_overflow_together_all_get_finite_results():
    model = half()
    with ThreadPoolExecutor(8) as pool:
        assert all(np.isfinite(outputs["y"]).all() for outputs in pool.map(model.run, [LARGE, SMALL] * 50))


def test_without_the_status_nothing_is_repaired():
    model = half(check_floats=False)
    assert not np.isfinite(model.run(LARGE)["y"]).all() and model.repairs == []


def test_refuses_another_precision():
    with pytest.raises(supple.InputError, match="float32, float16 or bfloat16"):
        load("g (float x) => (float y) { y = Neg(x) }", precision="int8")
