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
