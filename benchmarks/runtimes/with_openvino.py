"""OpenVINO's CPU device, tuned for latency and held to float32 unless a row asks for less.

`infer(feeds)` spends tens of microseconds sorting out its argument in Python, so inputs go through the
request's tensors instead.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, cycle
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino.opset13
from openvino._offline_transformations import apply_make_stateful_transformation

from benchmarks.runtimes import Array, Calls, Feeds, Stream, new_stream_feeds, present_name


def version() -> str:
    return str(openvino.__version__).split("-")[0]


@cache
def _core() -> Any:
    return openvino.Core()


def _compile(model: Any, threads: int, precision: str = "float32") -> Any:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[precision],
        "KV_CACHE_PRECISION": "f32",
    }
    return _core().compile_model(model, "CPU", settings)


def _read_with_shapes(model: Path, feeds: Feeds) -> Any:
    graph = _core().read_model(model)
    graph.reshape({name: list(array.shape) for name, array in feeds.items()})
    return graph


def _infer(request: Any, feeds: Feeds) -> list[Array]:
    for name, array in feeds.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return list(request.infer(share_outputs=True).to_tuple())


def calls(model: Path, threads: int, fixed: Feeds | None = None, precision: str = "float32") -> Calls:
    if fixed:
        return _static_calls(
            _compile(_read_with_shapes(model, fixed), threads, precision).create_infer_request(), fixed
        )
    request = _compile(model, threads, precision).create_infer_request()

    def make(calls: Sequence[Feeds]) -> list[Array]:
        for feeds in calls:
            outputs = _infer(request, feeds)
        return outputs

    return make


def _static_calls(request: Any, example: Feeds) -> Calls:
    buffers = [(name, request.get_tensor(name).data) for name in example]

    def make(calls: Sequence[Feeds]) -> list[Array]:
        for feeds in calls:
            for name, buffer in buffers:
                buffer[...] = feeds[name]
            request.infer(share_outputs=True)
        return [tensor.data for tensor in request.output_tensors]

    return make


def streams(model: Path) -> Callable[[], Stream]:
    feeds = new_stream_feeds()
    graph = _read_with_shapes(model, feeds)
    apply_make_stateful_transformation(graph, {"state": "stateN"})
    compiled = _compile(graph, 1)

    def open_stream() -> Stream:
        request = compiled.create_infer_request()
        request.get_tensor("sr").data[...] = feeds["sr"]
        samples, output = request.get_tensor("input").data, request.get_tensor("output").data

        def feed(chunk: Array) -> float:
            samples[...] = chunk
            request.infer(share_outputs=True)
            probability: float = output.item()
            return probability

        return feed

    return open_stream


class StatefulDecoder:
    """The cache becomes the request's state."""

    def __init__(self, model: Path, threads: int, empty_cache: Feeds) -> None:
        graph = _core().read_model(model)
        graph.reshape({each.any_name: [1, *list(each.partial_shape)[1:]] for each in graph.inputs})
        apply_make_stateful_transformation(graph, {name: present_name(name) for name in empty_cache})
        self.request = _compile(graph, threads).create_infer_request()

    def reset(self) -> None:
        self.request.reset_state()

    def step(self, feeds: Feeds) -> Array:
        return _infer(self.request, feeds)[0]


decoder = StatefulDecoder


def _branch(model: Path, uses_cache: bool) -> Any:
    """One side of a merged decoder, for batch 1. OpenVINO cannot compile the If."""
    graph = _core().read_model(model)
    flag = graph.input("use_cache_branch").node
    flag.output(0).replace(openvino.opset13.constant(np.array([uses_cache])).output(0))
    graph.remove_parameter(flag)
    graph.reshape({each.any_name: [1, *list(each.partial_shape)[1:]] for each in graph.inputs})
    return graph


class SplitDecoder:
    """One request makes the first step, and two take turns with the later ones. Each reads the cache where
    another left it."""

    def __init__(self, model: Path, threads: int, empty_cache: Feeds) -> None:
        first, later = (_compile(_branch(model, uses_cache), threads) for uses_cache in (False, True))
        self.first, *self.later = (each.create_infer_request() for each in (first, later, later))
        self.empty_cache = empty_cache
        self.reset()

    def reset(self) -> None:
        self.cache = {name: openvino.Tensor(array) for name, array in self.empty_cache.items()}
        self.requests = chain([self.first], cycle(self.later))

    def step(self, feeds: Feeds) -> Array:
        request = next(self.requests)
        request.set_tensors(self.cache)
        logits = _infer(request, {name: x for name, x in feeds.items() if name != "use_cache_branch"})[0]
        for name in self.cache:
            if request is self.first or ".decoder." in name:
                self.cache[name] = request.get_tensor(present_name(name))
        return logits


merged_decoder = SplitDecoder
