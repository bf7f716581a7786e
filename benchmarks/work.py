"""The work in a model call: its matrix products and convolutions, and the weights that they read."""

import json
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.runtimes import Feeds

FLOAT = 4  # bytes


@dataclass(frozen=True)
class Work:
    operations: float  # A multiply-add counts as two.
    bytes: float
    width: int = FLOAT  # of the numbers that are multiplied

    def times(self, factor: float) -> "Work":
        return Work(self.operations * factor, self.bytes * factor, self.width)

    def narrowed(self, width: int) -> "Work":
        return Work(self.operations, self.bytes * width / self.width, width)


def products(*sizes: tuple[int, int, int]) -> Work:
    """Products of (rows, depth, columns), each with its own [depth, columns] weights."""
    operations = sum(2 * math.prod(size) for size in sizes)
    return Work(operations, sum(FLOAT * depth * columns for _, depth, columns in sizes))


def silero() -> Work:
    """The Fourier transform, four convolutions and an LSTM cell."""
    convolutions = [(4, 129 * 3, 128), (2, 128 * 3, 64), (1, 64 * 3, 64), (1, 64 * 3, 128)]
    return products((4, 256, 258), *convolutions, (1, 256, 512))


def magika(files: int) -> Work:
    """The convolution and the classifier. The one-hot product before them is only a look-up."""
    return products((files * 508, 256 * 5, 512), (files, 512, 214))


@dataclass(frozen=True)
class Transformer:
    layers: int
    width: int
    columns: int  # of a layer's weights together, taken as one matrix with `width` rows
    vocabulary: int = 0  # of the logits; an encoder has none
    cache_width: int = 0
    weight_bytes: float = FLOAT  # the fewest that hold a weight exactly

    def work(self, batch: int, tokens: int, past: int = 0) -> Work:
        rows, width = batch * tokens, self.width
        dense = products(*[(rows, width, self.columns)] * self.layers, (rows, width, self.vocabulary))
        attention = self.layers * 4 * rows * (past + tokens) * width
        cache = self.layers * 2 * batch * past * self.cache_width * FLOAT
        return Work(dense.operations + attention, dense.bytes / FLOAT * self.weight_bytes + cache)


MINILM = Transformer(layers=6, width=384, columns=12 * 384)
BERT = Transformer(layers=12, width=768, columns=12 * 768)
GPT2 = Transformer(layers=12, width=768, columns=12 * 768, vocabulary=50257, cache_width=768)
PYTHIA = Transformer(layers=6, width=512, columns=12 * 512, vocabulary=50304, cache_width=512, weight_bytes=2)
SMOLLM = Transformer(
    layers=30,
    width=576,
    columns=2 * 576 + 2 * 192 + 3 * 1536,
    vocabulary=49152,
    cache_width=192,
    weight_bytes=2,
)


def counted(model: Path, calls: Sequence[Feeds]) -> Work:
    """The mean over the calls, from the shapes that ONNX Runtime's profile gives for the graph as it is."""
    import onnxruntime  # Kept out of the processes that measure memory.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # It would hide the weights' shapes.
    options.enable_profiling = True
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        for feeds in calls:
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [_work_of(event["args"]) for event in events if "input_type_shape" in event.get("args", ())]
    return Work(sum(node.operations for node in nodes), sum(node.bytes for node in nodes)).times(
        1 / len(calls)
    )


def _work_of(node: dict[str, Any]) -> Work:
    inputs, outputs = (
        [shape for typed in node[side] for shape in typed.values()]
        for side in ("input_type_shape", "output_type_shape")
    )
    match node["op_name"]:
        case "Conv":
            uses = math.prod(outputs[0]) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            uses = math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul" | "Gemm":
            uses = math.prod(outputs[0]) * inputs[0][-1]
        case "LSTM":
            uses = math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
        case _:
            return Work(0, 0)
    return Work(2 * uses, FLOAT * math.prod(inputs[1]))
