"""Graphs so small that the runtime's own cost is all there is to time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import graphs
from benchmarks.graphs import SIZE
from benchmarks.result import Result
from benchmarks.timing import Costs, Settings, load_all, time_calls
from benchmarks.work import Work, products


def _time(model: bytes, calls: int, settings: Settings, fixed: bool = True) -> Costs:
    """Times one of `graphs`' models, with `calls` calls in each round."""
    inputs = graphs.inputs(calls)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(model)
        contenders = load_all(Path(folder, "model.onnx"), settings, fixed=inputs[0] if fixed else None)
        return time_calls(contenders, inputs[:8], [inputs] * settings.rounds(21))


def call(settings: Settings) -> Iterator[Result]:
    relu = graphs.relu()
    yield Result("one Relu on 16 values", _time(relu, 5000, settings), target=3, work=[Work(SIZE, 0)])
    yield Result("the peers without bound buffers", _time(relu, 5000, settings, fixed=False))


def chain(settings: Settings) -> Iterator[Result]:
    costs = _time(graphs.chain(), 500, settings)
    yield Result("200 small nodes", costs, target=10, work=[products(*[(1, SIZE, SIZE)] * graphs.PAIRS)])


def loop(settings: Settings) -> Iterator[Result]:
    costs = _time(graphs.loop(), 25, settings)
    yield Result("1,000 small trips", costs, target=15, work=[products(*[(1, SIZE, SIZE)] * graphs.TRIPS)])
