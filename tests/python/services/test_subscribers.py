import gc
import json
import weakref

import numpy as np
import onnx
import pytest

import supple
from tests.python.built import command
from tests.python.graphs import floats, load, parse

LAYER = """g (float[n,2] x) => (float[n,3] y) <float[2,3] w = {1,2,3,4,5,6}, float[3] b = {1,1,1}> {
    ["../dense/product"] p = MatMul(x, w)  ["../dense/sum"] s = Add(p, b)  t = Tanh(s)  y = Softmax(t) }"""
X = {"x": np.float32([[1, 0], [0, 1], [1, 1], [0, 0]])}


def test_a_profile_counts_kernels_and_the_nodes_fused_into_them():
    model = load(LAYER)
    with model.profile() as profile:
        for _ in range(5):
            model.run(X)
    kernels = {cost.name: cost for cost in profile.kernels}
    assert {name: cost.calls for name, cost in kernels.items()} == {"matmul": 5, "softmax": 5}
    assert (kernels["matmul"].operations, kernels["matmul"].bytes) == (
        5 * 2 * 4 * 2 * 3,
        5 * 4 * (8 + 6 + 3 + 12),
    )
    nodes = {cost.name: cost.seconds for cost in profile.nodes}
    assert nodes['Tanh "t"'] == nodes['MatMul "../dense/product"'] == kernels["matmul"].seconds > 0
    assert profile.seconds == pytest.approx(sum(cost.seconds for cost in profile.launches))
    assert profile.peak_bytes >= 2 * 48
    assert 'Add "../dense/sum": matmul (fused, 3 nodes)' in profile.table


def test_a_profile_is_a_chrome_trace(tmp_path):
    model = load(LAYER)
    with model.profile() as profile:
        model.run(X)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event["ph"] == "X")
    assert (first["name"], second["name"], second["args"]["nodes"]) == ("matmul", "softmax", ['Softmax "y"'])
    assert 0 <= first["ts"] < first["ts"] + first["dur"] <= second["ts"]
    assert [event["args"]["bytes"] for event in events if event["ph"] == "C"] == [profile.peak_bytes]


def test_a_dump_has_the_values_that_fusion_would_hide(tmp_path):
    model = load(LAYER)
    before = model.run(X)["y"]
    with (
        model.dump("*dense/s*", tmp_path / "dump") as dump,
        model.trace() as trace,
        model.profile() as profile,
    ):
        np.testing.assert_allclose(model.run(X)["y"], before, rtol=1e-6)
    model.run(X)

    names = [f"00000-_._dense_sum.{role}.npy" for role in ("input0", "input1", "output0")]
    assert (
        [file.name for file in dump.files]
        == sorted(file.name for file in (tmp_path / "dump").iterdir())
        == names
    )
    product = X["x"] @ np.float32([[1, 2, 3], [4, 5, 6]])
    for file, expected in zip(dump.files, [product, floats(1, 1, 1), product + 1], strict=True):
        np.testing.assert_array_equal(np.load(file), expected, strict=True)
    assert trace.lines and profile.kernels


def test_a_dump_keeps_every_trip_and_earlier_files(tmp_path):
    model = load("""g (int64 trips, float[1] x) => (float[1] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[1] h) => (bool d, float[1] k) {
            d = Identity(c)  k = Add(h, h) }> }""")
    for x in [1, 10]:
        with model.dump("Add", tmp_path):
            model.run({"trips": 2, "x": [x]})
    assert [np.load(file).item() for file in sorted(tmp_path.glob("*output0.npy"))] == [2, 4, 20, 40]


def test_watching_shows_outputs_whose_rank_only_the_run_knows():
    model = load(
        "g (float[n] x) => (float[] y) { v = local.Op(x)  y = Neg(v) }", operators={"local::Op": np.diag}
    )
    seen = []
    with model.watch(
        "*", lambda name, inputs, outputs: seen.append((name, inputs[0].shape, outputs[0].sum()))
    ):
        model.run({"x": [1, 2]})
    assert seen == [("v", (2,), 3), ("y", (2, 2), -3)]
    with pytest.raises(supple.InputError, match="matches the name or operator of no node"):
        model.watch("Conv", print)


def test_a_failing_kernel_leaves_its_arguments_and_inputs(tmp_path):
    model = load(
        "g (float[n,2] x, int64[m] i) => (float[m,n] y) { t = Transpose(x)  y = Gather(t, i) }",
        failure_dump=tmp_path,
    )
    model.run({**X, "i": [1]})
    assert not list(tmp_path.iterdir())
    for number, index in [(1, 2), (2, -3)]:
        with pytest.raises(supple.RunError, match=f"index {index}"):
            model.run({**X, "i": [0, index]})
        folder = tmp_path / f"failure-{number}"
        assert f'nodes=[Gather "y"] failed: index {index}' in (folder / "arguments.txt").read_text()
        np.testing.assert_array_equal(np.load(folder / "input0.npy"), X["x"].T)
        assert np.load(folder / "input1.npy")[:, 0].tolist() == [0, index]


def test_the_command_profiles_and_dumps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(LAYER), "model.onnx")
    assert "GFLOP/s" in command("profile model.onnx --dim n=1..9 --out trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][0]["name"] == "matmul"
    result = json.loads(command("profile model.onnx --json"))
    assert {cost["calls"] for cost in result["nodes"]} == {result["runs"]}
    command("run model.onnx x=0 --dump Tanh")
    np.testing.assert_allclose(
        np.load(tmp_path / "dump" / "00000-t.output0.npy"), np.tanh([[1, 1, 1]]), rtol=1e-6
    )


def test_a_profile_counts_the_bytes_of_an_epilogues_operand():
    model = load("""g (float[a,b,n,2] x, float[a,b,n,2] r) => (float[a,b,n,2] y) <float[2,2] w = {1,2,3,4}> {
        p = MatMul(x, w)  y = Add(p, r) }""")
    x = np.ones((2, 3, 4, 2), np.float32)
    with model.profile() as profile:
        model.run({"x": x, "r": x})
    assert [cost.bytes for cost in profile.kernels] == [3 * x.nbytes + 16]


def test_a_watch_function_that_reaches_its_model_is_collected():
    class Owner:
        def show(self, *_):
            self.shown = True

    owner = Owner()
    owner.model = load(LAYER)
    owner.watching = owner.model.watch("Tanh", owner.show)
    owner.model.run(X)
    assert owner.shown
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
