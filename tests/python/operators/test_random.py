"""What the random operators draw, and when they draw anew."""

import math

import numpy as np
import pytest

import supple
from tests.python.graphs import floats, load
from tests.python.operators.harness import case, check_refused, data, feeds_for

COUNT = 200_003
FLOATS = {np.float32: 1, np.float16: 10, np.float64: 11}
OPTIONS = [{}, {"optimize": False}, {"check_floats": True}, {"precision": "float16"}]
with_each_option = pytest.mark.parametrize("options", OPTIONS, ids=str)


def draw(operator, *inputs, outputs=1, options=None, **attributes):
    model = case(operator, 22, inputs, outputs=outputs, **attributes).model(inputs)
    loaded = supple.load(model.SerializeToString(), seed=1, **options or {})
    results = list(loaded.run(feeds_for(model, inputs)).values())
    assert not (options and options.get("optimize", True) and loaded.float_status())
    return results[0] if outputs == 1 else results


def assert_frequencies(events, chances):
    """Along the last axis, within five standard deviations."""
    chances = np.asarray(chances, np.float64)
    deviation = np.sqrt(chances * (1 - chances) / events.shape[-1])
    assert (np.abs(events.mean(-1) - chances) <= 5 * deviation).all()


@with_each_option
@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_numbers_fill_their_range_evenly(dtype, options):
    x = draw("RandomUniform", shape=[COUNT], dtype=FLOATS[dtype], low=-1.0, high=3.0, options=options)
    assert (x.dtype, x.shape) == (dtype, (COUNT,))
    assert x.min() >= -1 and (x.max() < 3 or "precision" in options)
    edges = np.linspace(-0.75, 2.75, 15)
    assert_frequencies(x < edges[:, None], (edges + 1) / 4)
    for lag in (1, 2, 4, 64, 256):
        assert_frequencies((x[lag:] < 1) == (x[:-lag] < 1), 0.5)


@with_each_option
@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_numbers_follow_the_bell_curve(dtype, options):
    x = draw("RandomNormal", shape=[COUNT], dtype=FLOATS[dtype], mean=1.0, scale=2.0, options=options)
    assert x.dtype == dtype
    edges = np.linspace(-3.5, 3.5, 15)
    assert_frequencies(x < 1 + 2 * edges[:, None], [math.erfc(-z / math.sqrt(2)) / 2 for z in edges])


@pytest.mark.parametrize("operator", ["RandomUniformLike", "RandomNormalLike"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 67)])
def test_like_forms_draw_what_the_plain_ones_do(operator, shape):
    plain = draw(operator.removesuffix("Like"), shape=[max(math.prod(shape), 1)], dtype=11)
    expected = plain[: math.prod(shape)].reshape(shape)
    np.testing.assert_array_equal(draw(operator, np.zeros(shape)), expected, strict=True)
    np.testing.assert_array_equal(draw(operator, np.zeros(shape, bool), dtype=11), expected, strict=True)


@with_each_option
@pytest.mark.parametrize("dtype", FLOATS)
def test_bernoulli_gives_ones_at_their_chance(dtype, options):
    chances = np.array([0, 0.01, 0.5, 0.9, 1], dtype)
    x = draw("Bernoulli", np.repeat(chances[:, None], COUNT, 1), options=options)
    assert x.dtype == dtype and set(np.unique(x)) == {0, 1}
    assert_frequencies(x == 1, chances)
    assert draw("Bernoulli", chances, dtype=9).dtype == bool


@with_each_option
@pytest.mark.parametrize("dtype", FLOATS)
def test_multinomial_draws_each_class_at_its_chance(dtype, options):
    logits = np.array([[0, 1, -np.inf, 2, -3], [-np.inf, 500, 500, 501, -np.inf]], dtype)
    x = draw("Multinomial", logits, sample_size=COUNT, options=options)
    assert (x.dtype, x.shape) == (np.int32, (2, COUNT))
    weights = np.exp(logits.astype(np.float64))
    assert_frequencies(x[:, None] == np.arange(5)[:, None], weights / weights.sum(1, keepdims=True))
    np.testing.assert_array_equal(draw("Multinomial", logits[:1, :1], dtype=7), np.int64([[0]]), strict=True)


