"""Operators that find positions, or store at them."""

import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load
from tests.python.operators.harness import (
    assert_close,
    case,
    cases,
    check,
    check_refused,
    data,
    feeds_for,
    formula,
    ints,
    runtime,
    runtime_in_float32,
)

TYPES = [np.float32, np.float64, np.float16, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = floats(0, np.nan, -0.0, np.inf, 1, -np.nan, -np.inf, 0, -1, 1e-45)


def mask(*shape):
    return data(*shape, dtype=bool)


def whole(*shape, low, high, dtype=np.int64):
    """From `low` up to, but not including, `high`."""
    return np.floor(data(*shape, dtype=np.float64, low=low, high=high)).astype(dtype)


def small(*shape, dtype):
    return whole(*shape, low=0 if np.dtype(dtype).kind in "ub" else -2, high=3, dtype=dtype)


@cases(
    case("NonZero", 13, [mask(5)], [mask(0)], [np.zeros(70, bool)], [np.ones(129, bool)], [mask(70001)]),
    case("NonZero", 13, [mask(3, 1, 4)], [mask(2, 0, 3)], [mask(7, 130, 67)], [mask(300, 2, 1)]),
    case("NonZero", 9, [SPECIAL]),
    case(
        "NonZero",
        13,
        [np.float32(2)],
        [np.float32(0)],
        peer=formula(lambda x: np.zeros((0, int(x != 0)), int)),
    ),
    *(case("NonZero", 13, [small(4, 9, dtype=dtype)]) for dtype in TYPES),
    case("Compress", 11, [data(3, 4), mask(12)], [data(3, 4), mask(5)], [data(0, 4), mask(0)]),
    case("Compress", 11, [data(2, 70, 3), mask(70)], [data(2, 3, 1), np.zeros(3, bool)], axis=-2),
    case("Compress", 9, [mask(2, 2), np.array([False, True, False])], axis=1),
)
def test_sizes_that_depend_on_data(case):
    check(case)


def sorted_positions(axis, largest):
    """A peer for which NaN is the largest element, and the earlier of equal ones wins."""

    def peer(model, feeds):
        x, [k] = feeds.values()
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        positions = np.argsort(-ranks if largest else ranks, axis, stable=True).take(np.arange(k), axis)
        return [np.take_along_axis(x, positions, axis), positions]

    return peer


def top_k(*runs, axis=-1, largest):
    return case(
        "TopK", 11, *runs, outputs=2, peer=sorted_positions(axis, largest), axis=axis, largest=largest
    )


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k(largest):
    long = data(3, 1000)
    for x in (long, np.sort(long), np.sort(long)[:, ::-1], np.round(long), np.resize(SPECIAL, (2, 999))):
        check(top_k(*([x, ints(k)] for k in (0, 1, 2, 8, 9, 300, 600, 999)), largest=largest))
    check(
        top_k(
            [data(4, 40, 3), ints(5)],
            [data(0, 2, 3), ints(1)],
            [data(2, 0, 1), ints(0)],
            axis=1,
            largest=largest,
        )
    )
    for dtype in TYPES:
        x = np.concatenate([small(2, 50, dtype=dtype), np.full((2, 9), -1).astype(dtype)], 1)
        check(top_k([x, ints(3)], [x, ints(20)], largest=largest))


def test_top_k_before_k_was_an_input():
    check(case("TopK", 9, [data(3, 5)], outputs=2, peer=runtime, k=2, axis=0))


def test_top_k_unsorted_on_several_threads_finds_the_same_elements():
    x = data(64, 500)
    text = "g (float[n,m] x, int64[1] k) => (float[n,c] y, int64[n,c] i) { y, i = TopK<sorted=0>(x, k) }"
    outputs = load(text, threads=2).run({"x": x, "k": [40]})
    np.testing.assert_array_equal(np.sort(outputs["y"]), np.sort(x)[:, -40:])
    np.testing.assert_array_equal(np.take_along_axis(x, outputs["i"], 1), outputs["y"])


def scatters(reduction, dtype):
    def values(*shape):
        return small(*shape, dtype=dtype)

    def indices(*shape, size=3, dtype=np.int64):
        return whole(*shape, low=-size, high=size, dtype=dtype)

    yield case(
        "ScatterElements",
        29,
        [values(4, 3, 5), indices(3, 4, 5), values(3, 4, 5)],
        [values(2, 3, 1), indices(2, 0, 1), values(2, 0, 1)],
        axis=-2,
        reduction=reduction,
    )
    for length, shape in enumerate([(3, 4, 37), (3, 4, 2), (3, 4, 3)], 1):
        inputs = [values(*shape), indices(2, 4, length, dtype=np.int32), values(2, 4, *shape[length:])]
        yield case("ScatterND", 29, inputs, reduction=reduction)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min", "mean"])
@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: dtype.__name__)
def test_scatter(reduction, dtype):
    for each in scatters(reduction, dtype):
        check(each)


