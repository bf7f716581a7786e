"""Large products stay as accurate as a plain sum, whatever the sizes of their rows, columns and features."""

import numpy as np
import onnx
import pytest

import supple
from tests.python.graphs import parse

ROWS, DEPTH, COLUMNS = 300, 198, 400


def multiply(a, b, operator="MatMul"):
    if operator == "Conv":
        a, b = a.T[np.newaxis], b.T[..., np.newaxis]
    model = parse(f"g (float[{','.join('?' * a.ndim)}] a) => (float y) {{ y = {operator}(a, b) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(b.astype(np.float32), "b"))
    y = supple.load(model.SerializeToString()).run({"a": a.astype(np.float32)})["y"]
    return y[0].T if operator == "Conv" else y


def operands(kind):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((ROWS, DEPTH)), random.standard_normal((DEPTH, COLUMNS))

    def sizes(*shape, decades):
        return 10 ** random.uniform(-decades, decades, shape)

    match kind:
        case "after a Relu":
            a = np.maximum(a, 0)
        case "rows of all sizes":
            a *= sizes(ROWS, 1, decades=9)
        case "rows of extreme sizes":
            a *= sizes(ROWS, 1, decades=30)
        case "columns of all sizes":
            b *= sizes(COLUMNS, decades=5)
        case "columns of extreme sizes":
            b *= sizes(COLUMNS, decades=30)
        case "features in their own units":
            units = sizes(DEPTH, decades=2)
            a, b = a * units, b / units[:, np.newaxis]
        case "a huge feature that nothing uses":
            a[:, 4], b[4] = 1e30, 0
        case "a huge feature that some columns use":
            a[:, 4], b[4, 100:] = 1e9, 0
        case "separate blocks":
            a[:, :99] *= 1e9
            b[:99, 200:] = b[99:, :200] = 0
        case "rows and columns of zeros":
            a[::7] = b[:, ::5] = 0
        case "rows that pick one weight":
            a = np.eye(DEPTH)[random.integers(DEPTH, size=ROWS)]
        case "weights of 16 bits":
            b = b.astype(np.float16)
    return a.astype(np.float32).astype(np.float64), b.astype(np.float32).astype(np.float64)


@pytest.mark.parametrize("operator", ["MatMul", "Conv"])
@pytest.mark.parametrize(
    "kind",
    [
        "normal",
        "after a Relu",
        "rows of all sizes",
        "rows of extreme sizes",
        "columns of all sizes",
        "columns of extreme sizes",
        "features in their own units",
        "a huge feature that nothing uses",
        "a huge feature that some columns use",
        "separate blocks",
        "rows and columns of zeros",
        "rows that pick one weight",
        "weights of 16 bits",
    ],
)
def test_each_error_is_small_beside_the_terms_of_its_own_sum(kind, operator):
    a, b = operands(kind)
    errors = np.abs(multiply(a, b, operator) - a @ b)
    assert np.all(errors <= 2e-6 * (np.abs(a) @ np.abs(b)))


@pytest.mark.parametrize("operator", ["MatMul", "Conv"])
@pytest.mark.parametrize("size", [4, 1000, 50_000])
def test_whole_numbers_stay_exact(size, operator):
    a, b = operands("normal")
    a, b = np.round(a * (np.abs(a) > 1.5)), np.round(size * b)
    b[b == 0] = 1
    np.testing.assert_array_equal(multiply(a, b, operator), a @ b)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_what_is_not_finite_stays_in_its_row_or_column(side, value):
    a, b = operands("normal")
    (a, b)[side][8, 8] = value
    np.testing.assert_allclose(multiply(a, b), a @ b, atol=1e-4)
