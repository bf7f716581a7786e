"""Sequences, optionals and maps."""

import numpy as np
import onnx
import pytest
from graphs import floats, load, parse
from onnx import TensorProto, helper

import supple

RAGGED = [floats(1, 2), np.ones((2, 0), np.float32), np.float32(3)[...], np.eye(3, dtype=np.float32)]
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def assert_lists_equal(actual, expected):
    assert isinstance(actual, list)
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def assert_plain(model):
    listing = model.inspect("optimized")
    assert "custom" not in listing
    assert "resume" not in listing


def test_a_sequence_holds_any_shapes_and_comes_back_as_copies():
    model = load("g (seq(float) s) => (seq(float) y) { y = Identity(s) }")
    y = model.run({"s": RAGGED})["y"]
    assert_lists_equal(y, RAGGED)
    assert not np.shares_memory(y[0], RAGGED[0])
    assert_lists_equal(model.run({"s": ([1, 2], 3)})["y"], [floats(1, 2), RAGGED[2]])
    assert model.run({"s": []})["y"] == []
    assert model.inputs[0].type == "sequence(float32)"


@pytest.mark.parametrize("s", [floats(1), [np.zeros(1)], [floats(1), np.zeros(1)], [None], None, {}, 1])
def test_what_is_not_such_a_sequence_is_refused(s):
    with pytest.raises(supple.InputError):
        load("g (seq(float) s) => (int64 y) { y = SequenceLength(s) }").run({"s": s})


EDIT = """g (%s, int64 i) => (float[] at, seq(float) less, seq(float) more) {
    %s
    at = SequenceAt(s, i)
    less = SequenceErase(s, i)
    more = SequenceInsert(s, at, i)
}"""


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
def test_positions_count_from_either_end(built, optimize):
    inputs = ("float[2] a, float[2, 0] b, float c, float[3, 3] d", "s = SequenceConstruct(a, b, c, d)")
    model = load(EDIT % (inputs if built else ("seq(float) s", "")), optimize=optimize)
    feeds = dict(zip("abcd", RAGGED, strict=True)) if built else {"s": RAGGED}
    for i in range(-4, 4):
        outputs = model.run({**feeds, "i": i})
        np.testing.assert_array_equal(outputs["at"], RAGGED[i], strict=True)
        assert_lists_equal(outputs["less"], RAGGED[: i % 4] + RAGGED[i % 4 + 1 :])
        assert_lists_equal(outputs["more"], [*RAGGED[:i], RAGGED[i], *RAGGED[i:]])
    for i in -5, 5, 2**63 - 1, -(2**63):
        for output in "at", "less", "more":
            with pytest.raises(supple.RunError, match="out of range"):
                model.run({**feeds, "i": i}, outputs=[output])


@pytest.mark.parametrize("shape", ["2, 3, 4", "a, b, c"])
@pytest.mark.parametrize(
    ("split", "keepdims", "expected"),
    [
        (None, 1, np.split(X, 3, 1)),
        (None, 0, list(X.swapaxes(0, 1))),
        (2, 0, np.split(X, [2], 1)),
        (2**62, 1, [X]),
        ([1, 0, 2], 1, np.split(X, [1, 1], 1)),
    ],
)
def test_a_tensor_is_split_and_joined(shape, split, keepdims, expected):
    stacks = int(split is None and not keepdims)
    split_shape = "[k]" if np.ndim(split) else ""
    model = load(f"""g (float[{shape}] x, int64{split_shape} n) => (seq(float) s, float[] last, float[] y)
        <int64 i = {{-1}}> {{
            s = SplitToSequence<axis = -2, keepdims = {keepdims}>(x{"" if split is None else ", n"})
            last = SequenceAt(s, i)
            y = ConcatFromSequence<axis = 1, new_axis = {stacks}>(s)
        }}""")
    outputs = model.run({"x": X, "n": split or 0})
    assert_lists_equal(outputs["s"], expected)
    assert_lists_equal([outputs["last"], outputs["y"]], [expected[-1], X])


@pytest.mark.parametrize("lengths", [[1, 1], [4, -1], [2**62] * 4 + [3], [3, 1]])
@pytest.mark.parametrize("is_fixed", [False, True])
def test_lengths_must_add_up(lengths, is_fixed):
    count = len(lengths) if is_fixed else "k"
    model = load(f"g (float[3] x, int64[{count}] n) => (seq(float) s) {{ s = SplitToSequence(x, n) }}")
    with pytest.raises(supple.RunError):
        model.run({"x": floats(1, 2, 3), "n": lengths})


@pytest.mark.parametrize("s", [[], RAGGED[:2], [np.eye(2, dtype=np.float32), RAGGED[3]], RAGGED[2:3]])
def test_tensors_that_do_not_fit_are_not_joined(s):
    with pytest.raises(supple.RunError, match="ConcatFromSequence"):
        load("g (seq(float) s) => (float[] y) { y = ConcatFromSequence<axis = 0>(s) }").run({"s": s})


