import json
import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import supple
from tests.python.graphs import floats, load, parse

WEIGHT = np.arange(96 * 80, dtype=np.float32).reshape(96, 80) / 1000


def weighted():
    model = parse("g (float[n,96] x) => (float[n,80] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return model


def assert_multiplies(model, **feeds):
    np.testing.assert_allclose(model.run({"x": np.eye(96, dtype=np.float32), **feeds})["y"], WEIGHT)


def save_external(folder, **entries):
    model = weighted()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "weights.bin", **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"PK\x03\x04archive", "zip archive"),
        (b"<!DOCTYPE html><html>", "HTML"),
        (b"just some words in a file", "not (an )?ONNX"),
        (weighted().SerializeToString()[:5000], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_a_bad_file_is(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    for source in (content, tmp_path / "model.onnx"):
        with pytest.raises(supple.ModelError, match=cause):
            supple.load(source)


def test_names_a_path_that_is_no_file(tmp_path):
    with pytest.raises(supple.ModelError, match="nowhere.onnx.*No such file"):
        supple.load(tmp_path / "nowhere.onnx")
    with pytest.raises(supple.ModelError, match="directory"):
        supple.load(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[1] x) => (float[1] y) { a = Add(x, y)  y = Relu(a) }", "cycle"),
        ("g (float[1] x) => (float[1] y) { y = Add(x, ghost) }", '"ghost" is undefined'),
        ("g (float[1] x) => (float[1] y) { z = Relu(x) }", '"y" is undefined'),
        ("g (float[1] x) => (float[1] y) { y = Relu(x)  y = Neg(x) }", "defined twice"),
        ("g (float[1] x) => (float[1] y) { y = Add(x) }", "has 1 inputs, and needs 2"),
        ("g (float[1] x, int64[1] i) => (float[1] y) { y = Add(x, i) }", 'Add "y".*float32.*int64'),
        ("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", r"\[2\] and \[3\] cannot broadcast"),
        ("g (float[n] x) => (float[n] y) { y = Softmax<axis=2>(x) }", "axis 2 is out of range"),
        ("g (float[n] x) => (float[n] y) { y = Softmax<axis=1.5>(x) }", "axis must be an integer"),
        (
            """g (float[1] x) => (float[1] y) { y = local.F(x) }
            <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.G(a) }
            <domain: "local", opset_import: ["local" : 1]> G (a) => (b) { b = local.F(a) }""",
            "recursive",
        ),
    ],
)
def test_refuses_an_invalid_graph(text, cause):
    with pytest.raises(supple.ModelError, match=cause):
        load(text)


def test_refuses_tensor_data_of_the_wrong_length():
    model = weighted()
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(supple.ModelError, match='"w".*4 bytes.*need 30720'):
        supple.load(model.SerializeToString())


def test_lists_every_gap_at_once():
    with pytest.raises(supple.UnsupportedError) as error:
        load("""g (float[1] x, complex64[1] c) => (float[1] y) {
            a = Frobnicate(x)  b = local.Mine(a)  y = Relu<sharpness=2>(b) }""")
    for gap in ["Frobnicate (opset 17)", "local::Mine", '"sharpness"', "complex64"]:
        assert gap in str(error.value)


@pytest.mark.parametrize("opset", [0, 1000])
def test_refuses_an_opset_that_it_does_not_know(opset):
    with pytest.raises(supple.UnsupportedError, match=f"opset {opset}"):
        load("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset)


def test_refuses_functions_that_inline_to_too_many_nodes():
    head = '<domain: "local", opset_import: ["local" : 1, "" : 17]>'
    doubling = [
        f"{head} F{i} (a) => (c) {{ b = local.F{i + 1}(a)  c = local.F{i + 1}(b) }}" for i in range(40)
    ]
    with pytest.raises(supple.ModelError, match="more than 10000000 nodes"):
        load(f"""g (float[1] x) => (float[1] y) {{ y = local.F0(x) }}
             {" ".join(doubling)} {head} F40 (a) => (c) {{ c = Relu(a) }}""")


def test_reads_external_data_at_an_unaligned_offset_through_a_link(tmp_path):
    (tmp_path / "blob").write_bytes(b"abc" + WEIGHT.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "weights.bin").symlink_to("../blob")
    assert_multiplies(supple.load(save_external(tmp_path / "snapshot", offset=3, length=WEIGHT.nbytes)))


def test_reads_external_data_from_past_four_gigabytes(tmp_path):
    offset = 2**32 + 64
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHT.tobytes())
    assert_multiplies(supple.load(save_external(tmp_path, offset=offset, length=WEIGHT.nbytes)))


