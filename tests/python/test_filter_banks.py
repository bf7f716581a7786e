"""Filters that mirror themselves, or make a Fourier transform, take less work. The results stay the same."""

import re

import numpy as np
import onnx
import pytest
from graphs import parse

import supple

pytestmark = pytest.mark.cpu_only


def run(operator, x, weights):
    """Gives the result and the kernel's trace line."""
    model = parse(f"g (float[{','.join('?' * x.ndim)}] x) => (float y) {{ y = {operator}(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), "w"))
    loaded = supple.load(model.SerializeToString())
    with loaded.trace() as trace:
        y = loaded.run({"x": x.astype(np.float32)})["y"]
    return y, "\n".join(trace.lines)


def filter_bank(taps, periodic, even, odd):
    weights = np.random.default_rng(0).standard_normal((even + odd, taps)).astype(np.float32)
    paired = weights[:, int(periodic) :]
    paired += paired[:, ::-1] * np.repeat([1, -1], [even, odd])[:, np.newaxis]
    return weights


def check_filters(weights, x):
    y, trace = run("Conv<strides=[7]>", x, weights[:, np.newaxis])
    windows = np.lib.stride_tricks.sliding_window_view(x[:, 0], weights.shape[1], axis=1)[:, ::7]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, np.einsum("bpk,fk->bfp", windows, weights), atol=1e-4)
    return re.search(r"method=(\w+)", trace)[1]


@pytest.mark.parametrize(("even", "odd"), [(65, 65), (20, 0), (0, 20), (1, 70)])
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("taps", [64, 45])
def test_mirrored_filters_are_folded(taps, periodic, even, odd):
    x = np.random.default_rng(1).standard_normal((3, 1, 2000))
    x[1, 0, 100] = np.nan
    assert check_filters(filter_bank(taps, periodic, even, odd), x) == "mirrored"


def test_folding_does_not_overflow():
    weights = filter_bank(32, False, 16, 0)[:, np.newaxis] / 1000
    y, trace = run("Conv", np.full((1, 1, 32), 2e38), weights)
    assert "mirrored" in trace
    np.testing.assert_allclose(y.ravel(), 2e38 * weights.sum((1, 2), float), atol=1e32)


@pytest.mark.parametrize("miss", ["one tap", "odd before even"])
def test_filters_that_are_nearly_mirrored_are_not(miss):
    weights = filter_bank(64, True, 20, 20)
    if miss == "one tap":
        weights[25, 63] += 1
    else:
        weights = weights[::-1]
    assert check_filters(weights, np.random.default_rng(1).standard_normal((1, 1, 200))) == "direct"


def fourier_bank(taps, bins, direction=-1):
    window = np.random.default_rng(0).uniform(-1, 1, taps)
    window[:9] = 0
    filters = window * np.exp(direction * 2j * np.pi * np.outer(np.arange(bins), np.arange(taps)) / taps)
    return np.concatenate([filters.real, filters.imag]).astype(np.float32)


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("frames", [1, 4, 6, 131])
@pytest.mark.parametrize(("taps", "bins"), [(128, 65), (400, 201), (256, 256), (512, 130)])
def test_a_spectrogram_is_a_fourier_transform(taps, bins, frames, direction):
    x = np.random.default_rng(1).standard_normal((3, 1, taps + 7 * frames - 1))
    assert check_filters(fourier_bank(taps, bins, direction), x) == "fourier"


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_sample_that_is_not_finite_reaches_a_spectrogram_as_in_a_plain_sum(value):
    x = np.random.default_rng(1).standard_normal((1, 1, 400))
    x[0, 0, 200] = value
    assert check_filters(fourier_bank(128, 65), x) == "fourier"


@pytest.mark.parametrize("miss", ["one tap", "one scale", "two bins swapped", "a longer period"])
def test_filters_that_are_nearly_a_fourier_transform_are_not(miss):
    weights = fourier_bank(128, 65)
    match miss:
        case "one tap":
            weights[129, 100] += 1e-5
        case "one scale":
            weights[[64, 129]] /= 2
        case "two bins swapped":
            weights[[40, 41]] = weights[[41, 40]]
        case "a longer period":
            weights = fourier_bank(256, 65)[:, :128]
    assert check_filters(weights, np.random.default_rng(1).standard_normal((1, 1, 200))) != "fourier"
