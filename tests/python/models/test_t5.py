"""Flan-T5's encoder, whose residual stream passes float16's range."""

import json
import re
from collections import Counter

import numpy as np
import onnx
import pytest

import supple
from tests.python.built import command
from tests.python.models.comparison import Comparison
from tools import models, samples
from tools.agreement import cosine

pytestmark = pytest.mark.exported

LAYERS = 8


@pytest.fixture(scope="module")
def t5():
    return Comparison("t5")


def feeds_of(texts):
    feeds = samples.encoder_feeds(texts)
    del feeds["token_type_ids"]
    return feeds


def padded(count, first=0):
    return feeds_of(samples.tokenized_sentences("t5")[first : first + count])


def test_changing_shapes(t5):
    unpadded = (feeds_of(samples.passages("t5", 1, length)) for length in (1, 17, 200))
    t5.check_in_turn([*unpadded, padded(3), padded(12)])


def test_unoptimized(t5):
    t5.check_unoptimized(padded(3))


def test_fuses_its_norms_and_its_attention(t5):
    counts = Counter(re.findall(r"= (\w+)\(", t5.model.inspect("optimized")))
    assert (counts["normalize"], counts["attention"], counts["matmul"]) == (
        2 * LAYERS + 1,
        LAYERS,
        5 * LAYERS,
    )
    # Only the mask and the position bias, which all layers share.
    assert counts["map"] <= 3 and counts["reduce"] == counts["softmax"] == 0


def test_the_command_names_the_node_at_which_the_naive_conversion_overflows(tmp_path):
    for name, array in padded(3).items():
        np.save(tmp_path / f"{name}.npy", array)
    inputs = " ".join(f"{file.stem}={file}" for file in tmp_path.iterdir())
    path = models.path("t5-float16")
    status = json.loads(command(f"run {path} {inputs} --check-floats --json"))["float_status"]
    assert status["overflow"] and not any(given["not_finite"] for given in status["inputs"])
    # The first to overflow is the square in a norm.
    node = next(node for node in onnx.load(path).graph.node if node.name == status["node"])
    squared = status["inputs"][0]
    assert node.op_type == "Pow" and max(-squared["min"], squared["max"]) ** 2 > 65504
    assert f"first at {status['label']}" in command(f"run {path} {inputs} --check-floats")


def test_float32_raises_no_alarm_at_the_logarithm_of_distance_zero(t5):
    model = supple.load(t5.path, check_floats=True)
    model.run(padded(3))
    assert not model.float_status()


@pytest.mark.parametrize("name", ["t5", "t5-float16"])
def test_float16_repairs_a_minority_of_the_nodes(t5, name):
    model, wide = (
        supple.load(models.path(name), precision=precision) for precision in ("float16", "float32")
    )
    for feeds in (padded(1), padded(8), padded(1, first=8)):
        actual, expected = (m.run(feeds)["last_hidden_state"] for m in (model, wide))
        assert np.isfinite(actual).all() and cosine(actual, expected) >= 0.999
    assert 0 < len(model.repairs) < len(onnx.load(t5.path, load_external_data=False).graph.node) / 4
    assert not model.float_status()


def test_bfloat16_needs_no_repair(t5):
    model = supple.load(t5.path, precision="bfloat16")
    actual, expected = (m.run(padded(8))["last_hidden_state"] for m in (model, t5.model))
    assert cosine(actual, expected) >= 0.999 and model.repairs == []
