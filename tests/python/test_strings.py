"""Tensors of strings: at the edge of a run, through data movement, and in the operators on text."""

import gc
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import load, parse
from onnx import helper

import supple
from supple.backend import run_node

WORDS = np.array([["", "a\0", "größe"], ["日本語", "x" * 5000, "🙂"]], object)
COPY = "g (string[a, b] x) => (string[a, b] y) { y = Identity(x) }"


def strings(*values):
    return np.array(values, object)


def run(op_type, *inputs, outputs=1, **attributes):
    names = [f"x{i}" for i in range(len(inputs))]
    results = run_node(helper.make_node(op_type, names, list("yz"[:outputs]), **attributes), list(inputs))
    return results[0] if outputs == 1 else results


def test_any_bytes_come_back_unchanged():
    model = load(COPY)
    y = model.run({"x": WORDS})["y"]
    assert (y.dtype, y.tolist()) == (object, WORDS.tolist())
    assert model.run({"x": [[b"\xff", "\udcfe"]]})["y"].tolist() == [["\udcff", "\udcfe"]]
    assert (model.inputs[0].dtype, model.inputs[0].type) == (object, "string")


@pytest.mark.parametrize("dtype", [None, "U", "S", ">U4", np.dtypes.StringDType(), object])
def test_every_kind_of_array_of_text_is_taken(dtype):
    x = [["ab", "c"], ["", "def"]]
    given = x if dtype is None else np.array(x, dtype).T.copy().T
    assert load(COPY).run({"x": given})["y"].tolist() == x


@pytest.mark.parametrize("x", [[["a", 1]], [[None]], [["\ud800"]], np.zeros((1, 1), np.uint64), None])
def test_what_is_not_text_is_refused(x):
    with pytest.raises(supple.InputError, match='"x"'):
        load(COPY).run({"x": x})


def test_strings_have_no_buffer_to_be_written_into():
    with pytest.raises(supple.InputError, match='"y"'):
        load(COPY).run({"x": WORDS}, into={"y": WORDS.copy()})


MOVES = {
    "Transpose": ([], {}, WORDS.T),
    "Reshape": ([[3, 2]], {}, WORDS.reshape(3, 2)),
    "Gather": ([[2, 0]], {"axis": 1}, WORDS[:, [2, 0]]),
    "GatherElements": ([[[1, 0, 1]]], {}, WORDS[[1, 0, 1], [0, 1, 2]][None]),
    "GatherND": ([[[1, 2]]], {}, WORDS[1, 2:]),
    "Concat": ([WORDS[:1]], {"axis": 0}, WORDS[[0, 1, 0]]),
    "Slice": ([[-1], [-9], [1], [-1]], {}, WORDS[:, ::-1]),
    "Tile": ([[2, 2]], {}, np.tile(WORDS, (2, 2))),
    "Expand": ([[2, 1, 1]], {}, np.stack([WORDS] * 2)),
    "Pad": ([[0, 1, 0, 0]], {}, np.c_[strings("", ""), WORDS]),
    "Compress": ([[False, True]], {"axis": 0}, WORDS[1:]),
    "ScatterND": ([[[0]], WORDS[1:]], {}, WORDS[[1, 1]]),
    "Trilu": ([], {"upper": 0}, np.where(np.tri(2, 3), WORDS, "")),
    "ReverseSequence": ([[2, 1, 2]], {}, WORDS[[[1, 0, 1], [0, 1, 0]], [0, 1, 2]]),
    "Resize": ([np.float32([]), np.float32([2, 1])], {}, WORDS[[0, 0, 1, 1]]),
    "CenterCropPad": ([[2, 4]], {}, np.c_[WORDS, strings("", "")]),
}


@pytest.mark.parametrize("op_type", MOVES)
def test_strings_move(op_type):
    others, attributes, expected = MOVES[op_type]
    assert run(op_type, WORDS, *others, **attributes).tolist() == expected.tolist()


def test_strings_are_compared_and_chosen_by_their_text():
    row = strings("", "a", "größe")
    assert run("Equal", WORDS, row).tolist() == [[True, False, True], [False] * 3]
    mask = np.array([[True], [False]])
    assert run("Where", mask, row, WORDS).tolist() == np.where(mask, row, WORDS).tolist()


def test_equal_strings_from_different_places_are_not_unique():
    assert run("Unique", strings("b", "a", "b", "", "a")).tolist() == ["", "a", "b"]


