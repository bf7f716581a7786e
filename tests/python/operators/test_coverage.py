"""Which operators exist, at which opsets and where they run, against ONNX's schemas and the documentation."""

import json

import onnx
import pytest
from onnx import helper

import supple
from tests.python.built import command
from tests.python.operators.variations import trials_by_operator
from tools import operator_table

OPSETS = range(7, 30)
MISSING = {"ImageDecoder"}
FIRST_OPSETS = {}
for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    FIRST_OPSETS.setdefault((schema.domain, schema.name), schema.since_version)
FIRST_OPSETS["", "LayerNormalization"] = 1  # ONNX Runtime's optimisers write it at any opset.


@pytest.fixture(scope="module")
def listed():
    return {(entry["domain"], entry["name"]): entry for entry in json.loads(command("operators --json"))}


def exists(operator, opset):
    output = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([helper.make_node(operator, [], ["y"])], "g", [], [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    try:
        supple.load(model.SerializeToString())
    except supple.Error as error:
        return not isinstance(error, supple.UnsupportedError)
    return True


def test_every_domain_of_the_standard_is_there(listed):
    assert {name for _, name in FIRST_OPSETS.keys() - listed.keys()} == MISSING


def test_each_operator_starts_at_its_own_opset():
    for (domain, name), first in FIRST_OPSETS.items():
        if domain == "" and name not in {*MISSING, "Constant"}:
            assert [exists(name, opset) for opset in OPSETS] == [opset >= first for opset in OPSETS], name


def test_the_table_in_the_documentation_is_current(listed):
    assert operator_table.PAGE.read_text() == operator_table.render(list(listed.values())), (
        operator_table.__doc__
    )


def test_operators_listed_for_every_device_leave_nothing_to_the_host(listed):
    def uses_host(trial):
        model = supple.load(trial.model(free=False).SerializeToString())
        return "custom" in model.inspect(feeds=trial.feeds)

    for name, trials in trials_by_operator().items():
        for trial in trials[:3]:
            has_strings = any(y.dtype.kind in "OU" for y in [*trial.feeds.values(), *trial.outputs])
            assert listed[trial.node.domain, name]["on_host"] or has_strings or not uses_host(trial), name
