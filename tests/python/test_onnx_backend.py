"""ONNX's own node tests, through `supple.backend`."""

import fnmatch
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import supple
import supple.backend
from tests.python.graphs import floats, parse
from tests.python.operators.harness import reference, runtime

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the cases overflows and divides by zero on purpose.
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}

GAP_LINES = Path(__file__).with_name("onnx_backend_gaps.txt").read_text().splitlines()
GAP_PATTERNS = [pattern for line in GAP_LINES for pattern in line.partition("#")[0].split()]
GAPS = set()
for pattern in GAP_PATTERNS:
    names = set(fnmatch.filter(CASES, pattern.removeprefix("!")))
    GAPS = GAPS - names if pattern.startswith("!") else GAPS | names

# Cases whose stated outputs Supple misses by more than their tolerance, each with a peer that it agrees with.
DISPUTED_PATTERNS = {
    # The outputs count the taps of a last window that lie past the input, though there is no padding.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": runtime,
    # The outputs were rounded to float16 inside Softmax.
    "attention_4d_causal_fp16_expanded": runtime,
    # These graphs spell out log(1 + tiny), which is 0 in their type; the outputs are those of log1p(tiny).
    "logsoftmax_small_log_probability_*_expanded": reference,
    "logsoftmax_small_log_probability_*_expanded_ver18": reference,
}
DISPUTED = {
    name: peer for pattern, peer in DISPUTED_PATTERNS.items() for name in fnmatch.filter(CASES, pattern)
}

# Cases whose stated outputs are one generator's draws. operators/test_random.py checks the distributions.
DRAWN = {name for name in CASES if name.startswith(("bernoulli", "training_dropout")) and "zero" not in name}


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def run(case, **options):
    prepared = supple.backend.prepare(case.model, **options)
    for inputs, expected in case.data_sets:
        Runner.assert_similar_outputs(arrays(expected), prepared.run(arrays(inputs)), case.rtol, case.atol)


@pytest.mark.parametrize("name", sorted(CASES.keys() - GAPS - DISPUTED.keys() - DRAWN))
def test_node(name):
    run(CASES[name])
    run(CASES[name], optimize=False)


@pytest.mark.parametrize("name", sorted(GAPS))
def test_known_gap_is_refused(name):
    with pytest.raises(supple.UnsupportedError):
        run(CASES[name])


@pytest.mark.parametrize("name", DISPUTED)
def test_disputed_case_agrees_with_a_peer(name):
    case = CASES[name]
    [(inputs, _)] = case.data_sets
    feeds = {info.name: x for info, x in zip(case.model.graph.input, inputs, strict=True)}

    outputs = supple.backend.prepare(case.model, optimize=False).run(feeds)

    Runner.assert_similar_outputs(DISPUTED[name](case.model, feeds), outputs, case.rtol, case.atol)
    with pytest.raises(AssertionError):
        run(case, optimize=False)


@pytest.mark.parametrize("name", sorted(DRAWN))
def test_random_case_has_the_stated_types_and_shapes(name):
    [(inputs, expected)] = CASES[name].data_sets

    outputs = supple.backend.prepare(CASES[name].model).run(arrays(inputs))

    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in arrays(expected)]


def test_every_listed_gap_names_a_case():
    assert [pattern for pattern in GAP_PATTERNS if not fnmatch.filter(CASES, pattern.removeprefix("!"))] == []


def test_inputs_and_outputs_go_by_position_or_by_name():
    prepared = supple.backend.prepare(parse("g (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }"))

    assert prepared.run([floats(5), floats(2)])["y"] == [3]
    assert prepared.run({"b": floats(5), "a": floats(2)})[0] == [-3]
    with pytest.raises(supple.InputError, match="a, b"):
        prepared.run(floats(1))


def test_one_node_runs_at_the_opset_asked_for():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    x = np.zeros((1, 2, 2), np.float32)

    np.testing.assert_array_equal(supple.backend.run_node(node, [x]).y, x + 0.5)
    np.testing.assert_array_equal(supple.backend.run_node(node, [x], opset_version=11).y, x + 0.25)


def test_tells_what_it_can_run():
    assert supple.backend.supports_device("CPU")
    assert not supple.backend.supports_device("CUDA:99")
    assert supple.backend.is_compatible(parse("g (float[1] x) => (float[1] y) { y = Abs(x) }"))
    assert not supple.backend.is_compatible(parse("g (float[1] x) => (float[1] y) { y = local.Other(x) }"))