def test_numbers_become_plain_text_and_come_back():
    x = np.float32([0.1, 314.15927, -2, 1e-7, np.inf, -np.inf, np.nan])
    text = run("Cast", x, to=onnx.TensorProto.STRING)
    assert text.tolist() == ["0.1", "314.15927", "-2", "0.0000001", "INF", "-INF", "NaN"]
    np.testing.assert_array_equal(run("CastLike", text, x), x)
    for x in np.array([-(2**63), 2**63 - 1]), np.uint64([2**64 - 1]), [5e-324, 1.7e308], [True, False]:
        np.testing.assert_array_equal(run("CastLike", run("CastLike", x, text), x), x)


def test_text_is_read_as_numbers_or_refused():
    text = strings("+inf", "-Inf", "1E8", " 2.5 ", "1e60", "1e-60")
    assert run("Cast", text, to=1).tolist() == [np.inf, -np.inf, 1e8, 2.5, np.inf, 0]
    assert run("Cast", strings("100.5", "-7"), to=onnx.TensorProto.INT8).tolist() == [100, -7]
    for bad in "", "1x", "+-1", "nan", "1e30":
        with pytest.raises(supple.RunError, match="cannot be read as int64"):
            run("Cast", strings(bad), to=onnx.TensorProto.INT64)


def test_constants_outlive_the_file_and_outputs_the_model():
    model = load(
        """g () => (string[] y) <string[2] w = {"left", "right"}> {
            a = Constant<value_string = "-">()
            b = Constant<value_strings = ["1", "2"]>()
            c = StringConcat(w, a)
            d = Concat<axis = 0>(w, b)
            y = Concat<axis = 0>(c, d)
        }""",
        20,
    )
    gc.collect()
    y = model.run({})["y"]
    model.close()
    assert y.tolist() == ["left-", "right-", "left", "right", "1", "2"]


def test_a_long_table_of_strings_is_looked_up():
    model = parse("g (int64[n] i) => (string[n] y) { y = Gather(table, i) }")
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.arange(999).astype(str).astype(object), "table")
    )
    assert supple.load(model.SerializeToString()).run({"i": [7, -1]})["y"].tolist() == ["7", "998"]


GROW = """g (string x, int64 n) => (string y, string[] all) {
    y, all = Loop(n, "", x) <body = b (int64 i, bool go, string s) => (bool on, string t, string each) {
        on = Identity(go)
        digit = Cast<to = 8>(i)
        t = StringConcat(s, digit)
        each = Identity(s)
    }>
}"""


def test_loops_make_strings_on_many_threads_at_once():
    model = load(GROW, 20)

    def check(seed):
        outputs = model.run({"x": f"<{seed}>", "n": 3})
        assert outputs["y"].item() == f"<{seed}>012"
        assert outputs["all"].tolist() == [f"<{seed}>", f"<{seed}>0", f"<{seed}>01"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(400)))


@pytest.mark.cpu_only
def test_strings_count_towards_the_limit_only_during_their_run():
    model = load(GROW, 20, memory_limit=1 << 28)
    for _ in range(30):
        assert len(model.run({"x": "x" * (1 << 20), "n": 16}, outputs=["y"])["y"].item()) > 1 << 20
    with pytest.raises(supple.RunError, match="memory"):
        model.run({"x": "x" * (1 << 22), "n": 10**9}, outputs=["y"])


def test_carried_strings_stay_with_their_context():
    model = load(
        """g (string[n] past, string[m] x) => (string[] present) {
            new = StringConcat(x, x)
            present = Concat<axis = 0>(past, new)
        }""",
        20,
    )
    context = model.context(carry={"present": "past"})
    context.run({"past": ["start"], "x": ["a"]})
    context.run({"x": ["b"]})
    twin = context.copy()
    context.select([2, 0])
    context.run({"x": ["c"]})
    assert context.run({"x": ["d"]}, outputs=["present"])["present"].tolist() == ["bb", "start", "cc", "dd"]
    context.close()
    twin.run({"x": ["e"]})
    assert twin.state["past"].tolist() == ["start", "aa", "bb", "ee"]
    twin.state["past"] = ["set"]
    assert twin.run({"x": ["f"]}, outputs=["present"])["present"].tolist() == ["set", "ff"]


def test_python_operators_and_watchers_take_and_give_strings():
    text = "g (string[n] x) => (string[] y) { t = local.Title(x) y = StringConcat(t, x) }"
    model = load(text, 20, operators={"local::Title": lambda x: np.array([word.title() for word in x])})
    assert model.run({"x": ["ab", "c"]})["y"].tolist() == ["Abab", "Cc"]

    model = load(text, 20, operators={"local::Title": lambda x: x})
    seen = []
    with model.watch("StringConcat", lambda name, inputs, outputs: seen.append(outputs[0])):
        model.run({"x": ["ab"]})
    assert seen[0].tolist() == ["abab"]


