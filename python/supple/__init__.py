"""Runs ONNX models whose shapes change from call to call, as fast as if they did not."""

from supple._core import (
    Context,
    DeadlineError,
    DeviceError,
    Error,
    InputError,
    Model,
    ModelError,
    Profile,
    RunError,
    TensorInfo,
    Trace,
    UnsupportedError,
    __version__,
    devices,
    load,
)

__all__ = [
    "Context",
    "DeadlineError",
    "DeviceError",
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "Profile",
    "RunError",
    "TensorInfo",
    "Trace",
    "UnsupportedError",
    "__version__",
    "devices",
    "load",
]
