"""Every family of operators, one node at a time, against ONNX Runtime. The worst come first."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.nodes import Node, nodes
from benchmarks.result import Result
from benchmarks.runtimes import ONNX_RUNTIME, SUPPLE, Array
from benchmarks.timing import Costs, Settings, check_agreement, load_all, seconds, time_rounds
from tools.agreement import TOLERANCE, assert_agrees, assert_same

SECONDS_PER_TURN = 0.002


def _check(node: Node, actual: Array, expected: Array, what: str) -> None:
    what = f"{what} for {node.label}"
    if expected.dtype.kind != "f":
        return assert_same(actual, expected, what)
    assert_agrees(actual, expected, what, max(TOLERANCE, 2 * float(np.finfo(expected.dtype).eps)))


def _time(node: Node, file: Path, settings: Settings) -> Costs:
    file.write_bytes(node.model())
    feeds = node.feeds()
    contenders = load_all(file, settings, names=(SUPPLE, ONNX_RUNTIME))
    check_agreement({name: make([feeds]) for name, make in contenders.items()}, partial(_check, node))
    slowest = max(seconds(partial(make, [feeds])) for make in contenders.values())
    return time_rounds(contenders, [[feeds] * max(2, int(SECONDS_PER_TURN / slowest))] * settings.rounds(9))


def sweep(settings: Settings) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        results = [Result(node.label, _time(node, file, settings), target=0.8) for node in nodes()]
    yield from sorted(results, key=lambda result: result.value)
