"""What lies outside an output's window does not reach it, whatever the convolution's method."""

import numpy as np
import onnx
import pytest
from graphs import parse

import supple

pytestmark = pytest.mark.cpu_only

CHANNELS = 64
SHAPES = pytest.mark.parametrize(
    ("image", "taps"), [((20, 22), (3, 3)), ((300,), (7,))], ids=["image", "signal"]
)


def convolve(x, weights, **options):
    """Gives the result, the trace, and in float64 the result and the size of each sum's terms."""
    x, weights = x.astype(np.float32), weights.astype(np.float32)
    model = parse(f"g (float{list(x.shape)} x) => (float y) {{ y = Conv(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    loaded = supple.load(model.SerializeToString(), **options)
    with loaded.trace() as trace:
        y = loaded.run({"x": x})["y"][0]
    rank = x.ndim - 2
    windows = np.lib.stride_tricks.sliding_window_view(
        x[0].astype(float), weights.shape[2:], range(1, rank + 1)
    )
    axes = (range(1, rank + 2), [0, *range(-rank, 0)])
    return (
        y,
        "\n".join(trace.lines),
        np.tensordot(weights, windows, axes),
        np.tensordot(abs(weights), abs(windows), axes),
    )


def normal(*shape):
    return np.random.default_rng(len(shape) + shape[0]).standard_normal(shape)


@SHAPES
@pytest.mark.parametrize("intruder", ["zeros", "no data", "outlier", "huge outlier"])
def test_an_error_is_small_beside_the_terms_of_its_own_sum(intruder, image, taps):
    x = normal(1, CHANNELS, *image)
    match intruder:
        case "zeros":
            x[..., 9:] = 0
        case "no data":
            x[..., 9:] = -9999
        case "outlier" | "huge outlier":
            x[0, 5].flat[50] = 1e5 if intruder == "outlier" else -1e9
    y, trace, expected, terms = convolve(x, normal(CHANNELS, CHANNELS, *taps))
    assert "winograd" in trace
    assert np.all(np.abs(y - expected) <= 3e-6 * terms)


@SHAPES
@pytest.mark.parametrize("kind", ["ones", "whole numbers", "each channel alone"])
def test_counts_are_exact(kind, image, taps):
    shape = (CHANNELS, CHANNELS, *taps)
    weights = np.round(9 * normal(*shape)) if kind == "whole numbers" else np.ones(shape)
    if kind == "each channel alone":
        weights = (weights.T * np.eye(CHANNELS)).T
    y, _, expected, _ = convolve(normal(1, CHANNELS, *image) > 1, weights)
    np.testing.assert_array_equal(y, expected)


@SHAPES
def test_a_blurred_mask_is_zero_where_it_should_be(image, taps):
    weights = np.abs(normal(CHANNELS, CHANNELS, *taps))
    y, _, expected, _ = convolve(normal(1, CHANNELS, *image) > 3, weights)
    np.testing.assert_array_equal(y != 0, expected != 0)


@SHAPES
def test_without_optimisation_the_sum_is_plain(image, taps):
    assert (
        "method=direct "
        in convolve(normal(1, CHANNELS, *image), normal(CHANNELS, CHANNELS, *taps), optimize=False)[1]
    )
