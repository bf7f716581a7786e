"""Opsets before 7 load where nothing has changed since."""

import pytest
from graphs import load

import supple

GRAPH = "g (float[2, 2] x, float[2] b) => (float[2, 2] y) { y = %s }"


@pytest.mark.parametrize(
    ("node", "expected"),
    [("Relu<consumed_inputs = [0]>(x)", [[0, 2], [3, 4]]), ("Add<broadcast = 1>(x, b)", [[9, 22], [13, 24]])],
)
def test_an_operator_that_has_not_changed_runs(node, expected):
    assert load(GRAPH % node, 1).run({"x": [[-1, 2], [3, 4]], "b": [10, 20]})["y"].tolist() == expected


@pytest.mark.parametrize("node", ["Add<broadcast = 1, axis = 0>(x, b)", "PRelu(x, b)", "Dropout(x)"])
def test_an_operator_that_meant_something_else_is_refused(node):
    with pytest.raises(supple.UnsupportedError, match=r"\(opset 6\)"):
        load(GRAPH % node, 6)
