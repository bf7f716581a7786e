"""What ONNX Runtime sets for a whole process."""

from typing import Any, Final

API_VERSION: Final = "1.32.0"  # The release of ONNX Runtime that this package is tested against.

load_options: Final[dict[str, Any]] = {}


def get_version_string() -> str:
    return API_VERSION


def set_seed(seed: int) -> None:
    """For the random operators of later sessions."""
    load_options["seed"] = seed % 2**64


def _have_no_effect(*_: object, **__: object) -> None:
    """Supple logs nothing, sends nothing anywhere, and finds its libraries by itself."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = _have_no_effect
set_default_logger_severity = set_default_logger_verbosity = _have_no_effect
