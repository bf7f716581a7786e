"""Makes this package answer to the name `onnxruntime`."""

import importlib
import os
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from typing import Any

from supple.onnxruntime._environment import API_VERSION, load_options

_MODULES = (
    "",
    ".capi",
    ".capi.onnxruntime_pybind11_state",
    ".transformers",
    ".transformers.io_binding_helper",
)


class _Distribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        fields = (
            f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {API_VERSION}\nSummary: Supple's alias\n"
        )
        return fields if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class _Finder(DistributionFinder):
    """Some libraries ask `importlib.metadata` whether ONNX Runtime is installed."""

    def find_spec(self, *_: object) -> None:
        return None

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> Iterator[Distribution]:
        if context is not None and context.name == "onnxruntime":
            yield _Distribution()


def install(**options: Any) -> None:
    """From now on, `import onnxruntime` gives this package, in this process.

    `options` are those of `supple.load`, for every later session. They win over the session's own.
    """
    modules = {
        f"onnxruntime{name}": importlib.import_module(f"supple.onnxruntime{name}") for name in _MODULES
    }
    present = sys.modules.get("onnxruntime")
    if present is None:
        sys.modules.update(modules)
        sys.meta_path.insert(0, _Finder())
    elif present is not modules["onnxruntime"]:
        raise RuntimeError("onnxruntime is already imported: call install() before importing what uses it")
    load_options.update(options)
