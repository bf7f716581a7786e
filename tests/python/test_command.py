import json
import subprocess

import numpy as np
import onnx
import pytest

from tests.python.built import BUILD, command
from tests.python.graphs import parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    model = parse("""g (float[batch,3] x, int64 k) => (float[batch,3] y) <float[2] table = {1,10}> {
        factor = Gather(table, k)  y = Mul(x, factor) }""")
    model.graph.output[0].name = model.graph.node[1].output[0] = "../y\x1b"
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_inspect_shows_the_signature_and_each_stage(folder):
    assert "x: float32 [batch, 3]" in command("inspect model.onnx")
    assert json.loads(command("inspect model.onnx --json"))["inputs"][0] == {
        "name": "x",
        "dtype": "float32",
        "shape": ["batch", 3],
    }
    assert "gather(" in command("inspect model.onnx --stage imported")
    assert "region 0 planned by (batch)" in command("inspect model.onnx --stage program")
    assert command("inspect model.onnx --dot").startswith("digraph")


@pytest.mark.parametrize(
    "save",
    [
        lambda: np.save("in.npy", X),
        lambda: np.save("in.npy", np.asfortranarray(X)),
        lambda: np.save("in.npy", X.astype(">f4")),
        lambda: np.lib.format.open_memmap("in.npy", "w+", X.dtype, X.shape, version=(2, 0)).__setitem__(
            ..., X
        ),
        lambda: onnx.save_tensor(onnx.numpy_helper.from_array(X), "in.pb"),
    ],
    ids=["plain", "fortran", "big-endian", "version 2", "pb"],
)
def test_run_reads_each_kind_of_file_and_writes_inside_its_folder(folder, save):
    save()
    printed = command(f"run model.onnx x={next(folder.glob('in.*')).name} k=1 --out results")
    assert "float32 [2, 3] 0 10 20 30 40 50" in printed
    (written,) = (folder / "results").iterdir()
    np.testing.assert_array_equal(np.load(written), 10 * X, strict=True)


def test_run_traces(folder):
    result = json.loads(command("run model.onnx x=x.npy k=0 --trace --json --no-optimize --threads 1"))
    assert result["outputs"][0]["first"] == X.ravel().tolist()
    assert result["trace"][0].startswith("region create")


def test_bench_makes_up_inputs_of_changing_shapes(folder):
    result = json.loads(command("bench model.onnx --dim batch=1..4 --seconds 0.3 --json"))
    assert result["plans"] == 4
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p99_ms"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.onnx", "No such file"),
        ("run x.npy", "a NumPy array"),
        ("run model.onnx k=0", 'input "x" is missing'),
        ("run model.onnx x=model.onnx k=0", "not a NumPy .npy file"),
        ("run model.onnx x=short.npy k=0", "truncated"),
        ("run model.onnx x=x.npy k=0.5", "cannot hold 0.5"),
        ("run model.onnx x=x.npy k=2", "index 2"),
        ("run model.onnx x.npy", "name=value"),
        ("bench model.onnx --dim bacth=2", 'no input has a dimension "bacth"'),
        ("bench model.onnx --device abacus", "no device"),
    ],
)
def test_explains_what_is_wrong(folder, line, message):
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    assert message in command(line, succeeds=False)


def test_keeps_names_in_any_script_and_takes_true_for_a_bool(tmp_path):
    model = parse("g (bool c) => (bool y) { y = Not(c) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "概率"
    onnx.save(model, tmp_path / "model.onnx")
    command(f"run {tmp_path}/model.onnx c=true --out {tmp_path}")
    assert np.load(tmp_path / "概率.npy").item() is False


def test_fails_if_it_cannot_write_its_result(folder):
    with open("/dev/full", "w") as full:
        assert (
            subprocess.run([BUILD / "cli" / "supple", "inspect", "model.onnx"], stdout=full).returncode == 1
        )


def test_a_seed_makes_a_run_repeat(folder):
    onnx.save(parse("g () => (float[4] y) { y = RandomUniform<shape=[4]>() }"), "noise.onnx")
    draws = []
    for seed in (1, 1, 2):
        command(f"run noise.onnx --seed {seed} --out out")
        draws.append(list(np.load("out/y.npy")))
    assert draws[0] == draws[1] != draws[2]
