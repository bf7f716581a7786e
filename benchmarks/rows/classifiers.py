"""Magika and ResNet-50."""

from collections.abc import Iterator

import numpy as np

from benchmarks import work
from benchmarks.result import Result
from benchmarks.timing import Settings, load_all, time_calls
from tools import models, samples


def magika(settings: Settings) -> Iterator[Result]:
    files = samples.files(64)
    one_by_one = [samples.magika_feeds([file]) for file in files[:32]]
    for label, calls in (("1 file", one_by_one), ("64 files", [samples.magika_feeds(files)])):
        contenders = load_all(models.path("magika"), settings, fixed=calls[0])
        costs = time_calls(contenders, calls[:4], [calls] * settings.rounds(12))
        yield Result(f"Magika, {label}", costs, target=2.5, work=[work.magika(len(calls[0]["bytes"]))])


def resnet(settings: Settings) -> Iterator[Result]:
    model, rounds, per_round = models.path("resnet"), settings.rounds(15), len(models.PHOTOS)

    calls = [samples.photo_feeds(1, 224, 224, first=index) for index in range(per_round)]
    costs = time_calls(load_all(model, settings, fixed=calls[0]), calls[:2], [calls] * rounds)
    yield Result("ResNet-50, 224x224", costs, target=1.4, work=[work.counted(model, calls[:1])])

    # Drawn without replacement: no size comes twice, not even those of the check.
    drawn = np.random.default_rng(0).choice(128 * 128, (1 + rounds) * per_round, replace=False)
    sizes = [(160 + int(each) // 128, 160 + int(each) % 128) for each in drawn]
    calls = [samples.photo_feeds(1, *size, first=index) for index, size in enumerate(sizes)]
    checks, *timed = (calls[start : start + per_round] for start in range(0, len(calls), per_round))
    costs = time_calls(load_all(model, settings), checks, timed)
    yield Result(
        "ResNet-50, a new size each call", costs, target=1.4, work=[work.counted(model, calls[per_round:])]
    )
