"""ONNX Runtime's Python API on Supple. `install()` makes `import onnxruntime` resolve to it."""

from supple.onnxruntime._alias import install
from supple.onnxruntime._binding import IOBinding
from supple.onnxruntime._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from supple.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from supple.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from supple.onnxruntime._session import InferenceSession
from supple.onnxruntime._signature import ModelMetadata, NodeArg
from supple.onnxruntime._value import OrtValue

__version__ = get_version_string()

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