@pytest.mark.parametrize("rows", ["2", "n"])
def test_a_sequence_with_fixed_positions_leaves_only_tensors(rows):
    model = load(f"""g (float[{rows}, m, 4] x) => (float[] y) <int64 zero = {{0}}, int64 last = {{-1}}> {{
        s = SplitToSequence<keepdims = 0>(x)
        a = SequenceAt(s, zero)
        b = SequenceAt(s, last)
        e = SequenceEmpty()
        t = SequenceInsert(e, a)
        u = SequenceInsert(t, b, zero)
        y = ConcatFromSequence<axis = 1>(u)
    }}""")
    assert_plain(model)
    np.testing.assert_array_equal(model.run({"x": X})["y"], np.c_[X[1], X[0]])


REPEAT = """g (int64[n] durations) => (int64[] y) {
    parts = SplitToSequence(durations)
    count = SequenceLength(parts)
    none = SequenceEmpty<dtype = 7>()
    s = Loop(count, "", none) <body = b (int64 i, bool go, seq(int64) old) => (bool on, seq(int64) new) {
        on = Identity(go)
        duration = SequenceAt(parts, i)
        repeated = Expand(i, duration)
        new = SequenceInsert(old, repeated)
    }>
    joined = ConcatFromSequence<axis = 0>(s)
    y = Neg(joined)
}"""


def test_a_loop_gathers_tensors_whose_rank_is_known_at_load():
    model = load(REPEAT)
    assert "resume" not in model.inspect("optimized")
    for durations in [2, 0, 3], [1], np.arange(600) % 5:
        expected = -np.repeat(np.arange(len(durations)), durations)
        np.testing.assert_array_equal(model.run({"durations": durations})["y"], expected)


@pytest.mark.parametrize("change", ["Concat<axis = 0>(last, last)", "Unsqueeze(last, zero)"])
def test_a_loop_reads_tensors_of_other_shapes_than_it_started_with(change):
    model = load(f"""g (float[1] x, int64 n) => (seq(float) y) <int64 end = {{-1}}, int64[1] zero = {{0}}> {{
        s = SequenceConstruct(x)
        y = Loop(n, "", s) <body = b (int64 i, bool go, seq(float) old) => (bool on, seq(float) new) {{
            on = Identity(go)
            last = SequenceAt(old, end)
            next = {change}
            new = SequenceInsert(old, next)
        }}>
    }}""")
    for trips in 3, 0:
        shapes = [(2**i,) if "Concat" in change else (1,) * (i + 1) for i in range(trips + 1)]
        expected = [np.full(shape, 7, np.float32) for shape in shapes]
        assert_lists_equal(model.run({"x": [7], "n": trips})["y"], expected)


def test_branches_give_sequences_of_other_lengths_and_shapes():
    model = load("""g (float[2] x, float[3] z, float c) => (float[] y, int64 n) <int64 zero = {0}> {
        go = Cast<to = 9>(c)
        s = If(go) <then_branch = t () => (seq(float) a) { a = SequenceConstruct(x, x) },
                    else_branch = e () => (seq(float) b) { b = SequenceConstruct(z) }>
        y = SequenceAt(s, zero)
        n = SequenceLength(s)
    }""")
    for c, expected in (1, ([1, 2], 2)), (0, ([3, 4, 5], 1)):
        outputs = model.run({"x": [1, 2], "z": [3, 4, 5], "c": c})
        assert (outputs["y"].tolist(), outputs["n"]) == expected


def test_a_graph_is_mapped_over_tensors_of_any_rank():
    model = load("""g (seq(float) s, float k) => (seq(float) y, seq(string) t) {
        y, t = SequenceMap(s, k) <body = b (float[] x, float f) => (float[] z, string[] u) {
            z = Mul(x, f)
            u = Cast<to = 8>(z)
        }>
    }""")
    outputs = model.run({"s": RAGGED, "k": 2})
    assert_lists_equal(outputs["y"], [np.asarray(2 * x) for x in RAGGED])
    assert outputs["t"][0].tolist() == ["2", "4"]
    assert model.run({"s": [], "k": 2}) == {"y": [], "t": []}


def test_a_carried_sequence_stays_with_its_context():
    model = load("g (seq(float) past, float[n] x) => (seq(float) now) { now = SequenceInsert(past, x) }")
    context = model.context(carry={"now": "past"})
    context.run({"past": [], "x": [1]})
    context.run({"x": [2, 3]})
    twin = context.copy()
    context.close()
    twin.run({"x": []})
    assert_lists_equal(twin.state["past"], [floats(1), floats(2, 3), floats()])
    with pytest.raises(supple.InputError, match="no rows"):
        twin.select([0])


def test_a_carried_sequence_may_become_empty():
    model = load("g (seq(float) past) => (seq(float) now) { now = SequenceErase(past) }")
    context = model.context(carry={"now": "past"})
    context.run({"past": [[1]]})
    assert context.state["past"] == []


@pytest.mark.parametrize(
    "node", ["Shape(s)", "Concat<axis = 0>(s, s)", "Cast<to = 7>(s)", "SequenceLength(x)"]
)
def test_tensors_and_sequences_are_not_mixed_up(node):
    with pytest.raises(supple.ModelError, match="sequence"):
        load(f"g (seq(float) s, int64[2] x) => (int64[] y) {{ y = {node} }}")