@cases(
    case("Scatter", 9, [data(3, 4), whole(2, 4, low=0, high=3, dtype=np.int32), data(2, 4)], peer=runtime),
    case(
        "ScatterElements", 13, [data(90, 70), whole(200, 70, low=-90, high=90), data(200, 70)], peer=runtime
    ),
    case("ScatterND", 16, [mask(3, 9), np.int64([[0], [2], [0]]), mask(9, 3).T], reduction="add"),
    case("ScatterND", 18, [SPECIAL, np.arange(10)[::-1, None], SPECIAL], reduction="max"),
    case("ScatterND", 29, [data(2, 3), np.zeros((2, 0), int), data(2, 2, 3)], reduction="add"),
    case("ScatterND", 13, [data(2, 3), np.int64([1, -1]), np.float32(7)]),
)
def test_scatter_at_the_edges(case):
    check(case)


X = data(2, 3)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (case("ScatterElements", 18, [X, np.int64([[0, 2, 0]]), data(1, 3)]), r"2 is outside \[-2, 2\)"),
        (case("ScatterElements", 18, [X, np.zeros((1, 4), int), data(1, 4)]), "reach past"),
        (case("ScatterElements", 18, [X, np.zeros((1, 3), int), X]), "updates has the shape"),
        (case("ScatterND", 18, [X, np.int64([[1, -4]]), data(1)], reduction="add"), "-4 is outside"),
        (case("ScatterND", 18, [data(0, 3), np.int64([[0]]), data(1, 3)]), "0 is outside"),
        (case("ScatterND", 18, [X, np.int64([[0, 0, 0]]), data(1)]), "do not fit"),
        (case("ScatterND", 18, [X, np.int64([[0, 0]]), np.int64([1])]), "updates is int64"),
        (case("Compress", 11, [X, np.array([False, False, True])], axis=0), "2 is outside"),
        (case("TopK", 11, [X, ints(4)], outputs=2), "k is 4"),
        (case("TopK", 11, [X, ints(-1)], outputs=2), "k is -1"),
    ],
    ids=str,
)
def test_error_names_the_node_and_the_cause(case, message):
    check_refused(case, message)


@pytest.mark.parametrize("options", [{"check_floats": True}, {"precision": "float16"}], ids=str)
@cases(
    case("NonZero", 13, [np.round(data(9, 8))]),
    case("Compress", 11, [data(9, 8), mask(9)], axis=0),
    top_k([data(9, 8), ints(3)], largest=0),
    *scatters("none", np.float16),
    *scatters("add", np.float32),
)
def test_results_hold_while_floats_are_watched(case, options):
    model = case.model(case.runs[0])
    feeds = feeds_for(model, case.runs[0])
    loaded = supple.load(model.SerializeToString(), **options)
    for actual, expected in zip(loaded.run(feeds).values(), case.peer(model, feeds), strict=True):
        assert_close(actual, expected)
    assert not loaded.float_status()


SUMS = """g (float[n] x, int64[m] i, float[m] u) => (float[n] y) {
    sums = ScatterElements<reduction="add">(x, i, u)  y = Softmax(sums) }"""


