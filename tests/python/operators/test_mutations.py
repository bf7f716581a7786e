"""ONNX's node tests, spoilt at random: whatever a node is given, it runs or raises a typed error."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper

import supple
from tests.python.test_onnx_backend import CASES, GAPS

NUMBERS = [0, 1, -1, 2, -2, 3, 7, 33, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
TYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.uint8, np.uint64, bool]
PER_OPERATOR = 40


@np.errstate(all="ignore")
def spoil_tensor(x, rng):
    shape = list(x.shape)
    match rng.randrange(5):
        case 0:
            return (np.ones(shape) if x.dtype == object else x).astype(rng.choice(TYPES))
        case 1:
            shape = shape[1:] if rng.random() < 0.7 else []
        case 2:
            shape.insert(rng.randrange(len(shape) + 1), rng.randrange(3))
        case 3 if shape:
            shape[rng.randrange(len(shape))] = rng.randrange(4)
        case _ if x.size:
            x = x.copy()
            number = np.int64(rng.choice(NUMBERS))
            x.flat[rng.randrange(x.size)] = str(number) if x.dtype == object else number.astype(x.dtype)
    return np.resize(x, shape) if x.size or x.dtype != object else np.full(shape, "", object)


def spoil_attribute(attribute, rng):
    if attribute.type == onnx.AttributeProto.INT:
        attribute.i = rng.choice(NUMBERS)
    elif attribute.ints and rng.random() < 0.7:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(NUMBERS)
    else:
        del attribute.ints[:1]
        attribute.s = attribute.s[1:]


def mutant(case, rng):
    """A model and its feeds. Inputs become constants or lose their sizes at random."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, node = model.graph, model.graph.node[0]
    values = map(np.asarray, case.data_sets[0][0])
    feeds = {info.name: x for info, x in zip(graph.input, values, strict=True)}
    for _ in range(rng.randint(1, 2)):
        if node.attribute and rng.random() < 0.35:
            spoil_attribute(rng.choice(node.attribute), rng)
        elif rng.random() < 0.1:
            node.input[rng.randrange(len(node.input))] = rng.choice(["", *feeds])
        else:
            name = rng.choice(list(feeds))
            feeds[name] = spoil_tensor(feeds[name], rng)
    del graph.input[:]
    for name, x in list(feeds.items()):
        if rng.random() < 0.3:
            graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
        else:
            shape = rng.choice([x.shape, [None] * x.ndim])
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)
            )
    for output in graph.output:
        output.ClearField("type")
    return model, feeds


def cases_by_operator():
    groups = {}
    for name, case in CASES.items():
        kinds = {info.type.WhichOneof("value") for info in case.model.graph.input}
        if name not in GAPS and len(case.model.graph.node) == 1 and kinds == {"tensor_type"}:
            groups.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return groups


OPERATORS = cases_by_operator()


@pytest.mark.parametrize("operator", OPERATORS)
def test_spoilt_node_runs_or_raises_a_typed_error(operator):
    rng = random.Random(operator)
    errors = []
    for _ in range(PER_OPERATOR):
        model, feeds = mutant(rng.choice(OPERATORS[operator]), rng)
        try:
            supple.load(model.SerializeToString(), threads=1, memory_limit=2**26).run(feeds, timeout=1)
        except supple.Error as error:
            errors.append(error)

    assert not any(isinstance(error, supple.InputError) for error in errors)
