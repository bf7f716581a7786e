"""Turns what is not yet a NumPy array into one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supple._core import InputError, UnsupportedError


def as_dict(values: object) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"a dict with names as its keys is needed, not {type(values).__name__}")
    return dict(values)


def as_array(name: str, value: Any, declared: np.dtype[Any] | None) -> NDArray[Any]:
    """Tensors keep their type. Python's own numbers take the input's, unless that would change their kind."""
    try:
        if isinstance(value, np.generic):
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        if declared == np.dtype(object):
            return np.asarray(value, object)
        array = np.asarray(value)
        if declared is None or not isinstance(value, list | tuple | int | float):
            return array
        is_integer = "int" in declared.name
        kinds = "biu" if is_integer else "b" if declared.kind == "b" else "biuf"
        if array.size > 0 and array.dtype.kind not in kinds:
            return array
        converted = np.asarray(value, declared)
        if (
            is_integer and declared.kind == "V" and (converted.astype(int) != array).any()
        ):  # These wrap round.
            raise OverflowError(f"a number is out of bounds for {declared.name}")
        return converted
    except (ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise InputError(f'input "{name}" cannot be read as an array: {error}') from error


def ml_dtype(name: str) -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError as error:
        raise UnsupportedError(f"NumPy has no {name} without the ml_dtypes package") from error
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype
