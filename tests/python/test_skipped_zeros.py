"""Products and convolutions skip the zeros that a Relu has left. The results stay the same."""

import numpy as np
import onnx
import pytest
from graphs import parse

import supple

pytestmark = pytest.mark.cpu_only

ENDINGS = {
    "Identity(p)": lambda p, other: p,
    "Relu(s)": lambda p, other: np.maximum(p + other, 0),
    "Tanh(s)": lambda p, other: np.tanh(p + other),
}


def run(product, x, other=None, ending="Identity(p)", threads=2, **weights):
    """`product` makes `p` of the rectified `r`, and `ending` the result of that or of `s = p + other`."""
    other = np.zeros([1] * x.ndim, x.dtype) if other is None else other
    name = "float16" if x.dtype == np.float16 else "float"
    model = parse(
        f"""g ({name}{list(x.shape)} x, {name}{list(other.shape)} other) => ({name} y) {{
            r = Relu(x) {product} s = Add(p, other) y = {ending} }}"""
    )
    for key, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype(x.dtype), key))
    loaded = supple.load(model.SerializeToString(), threads=threads)
    with loaded.trace() as trace:
        y = loaded.run({"x": x, "other": other})["y"]
    assert any(",sparse" in line for line in trace.lines)
    return y


def mostly_negative(shape, density, dtype=np.float32):
    random = np.random.default_rng(0)
    return (random.uniform(0.1, 1, shape) * np.where(random.random(shape) < density, 1, -1)).astype(dtype)


def normal(*shape, dtype=np.float32):
    return (np.random.default_rng(1).standard_normal(shape) / 8).astype(dtype)


@pytest.mark.parametrize("stored", [np.float32, np.float16])
@pytest.mark.parametrize("density", [0, 0.02, 0.3, 1])
@pytest.mark.parametrize("shape", [(1, 333, 210), (7, 48, 128), (61, 1000, 400), (700, 65, 192)], ids=str)
def test_a_product_gives_the_whole_sum(shape, density, stored):
    rows, depth, columns = shape
    x, w = mostly_negative((rows, depth), density), normal(depth, columns, dtype=stored)
    y = run("p = MatMul(r, w)", x, w=w)
    np.testing.assert_allclose(y, np.maximum(x, 0).astype(float) @ w, atol=2e-5)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 5e-3)])
@pytest.mark.parametrize(
    ("taps", "stride", "dilation"), [(1, 1, 1), (1, 2, 1), (3, 2, 1), (3, 1, 20), (3, 1, 1)]
)
def test_a_convolution_gives_the_whole_sum(taps, stride, dilation, dtype, tolerance, ending, threads):
    x = mostly_negative((2, 72, 9, 13), 0.1, dtype)
    w, b = normal(270, 72, taps, taps, dtype=dtype), normal(270, dtype=dtype)
    pad = taps // 2 * dilation
    padded = np.pad(np.maximum(x, 0).astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * pad + 1] * 2, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    expected = np.einsum("ncyxij,fcij->nfyx", windows, w, optimize=True) + b[:, None, None]
    other = normal(*expected.shape, dtype=dtype)
    conv = f"p = Conv<strides={[stride] * 2}, dilations={[dilation] * 2}, pads={[pad] * 4}>(r, w, b)"
    y = run(conv, x, other, ending, threads, w=w, b=b)
    np.testing.assert_allclose(y, ENDINGS[ending](expected, other), atol=tolerance)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_zero_that_meets_an_infinite_weight_gives_nan(rows):
    x, w = mostly_negative((rows, 333), 0.05), normal(333, 210)
    x[:, 7], w[7, 100] = 0, np.inf
    y = run("p = MatMul(r, w)", x, w=w)
    assert np.isnan(y[:, 100]).all()
    assert np.isnan(y).sum() == rows


@pytest.mark.parametrize("rows", [1, 40])
def test_a_nan_among_the_zeros_reaches_its_own_row(rows):
    x = mostly_negative((rows, 333), 0.05)
    x[-1, -1] = np.nan
    y = run("p = MatMul(r, w)", x, w=normal(333, 210))
    assert np.isnan(y[-1]).all()
    assert np.isfinite(y[:-1]).all()