@with_each_option
@pytest.mark.parametrize("ratio", [None, np.float32(0.75), np.float64(0)])
def test_dropout_in_training_scales_what_it_keeps(ratio, options):
    x = np.round(data(COUNT) * 8)
    y, mask = draw("Dropout", x, ratio, np.bool_(True), outputs=2, options=options)
    kept = 0.5 if ratio is None else 1 - ratio
    assert_frequencies(mask, kept)
    np.testing.assert_array_equal(y, x * mask / kept)


@pytest.mark.parametrize("flag", ["on = Identity(go)", "total = ReduceSum(x)  on = Greater(total, ratio)"])
def test_dropout_follows_its_flag_from_run_to_run(flag):
    model = load(
        "g (float[n] x, bool go) => (float[n] y) <float ratio = {0.5}> {"
        + flag
        + " y = Dropout(x, ratio, on) }"
    )
    for go, values in [(False, {-1}), (True, {0, 2}), (False, {-1})]:
        assert set(model.run({"x": np.full(99, 1 if go else -1, np.float32), "go": go})["y"]) == values


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (case("RandomUniformLike", 22, [np.int64([1])]), "floats are needed"),
        (case("Multinomial", 22, [data(2, 0)]), "no classes"),
        (case("Multinomial", 22, [data(2, 2)], dtype=1), "int32 or int64"),
        (case("Dropout", 22, [data(2), np.float32(1), np.bool_(True)]), "ratio must be"),
    ],
    ids=str,
)
def test_error_names_the_node_and_the_cause(case, message):
    check_refused(case, message)


TWINS = """g (int64 trips) => (float[9] a, float[9] b, float[n,9] stack) {
    a = RandomUniform<shape=[9]>()  b = RandomUniform<shape=[9]>()
    stack = Loop(trips, "") <body = body (int64 i, bool go) => (bool on, float[9] c) {
        on = Identity(go)  c = RandomUniform<shape=[9]>() }> }"""


def all_draws(model):
    runners = [model, model.context(), model.context()]
    runs = [runner.run({"trips": 3}) for runner in runners * 2]
    return np.vstack([x for outputs in runs for x in outputs.values()])


@with_each_option
def test_each_node_trip_run_and_context_draws_anew(options):
    assert len(np.unique(all_draws(load(TWINS, **options)), axis=0)) == 30


def test_only_a_seed_makes_draws_repeat():
    first = all_draws(load(TWINS, seed=0))
    np.testing.assert_array_equal(all_draws(load(TWINS, seed=0, optimize=False)), first)
    assert not np.array_equal(all_draws(load(TWINS, seed=2**63)), first)
    assert not np.array_equal(all_draws(load(TWINS)), all_draws(load(TWINS)))


def test_a_seed_on_the_node_takes_the_place_of_the_models():
    text = TWINS.replace("<shape", "<seed=3.5, shape")
    first = all_draws(load(text))
    assert len(np.unique(first, axis=0)) == 30
    np.testing.assert_array_equal(all_draws(load(text, seed=7)), first)
    assert not np.array_equal(all_draws(load(text.replace("3.5", "3.25"))), first)


@pytest.mark.parametrize("dtype", [1, 11])
def test_draws_do_not_depend_on_the_threads(dtype):
    text = f"g () => (y) {{ y = RandomNormal<shape=[{COUNT}], dtype={dtype}>() }}"
    first, *others = (load(text, seed=5, threads=threads).run({})["y"] for threads in (1, 2, 3))
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_run_that_is_redone_after_a_repair_repeats_its_draws():
    text = """g (float[n,1] x) => (float[n,1] noise, float[n,1] y) <float[1,1] w = {300}, int64 axis = {0}> {
        noise = RandomUniformLike(x)  large = MatMul(x, w)  y = CumSum(large, axis) }"""
    half, full = load(text, seed=3, precision="float16"), load(text, seed=3)
    for x in (1, 1000, 1):
        feeds = {"x": floats([x], [x])}
        np.testing.assert_array_equal(half.run(feeds)["noise"], full.run(feeds)["noise"])
    assert half.repairs == ["large"]
