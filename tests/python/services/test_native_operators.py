import threading
import time

import numpy as np
import onnx
import pytest

import supple
from tests.python.built import command
from tests.python.graphs import floats, load, parse

SCALED = "g (float[n] x) => (float[n] y) { a = Neg(x)  b = local.Scale<factor=3.0>(a)  y = Add(b, x) }"


def one(name, plugin):
    return load(f"g (float[n] x) => (float[m] y) {{ v = local.{name}(x)  y = Add(v, v) }}", plugins=[plugin])


def test_an_exact_shape_keeps_the_operator_inside_one_region(plugin, device):
    model = load(SCALED, plugins=[plugin])
    for size in [3, 0, 1000]:
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], -2 * x)
    with model.trace() as trace:
        model.run({"x": floats(1)})
    # This one runs on the host, so a GPU's work stops before it and goes on after it.
    assert sum(line.startswith("region execute") for line in trace.lines) == (1 if device == "cpu" else 3)
    assert any(line.startswith("custom operator=local::Scale") for line in trace.lines)
    assert model.statistics()["variants_lowered"] == 1


def test_takes_a_strided_input_of_rank_12(plugin):
    sizes = ",".join(f"d{i}" for i in range(12))
    model = load(
        f"g (float[{sizes}] x) => (float[] y) {{ t = Transpose(x)  y = local.Scale(t) }}", plugins=[plugin]
    )
    x = np.arange(2**10 * 3, dtype=np.float32).reshape(3, 1, *[2] * 10)
    np.testing.assert_array_equal(model.run({"x": x})["y"], 2 * x.T, strict=True)


@pytest.mark.parametrize("times", ["Identity(given)", "Cast<to=7>(real)"], ids=["input", "computed"])
def test_a_shape_may_follow_from_values(plugin, times):
    model = load(
        f"""g (float[n] x, int64 given) => (float[m] y) {{
        real = Cast<to=1>(given)  times = {times}  y = local.Repeat(x, times) }}""",
        plugins=[plugin],
    )
    for count in [2, 0, 5]:
        assert model.run({"x": [1, 2], "given": count})["y"].tolist() == [1, 2] * count
    with pytest.raises(supple.RunError, match="too many {copies}"):
        model.run({"x": [1], "given": 10})
    with pytest.raises(supple.RunError, match=r"gave the sizes \[-1\]"):
        model.run({"x": [1], "given": -1})


def test_a_bounded_output_reports_its_real_shape(plugin):
    model = one("Positives", plugin)
    for x, y in [([1, -2, 3], [2, 6]), ([-1, -1, -1], []), ([4, 5, 6], [8, 10, 12])]:
        assert model.run({"x": x})["y"].tolist() == y
    with pytest.raises(supple.RunError, match=r"shape \[101\], but must have at most \[1\]"):
        model.run({"x": [999]})


def test_an_unbounded_output_asks_for_memory(plugin):
    model = one("CountUp", plugin)
    for size in [3, 100_000, 0, 2]:
        np.testing.assert_array_equal(model.run({"x": [size]})["y"], 2 * np.arange(size))
    with pytest.raises(supple.RunError, match="did not set its unbounded output 0"):
        model.run({"x": [-1]})
    with pytest.raises(supple.RunError, match="out of memory"):
        model.run({"x": [1e13]})


@pytest.fixture
def reflection(plugin):
    return load(
        """g (uint8[n] a, uint8[m] b) => (int64[f] facts, uint8[k] area, uint8[n] seen) {
        facts, area, seen = local.Reflect(a, b) }""",
        plugins=[plugin],
    )


@pytest.mark.parametrize(
    ("sizes", "offsets", "used"),
    [((128, 1), [0, -1], 128), ((129, 3), [-1, 0], 8), ((3, 120), [0, 8], 128), ((3, 121), [0, -1], 8)],
)
def test_inline_inputs_are_aligned_padded_and_reset(reflection, sizes, offsets, used):
    context = reflection.context()
    context.run({"a": np.full(64, 255, np.uint8), "b": np.full(64, 255, np.uint8)})
    a, b = (np.arange(1, size + 1, dtype=np.uint8) for size in sizes)
    facts, area, seen = context.run({"a": a, "b": b}).values()

    expected = np.zeros(128, np.uint8)
    for values, offset in zip((a, b), offsets, strict=True):
        if offset >= 0:
            expected[offset : offset + values.size] = values
    assert facts[2:].tolist() == [used, 1, *offsets]
    np.testing.assert_array_equal(area, expected)
    np.testing.assert_array_equal(seen, a)


