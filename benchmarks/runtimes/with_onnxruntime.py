"""ONNX Runtime's CPU provider, with every graph optimisation and with spinning threads."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.runtimes import Array, Calls, Feeds, Stream, new_stream_feeds, present_name


def version() -> str:
    return str(onnxruntime.__version__)


def _session(model: Path, threads: int, dimensions: dict[str, int] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    for name, size in (dimensions or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _named_dimensions(model: Path, feeds: Feeds) -> dict[str, int]:
    import onnx  # Kept out of the processes that measure memory.

    return {
        dimension.dim_param: size
        for value in onnx.load(model, load_external_data=False).graph.input
        for dimension, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True)
        if dimension.dim_param
    }


def _bind(session: Any, inputs: Feeds, outputs: Feeds) -> Any:
    """A binding that reads and writes these arrays in place, and keeps them alive."""
    binding = session.io_binding()
    binding.arrays = (inputs, outputs)
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
    return binding


def calls(model: Path, threads: int, fixed: Feeds | None = None) -> Calls:
    if fixed:
        return _bound_calls(_session(model, threads, _named_dimensions(model, fixed)), fixed)
    session = _session(model, threads)
    names = [output.name for output in session.get_outputs()]

    def make(calls: Sequence[Feeds]) -> list[Array]:
        for feeds in calls:
            outputs: list[Array] = session.run(names, feeds)
        return outputs

    return make


def _bound_calls(session: Any, example: Feeds) -> Calls:
    """With fixed shapes the buffers are bound once, which is faster than `run`."""
    names = [output.name for output in session.get_outputs()]
    inputs = {name: array.copy() for name, array in example.items()}
    outputs = dict(zip(names, session.run(names, example), strict=True))
    binding, run, buffers = _bind(session, inputs, outputs), session.run_with_iobinding, list(inputs.items())

    def make(calls: Sequence[Feeds]) -> list[Array]:
        for feeds in calls:
            for name, buffer in buffers:
                buffer[...] = feeds[name]
            run(binding)
        return list(outputs.values())

    return make


def streams(model: Path) -> Callable[[], Stream]:
    session = _session(model, 1)

    def open_stream() -> Stream:
        feeds = new_stream_feeds()
        samples, probability = feeds["input"], np.zeros((1, 1), dtype=np.float32)
        states = (feeds["state"], feeds["state"].copy())
        # Each binding writes the state that the other reads.
        this, other = (
            _bind(session, feeds | {"state": old}, {"output": probability, "stateN": new})
            for old, new in (states, states[::-1])
        )

        def feed(chunk: Array) -> float:
            nonlocal this, other
            samples[...] = chunk
            session.run_with_iobinding(this)
            this, other = other, this
            return probability.item()

        return feed

    return open_stream


class BoundDecoder:
    """Each step's cache stays in ONNX Runtime's memory, and is bound as the next step's input."""

    def __init__(self, model: Path, threads: int, empty_cache: Feeds) -> None:
        self.session = _session(model, threads)
        self.empty_cache = empty_cache
        self.reset()

    def reset(self) -> None:
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self.cache = [wrap(array) for array in self.empty_cache.values()]

    def step(self, feeds: Feeds) -> Array:
        binding = self.session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for name, value in zip(self.empty_cache, self.cache, strict=True):
            binding.bind_ortvalue_input(name, value)
            binding.bind_output(present_name(name))
        self.session.run_with_iobinding(binding)
        self.logits, *presents = binding.get_outputs()
        self.cache = [
            present if present.shape()[0] else past
            for past, present in zip(self.cache, presents, strict=True)
        ]
        logits: Array = self.logits.numpy()
        return logits


decoder = merged_decoder = BoundDecoder
