"""Graphs so small that the runtime's own cost is all there is to time."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.result import Result
from benchmarks.runtimes import Feeds
from benchmarks.timing import Costs, Settings, load_all, time_calls
from benchmarks.work import Work, products

SIZE = 16


def _row(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, SIZE])


def _time(
    nodes: Sequence[onnx.NodeProto], constants: Feeds, calls: int, settings: Settings, fixed: bool = True
) -> Costs:
    """Times a graph from the row `x` to the row `y`, with `calls` calls in each round."""
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "overhead", [_row("x")], [_row("y")], tensors)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    inputs = [{"x": x} for x in np.random.default_rng(0).standard_normal((calls, 1, SIZE), dtype=np.float32)]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        contenders = load_all(Path(folder, "model.onnx"), settings, fixed=inputs[0] if fixed else None)
        return time_calls(contenders, inputs[:8], [inputs] * settings.rounds(21))


def call(settings: Settings) -> Iterator[Result]:
    relu = [helper.make_node("Relu", ["x"], ["y"])]
    yield Result("one Relu on 16 values", _time(relu, {}, 5000, settings), target=2, work=[Work(SIZE, 0)])
    yield Result("the peers without bound buffers", _time(relu, {}, 5000, settings, fixed=False))


def chain(settings: Settings) -> Iterator[Result]:
    pairs = 100
    weights = np.random.default_rng(1).standard_normal((pairs, SIZE, SIZE), dtype=np.float32)
    rows = ["x", *(f"row{index}" for index in range(1, pairs)), "y"]
    nodes = []
    for index in range(pairs):
        nodes.append(helper.make_node("Softmax", [rows[index]], [f"shares{index}"]))
        nodes.append(helper.make_node("MatMul", [f"shares{index}", f"weights{index}"], [rows[index + 1]]))
    costs = _time(nodes, {f"weights{index}": each for index, each in enumerate(weights)}, 500, settings)
    yield Result("200 small nodes", costs, target=5, work=[products(*[(1, SIZE, SIZE)] * pairs)])


def loop(settings: Settings) -> Iterator[Result]:
    trips = 1000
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
    constants = {"weights": weights.astype(np.float32), "trips": np.array(trips), "true": np.array(True)}
    costs = _time([node], constants, 25, settings)
    yield Result("1,000 small trips", costs, target=5, work=[products(*[(1, SIZE, SIZE)] * trips)])