def test_reads_external_data_beside_a_model_named_without_a_folder(tmp_path, monkeypatch):
    (tmp_path / "weights.bin").write_bytes(WEIGHT.tobytes())
    monkeypatch.chdir(tmp_path)
    assert_multiplies(supple.load(save_external(tmp_path).name))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, "missing.*absent.bin"),
        ({"location": "../weights.bin"}, "not inside the model's folder"),
        ({"location": "sub/../../weights.bin"}, "not inside the model's folder"),
        ({"location": "/weights.bin"}, "not inside the model's folder"),
        ({"offset": 8}, "past the end"),
        ({"offset": -8}, "offset"),
        ({"length": 12}, "has 12 bytes"),
    ],
)
def test_refuses_bad_external_data(tmp_path, entries, cause):
    (tmp_path / "weights.bin").write_bytes(WEIGHT.tobytes())
    with pytest.raises(supple.ModelError, match=cause):
        supple.load(save_external(tmp_path, **entries))


def test_says_that_external_data_needs_a_path(tmp_path):
    with pytest.raises(supple.ModelError, match="by its path"):
        supple.load(save_external(tmp_path).read_bytes())


@pytest.mark.parametrize(
    "damage", [os.remove, lambda path: os.truncate(path, 0)], ids=["deleted", "truncated"]
)
def test_a_later_variant_does_not_need_the_file(tmp_path, damage):
    model = parse("""g (float[n,96] x, float[m] z) => (float[n,80] y, float[96,80] negated) {
        y = MatMul(x, w)  t = Transpose(w)  negated = MatMul(z, t) }""")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    loaded = supple.load(tmp_path / "model.onnx")
    damage(tmp_path / "model.onnx")

    assert_multiplies(loaded, z=np.ones(80, np.float32))
    feeds = {"x": WEIGHT[:, :1].T, "z": np.ones(80, np.float32)}
    np.testing.assert_allclose(loaded.run(feeds, ["negated"])["negated"], WEIGHT.sum(1), rtol=1e-5)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("place", ["file", "external file", "buffer"])
def test_no_kind_of_constant_changes_with_its_file(tmp_path, place, optimize):
    model = parse("""g (int64[n] i, bool c) => (float[n,80] rows, float[96,80] w, float[96,80] chosen, string[n] words,
            float[n,20] product) <string[2] names = {"cat", "dog"}, float scale = {0.5}> {
        rows = Gather(w, i)  words = Gather(names, i)  wide = DequantizeLinear(steps, scale)  product = MatMul(rows, wide)
        chosen = If(c) <then_branch = t () => (float[96,80] a) { a = Constant<value = float {0}>() },
                        else_branch = e () => (float[96,80] b) { b = Neg(w) }> }""")
    steps = np.arange(1600).reshape(80, 20).astype(np.int8)
    model.graph.initializer.extend(
        [numpy_helper.from_array(WEIGHT, "w"), numpy_helper.from_array(steps, "steps")]
    )
    model.graph.node[-1].attribute[0].g.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(WEIGHT + 1))
    buffer, is_external = bytearray(model.SerializeToString()), place == "external file"
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external, convert_attribute=True)
    loaded = supple.load(
        memoryview(buffer) if place == "buffer" else tmp_path / "model.onnx", optimize=optimize
    )
    buffer[:] = bytes(len(buffer))
    for path in tmp_path.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))

    for choice, chosen in [(True, WEIGHT + 1), (False, -WEIGHT)]:
        outputs = loaded.run({"i": [1, 0], "c": choice})
        np.testing.assert_array_equal([outputs["w"], outputs["chosen"]], [WEIGHT, chosen])
        np.testing.assert_allclose(outputs["product"], WEIGHT[[1, 0]] @ (steps * 0.5), atol=1e-3)
        assert outputs["words"].tolist() == ["dog", "cat"]


@pytest.mark.parametrize(
    "name", ['"},{"a\\', "</title><b>&", "a\nb\x1b[31m\x00", "../../名前/{}%s", "x" * 5000]
)
def test_any_name_stays_text_wherever_it_is_written(tmp_path, name):
    proto = parse("g (float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    graph = proto.graph
    graph.node[0].name = graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    graph.node[0].input[0] = graph.input[0].name = name
    graph.node[0].output[0] = graph.output[0].name = name + "y"
    model = supple.load(proto.SerializeToString())
    with model.trace() as trace, model.profile() as profile, model.dump("*", tmp_path / "dump") as dump:
        assert model.run({name: floats(5, 6), "i": [1]})[name + "y"] == 6
    with pytest.raises(supple.RunError, match="outside") as error:
        model.run({name: floats(5, 6), "i": [2]})

    assert json.loads(profile.chrome_trace())["traceEvents"]
    assert dump.files and sorted(tmp_path.rglob("*.npy")) == sorted(dump.files)
    assert {path.parent for path in dump.files} == {tmp_path / "dump"}
    assert all(line.isprintable() for line in [*trace.lines, str(error.value)])
    for text in [profile.table, *map(model.inspect, ["imported", "optimized", "program"])]:
        assert text.replace("\n", "").isprintable()


def test_loads_an_untidy_but_ordinary_file():
    model = parse("""g (float[n] x, bool c, float[1] k) => (float[9,9] y) <float[1] k = {2}> {
        y = If(c) <then_branch = t () => (float[n] r) <float[1] k = {100}> { r = Mul(a, k) },
                   else_branch = e () => (float[n] r) { r = Mul(a, k) }>
        a = Relu(x) }""")
    model.graph.input[0].name = model.graph.node[1].input[0] = "вход 入力"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.INT64, [7, 7]))
    model.opset_import.add(domain="never.used", version=3)
    helper.set_model_props(model, {"author": "Zoë"})
    loaded = supple.load(model.SerializeToString())

    assert [(i.name, i.dtype, i.shape) for i in loaded.inputs] == [
        ("вход 入力", "float32", (None,)),
        ("c", "bool", ()),
    ]
    assert loaded.metadata == {"author": "Zoë"}
    x = {"вход 入力": floats(-1, 3)}
    assert loaded.run({**x, "c": True})["y"].tolist() == [0, 300]
    assert loaded.run({**x, "c": False})["y"].tolist() == [0, 6]
    assert loaded.run({**x, "c": False, "k": floats(5)})["y"].tolist() == [0, 15]


