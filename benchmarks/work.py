"""The work in a model call: its matrix products and convolutions, and the weights that they read."""

import math
from dataclasses import dataclass
from pathlib import Path

import onnx

FLOAT = 4  # bytes


@dataclass(frozen=True)
class Work:
    operations: float  # A multiply-add counts as two.
    bytes: float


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
    vocabulary: int = 0  # of the logits; an encoder has none

    def work(self, batch: int, tokens: int, past: int = 0) -> Work:
        rows, width = batch * tokens, self.width
        dense = products(*[(rows, width, 12 * width)] * self.layers, (rows, width, self.vocabulary))
        attention = self.layers * 4 * rows * (past + tokens) * width
        cache = self.layers * 2 * batch * past * width * FLOAT
        return Work(dense.operations + attention, dense.bytes + cache)


MINILM = Transformer(layers=6, width=384)
BERT = Transformer(layers=12, width=768)
GPT2 = Transformer(layers=12, width=768, vocabulary=50257)


def convolutions(model: Path, input_shape: tuple[int, ...]) -> Work:
    """Counted from the graph of an image model."""
    graph = onnx.load(model, load_external_data=False)
    del graph.graph.value_info[:]
    for dimension, size in zip(graph.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=True):
        dimension.dim_value = size
    values = onnx.shape_inference.infer_shapes(graph).graph.value_info
    shapes = {value.name: [each.dim_value for each in value.type.tensor_type.shape.dim] for value in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.graph.initializer}
    sizes = []
    for node in graph.graph.node:
        if node.op_type == "Conv":
            batch, filters, *positions = shapes[node.output[0]]
            sizes.append((batch * math.prod(positions), math.prod(shapes[node.input[1]][1:]), filters))
    return products(*sizes)
