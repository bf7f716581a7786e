"""Kernels that share a launch, and the float status that needs none of its own."""

import numpy as np
import pytest

import supple
from tests.python.gpu.emulator import counting
from tests.python.gpu.matrix_support import Pair, integers, normals
from tests.python.gpu.support import Twins, modes, random

SMALL = """g (float[n,m] x, int64[k] i) => (float[a,b] joined, float[k,m] taken, float[n,1] sums) <int64[1] one = {1}> {
    e = Exp(x)  t = Transpose(e)  s = Sin(t)  joined = Concat<axis=0>(s, t)
    taken = Gather(x, i)  sums = ReduceSum(x, one) }"""
NORMED = """g ({0}[rows, {1}] x) => ({0}[] y, {0}[] z) {{
    n = {2}  p = MatMul(n, w)  y = {3}  z = Neg(n) }}"""
LAYER_NORM = "LayerNormalization(x, scale, bias)"


def launches(model, **feeds):
    """Of a replay, without its upload."""
    for _ in range(2):
        model.run(feeds)
    with counting() as counts:
        model.run(feeds)
    return counts["kernels_run"] - 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (40, 50), (300, 70)])
def test_small_kernels_give_the_same_whether_or_not_they_share_a_launch(shape):
    twins = Twins(SMALL)
    for seed in range(3):
        twins.check(x=random(*shape, seed=seed), i=np.array([0, -1]))


@pytest.mark.emulated
def test_small_kernels_share_a_launch_until_one_block_would_be_slow():
    model = Twins(SMALL).gpu
    assert launches(model, x=random(3, 5), i=np.array([0])) == 1
    assert launches(model, x=random(300, 70), i=np.array([0])) > 2


def test_a_failure_in_a_shared_launch_names_its_own_node():
    twins = Twins(SMALL)
    for _ in range(3):
        with pytest.raises(supple.RunError, match=r'^Gather "taken": index 7'):
            twins.gpu.run({"x": random(3, 5), "i": np.array([7])})
    twins.check(x=random(3, 5), i=np.array([2]))


def test_many_kinds_of_reduction_share_a_launch():
    types, kinds = (
        ("float", "int32", "int64"),
        ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ArgMax"),
    )
    pairs = [(element, kind) for element in types for kind in kinds]
    inputs = ", ".join(f"{element}[8] x_{element}" for element in types)
    outputs = ", ".join(
        f"{'int64' if kind == 'ArgMax' else element}[1] {kind}_{element}" for element, kind in pairs
    )
    work = " ".join(f"{kind}_{element} = {kind}(x_{element})" for element, kind in pairs)
    Pair(f"g ({inputs}) => ({outputs}) {{ {work} }}").check(
        **{f"x_{element}": integers(element, 8) for element in types}
    )


def normed(element, depth, norm=LAYER_NORM, use="Relu(p)", columns=70):
    constants = {
        "w": normals(element, depth, columns),
        "scale": normals(element, depth),
        "bias": normals(element, depth, seed=1),
    }
    return Pair(NORMED.format(element, depth, norm, use), constants)


@pytest.mark.parametrize(("element", "tolerance"), [("float", 1e-4), ("float16", 5e-2)])
@pytest.mark.parametrize("norm", [LAYER_NORM, "RMSNormalization(x, scale)"])
@pytest.mark.parametrize("depth", [4, 70, 576, 2500])
def test_a_norm_before_a_product_of_one_row(element, tolerance, norm, depth):
    pair = normed(element, depth, norm)
    for seed, rows in enumerate((1, 1, 3, 1)):
        pair.check(tolerance, x=normals(element, rows, depth, seed=seed))


@pytest.mark.emulated
def test_a_product_of_one_row_does_the_norm_unless_its_epilogue_reads_that():
    model = normed("float", 72).gpu
    assert [launches(model, x=random(rows, 72)) for rows in (1, 2)] == [2, 3]
    pair = normed("float", 72, use="Add(p, n)", columns=72)
    pair.check(1e-4, x=random(1, 72))
    assert launches(pair.gpu, x=random(1, 72)) == 3


@pytest.mark.emulated
def test_the_float_status_adds_no_launch_to_a_healthy_run():
    text = "g (float[n,m] x) => (float[n,n] y) { t = Transpose(x)  p = MatMul(x, t)  s = Softmax(p)  y = Log(s) }"
    counts = {launches(Twins(text, check_floats=kept).gpu, x=random(3, 4)) for kept in (False, True)}
    assert len(counts) == 1


@pytest.mark.parametrize(
    ("work", "value"),
    [
        ("y = Softmax(x)", np.inf),
        ("y = LayerNormalization(x, large)", 1),
        ("y = ReduceSum(x)", 3e38),
        ("p = MatMul(x, w)  y = Relu(p)", -3e38),
        ("m = Mul(x, x)  s = Add(m, x)  y = Tanh(s)", 3e38),
        ("h = Cast<to=10>(x)  y = Cast<to=1>(h)", 65520),
    ],
)
def test_each_kind_of_kernel_raises_the_alarm(work, value):
    constants = {"w": np.ones((4, 4), "f"), "large": np.full(4, 3e38, "f")}
    pair = Pair(f"g (float[n,4] x) => (float[] y) {{ {work} }}", constants, check_floats=True)
    x = np.zeros((3, 4), "f")
    for is_faulty in (False, True):
        x[-1, 1:] = value if is_faulty else 0
        pair.check(1e-5, x=x)
        assert bool(pair.gpu.float_status()) == is_faulty
        assert repr(pair.gpu.float_status(debug=True)) == repr(pair.cpu.float_status(debug=True))


def test_a_model_that_always_raises_the_alarm_is_seldom_run_twice_and_its_state_advances_once():
    twins = Twins(
        "g (float[2] x, float[1] n) => (float[2] y, float[1] m) { y = Log(x)  m = Add(n, n) }",
        check_floats=True,
    )
    context = twins.gpu.context(carry={"m": "n"})
    context.state["n"] = np.ones(1, "f")
    with twins.gpu.trace() as trace:
        for _ in range(40):
            context.run({"x": np.zeros(2, "f")})
    assert len(modes(trace)) == 40 + 6
    assert context.state["n"] == 2.0**40 and context.float_status().divide_by_zero
