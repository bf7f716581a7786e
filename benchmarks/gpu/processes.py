"""PyTorch takes minutes to export and compile all rows, so they are prepared side by side, a process each.

Nothing is timed until all are ready, and then one at a time.
"""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

import torch

from benchmarks.gpu.contenders import Measurement
from benchmarks.gpu.networks import Networks
from benchmarks.result import Result
from benchmarks.timing import Settings

Row = Callable[[Networks, Settings], Iterator[Measurement]]

_prepared: list[Measurement] = []  # in a row's own process


def _prepare(row: Row, networks: Networks, settings: Settings) -> None:
    torch.set_grad_enabled(False)
    _prepared.extend(row(networks, settings))


def _measure() -> list[Result]:
    return [measure() for measure in _prepared]


def measure_rows(
    rows: Mapping[str, Row], families: Iterable[str], networks: Networks, settings: Settings
) -> Iterator[tuple[str, Callable[[], list[Result]]]]:
    """Gives each row with the call that times it, or raises what went wrong in preparing it."""
    with ExitStack() as stack:

        def new_process() -> ProcessPoolExecutor:
            return stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))

        exports = [new_process().submit(networks.file, family) for family in families]
        processes = {name: new_process() for name in rows}
        ready = {
            name: processes[name].submit(_prepare, row, networks, settings) for name, row in rows.items()
        }
        wait(exports)
        wait(ready.values())

        def measure(name: str) -> list[Result]:
            ready[name].result()
            return processes[name].submit(_measure).result()

        for name in rows:
            yield name, partial(measure, name)
