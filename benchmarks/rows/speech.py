"""Silero VAD on one thread: one stream, and many at once."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks import probe, work
from benchmarks.result import Result
from benchmarks.runtimes import NAMES, Array, Stream, runtime
from benchmarks.timing import Costs, Settings, check_agreement, seconds, turns
from tools import models, samples

STREAMS = 200
CHUNKS_PER_STREAM = 10  # in each round


def _listen(stream: Stream, chunks: Sequence[Array]) -> list[float]:
    return [stream(chunk) for chunk in chunks]


def _slowest_percent(streams: Sequence[Stream], chunks: Sequence[Array], first: int) -> float:
    """The 99th percentile of a chunk's time, when the streams take turns, each at its own place."""
    times = []
    for step in range(first, first + CHUNKS_PER_STREAM):
        for place, stream in enumerate(streams):
            chunk = chunks[(place + step) % len(chunks)]
            start = time.perf_counter()
            stream(chunk)
            times.append(time.perf_counter() - start)
    return float(np.percentile(times, 99))


def vad(settings: Settings) -> Iterator[Result]:
    model, clip = models.path("silero"), samples.speech_chunks()
    chunks = list(clip)
    openers = {name: runtime(name).streams(model) for name in NAMES}

    single = {name: open_stream() for name, open_stream in openers.items()}
    check_agreement({name: [np.array(_listen(stream, chunks))] for name, stream in single.items()})
    costs: Costs = {name: [] for name in NAMES}
    played = chunks * 4
    for _, name in turns(NAMES, settings.rounds(21)):
        costs[name].append(seconds(partial(_listen, single[name], played)) / len(played))
    yield Result("Silero, a 32 ms chunk, 1 thread", costs, target=2, work=[work.silero()], threads=1)

    many = {name: [open_stream() for _ in range(STREAMS)] for name, open_stream in openers.items()}
    for chunk in chunks[30:32]:
        check_agreement({name: [np.array([stream(chunk) for stream in many[name]])] for name in NAMES})
    costs = {name: [] for name in NAMES}
    for number, name in turns(NAMES, settings.rounds(9)):
        costs[name].append(_slowest_percent(many[name], chunks, number * CHUNKS_PER_STREAM))
    yield Result(f"{STREAMS} streams, p99 of a chunk", costs)

    costs = {
        name: [probe.in_new_process(probe.bytes_per_stream, name, model, clip[:3], STREAMS)] for name in NAMES
    }
    yield Result(f"{STREAMS} streams, memory each", costs, figure="fraction", unit="bytes")
