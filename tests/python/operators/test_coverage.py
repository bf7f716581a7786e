"""Which operators exist at which opsets, against ONNX's schemas and the documentation."""

import re
from pathlib import Path

import onnx
from onnx import helper

import supple

OPSETS = range(7, 30)
FIRST_OPSETS = {}
for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    if schema.domain == "":
        FIRST_OPSETS.setdefault(schema.name, schema.since_version)

FIRST_OPSETS["LayerNormalization"] = 1  # ONNX Runtime's optimisers write it at any opset.


def exists(operator, opset):
    output = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([helper.make_node(operator, [], ["y"])], "g", [], [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    try:
        supple.load(model.SerializeToString())
    except supple.Error as error:
        return not isinstance(error, supple.UnsupportedError)
    return True


def documented_as_missing():
    page = (Path(__file__).parents[3] / "docs" / "operators.md").read_text()
    table = page.partition("## What is missing")[2].partition("\n\nAlso")[0]
    return {name for cell in re.findall(r"\| ([^|]+) \|\n", table + "\n")[1:] for name in cell.split(", ")}


def test_the_documentation_lists_exactly_the_missing_operators():
    assert {name for name in FIRST_OPSETS if not exists(name, OPSETS[-1])} == documented_as_missing()


def test_each_operator_starts_at_its_own_opset():
    for name in FIRST_OPSETS.keys() - documented_as_missing() - {"Constant"}:
        assert [exists(name, opset) for opset in OPSETS] == [
            opset >= FIRST_OPSETS[name] for opset in OPSETS
        ], name
