"""How `supple.ray` puts requests together, which needs no Ray."""

import pickle

import numpy as np
import pytest

import supple
from supple._pickling import Source
from supple.ray import Batching
from supple.ray._batching import Batcher, Request
from supple.ray._data import Predictor
from tests.python.graphs import floats, load, parse

LOOKUP = """g (int64[batch, length] ids, float[batch, length] mask) => (float[batch, length] each, float[batch] total)
    <float[4] table = {5, 10, 20, 40}, int64[1] axis = {1}> {
    found = Gather(table, ids)
    each = Mul(found, mask)
    total = ReduceSum<keepdims = 0>(each, axis)
}"""
PADDED = Batching(max_rows=8, pad={"ids": 0, "mask": 0})


class Counting:
    """A model that notes the shape of each run's first input."""

    def __init__(self, text):
        self.model, self.shapes = load(text), []
        self.inputs, self.outputs = self.model.inputs, self.model.outputs

    def run(self, feeds, *arguments, **options):
        self.shapes += [array.shape for array in feeds.values()][:1]
        return self.model.run(feeds, *arguments, **options)


def lookups(*shapes, seed=0):
    random = np.random.default_rng(seed)
    feeds = [
        {"ids": random.integers(0, 4, shape), "mask": random.random(shape, np.float32)} for shape in shapes
    ]
    return [Request(each, ("each", "total")) for each in feeds]


def assert_answers_as_alone(batcher, requests):
    for request, answer in zip(requests, batcher.run(requests), strict=True):
        try:
            expected = batcher.model.model.run(*request)
        except supple.Error as error:
            assert (type(answer), str(answer)) == (type(error), str(error))
        else:
            assert list(answer) == list(expected)
            for name in expected:
                np.testing.assert_allclose(answer[name], expected[name], rtol=1e-6, strict=True)


@pytest.fixture
def trusting():
    """A batcher that is past its first checks, so that nothing but its rules keeps the answers right."""
    batcher = Batcher(Counting(LOOKUP), PADDED)
    for seed in range(17):
        batcher.run(lookups((1, 9), (1, 10), seed=seed))
        batcher.run(lookups((1, 9), (1, 9), seed=seed))
    batcher.model.shapes.clear()
    return batcher


def test_requests_of_like_length_share_a_run_and_are_cut_back(trusting):
    assert_answers_as_alone(trusting, lookups((1, 10), (2, 100), (3, 9), (1, 90), (1, 11)))
    assert trusting.model.shapes == [(5, 11), (3, 100)]


def test_images_of_one_area_but_unlike_sides_are_not_padded_to_each_other():
    batcher = Batcher(
        Counting("g (float[n, h, w] x) => (float[n, h, w] y) { y = Neg(x) }"), Batching(pad={"x": 0})
    )
    shapes = [(1, 2, 50), (1, 9, 12), (1, 10, 11)]
    assert_answers_as_alone(batcher, [Request({"x": np.ones(shape, np.float32)}, ("y",)) for shape in shapes])
    assert batcher.model.shapes[:2] == [(1, 2, 50), (2, 10, 12)]


def test_a_run_has_no_more_than_max_rows_unless_one_request_does(trusting):
    assert_answers_as_alone(trusting, lookups((5, 4), (3, 4), (1, 4), (20, 4)))
    assert trusting.model.shapes == [(8, 4), (1, 4), (20, 4)]


@pytest.mark.parametrize(
    "wrong",
    [
        {"ids": np.full((1, 9), 7)},
        {"ids": np.zeros((1, 9), np.int32)},
        {"ids": np.zeros(9, np.int64)},
        {"ids": np.zeros((1, 8), np.int64)},
        {"ids": np.zeros((2, 9), np.int64)},
        {"mask": floats([1])},
        {"ids": np.zeros((1, 0), np.int64), "mask": floats([])},
        {"other": floats(1)},
    ],
)
def test_an_odd_request_gets_what_it_would_alone_and_spoils_no_other(trusting, wrong):
    requests = lookups((1, 9), (1, 9), (1, 10))
    requests[1].feeds.update(wrong)
    assert_answers_as_alone(trusting, [*requests, Request({}, ("total",))])
    assert trusting.is_on


def test_padding_does_not_mend_unnamed_sizes_that_disagree():
    batcher = Batcher(
        Counting(LOOKUP.replace("length] ids", "?] ids").replace("length] mask", "?] mask")), PADDED
    )
    requests = [Request(feeds, ("total",)) for feeds, _ in lookups((1, 9), (1, 9), (1, 10))]
    requests[0].feeds["ids"] = np.zeros((1, 8), np.int64)
    for _ in range(8):
        assert_answers_as_alone(batcher, requests)
    assert batcher.is_on and (2, 10) in batcher.model.shapes


def test_nothing_is_joined_or_padded_unless_declared():
    for batching, first in ((None, (1, 9)), (Batching(), (2, 9))):
        batcher = Batcher(Counting(LOOKUP), batching)
        assert_answers_as_alone(batcher, lookups((1, 9), (1, 9), (1, 10)))
        assert (batcher.model.shapes[0], batcher.model.shapes[-1]) == (first, (1, 10))


