import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import supple
from supple import GpuTensor, _core
from supple.onnxruntime._types import NUMBERS, as_dtype, name_of


def device_named(device_type: str, device_id: int) -> str:
    return "cpu" if device_type.lower() == "cpu" else f"{device_type.lower()}:{device_id}"


def on_device(value: Any, device: str) -> Any:
    """The value itself, if it lies there already or is no tensor."""
    present = value.device if isinstance(value, GpuTensor) else "cpu"
    is_tensor = isinstance(value, np.ndarray | GpuTensor)
    return supple.to_device(value, device) if is_tensor and present != device else value


class OrtValue:
    """An array, a tensor on a GPU, or a sequence, map or `None` that a model gave."""

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the CPU, it shares a contiguous array's memory."""
        return cls(on_device(np.asarray(array, order="C"), device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, array: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        return cls.ortvalue_from_numpy(array.view(as_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, as_dtype(element_type)), device_type, device_id)

    @classmethod
    def from_dlpack(cls, tensor: Any, /) -> "OrtValue":
        return cls(_core._view_gpu_tensor(tensor) or np.from_dlpack(tensor))

    def numpy(self) -> NDArray[Any]:
        """The array itself, or a copy of a tensor on a GPU."""
        array: NDArray[Any] = on_device(self._tensor, "cpu")
        return array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        target, source = self._tensor, data._tensor if isinstance(data, OrtValue) else data
        if source.dtype != target.dtype or math.prod(source.shape) != math.prod(target.shape):
            raise RuntimeError(f"{source.dtype}{source.shape} does not fit {target.dtype}{target.shape}")
        if source.shape != target.shape:
            source = on_device(source, "cpu").reshape(target.shape)
        if isinstance(target, GpuTensor):
            target._assign(source)
        else:
            np.copyto(target, on_device(source, "cpu"))

    def data_ptr(self) -> int:
        tensor = self._tensor
        return tensor._address if isinstance(tensor, GpuTensor) else tensor.ctypes.data

    def device_name(self) -> str:
        return "cuda" if isinstance(self._value, GpuTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return name_of(self._tensor.dtype)

    def element_type(self) -> int:
        return NUMBERS[self.data_type()]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._tensor.shape) * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | GpuTensor)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and not any(isinstance(item, dict) for item in self._value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    @property
    def _tensor(self) -> NDArray[Any] | GpuTensor:
        if not isinstance(self._value, np.ndarray | GpuTensor):
            raise RuntimeError(f"this OrtValue holds a {type(self._value).__name__}, not a tensor")
        return self._value
