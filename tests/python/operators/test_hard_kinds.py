"""The kinds of fault in hard_cases.toml, each across all the operators that could have it."""

import itertools
import random

import numpy as np
import pytest
from onnx import helper

import supple
from tests.python.graphs import parse
from tests.python.operators import variations
from tests.python.operators.harness import assert_close, data, reference, runtime

TRIALS = variations.trials_by_operator()
PER_OPERATOR = 3
every_operator = pytest.mark.parametrize("operator", TRIALS)


def sample(operator):
    small = [trial for trial in TRIALS[operator] if sum(x.size for x in trial.feeds.values()) < 20_000]
    return random.Random(operator).sample(small, min(len(small), PER_OPERATOR)) or TRIALS[operator][:1]


def load(model, **options):
    return supple.load(model.SerializeToString(), threads=1, memory_limit=2**30, **options)


def run(model, feeds, **options):
    return list(load(model, **options).run(feeds).values())


def attempt(function, *arguments, errors=Exception):
    """None where there is no answer."""
    try:
        return function(*arguments)
    except errors:
        return None


def assert_same(actual, expected):
    assert (actual is None) == (expected is None)
    for y, wanted in zip(actual or [], map(np.asarray, expected or []), strict=True):
        if wanted.dtype.kind in "OU":
            assert y.tolist() == wanted.tolist()
        elif wanted.dtype.kind in "Vf" and wanted.itemsize == 1:  # NumPy does not see these types' NaN.
            assert_close(y.astype(np.float32), wanted.astype(np.float32))
        else:
            assert_close(y, wanted)


@every_operator
def test_inputs_may_be_views_with_negative_steps_or_another_order(operator):
    for trial in sample(operator):
        expected = run(trial.model(), trial.feeds)
        has_steps = trial.opsets.get("", 10) >= 10
        for view in [variations.transposed, *[variations.backwards] * has_steps]:
            assert_same(run(*variations.behind(trial, view)), expected)


@every_operator
def test_loop_stacks_each_trip_and_may_have_none(operator):
    for trial in sample(operator):
        expected = run(trial.model(), trial.feeds)
        looped = load(variations.in_loop(trial.at_opset(7) if operator == "Not" else trial))
        for trips in (2, 0, 3):
            stacks = list(looped.run(trial.feeds | {"trips": np.array(trips)}).values())
            assert [len(stack) for stack in stacks] == [trips] * len(expected)
            for trip in range(trips):
                assert_same([stack[trip, ...] for stack in stacks], expected)


# At some sizes, the reference counts taps past the padding, and multiplies scales in float16.
MISJUDGED = {"AveragePool", "QLinearMatMul"}


@every_operator
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The reference's means of nothing.
def test_one_model_takes_empty_and_changing_sizes_and_keeps_its_outputs(operator):
    for trial in sample(operator):
        shared = load(trial.model())
        calls = [trial, *variations.resized(trial), trial]
        results = [attempt(shared.run, call.feeds, errors=supple.Error) for call in calls]

        for call, result in zip(calls, results, strict=True):
            fresh = attempt(
                lambda c: run(c.model(free=False), c.feeds, optimize=False), call, errors=supple.Error
            )
            assert_same(result and list(result.values()), fresh)
            if fresh and (known := attempt(reference, call.model(), call.feeds)):
                is_misjudged = operator in MISJUDGED and not np.allclose(fresh[0], known[0], atol=1e-5)
                assert_same(fresh, runtime(call.model(), call.feeds) if is_misjudged else known)


def with_large_integers(trial):
    rng = np.random.default_rng(0)
    for base in (np.int64(2**53 + 1), np.int64(-(2**62) - 1), np.uint64(2**63 + 1)):
        near = variations.retyped(
            trial, base.dtype, lambda x, b=base: b + rng.integers(9, size=x.shape, dtype=b.dtype)
        )
        if near:
            yield near


# The reference computes the first group in floats, and the second takes its inputs as sizes.
INEXACT = {"Gemm", "GridSample", "Pow", "ReduceL2", "ReduceMean", "Resize"}
INEXACT |= {"BlackmanWindow", "HammingWindow", "HannWindow", "ConstantOfShape", "Range"}


@pytest.mark.parametrize(
    "operator",
    [
        name
        for name in TRIALS
        if name not in INEXACT and any(any(with_large_integers(t)) for t in sample(name))
    ],
)
def test_integers_keep_the_bits_that_a_float_would_lose(operator):
    for trial in itertools.chain.from_iterable(map(with_large_integers, sample(operator))):
        expected = attempt(reference, trial.model(), trial.feeds)
        if expected is not None:
            assert_same(run(trial.model(), trial.feeds), expected)
            assert_same(run(trial.with_feeds({}).model(constants=trial.feeds), {}), expected)


# ONNX Runtime strays from the specification on a part of these; their own tests have the old opsets.
DISPUTED = {"AveragePool", "MeanVarianceNormalization", "OneHot", "ScatterElements", "ScatterND"}
DISPUTED |= {
    "Cast",
    "CastLike",
    "SoftmaxCrossEntropyLoss",
}  # It gives narrow types as bytes, and 0 for 1e-17.
OLD = {
    name: old
    for name in TRIALS.keys() - DISPUTED
    if (old := [older for trial in sample(name) for older in variations.at_older_opsets(trial)])
}