def test_inlines_functions_with_attributes_and_defaults():
    model = load("""g (float[2] x) => (float[2] y, float[2] z) { y = local.Twice<slope=0.5>(x)  z = local.Twice(x) }
        <domain: "local", opset_import: ["local" : 1]>
        Twice <slope: float = 0.1> (a) => (c) { b = local.Leak<s: float = @slope>(a)  c = local.Leak<s: float = @slope>(b) }
        <domain: "local", opset_import: ["" : 17]> Leak <s> (a) => (b) { b = LeakyRelu<alpha: float = @s>(a) }""")
    outputs = model.run({"x": floats(-8, 8)})
    np.testing.assert_allclose([outputs["y"], outputs["z"]], [[-2, 8], [-0.08, 8]], rtol=1e-6)


def test_a_damaged_file_gives_a_typed_error_or_a_model():
    original = parse("""g (float[n,4] x, int64 trips) => (float[n,4] y) <float[4,4] w = {1,0,0,0,0,1,0,0,0,0,1,0,0,0,0,1},
            int64[3] s = {-1,2,2}, int64[1] i = {1}> {
        h = Loop(trips, , x) <body = b (int64 t, bool c, float[n,4] u) => (bool d, float[n,4] v) {
            d = Identity(c)  v = MatMul(u, w) }>
        r = Reshape(h, s)  p = Transpose<perm=[0,2,1]>(r)  q = Gather<axis=1>(p, i)  k = Concat<axis=2>(q, q)
        f = Flatten(k)  y = Softmax<axis=1>(f) }""").SerializeToString()
    generator = random.Random(0)
    outcomes = set()
    for _ in range(3000):
        damaged = bytearray(original)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.randrange(len(damaged))] = generator.choice(
                [0, 1, 2, 3, 127, 255, generator.randrange(256)]
            )
        try:
            model = supple.load(bytes(damaged), threads=1, memory_limit=1 << 32)
            model.run({"x": np.ones((3, 4), np.float32), "trips": 2})
            outcomes.add("ran")
        except supple.Error as error:
            outcomes.add(type(error).__name__)
    assert outcomes >= {"ran", "ModelError", "UnsupportedError"}


def test_domain_imported_twice_takes_the_higher_version():
    model = parse("g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax(x) }", 11)
    model.opset_import.add(domain="", version=13)
    y = supple.load(model.SerializeToString()).run({"x": np.zeros((1, 2, 2), np.float32)})["y"]
    np.testing.assert_array_equal(y, 0.5)


@pytest.mark.parametrize(
    "node",
    [
        """y = Loop(one, c, x) <body = b (int64 i, bool go, float[1] h, float[1] w = {2}) => (bool d, float[1] k) {
            d = Identity(go)  k = Mul(h, w) }>""",
        """y = If(c) <then_branch = t (float[1] w = {2}) => (float[1] p) { p = Mul(x, w) },
                      else_branch = e () => (float[1] q) { q = Abs(x) }>""",
    ],
    ids=["Loop", "If"],
)
def test_nested_graph_may_list_its_initializers_as_inputs(node):
    model = parse(f"g (int64 one, bool c, float[1] x) => (float[1] y) {{ {node} }}", 9)
    model.ir_version = 3  # Which demands it.
    assert supple.load(model.SerializeToString()).run({"one": 1, "c": True, "x": floats(1)})["y"] == 2


def test_unused_initializer_may_have_any_type():
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    model.graph.initializer.append(onnx.helper.make_tensor("labels", onnx.TensorProto.STRING, [1], [b"cat"]))
    assert supple.load(model.SerializeToString()).run({"x": [1]})["y"] == -1


def test_keeps_text_that_is_not_utf8():
    proto = parse("g (float[TEXT] TEXT) => (float[TEXT] TEXTS) { TEXTS = Neg(TEXT) }")
    proto.metadata_props.add(key="author", value="TEXT")
    model = supple.load(proto.SerializeToString().replace(b"TEXT", "René".encode("latin-1")))
    text = "René".encode("latin-1").decode(errors="surrogateescape")
    assert (model.metadata, model.inputs[0].name, model.inputs[0].shape) == ({"author": text}, text, (text,))
    assert model.run({text: [1]})[text + "S"] == -1
