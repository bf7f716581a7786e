"""A Loop that only its own data can end."""

from collections.abc import Iterator

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from benchmarks import graphs
from benchmarks.gpu.contenders import Measurement, check, load, on_device, time_turns
from benchmarks.gpu.networks import Networks
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE
from benchmarks.timing import Settings


def _model() -> onnx.ModelProto:
    """The CPU's loop, going on while the row's largest value is not negative, which it never is."""
    model = onnx.load_from_string(graphs.loop())
    body = model.graph.node[0].attribute[0].g
    del body.node[-1]
    body.node.extend(
        [
            helper.make_node("ReduceMax", ["next_row"], ["largest"], keepdims=0),
            helper.make_node("GreaterOrEqual", ["largest", "zero"], ["go_on"]),
        ]
    )
    body.initializer.append(numpy_helper.from_array(np.array(0, np.float32), "zero"))
    return model


def loop(networks: Networks, settings: Settings) -> Iterator[Measurement]:
    model, row = _model(), torch.ones(1, graphs.SIZE)
    run, feeds = load(model.SerializeToString()).run, on_device({"x": row})
    weights = next(numpy_helper.to_array(each) for each in model.graph.initializer if each.name == "weights")
    for _ in range(graphs.TRIPS):
        row = torch.tanh(row @ torch.tensor(weights))
        assert row.max() > 0.5, "the loop would end early"
    for _ in range(3):
        check(SUPPLE, run(feeds)["y"], row)

    def measure() -> Result:
        costs = time_turns({SUPPLE: [lambda: run(feeds)] * 10}, settings.rounds(12))
        per_trip = {SUPPLE: [cost / graphs.TRIPS for cost in costs[SUPPLE]]}
        return Result("a trip of a Loop whose condition is on the device", per_trip, 10e-6, figure="cost")

    yield measure
