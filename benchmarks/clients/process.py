"""A library in a process of its own, since a process has only one `onnxruntime`."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.clients.libraries import Results, Task
from benchmarks.runtimes import SUPPLE
from benchmarks.timing import seconds, wait_until_idle
from tools.agreement import assert_agrees

PEER = "ONNX Runtime"

Turn = Callable[[], tuple[float, Results]]  # Does the task once, and gives its seconds and results.

_task: Task


def _start(runtime: str, start: Callable[[], Task]) -> None:
    global _task
    if runtime == SUPPLE:
        import supple.onnxruntime

        supple.onnxruntime.install()
    _task = start()
    _task()  # Some load their models only now.
    has_peer = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert has_peer == (runtime == PEER), f"the library is not running on {runtime}"


def _take_turn() -> tuple[float, Results]:
    results: Results = {}
    cost = seconds(lambda: results.update(_task()))
    wait_until_idle()
    return cost, results


@contextmanager
def on_both(start: Callable[[], Task]) -> Iterator[dict[str, Turn]]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as own, ProcessPoolExecutor(1, context) as peer:
        for starting in [own.submit(_start, SUPPLE, start), peer.submit(_start, PEER, start)]:
            starting.result()
        yield {
            SUPPLE: lambda: own.submit(_take_turn).result(),
            PEER: lambda: peer.submit(_take_turn).result(),
        }


def agreed_results(contenders: dict[str, Turn], tolerance: float) -> Results:
    """Supple's results, once they have been held to the peer's."""
    actual, expected = contenders[SUPPLE]()[1], contenders[PEER]()[1]
    for name, value in expected.items():
        if isinstance(value, np.ndarray):
            assert_agrees(actual[name], value, name, tolerance)
        else:
            assert actual[name] == value, f"{name} is {actual[name]}, but should be {value}"
    return actual