@pytest.mark.parametrize("operator", sorted(OLD))
def test_older_opsets_keep_their_own_meanings(operator):
    for trial in OLD[operator]:
        actual = attempt(run, trial.model(), trial.feeds, errors=supple.Error)
        # Where ONNX Runtime has no answer, the node may be too new for the opset.
        assert_same(actual, attempt(runtime, trial.model(), trial.feeds) or (actual and trial.outputs))


WINDOWS = [
    *(f"AveragePool<kernel_shape=[3], count_include_pad={counts}, %s>(p)" for counts in (0, 1)),
    "MaxPool<kernel_shape=[3], %s>(p)",
    "LpPool<kernel_shape=[3], %s>(p)",
    "Conv<%s>(p, w)",
    "ConvTranspose<%s>(p, w)",
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("sliding", ["pads=[0,0]", "pads=[1,2], strides=[2]", 'auto_pad="SAME_LOWER"'])
def test_explicit_padding_is_data_to_the_window_after_it(window, sliding):
    x = {"x": data(1, 1, 7, high=-1)}  # Zeros would win a maximum.
    for mode, value, pads in [
        ("constant", 0, "1,2"),
        ("constant", 3, "2,0"),
        ("constant", 0, "-1,1"),
        ("edge", 0, "1,1"),
    ]:
        text = f"""g (float[1,1,n] x) => (float[1,1,m] y)
            <int64[2] pads = {{{pads}}}, float v = {{{value}}}, int64[1] axes = {{2}}, float[1,1,3] w = {{1,2,4}}> {{
            p = Pad<mode="{mode}">(x, pads, v, axes)  y = {window % sliding} }}"""
        model = parse(text, 19)

        assert_same(run(model, x), runtime(model, x))


TYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, bool]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(TYPES, TYPES)))
def test_casts_in_a_row_keep_what_each_loses(first, second):
    is_float = np.dtype(first).kind == "f"
    x = np.array([0, 0.4, 1.5, 100.001, 1e-9] if is_float else [0, 1, -1, 256, 2049, 2**14 + 1]).astype(first)
    expected = [x.astype(second).astype(third) for third in TYPES]
    number = helper.np_dtype_to_tensor_dtype
    nodes = [helper.make_node("Cast", ["x"], ["m"], to=number(np.dtype(second)))]
    nodes += [helper.make_node("Cast", ["m"], [f"y{i}"], to=number(np.dtype(t))) for i, t in enumerate(TYPES)]
    outputs = helper.make_node("Identity", [], [f"y{i}" for i in range(len(TYPES))])

    actual = run(variations.Trial(outputs, {}, {"x": x}).model(nodes), {"x": x})

    for y, wanted in zip(actual, expected, strict=True):
        # A float that an integer cannot hold has no defined result.
        is_defined = (x.astype(second).astype(np.float64) == wanted) | (
            np.dtype(second).kind != "f" or y.dtype.kind in "fb"
        )
        np.testing.assert_array_equal(y[is_defined], wanted[is_defined])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("product", ["MatMul(t, b)", "MatMul(b, t)", 'Einsum<equation="hij,hjk->hik">(t, b)'])
def test_transpose_before_a_product_is_no_swap_unless_it_is_one(order, product):
    text = f"g (float[2,2,2] a, float[2,2,2] b) => (float[2,2,2] y) {{ t = Transpose<perm={list(order)}>(a)  y = {product} }}"
    feeds = {"a": data(2, 2, 2), "b": data(2, 2, 2, low=0)}

    assert_same(run(parse(text), feeds), reference(parse(text), feeds))


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        (
            "(float[n] x) => (y) <int64 d = {2}, float[2] v = {0,1}> { y = OneHot(x, d, v) }",
            [np.nan, 0],
            [[0, 0], [1, 0]],
        ),
        ("(string[n] x) => (y) { y = NonZero(x) }", ["0", "", "a"], [[0, 2]]),
        ("(string[n] x) => (y) { y = Unique(x) }", ["b", "", "ab", "b"], ["", "ab", "b"]),
        (
            "(float[1,1,2,2] x) => (y) <float[1,4] r = {0,0,2,2}, int64[1] i = {0}> {"
            ' m = RoiAlign<mode="max">(x, r, i)  y = IsNaN(m) }',
            [[[[1, np.nan], [2, 3]]]],
            [[[[True]]]],
        ),
        (
            "(float[1,1,2,d] x) => (y) <float[1,1,2,1] v = {2,4}> { y = Attention(x, x, v) }",
            [[[[], []]]],
            [[[[3], [3]]]],
        ),
        (
            '(int64[n] x) => (y) <int64[2] i = {0,0}> { y = ScatterElements<reduction="mean">(x, i, x) }',
            [2**63 - 1, 2**63 - 5],
            [2**63 - 3, 2**63 - 5],
        ),
    ],
)
def test_unusual_elements_keep_their_meaning(text, x, expected):
    dtype = object if "string" in text else np.int64 if text.startswith("(int64") else np.float32

    assert run(parse(f"g {text}", 29), {"x": np.array(x, dtype)})[0].tolist() == expected