def test_an_output_of_unknown_length_is_not_padded():
    batcher = Batcher(Counting(LOOKUP.replace("length] each", "frames] each")), PADDED)
    assert_answers_as_alone(batcher, lookups((1, 9), (1, 10)))
    assert batcher.model.shapes == [(1, 9), (1, 10)]


@pytest.mark.parametrize(
    ("body", "pad", "lengths"),
    [
        ("y = Softmax<axis = 0>(x)", {}, (9, 9)),
        ("y = Softmax<axis = 1>(x)", {"x": 0}, (9, 10)),
        ("y = ReduceMax<axes = [0]>(x)", {}, (9, 9)),
        ("y = Concat<axis = 1>(x, x)", {"x": 0}, (9, 10)),
        ("q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)", {}, (9, 9)),
    ],
)
def test_a_false_declaration_is_found_out_before_any_answer_is_wrong(body, pad, lengths, caplog):
    batcher = Batcher(Counting(f"g (float[n, m] x) => (float[n, m] y) {{ {body} }}"), Batching(pad=pad))
    random = np.random.default_rng(0)
    requests = [Request({"x": random.random((1, size), np.float32)}, ("y",)) for size in lengths]
    for _ in range(10):
        assert_answers_as_alone(batcher, [requests[0]] * 2)
    for _ in range(10):
        assert_answers_as_alone(batcher, requests)
    assert not batcher.is_on and caplog.text.count("changed this model's answers") == 1


@pytest.mark.parametrize(
    ("text", "pad", "message"),
    [
        (LOOKUP, {"tokens": 0}, 'no input "tokens"'),
        (LOOKUP, {"ids": 0}, '"length" is padded, but not as axis 1 of "mask"'),
        (LOOKUP, {"ids": [0, 1], "mask": 0}, "needs one value"),
        (LOOKUP, {"ids": 0.5, "mask": 0}, "needs one value"),
        ("g (float[1, n] x) => (float[1, n] y) { y = Neg(x) }", {}, "no free first axis"),
    ],
)
def test_a_declaration_must_fit_the_model(text, pad, message):
    with pytest.raises(supple.InputError, match=message):
        Batcher(load(text), Batching(pad=pad))


def predictor(text=LOOKUP, batching=PADDED):
    return Predictor(Source.of(parse(text).SerializeToString()), None, batching)


def ragged(*rows):
    return np.fromiter(map(np.array, rows), object)


def test_a_stage_adds_columns_to_rows_of_any_length():
    batch = {"key": np.arange(2), "ids": ragged([1, 2], [3]), "mask": ragged([1.0, 0.5], [1.0])}
    result = predictor()(batch)
    assert list(result) == ["key", "ids", "mask", "each", "total"]
    assert [row.tolist() for row in result["each"]] == [[10, 10], [40]] and result["total"].tolist() == [
        20,
        40,
    ]


def test_a_stage_takes_dense_read_only_columns():
    stage, ids = predictor(), np.arange(200, dtype=np.int32).reshape(100, 2) % 3
    batch = {"ids": ids, "mask": np.broadcast_to(1.0, ids.shape)}
    for _ in range(2):
        np.testing.assert_array_equal(stage(batch)["each"], floats(5, 10, 20)[ids], strict=True)


def test_a_stage_takes_strings():
    stage = predictor("g (string[n] x) => (string[n] y) { y = Identity(x) }", Batching())
    assert stage({"x": np.array(["a\0", "", "é"], object)})["y"].tolist() == ["a\0", "", "é"]


def test_a_stage_names_the_column_at_fault():
    for batch, message in (
        ({"ids": ragged([1])}, r"needs the columns \['mask'\]"),
        ({"ids": ragged([1.5]), "mask": ragged([1])}, '"ids" holds values that int64 cannot'),
    ):
        with pytest.raises(supple.InputError, match=message):
            predictor()(batch)
    with pytest.raises(supple.InputError, match='output "y" has no row'):
        predictor("g (float[n, 2] x) => (int64[2] y) { y = Shape(x) }", None)({"x": np.ones((3, 2))})


def test_a_model_pickles_as_its_source_and_options(tmp_path, monkeypatch):
    content = parse("g (float[1] x) => (float[1] y) { y = local.Flip(x) }").SerializeToString()
    (tmp_path / "model.onnx").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    models = [
        supple.load(source, operators={"local::Flip": np.negative}) for source in ("model.onnx", content)
    ]
    monkeypatch.chdir("/")
    for model in models:
        assert pickle.loads(pickle.dumps(model)).run({"x": floats(2)})["y"] == -2
    (tmp_path / "model.onnx").write_bytes(b"another")
    with pytest.raises(pickle.PicklingError, match="has changed"):
        pickle.dumps(models[0])


def test_a_source_touches_no_device_until_it_is_loaded():
    source = pickle.loads(pickle.dumps(Source.of(parse(LOOKUP).SerializeToString(), device="cuda:63")))
    with pytest.raises(supple.DeviceError):
        source.load()