def test_an_optional_is_a_value_or_none():
    model = load("""g (optional(float[2]) x) => (optional(float[2]) same, float[2] y) {
        same = Identity(x)
        has = OptionalHasElement(x)
        y = If(has) <then_branch = t () => (float[2] a) { a = OptionalGetElement(x) },
                     else_branch = e () => (float[2] b) { b = Constant<value_floats = [0.0, 0.0]>() }>
    }""")
    assert model.inputs[0].type == "optional(float32)"
    assert {name: y.tolist() for name, y in model.run({"x": [1, 2]}).items()} == {"same": [1, 2], "y": [1, 2]}
    for feeds in {"x": None}, {}:
        outputs = model.run(feeds)
        assert (outputs["same"], outputs["y"].tolist()) == (None, [0, 0])
    with pytest.raises(supple.InputError, match="shape"):
        model.run({"x": [1, 2, 3]})


def test_none_has_no_element_to_get():
    model = load("g (optional(seq(float)) x) => (seq(float) y) { y = OptionalGetElement(x) }")
    assert model.run({"x": []})["y"] == []
    with pytest.raises(supple.RunError, match="no value"):
        model.run({"x": None})


def test_an_optional_that_is_made_in_the_graph_leaves_only_tensors():
    assert_plain(load("g (float[2] x) => (float[2] y) { o = Optional(x) y = OptionalGetElement(o) }"))


def load_ml(op_type, input_type, **attributes):
    node = helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    graph = helper.make_graph(
        [node], "g", [helper.make_value_info("x", input_type)], [helper.make_empty_tensor_value_info("y")]
    )
    opsets = [helper.make_opsetid("ai.onnx.ml", 3)]
    return supple.load(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def map_type(key, value):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [7, -1]}, {"classlabels_strings": ["b", "a"]}])
def test_rows_are_zipped_into_dicts(labels):
    model = load_ml("ZipMap", helper.make_tensor_type_proto(TensorProto.FLOAT, [None, None]), **labels)
    [(first, second)] = labels.values()
    assert model.run({"x": [[1, 2], [3, 4]]})["y"] == [{first: 1, second: 2}, {first: 3, second: 4}]
    with pytest.raises(supple.RunError, match="2 labels"):
        model.run({"x": [[1, 2, 3]]})


def test_a_dict_is_spread_over_its_vocabulary():
    model = load_ml("DictVectorizer", map_type(8, TensorProto.FLOAT), string_vocabulary=list("acbz"))
    assert model.inputs[0].type == "map(string, float32)"
    np.testing.assert_array_equal(model.run({"x": {"c": 8, "a": 4, "?": 1}})["y"], [floats(4, 8, 0, 0)])
    assert model.run({"x": {}})["y"].tolist() == [[0] * 4]
    for bad in {1: 1}, {"a": "b"}, {"a": [1, 2]}, [1]:
        with pytest.raises(supple.InputError):
            model.run({"x": bad})

    model = load_ml("DictVectorizer", map_type(7, TensorProto.STRING), int64_vocabulary=[5, 3])
    assert model.run({"x": {3: "three"}})["y"].tolist() == [["", "three"]]


def test_a_map_is_cast_in_the_order_of_its_keys():
    x = {"x": {3: "1.5", 0: "-2"}}
    assert load_ml("CastMap", map_type(7, 8)).run(x)["y"].tolist() == [[-2, 1.5]]
    sparse = load_ml("CastMap", map_type(7, 8), cast_to="TO_INT64", map_form="SPARSE", max_map=4)
    assert sparse.run(x)["y"].tolist() == [[-2, 0, 0, 1]]
    with pytest.raises(supple.RunError, match="outside"):
        sparse.run({"x": {4: "1"}})


def test_containers_that_no_operator_takes_are_refused():
    with pytest.raises(supple.UnsupportedError, match="sequence inside"):
        load("g (seq(seq(float)) s) => (int64 y) { y = SequenceLength(s) }")


def sparse_model(values, indices, as_constant=False):
    tensors = [onnx.numpy_helper.from_array(np.asarray(x), "w") for x in (values, indices)]
    sparse = helper.make_sparse_tensor(*tensors, [2, 3])
    model = parse("g () => (float[] y) { y = Identity(w) }")
    if as_constant:
        model.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return supple.load(model.SerializeToString())


@pytest.mark.parametrize("as_constant", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_tensor_becomes_dense(indices, as_constant):
    assert sparse_model(floats(7, 8), indices, as_constant).run({})["y"].tolist() == [[0, 7, 0], [0, 0, 8]]
    words = sparse_model(np.array(["a", "b"], object), indices, as_constant).run({})["y"]
    assert words.tolist() == [["", "a", ""], ["", "", "b"]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1], [[0], [1]], [1.0, 2.0]])
def test_sparse_indices_must_fit(indices):
    with pytest.raises(supple.ModelError, match="ind"):
        sparse_model(floats(7, 8), indices)
