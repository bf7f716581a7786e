"""ONNX's own backend tests, through `supple.backend`."""

import dataclasses
import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.runner import Runner

import supple
import supple.backend
from tests.python.graphs import floats, parse
from tests.python.operators.harness import reference, runtime
from tools.conformance import check, load_suite, on_supple

CASES = load_suite("node")
MODELS = load_suite("simple") | load_suite("real")
ALL = CASES | MODELS

GAP_LINES = Path(__file__).with_name("onnx_backend_gaps.txt").read_text().splitlines()
GAP_PATTERNS = [pattern for line in GAP_LINES for pattern in line.partition("#")[0].split()]
GAPS = {name for pattern in GAP_PATTERNS for name in fnmatch.filter(ALL, pattern)}


def inverse_transform_in_float64(_, feeds):
    y = np.fft.ifft(feeds["x"].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


# Cases whose stated outputs Supple misses by more than their tolerance, each with a peer that it agrees with.
DISPUTED_PATTERNS = {
    # The outputs count the taps of a last window that lie past the input, though there is no padding.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": runtime,
    # The outputs were rounded to float16 inside Softmax.
    "attention_4d_causal_fp16_expanded": runtime,
    # These graphs spell out log(1 + tiny), which is 0 in their type; the outputs are those of log1p(tiny).
    "logsoftmax_small_log_probability_*_expanded": reference,
    "logsoftmax_small_log_probability_*_expanded_ver18": reference,
    # Where the result is 0, the outputs hold a rounding error of NumPy's that is twice the tolerance.
    "dft_inverse": inverse_transform_in_float64,
    "dft_inverse_opset19": inverse_transform_in_float64,
}
DISPUTED = {
    name: peer for pattern, peer in DISPUTED_PATTERNS.items() for name in fnmatch.filter(CASES, pattern)
}

# Cases whose stated outputs are one generator's draws. operators/test_random.py checks the distributions.
DRAWN = {name for name in CASES if name.startswith(("bernoulli", "training_dropout")) and "zero" not in name}

PASSING = sorted(CASES.keys() - GAPS - DISPUTED.keys() - DRAWN)


# Their stated outputs are more than a rounding from the truth, and a GPU's lie on its other side.
ROUNDED_FAR = {"attention_4d_fp16", "attention_4d_causal_fp16"}


def with_outputs_of_float64(case):
    [(inputs, _)] = case.data_sets
    feeds = {info.name: x.astype(np.float64) for info, x in zip(case.model.graph.input, inputs, strict=True)}
    outputs = [y.astype(np.float16) for y in reference(case.model, feeds)]
    return dataclasses.replace(case, data_sets=[(inputs, outputs)])


@pytest.mark.parametrize("name", PASSING)
def test_node(name, device):
    case = with_outputs_of_float64(CASES[name]) if device != "cpu" and name in ROUNDED_FAR else CASES[name]

    check(case, on_supple())
    check(case, on_supple(optimize=False))


@pytest.mark.parametrize("name", sorted(MODELS.keys() - GAPS))
def test_model(name):
    check(MODELS[name], on_supple())


@pytest.mark.parametrize("name", sorted(GAPS))
def test_known_gap_is_refused(name):
    with pytest.raises(supple.UnsupportedError):
        check(ALL[name], on_supple())


@pytest.mark.parametrize("name", DISPUTED)
def test_disputed_case_agrees_with_a_peer(name):
    case = CASES[name]
    [(inputs, _)] = case.data_sets
    feeds = {info.name: x for info, x in zip(case.model.graph.input, inputs, strict=True)}

    outputs = on_supple(optimize=False)(case.model, inputs)

    Runner.assert_similar_outputs(DISPUTED[name](case.model, feeds), outputs, case.rtol, case.atol)
    with pytest.raises(AssertionError):
        check(case, on_supple(optimize=False))


@pytest.mark.parametrize("name", sorted(DRAWN))
def test_random_case_has_the_stated_types_and_shapes(name):
    [(inputs, expected)] = CASES[name].data_sets

    outputs = on_supple()(CASES[name].model, inputs)

    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in expected]


def test_every_listed_gap_names_a_case():
    assert [pattern for pattern in GAP_PATTERNS if not fnmatch.filter(ALL, pattern)] == []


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
