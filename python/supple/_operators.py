"""Python functions as operators and conditions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple._core import InputError


@dataclass(frozen=True)
class Operator:
    """A function with what is known about it.

    It is called as `function(*arrays, **attributes)`, and returns an array, a tuple of them, or a `Future`
    of either.
    """

    function: Callable[..., Any]
    shapes: Callable[..., Any] | None = None
    """Takes the inputs' shapes, and gives the output's, or a list of the outputs'."""
    pure: bool = False
    """Whether it has no effect but its outputs, so that it need not run if nothing uses them."""
    devices: Sequence[str] = ("cpu",)
    timeout: float | None = None
    """In seconds."""
    wants_call: bool = False
    """Whether its first argument is a `Call`."""


def declare(given: object) -> Operator:
    if isinstance(given, Operator) and callable(given.function):
        return given
    if not callable(given):
        raise InputError(f"an operator must be a function or a supple.Operator, not {type(given).__name__}")
    return Operator(given)


def as_output(value: Any) -> NDArray[Any]:
    if isinstance(value, np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"an operator must return arrays, not {type(value).__name__}")
    return np.from_dlpack(value)


def as_answer(value: Any) -> int:
    answer = int(value) if isinstance(value, np.bool_) else int(operator.index(value))
    if not -(2**31) <= answer < 2**31:
        raise OverflowError(f"a condition's answer must fit int32, and {answer} does not")
    return answer
