"""The tolerance to which a real model's outputs must agree between runtimes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4  # of the output's largest magnitude
# For the models that magnify rounding so much that any float32 result lies about 1e-4 from float64's.
LOOSE_TOLERANCE = 1e-3


def assert_agrees(
    actual: NDArray[Any], expected: NDArray[Any], what: str, tolerance: float = TOLERANCE
) -> None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
        raise AssertionError(f"{what} is {found}, but should be {wanted}")
    errors = np.abs(actual - expected)
    allowed = tolerance * np.abs(expected).max(initial=0)
    wrong = ~(errors <= allowed)  # A NaN is wrong too.
    if wrong.any():
        worst = tuple(int(index) for index in np.unravel_index(np.argmax(errors), errors.shape))
        raise AssertionError(
            f"{what} of shape {list(actual.shape)} has {wrong.sum()} values off by more than {allowed:.3g};"
            f" at {list(worst)} it is {actual[worst]:.7g}, but should be {expected[worst]:.7g}"
        )


def assert_loosely_agrees(actual: NDArray[Any], expected: NDArray[Any], what: str) -> None:
    assert_agrees(actual, expected, what, LOOSE_TOLERANCE)


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    a, b = (array.astype(np.float64).ravel() for array in (a, b))
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def assert_aligned(actual: NDArray[Any], expected: NDArray[Any], what: str, least: float = 0.999) -> None:
    """For narrow arithmetic, where a value that rounds the other way changes all that follows."""
    if not (found := cosine(actual, expected)) >= least:
        raise AssertionError(f"{what} has a cosine of {found:.5f} to what it should be")


def assert_same(actual: NDArray[Any], expected: NDArray[Any], what: str) -> None:
    np.testing.assert_array_equal(actual, expected, err_msg=what)
