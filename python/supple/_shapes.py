"""Runs a Python operator's shape rule over sizes that are symbols."""

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod, total_ordering
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from supple._core import _Rule

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MIN, _MAX, _EQUAL, _LESS = range(8)


@total_ordering
class Size:
    """A size that differs from run to run.

    `+`, `-`, `*`, `//` and `%` keep it a symbol. Comparing it, or using it as an int, works too, but the
    model is then lowered again for each outcome.
    """

    def __init__(self, rule: _Rule, handle: int) -> None:
        self._rule, self._handle = rule, handle

    def _compute(self, operation: int, swapped: bool, other: "Size | int") -> "Size | int":
        operands = self._handle, _handle(self._rule, other)
        return _size(self._rule, self._rule.compute(operation, *(operands[::-1] if swapped else operands)))

    __add__ = __radd__ = partialmethod(_compute, _ADD, False)
    __mul__ = __rmul__ = partialmethod(_compute, _MULTIPLY, False)
    __sub__ = partialmethod(_compute, _SUBTRACT, False)
    __rsub__ = partialmethod(_compute, _SUBTRACT, True)
    __floordiv__ = partialmethod(_compute, _DIVIDE, False)
    __rfloordiv__ = partialmethod(_compute, _DIVIDE, True)

    def __neg__(self) -> "Size | int":
        return self._compute(_MULTIPLY, False, -1)

    def __mod__(self, other: "Size | int") -> "Size | int":
        return self._compute(_SUBTRACT, False, self._compute(_DIVIDE, False, other) * other)

    def __index__(self) -> int:
        return self._rule.specialize(self._handle)

    def __bool__(self) -> bool:
        return self != 0

    def __lt__(self, other: "Size | int") -> bool:
        return operator.index(self._compute(_LESS, False, other)) != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | int) and operator.index(self._compute(_EQUAL, False, other)) != 0

    def __hash__(self) -> int:
        return hash(operator.index(self))


class Shape(tuple[Size | int, ...]):
    """An input's sizes."""

    dtype: np.dtype[Any]
    _read: Callable[[], tuple[Size | int, ...]]

    @property
    def values(self) -> tuple[Size | int, ...]:
        """The elements of a small integer input."""
        return self._read()


@dataclass(frozen=True)
class AtMost:
    """In an output's shape: an axis that turns out no longer than this."""

    size: Size | int


@dataclass(frozen=True)
class Output:
    """An output's shape with its type, where that is neither the file's nor the first input's."""

    shape: tuple[Size | int | AtMost | None, ...]
    dtype: DTypeLike


def _size(rule: _Rule, handle: int) -> Size | int:
    fixed = rule.fixed(handle)
    return Size(rule, handle) if fixed is None else fixed


def _handle(rule: _Rule, size: Any) -> int:
    return size._handle if isinstance(size, Size) else rule.constant(operator.index(size))


def _input(rule: _Rule, index: int) -> Shape | None:
    dtype = rule.input_type(index)
    if dtype is None:
        return None
    shape = Shape(_size(rule, handle) for handle in rule.input_shape(index))
    shape.dtype = dtype
    shape._read = lambda: tuple(_size(rule, handle) for handle in rule.input_values(index))
    return shape


def apply(function: Callable[..., Any], rule: _Rule) -> None:
    node, inputs = rule.node, [_input(rule, index) for index in range(rule.input_count)]
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    result = function(*inputs, **{k: v for k, v in node.attributes.items() if takes_all or k in parameters})

    is_several = isinstance(result, list | tuple) and any(
        isinstance(s, list | tuple | Output) for s in result
    )
    outputs = result if is_several else [result]
    if len(outputs) != len(node.output_dtypes):
        raise ValueError(f"the shape rule gave {len(outputs)} shapes for {len(node.output_dtypes)} outputs")
    first = next((shape.dtype for shape in inputs if shape is not None), np.dtype(np.float32))
    for index, (output, declared) in enumerate(zip(outputs, node.output_dtypes, strict=True)):
        if not isinstance(output, Output):
            output = Output(output, first if declared is None else declared)
        _declare(rule, index, output)


def _declare(rule: _Rule, index: int, output: Output) -> None:
    if output.shape is None:
        return
    if any(size is None for size in output.shape):
        return rule.set_unbounded(index, output.dtype, len(output.shape))
    sizes = [_handle(rule, size.size if isinstance(size, AtMost) else size) for size in output.shape]
    is_bounded = any(isinstance(size, AtMost) for size in output.shape)
    (rule.set_bounded if is_bounded else rule.set_exact)(index, output.dtype, sizes)
