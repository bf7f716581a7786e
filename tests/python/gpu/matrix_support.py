"""What the tests of products, convolutions and attention share."""

import re

import ml_dtypes
import numpy as np
import onnx

import supple
from tests.python.graphs import parse

TYPES = {
    "float": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "double": np.float64,
    "int32": np.int32,
    "int64": np.int64,
    "uint64": np.uint64,
}


def integers(element, *shape, seed=0):
    """So small that their sums are exact in any order, and results must match bit for bit."""
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return values.astype(TYPES[element])


def normals(element, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(TYPES[element])


def serialized(text, constants):
    model = parse(text, opset=23)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model.SerializeToString()


class Pair:
    """One model on the GPU and on the CPU."""

    def __init__(self, text, constants=None, **options):
        file = serialized(text, constants or {})
        self.gpu = supple.load(file, device="cuda", **options)
        self.cpu = supple.load(file, device="cpu", **options)
        self.trace = ""

    def check(self, tolerance=0, **feeds):
        """Compares all outputs, and gives the GPU's first."""
        with self.gpu.trace() as trace:
            results = self.gpu.run(feeds)
        self.trace = "\n".join(trace.lines)
        for name, expected in self.cpu.run(feeds).items():
            assert results[name].dtype == expected.dtype
            np.testing.assert_allclose(
                results[name].astype(np.float64),
                expected.astype(np.float64),
                tolerance,
                tolerance,
                err_msg=name,
            )
        return results[self.gpu.outputs[0].name]

    def steps(self, function):
        """The latest run's launches of a function, with their grids."""
        return re.findall(rf"\b{function}<.*?> grid=\S+", self.trace)
