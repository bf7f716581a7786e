"""What one launch of a custom operator costs, when the operator itself does next to nothing."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import supple
from benchmarks import graphs, machine
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE, Array, Feeds
from benchmarks.timing import Costs, Settings, seconds, turns

PLUGIN = machine.BUILT / "libsupple_benchmark_plugin.so"
LENGTHS = {"short": 10, "long": 110}


def _run_all(model: supple.Model, calls: Sequence[Feeds]) -> None:
    for feeds in calls:
        model.run(feeds)


def _seconds_per_launch(options: dict[str, Any], calls: Sequence[Feeds], settings: Settings) -> list[float]:
    """The difference between a long chain and a short one leaves out what the call itself costs."""
    models = {}
    for name, length in LENGTHS.items():
        model = models[name] = supple.load(graphs.copies(length), threads=settings.threads, **options)
        with model.profile() as profile:
            np.testing.assert_array_equal(model.run(calls[0])["y"], calls[0]["x"])
        if len(profile.nodes) != length:
            raise AssertionError(f"{len(profile.nodes)} of {length} operators ran")

    costs: Costs = {name: [] for name in models}
    for _, name in turns(list(models), settings.rounds(21)):
        costs[name].append(seconds(partial(_run_all, models[name], calls)) / len(calls))
    extra = LENGTHS["long"] - LENGTHS["short"]
    return [(long - short) / extra for long, short in zip(costs["long"], costs["short"], strict=True)]


def _unchanged(x: Array) -> Array:
    return x


def custom(settings: Settings) -> Iterator[Result]:
    costs = _seconds_per_launch({"plugins": [PLUGIN]}, graphs.inputs(5000), settings)
    yield Result("a plug-in's operator, per launch", {SUPPLE: costs}, target=50e-9, figure="cost")
    for label, rule in (("a bare Python function", None), ("a Python function with shapes=", lambda x: x)):
        operators = {"benchmark::Copy": supple.Operator(_unchanged, shapes=rule)}
        costs = _seconds_per_launch({"operators": operators}, graphs.inputs(100), settings)
        yield Result(f"{label}, per launch", {SUPPLE: costs}, target=3e-6, figure="cost")
