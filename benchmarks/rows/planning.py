"""What Supple spends on a shape that it has not seen, and on a very large graph."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

import supple
from benchmarks import graphs
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE, Feeds
from benchmarks.timing import Costs, Settings, turns
from tools import models, samples
from tools.agreement import assert_agrees

SHAPES_PER_ROUND = 4


def _seconds_per_launch(name: str, calls: Sequence[Feeds], threads: int) -> list[float]:
    costs = []
    with supple.load(models.path(name), threads=threads) as model:
        for start in range(0, len(calls), SHAPES_PER_ROUND):
            before = model.statistics()
            for feeds in calls[start : start + SHAPES_PER_ROUND]:
                model.run(feeds)
            spent = {key: total - before[key] for key, total in model.statistics().items()}
            costs.append(spent["planning_seconds"] / spent["launches_planned"])
    return costs[1:]  # The first round also sets up the context.


def plan(settings: Settings) -> Iterator[Result]:
    count = (1 + settings.rounds(12)) * SHAPES_PER_ROUND
    lengths = [8 + int(each) for each in np.random.default_rng(0).permutation(count)]
    texts = [samples.encoder_feeds(samples.passages("minilm", 1, length)) for length in lengths]
    photos = [samples.photo_feeds(1, 160 + length, 224) for length in lengths]
    for name, label, calls in (("minilm", "MiniLM", texts), ("resnet", "ResNet-50", photos)):
        costs = {SUPPLE: _seconds_per_launch(name, calls, settings.threads)}
        yield Result(f"{label}, a new shape, per launch", costs, target=1e-6, figure="cost")


def scale(settings: Settings) -> Iterator[Result]:
    feeds = graphs.inputs(1)[0]
    sizes = {f"{nodes:,}": nodes for nodes in (1_000, 10_000, 100_000)}
    cases = {label: graphs.layers(nodes, feeds["x"]) for label, nodes in sizes.items()}
    costs: Costs = {label: [] for label in sizes}
    for _, label in turns(list(sizes), settings.rounds(3)):
        file, expected = cases[label]
        start = time.perf_counter()
        with supple.load(file, threads=settings.threads) as model:
            y = model.run(feeds)["y"]
            costs[label].append((time.perf_counter() - start) / sizes[label])
        assert_agrees(y, expected, f"the output of {label} nodes")
    for label, each in costs.items():
        yield Result(f"{label} nodes, load and first run, per node", {SUPPLE: each}, figure="cost")
