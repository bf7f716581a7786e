"""Python functions as operators and conditions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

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
    """Checks an operator, and gives each field its exact type."""
    op = given if isinstance(given, Operator) else Operator(cast(Any, given))
    if not callable(op.function):
        raise InputError(
            f"an operator must be a function or a supple.Operator, not {type(op.function).__name__}"
        )
    if not isinstance(op.timeout, int | float | None):
        raise InputError(f"an operator's timeout must be a number of seconds, not {op.timeout!r}")
    devices = [op.devices] if isinstance(op.devices, str) else [str(device) for device in op.devices]
    timeout = None if op.timeout is None else float(op.timeout)
    return Operator(op.function, op.shapes, bool(op.pure), devices, timeout, bool(op.wants_call))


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
