"""Models at the edge of what users bring: very many nodes, and more than 4 GB of weights."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import supple
from benchmarks.probe import first_result, in_new_process
from benchmarks.result import Result
from benchmarks.runtimes import BASELINE, SUPPLE, Array
from benchmarks.timing import Settings
from tools.agreement import assert_agrees

NODES = 100_000
WIDTH = 4096
LAYERS = 68  # Of 64 MiB each.


def _model(nodes: Sequence[onnx.NodeProto], weights: Sequence[TensorProto], width: int) -> bytes:
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", width])
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    file: bytes = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    return file


def _graphs(x: Array) -> Iterator[tuple[str, bytes, Array]]:
    names = ["x", *(f"v{index}" for index in range(NODES))]
    terms = np.random.default_rng(0).integers(-1000, 1000, (NODES, 1, x.size)).astype(np.float32) / 8
    weights = [numpy_helper.from_array(term, f"w{index}") for index, term in enumerate(terms)]

    chain = [helper.make_node(("Abs", "Neg")[i % 2], [names[i]], [names[i + 1]]) for i in range(NODES)]
    yield "a chain", _model(chain, [], x.size), -np.abs(x)
    sums = [helper.make_node("Add", [names[i], f"w{i}"], [names[i + 1]]) for i in range(NODES)]
    yield "a chain with a weight each", _model(sums, weights, x.size), x + terms.sum(0)
    wide = [helper.make_node("Add", ["x", f"w{i}"], [names[i + 1]]) for i in range(NODES - 1)]
    wide.append(helper.make_node("Concat", names[1:-1], ["y"], axis=0))
    yield "side by side, with a weight each", _model(wide, weights[:-1], x.size), x + terms[:-1, 0]


def nodes(settings: Settings) -> Iterator[Result]:
    x = np.arange(16, dtype=np.float32)[None]
    for label, file, expected in _graphs(x):
        costs = []
        for _ in range(settings.rounds(3)):
            start = time.perf_counter()
            with supple.load(file, threads=settings.threads) as model:
                costs.append(time.perf_counter() - start)
                [y] = model.run({"x": x}).values()
            assert_agrees(y, expected, label)
        yield Result(f"Loading {NODES:,} nodes, {label}", {SUPPLE: costs}, target=3, figure="cost")


def _write_layers(folder: Path, x: Array) -> Array:
    """Writes a chain of products, each with other weights, and returns its result."""
    matrix = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    products: list[onnx.NodeProto] = []
    tensors = []
    with (folder / "weights").open("wb") as data:
        for index in range(LAYERS):
            place = {"location": "weights", "offset": str(data.tell())}
            tensor = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.extend(onnx.StringStringEntryProto(key=k, value=v) for k, v in place.items())
            tensors.append(tensor)
            source = products[-1].output[0] if products else "x"
            products.append(helper.make_node("MatMul", [source, tensor.name], [f"v{index}"]))
            matrix = np.roll(matrix, 1, axis=0)
            matrix.tofile(data)
            x = x @ matrix
    (folder / "model.onnx").write_bytes(_model(products, tensors, WIDTH))
    return x


def weights(settings: Settings) -> Iterator[Result]:
    x = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = _write_layers(folder, x)
        size = (folder / "weights").stat().st_size
        result = in_new_process(first_result, SUPPLE, folder / "model.onnx", settings.threads, {"x": x})
    assert_agrees(result.outputs[0], expected, "the output of the products")
    yield Result(
        f"{size / 1e9:.1f} GB of external weights, peak resident against their size",
        {SUPPLE: [result.peak_bytes], BASELINE: [size]},
        target=1.2,
        figure="fraction",
        unit="bytes",
    )
