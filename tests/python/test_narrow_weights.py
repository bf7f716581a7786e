"""Float32 matrices whose values all fit in 16 bits are stored so, and nothing else can tell."""

import ml_dtypes
import numpy as np
import pytest
from graphs import parse
from onnx import numpy_helper

import supple


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("last", [0.5, 1 + 2**-20, 1e-42, 1e6, -np.inf])
def test_each_weight_keeps_its_value(half, last):
    weights = np.random.default_rng(0).normal(size=(300, 333)).astype(half).astype(np.float32)
    weights[-1, -1] = last
    proto = parse("g (float[n,300] x) => (float[] y, float[] same) { y = MatMul(x, w)  same = Identity(w) }")
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    model = supple.load(proto.SerializeToString())
    for rows in (1, 20):
        x = np.eye(300, dtype=np.float32)[-rows:]
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(
                model.run({"x": x}, outputs=["y"])["y"], (x[..., None] * weights).sum(1)
            )
    np.testing.assert_array_equal(model.run({"x": x}, outputs=["same"])["same"], weights)
