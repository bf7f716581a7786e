from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from supple import _core
from supple.onnxruntime._types import as_dtype
from supple.onnxruntime._value import OrtValue, device_named, on_device

if TYPE_CHECKING:
    from supple.onnxruntime._session import InferenceSession


def _view(device_type: str, device_id: int, element_type: Any, shape: Sequence[int], address: int) -> Any:
    gpu = {"cpu": None, "cuda": device_id}.get(device_type.lower(), -1)
    if gpu is not None and gpu < 0:
        raise ValueError(f"there is no device {device_named(device_type, device_id)}")
    return _core._view_memory(address, np.empty(0, as_dtype(element_type)), tuple(shape), gpu)


class IOBinding:
    """The memory that runs read and write in place. A raw pointer must stay valid while it is bound."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = {
            arg.name for arg in session.get_inputs() + session.get_overridable_initializers()
        }
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}  # In the order of binding, each with its latest value.
        self._buffers: dict[str, Any] = {}
        self._devices: dict[str, str] = {}  # Where each output that has no buffer is wanted.

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_cpu_input(name, _view(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run gives the output new memory on that device."""
        if buffer_ptr is None:
            self._outputs[name] = None
            self._devices[name] = device_named(device_type, device_id)
            self._buffers.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs its element_type and shape")
        else:
            buffer = _view(device_type, device_id, element_type, shape, buffer_ptr)
            self.bind_ortvalue_output(name, OrtValue(buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = self._buffers[name] = ortvalue._value
        self._devices.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(value) for value in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = self._outputs.values()
        return [
            value.copy() if isinstance(value, np.ndarray) else on_device(value, "cpu") for value in values
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        for bound in (self._outputs, self._buffers, self._devices):
            bound.clear()

    def synchronize_inputs(self) -> None:
        """A run waits for its inputs by itself."""

    def synchronize_outputs(self) -> None:
        """A run returns with its outputs complete."""

    def _keep(self, results: dict[str, Any]) -> None:
        for name, device in self._devices.items():
            self._outputs[name] = on_device(results[name], device)