def test_strings_cannot_come_in_a_future():
    future = Future()
    future.set_result(WORDS)
    model = load(
        "g (float x) => (string[] y) { y = local.Slow(x) }", operators={"local::Slow": lambda x: future}
    )
    with pytest.raises(supple.RunError, match="at once"):
        model.run({"x": 1})


@pytest.mark.parametrize("limit", [-1, 0, 1, 2])
@pytest.mark.parametrize("delimiter", ["", " ", "--"])
def test_splitting_agrees_with_python(delimiter, limit):
    x = strings("", " a\tb\u3000 é", "--a----b--", "one", "a b c d")
    expected = [text.split(delimiter or None, limit) for text in x]
    parts, counts = run("StringSplit", x, outputs=2, delimiter=delimiter, maxsplit=limit)
    assert counts.tolist() == [len(row) for row in expected]
    assert parts.tolist() == [row + [""] * (max(counts) - len(row)) for row in expected]


@pytest.mark.parametrize(("mark", "shortest"), [(0, 1), (1, 1), (0, 3)])
@pytest.mark.parametrize(
    "rule",
    [{"tokenexp": pattern} for pattern in ("[a-zA-Zé0-9_]+", "a|a b", "b*")]
    + [{"separators": patterns} for patterns in ([" "], [",", " +", "b"], [""])],
)
def test_text_is_tokenized_as_onnx_runtime_does_it(rule, mark, shortest):
    shortest = 1 if rule == {"separators": [""]} else shortest
    model = parse("g (string[n, c] x) => (string[n, c, d] y) { y = Tokenizer(x) }")
    model.opset_import.add(domain="com.microsoft", version=1)
    attributes = {"mark": mark, "mincharnum": shortest, "pad_value": "#", **rule}
    model.graph.node[0].CopyFrom(
        helper.make_node("Tokenizer", ["x"], ["y"], domain="com.microsoft", **attributes)
    )
    feeds = {"x": strings("a b,, été  abbb", "", " 日本語, né\n", "word").reshape(2, 2)}
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert supple.load(model.SerializeToString()).run(feeds)["y"].tolist() == expected.tolist()


def test_ngram_weights_are_in_the_order_of_the_pool():
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_int64s": [5, 6], "ngram_counts": [0], "ngram_indexes": [2, 0], "weights": [0.5, 4.0]}
    assert run("TfIdfVectorizer", np.array([5, 6, 6]), mode="TFIDF", **lengths, **pool).tolist() == [
        8,
        0,
        0.5,
    ]


def test_case_changes_in_any_script():
    x = strings("Понедельник", "Besançon", "grüßen", "ÉTÉ", "")
    assert run("StringNormalizer", x, case_change_action="UPPER", stopwords=["été"]).tolist() == [
        "ПОНЕДЕЛЬНИК",
        "BESANÇON",
        "GRÜßEN",
        "",
    ]
    assert run("StringNormalizer", x[None, :1], stopwords=["понедельник"]).tolist() == [[""]]
    with pytest.raises(supple.RunError, match="not UTF-8"):
        run("StringNormalizer", strings(b"\xff"), case_change_action="LOWER")


def test_a_pattern_that_is_not_valid_fails_the_load():
    with pytest.raises(supple.ModelError, match="pattern"):
        run("RegexFullMatch", WORDS, pattern="(")


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 0), (1, 3, 2), (2, 3, 9)])
def test_ngrams_are_counted_as_onnx_runtime_counts_them(mode, shortest, longest, skips):
    pool = list("abc" + "abbaca" + "abcaab")
    attributes = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    attributes |= {"ngram_counts": [0, 3, 9], "ngram_indexes": range(8), "weights": np.arange(8) + 0.5}
    model = parse("g (string[n, c] x) => (float[n, 8] y) { y = TfIdfVectorizer(x) }")
    model.graph.node[0].CopyFrom(
        helper.make_node("TfIdfVectorizer", ["x"], ["y"], mode=mode, pool_strings=pool, **attributes)
    )
    feeds = {"x": np.random.default_rng(0).choice(list("abcd"), (5, 12)).astype(object)}
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    np.testing.assert_array_equal(supple.load(model.SerializeToString()).run(feeds)["y"], expected)