def test_the_block_has_the_contexts_id_and_the_step(reflection):
    first, second = reflection.context(), reflection.context()
    seen = [context.run({"a": [1], "b": [1]})["facts"][:2].tolist() for context in (first, first, second)]
    assert [step for _, step in seen] == [0, 1, 0]
    assert seen[0][0] == seen[1][0] != seen[2][0]


@pytest.mark.parametrize(
    ("way", "message"),
    [(1, "the flux is off"), (2, "it returned 7"), (3, "there is no input 1"), (4, "there is no output -1")],
)
def test_a_failure_names_its_node_and_cause(plugin, way, message):
    model = one("Misbehave", plugin)
    with pytest.raises(supple.RunError, match=f'local::Misbehave "v": {message}'):
        model.run({"x": [way]})
    assert model.run({"x": [5]})["y"].tolist() == [20]


def test_a_blocking_operator_is_waited_for_just_before_its_first_use(plugin):
    model = load(
        """g (float[1] x) => (float[1] y) {
        a = local.Slow(x)  b = local.Slow(x)  other = Softmax(x)  c = Add(a, other)  y = MatMul(c, b) }""",
        plugins=[plugin],
    )
    with model.trace() as trace:
        assert model.run({"x": [3]})["y"] == 42
    kernels = [line.split()[0] for line in trace.lines if not line.startswith("region")]
    assert kernels == ["start", "start", "softmax", "wait", "map", "wait", "matmul"]
    with pytest.raises(supple.RunError, match="it went wrong later"):
        model.run({"x": [-1]})


def test_a_signal_after_the_timeout_harms_nothing(plugin):
    model = one("Hurried", plugin)
    context = model.context()
    with pytest.raises(supple.DeadlineError, match='Hurried "v".*timeout of 0.25 s'):
        context.run({"x": [600, 7]})
    y = context.run({"x": [0, 1]})["y"]
    context.close()
    model.close()
    time.sleep(0.6)
    assert y.tolist() == [0, 4]


def test_a_wait_ends_at_the_runs_timeout_or_cancellation(plugin):
    context = one("Slow", plugin).context()
    with pytest.raises(supple.DeadlineError, match="the run passed its timeout"):
        context.run({"x": [5000]}, timeout=0.02)
    threading.Timer(0.2, context.cancel).start()
    with pytest.raises(supple.RunError, match="cancelled"):
        context.run({"x": [5000]})
    assert context.run({"x": [1]})["y"].tolist() == [4]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("g (int64[1] x) => (float[1] y) { y = local.Scale(x) }", supple.ModelError, "takes only float32"),
        pytest.param(
            "g (float[1] x) => (float[1] y) { y = local.OnlyCuda(x) }",
            supple.UnsupportedError,
            'not run on "cpu"',
            marks=pytest.mark.cpu_only,
        ),
        (
            "g (uint8[1] x) => (int64[1] y) { y = local.Reflect(x) }",
            supple.ModelError,
            "inline input 1 is out of",
        ),
    ],
)
def test_a_node_that_cannot_run_fails_the_load(plugin, text, error, message):
    with pytest.raises(error, match=message):
        load(text, plugins=[plugin])


def test_a_bad_plugin_says_what_is_wrong(plugin, compile_plugin, tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    for plugins, message in [
        ([tmp_path / "absent.so"], "absent.so.*No such file"),
        ([tmp_path / "text.so"], "cannot be loaded"),
        ([compile_plugin("future", "-DABI=99")], "ABI version 99, and this Supple needs 1"),
        ([compile_plugin("other", "-Dsupple_get_plugin=other")], "does not export supple_get_plugin"),
        ([plugin, plugin], "registered twice"),
    ]:
        with pytest.raises(supple.InputError, match=message):
            load(SCALED, plugins=plugins)


def test_runs_from_the_command_line_only_when_named(plugin, tmp_path):
    onnx.save(parse(SCALED), tmp_path / "model.onnx")
    assert "float32 [1] -10" in command(f"run {tmp_path}/model.onnx --plugin {plugin} x=5")
    assert "local::Scale" in command(f"run {tmp_path}/model.onnx x=5", succeeds=False)
