"""Supple, with its default options. It is never told the shapes in advance."""

from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import supple
from benchmarks.runtimes import Array, Calls, Feeds, Stream, new_stream_feeds


def version() -> str:
    return getattr(supple, "__version__", None) or metadata.version("supple")


def calls(model: Path, threads: int, fixed: Feeds | None = None, **options: Any) -> Calls:
    run = supple.load(model, threads=threads, **options).run

    def make(calls: Sequence[Feeds]) -> list[Array]:
        for feeds in calls:
            outputs = run(feeds)
        return list(outputs.values())

    return make


def streams(model: Path) -> Callable[[], Stream]:
    loaded = supple.load(model, threads=1)

    def open_stream() -> Stream:
        feeds = new_stream_feeds()
        context = loaded.context(carry={"stateN": "state"})
        context.state["state"] = feeds["state"]
        rate = feeds["sr"]

        def feed(chunk: Array) -> float:
            probability: float = context.run({"input": chunk, "sr": rate})["output"].item()
            return probability

        return feed

    return open_stream


class CarriedDecoder:
    def __init__(self, model: Path, threads: int, empty_cache: Feeds, **options: Any) -> None:
        self.context = supple.load(model, threads=threads, **options).context(
            carry={"present.*": "past_key_values.*"}
        )
        self.empty_cache = self.cache = empty_cache

    def reset(self) -> None:
        self.cache = self.empty_cache

    def step(self, feeds: Feeds) -> Array:
        logits: Array = self.context.run(feeds | self.cache)["logits"]
        self.cache = {}
        return logits


decoder = merged_decoder = CarriedDecoder
