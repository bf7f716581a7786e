"""Made-up models, each from a row of values `x` to a row `y`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.runtimes import Array, Feeds

SIZE = 16
PAIRS = 100
TRIPS = 1000


def inputs(count: int) -> list[Feeds]:
    return [{"x": x} for x in np.random.default_rng(0).standard_normal((count, 1, SIZE), dtype=np.float32)]


def _row(name: str, batch: int | str = 1) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, SIZE])


def _steps(count: int) -> list[tuple[str, str]]:
    """The input's and the output's name for each step from `x` to `y`."""
    return list(pairwise(["x", *(f"row{index}" for index in range(1, count)), "y"]))


def _model(nodes: Sequence[onnx.NodeProto], constants: Feeds, batch: int | str = 1) -> bytes:
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "benchmark", [_row("x", batch)], [_row("y", batch)], tensors)
    opsets = [helper.make_opsetid(each, 1 if each else 17) for each in {"", *(node.domain for node in nodes)}]
    file: bytes = helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()
    return file


def relu() -> bytes:
    return _model([helper.make_node("Relu", ["x"], ["y"])], {})


def chain() -> bytes:
    weights = np.random.default_rng(1).standard_normal((PAIRS, SIZE, SIZE), dtype=np.float32)
    nodes = []
    for index, (before, after) in enumerate(_steps(PAIRS)):
        nodes.append(helper.make_node("Softmax", [before], [f"shares{index}"]))
        nodes.append(helper.make_node("MatMul", [f"shares{index}", f"weights{index}"], [after]))
    return _model(nodes, {f"weights{index}": each for index, each in enumerate(weights)})


def loop() -> bytes:
    # Near 1.5 I the row settles away from zero: it neither fades into denormals nor turns chaotic.
    weights = 1.5 * np.eye(SIZE) + 0.02 * np.random.default_rng(2).standard_normal((SIZE, SIZE))
    trip = helper.make_tensor_value_info("trip", TensorProto.INT64, [])
    go, go_on = (helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("go", "go_on"))
    steps = [
        helper.make_node("MatMul", ["row", "weights"], ["product"]),
        helper.make_node("Tanh", ["product"], ["next_row"]),
        helper.make_node("Identity", ["go"], ["go_on"]),
    ]
    body = helper.make_graph(steps, "body", [trip, go, _row("row")], [go_on, _row("next_row")])
    node = helper.make_node("Loop", ["trips", "true", "x"], ["y"], body=body)
    constants = {"weights": weights.astype(np.float32), "trips": np.array(TRIPS), "true": np.array(True)}
    return _model([node], constants)


def copies(count: int) -> bytes:
    """A chain of the custom operator `benchmark::Copy`."""
    return _model([helper.make_node("Copy", [a], [b], domain="benchmark") for a, b in _steps(count)], {})


def layers(node_count: int, x: Array) -> tuple[bytes, Array]:
    """Residual layers of four nodes with a free batch size, and their result for `x`."""
    weights = np.random.default_rng(3).standard_normal((node_count // 4, SIZE, SIZE), dtype=np.float32)
    nodes = []
    for index, (before, after) in enumerate(_steps(len(weights))):
        nodes += [
            helper.make_node("MatMul", [before, f"weights{index}"], [f"product{index}"]),
            helper.make_node("Tanh", [f"product{index}"], [f"change{index}"]),
            helper.make_node("Add", [before, f"change{index}"], [f"sum{index}"]),
            helper.make_node("Softmax", [f"sum{index}"], [after]),
        ]
        powers = np.exp(x + np.tanh(x @ weights[index]))
        x = powers / powers.sum(axis=1, keepdims=True)
    return _model(nodes, {f"weights{index}": each for index, each in enumerate(weights)}, "batch"), x
