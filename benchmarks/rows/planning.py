"""What Supple spends on planning a shape that it has not seen, by its own counters."""

from collections.abc import Iterator, Sequence

import numpy as np

import supple
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE, Feeds
from benchmarks.timing import Settings
from tools import models, samples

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
