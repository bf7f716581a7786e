"""Weights that meet a zero, or that mirror others, are not read. The results stay the same."""

import numpy as np
import onnx
import pytest
from graphs import parse

import supple


def run(operator, x, weights):
    """Gives the result and the kernel's trace line."""
    model = parse(f"g (float[{','.join('?' * x.ndim)}] x) => (float y) {{ y = {operator}(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), "w"))
    loaded = supple.load(model.SerializeToString())
    with loaded.trace() as trace:
        y = loaded.run({"x": x.astype(np.float32)})["y"]
    return y, "\n".join(trace.lines)


def sparse_row(kept):
    random = np.random.default_rng(kept)
    x = np.zeros((1, 333))
    x[0, random.permutation(333)[:kept]] = random.standard_normal(kept)
    return x, random.standard_normal((333, 210))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("kept", [0, 1, 2, 41, 166, 167, 333])
def test_a_row_with_zeros_gives_the_whole_product(kept, dtype):
    x, weights = sparse_row(kept)
    weights = weights.astype(dtype)
    np.testing.assert_allclose(run("MatMul", x, weights)[0], x @ weights, atol=1e-4)


def test_a_zero_that_meets_an_infinite_weight_gives_nan():
    x, weights = sparse_row(5)
    weights[np.flatnonzero(x == 0)[7], 200] = np.inf
    assert np.flatnonzero(np.isnan(run("MatMul", x, weights)[0])).tolist() == [200]


def test_a_nan_among_the_zeros_is_passed_on():
    x, weights = sparse_row(5)
    x[0, -1] = np.nan
    assert np.isnan(run("MatMul", x, weights)[0]).all()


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
    return "mirrored" in trace


@pytest.mark.parametrize(("even", "odd"), [(65, 65), (20, 0), (0, 20), (1, 70)])
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("taps", [64, 45])
def test_mirrored_filters_are_folded(taps, periodic, even, odd):
    x = np.random.default_rng(1).standard_normal((3, 1, 2000))
    x[1, 0, 100] = np.nan
    assert check_filters(filter_bank(taps, periodic, even, odd), x)


@pytest.mark.parametrize("miss", ["one tap", "odd before even"])
def test_filters_that_are_nearly_mirrored_are_not(miss):
    weights = filter_bank(64, True, 20, 20)
    if miss == "one tap":
        weights[25, 63] += 1
    else:
        weights = weights[::-1]
    assert not check_filters(weights, np.random.default_rng(1).standard_normal((1, 1, 200)))
