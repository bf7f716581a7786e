"""From one thread to all cores, beside ONNX Runtime."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from benchmarks.result import Result
from benchmarks.runtimes import ONNX_RUNTIME, SUPPLE, Feeds
from benchmarks.timing import Settings, load_all, time_calls
from tools import models, samples


def _sentences() -> list[Feeds]:
    return [samples.encoder_feeds([text]) for text in samples.tokenized_sentences("minilm")[:24]]


WORKLOADS: tuple[tuple[str, str, Callable[[], list[Feeds]]], ...] = (
    ("minilm", "MiniLM, one sentence", _sentences),
    ("bert", "BERT-base, 4x128", lambda: [samples.encoder_feeds(samples.passages("bert", 4, 128))]),
    ("resnet", "ResNet-50, 224x224", lambda: [samples.photo_feeds(1, 224, 224)] * 3),
)


def scaling(settings: Settings) -> Iterator[Result]:
    """Supple scales no worse if its lead with all threads is at least that with one."""
    cores = len(os.sched_getaffinity(0))
    counts = sorted({4**power for power in range(cores.bit_length()) if 4**power < cores} | {cores})
    for name, label, make in WORKLOADS:
        calls, lead = make(), None
        for threads in counts:
            fixed = calls[0] if calls[0] is calls[-1] else None
            contenders = load_all(
                models.path(name), replace(settings, threads=threads), fixed, (SUPPLE, ONNX_RUNTIME)
            )
            costs = time_calls(contenders, calls[:1], [calls] * settings.rounds(3 if threads == 1 else 9))
            result = Result(
                f"{label}, {threads} of {cores} threads", costs, lead if threads == cores else None
            )
            lead = lead or result.value
            yield result