def test_a_sum_that_overflows_sets_the_status():
    model = load(SUMS, check_floats=True)
    model.run({"x": floats(0, 0), "i": [1, 1], "u": floats(3e38, 3e38)})
    assert model.float_status().overflow
    assert model.float_status(debug=True).node == "sums"


def test_a_sum_too_large_for_float16_stays_exact():
    model = load(
        SUMS.replace("Softmax(sums)", "CumSum(sums, zero)").replace("{", "<int64 zero = {0}> {"),
        precision="float16",
    )
    assert list(model.run({"x": floats(1, 0), "i": [1, 1], "u": floats(6e4, 6e4)})["y"]) == [1, 120001]
    assert not model.float_status()


def test_a_count_may_change_from_trip_to_trip():
    model = load("""g (float[n] x, int64 trips) => (float[m] y) { y = Loop(trips, "", x) <body = b (
        int64 i, bool go, float[] left) => (bool on, float[] rest) {
        on = Identity(go)  mean = ReduceMean(left)  keep = Greater(left, mean)  rest = Compress(left, keep) }> }""")
    x = np.arange(16, dtype=np.float32)
    for trips, count in enumerate([16, 8, 4, 2, 1, 0, 0]):
        np.testing.assert_array_equal(model.run({"x": x, "trips": trips})["y"], x[16 - count :])


def test_a_loop_with_no_trips_checks_no_index():
    model = load("""g (float[2] x, int64[1] k, float[1] u, int64 trips) => (float[2] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] sum) => (bool on, float[2] next) {
        on = Identity(go)  changed = ScatterElements(x, k, u)  next = Add(sum, changed) }> }""")
    feeds = {"x": floats(1, 2), "k": [5], "u": floats(3)}
    assert list(model.run({**feeds, "trips": 0})["y"]) == [1, 2]
    with pytest.raises(supple.RunError, match="5 is outside"):
        model.run({**feeds, "trips": 1})


def sorted_kinds(_, feeds):
    return np.unique(feeds["x0"], return_index=True, return_inverse=True, return_counts=True)


@cases(
    *(
        case("Unique", 11, *([data(*shape).round()] for shape in [(9, 2), (1, 1), (6, 1)]), outputs=4, **how)
        for how in [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}]
    ),
    *(
        case("Unique", 28, [x], [x[:0]], outputs=4, peer=sorted_kinds)
        for x in [
            np.int64([2**53 + 1, 2**53, -(2**63), 2**53 + 1]),
            np.uint64([2**64 - 1, 1, 2**64 - 2]),
            np.float16([np.nan, 1, -np.inf, np.nan, 0, -0.0]),
            np.array([True, False, True]),
        ]
    ),
)
def test_unique(case):
    check(case)


@cases(
    *(
        case(
            "Col2Im",
            18,
            [data(2, 12, 9, dtype=dtype), ints(5, 4), ints(3, 2)],
            [data(1, 2, 12, dtype=dtype), ints(4, 4), ints(2, 1)],
            peer=runtime_in_float32,
        )
        for dtype in (np.float32, np.int32)
    ),
    case(
        "Col2Im",
        18,
        [data(1, 8, 9), ints(5, 4), ints(2, 2)],
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 1],
    ),
    case("Col2Im", 18, [data(0, 2, 3), ints(4), ints(2)], peer=formula(lambda *_: data(0, 1, 4))),
    case(
        "MaxUnpool",
        22,
        *([data(n, 2, 2), np.arange(4 * n).reshape(n, 2, 2)] for n in (1, 0)),
        kernel_shape=[3],
    ),
    case(
        "MaxUnpool", 22, [data(1, 1, 3), np.int64([[[4, 0, 4]]])], kernel_shape=[2], strides=[2], pads=[1, 0]
    ),
    case(
        "MaxUnpool", 9, [data(1, 1, 2), np.int64([[[1, 6]]]), ints(1, 1, 7)], kernel_shape=[2], peer=runtime
    ),
)
def test_scattering_into_an_image(case):
    check(case)
