"""MiniLM, BERT and ResNet: at known shapes, at changing ones and at new ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median

import torch

from benchmarks.gpu.contenders import (
    DYNAMIC,
    GRAPH,
    Contenders,
    Measurement,
    Tensors,
    check,
    run_all,
    time_turns,
)
from benchmarks.gpu.networks import Networks
from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE
from benchmarks.timing import Costs, Settings, seconds
from tools import samples

LENGTHS = range(8, 129)
FIXED_LENGTHS = (16, 64, 128)


def tokens(batch: int, length: int) -> Tensors:
    ids = torch.randint(1000, 20000, (batch, length), generator=torch.Generator().manual_seed(length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}


def pixels(batch: int, height: int, width: int) -> Tensors:
    return {"pixel_values": torch.randn(batch, 3, height, width, generator=torch.Generator().manual_seed(0))}


def _against_graph(
    label: str, contenders: Contenders, feeds: Tensors, target: float, count: int, settings: Settings
) -> Measurement:
    turns = {name: [call] * count for name, call in contenders.calls(feeds).items()}
    return lambda: Result(
        f"{label}, against G", time_turns(turns, settings.rounds(12)), target, rivals=[GRAPH]
    )


def _sentences(
    name: str, label: str, target: float, networks: Networks, settings: Settings
) -> Iterator[Measurement]:
    contenders = Contenders(networks, name)
    fixed = [
        _against_graph(f"{label}, 1x{length}", contenders, tokens(1, length), 1.5, 200, settings)
        for length in FIXED_LENGTHS
    ]
    order = torch.randperm(len(LENGTHS), generator=torch.Generator().manual_seed(0))
    feeds = [tokens(1, LENGTHS[index]) for index in order.tolist()]
    turns = {SUPPLE: list(map(contenders.supple, feeds)), DYNAMIC: list(map(contenders.dynamic, feeds))}
    for contender, calls in turns.items():
        for call, each in zip(calls, feeds, strict=True):
            check(contender, call(), contenders.expected(each))
        run_all(calls * 2)
    workload = f"{label}, lengths changing from {LENGTHS[0]} to {LENGTHS[-1]}, against D"
    yield lambda: Result(workload, time_turns(turns, settings.rounds(12)), target, rivals=[DYNAMIC])
    yield from fixed  # Still the model that has served every length.


minilm = partial(_sentences, "minilm", "MiniLM", 10)
bert = partial(_sentences, "bert", "BERT-base", 8)


def batch(networks: Networks, settings: Settings) -> Iterator[Measurement]:
    contenders = Contenders(networks, "bert")
    yield _against_graph("BERT-base, 32x384", contenders, tokens(32, 384), 1.2, 20, settings)


def padded(networks: Networks, settings: Settings) -> Iterator[Measurement]:
    """The lengths are those of real sentences, in words and marks, which needs no tokenizer."""
    counts = (len(re.findall(r"\w+|\S", sentence)) + 2 for sentence in samples.sentences())
    lengths = torch.tensor([count for count in counts if 8 <= count <= 64])
    lengths = lengths[torch.randperm(len(lengths), generator=torch.Generator().manual_seed(0))[:32]]
    feeds = tokens(32, int(lengths.max()))
    feeds["attention_mask"] = (torch.arange(lengths.max()) < lengths[:, None]).long()
    feeds["input_ids"] *= feeds["attention_mask"]
    label = f"BERT-base, 32 sentences, {1 - feeds['attention_mask'].float().mean():.0%} padding, skipped"
    yield _against_graph(label, Contenders(networks, "bert", skip_padding=True), feeds, 2, 50, settings)


def resnet(networks: Networks, settings: Settings) -> Iterator[Measurement]:
    contenders = Contenders(networks, "resnet")
    for size in (1, 32):
        yield _against_graph(
            f"ResNet-50, batch {size}", contenders, pixels(size, 224, 224), 1.2, 50, settings
        )


def _excess(call: Callable[[], object]) -> float:
    """How much longer the first call takes than later ones."""
    first = seconds(call)
    return first - median(seconds(call) for _ in range(9))


def _new_shapes(label: str, contenders: Contenders, shapes: Sequence[Tensors], target: float) -> Measurement:
    known, *new = shapes
    for way in (contenders.dynamic, contenders.supple):
        run_all([way(known)] * 3)

    def measure() -> Result:
        costs: Costs = {SUPPLE: [], DYNAMIC: []}
        for feeds in new:
            for name, call in ((SUPPLE, contenders.supple(feeds)), (DYNAMIC, contenders.dynamic(feeds))):
                costs[name].append(_excess(call))
                check(name, call(), contenders.expected(feeds))
        return Result(f"{label}, the extra time of a new shape", costs, target, figure="cost")

    return measure


def shapes(networks: Networks, settings: Settings) -> Iterator[Measurement]:
    """Each shape is larger than those before, so that the workspace must grow too."""
    steps = range(1 + settings.rounds(12))
    sentences = [tokens(1, 20 + 7 * step) for step in steps]
    for name, label in (("minilm", "MiniLM"), ("bert", "BERT-base")):
        yield _new_shapes(label, Contenders(networks, name), sentences, 2e-3)
    images = [pixels(1, 200 + 8 * step, 232 + 12 * step) for step in steps]
    yield _new_shapes("ResNet-50", Contenders(networks, "resnet"), images, 10e-3)
