"""What a session tells of its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import supple
from supple.onnxruntime._types import spelled


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the file declares it."""

    name: str
    type: str
    _shape: tuple[int | str | None, ...]

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since callers fill in its sizes. It is empty if the rank is unknown."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def node_arg(info: supple.TensorInfo, sizes: Mapping[str, int]) -> NodeArg:
    shape = tuple(sizes.get(axis, axis) if isinstance(axis, str) else axis for axis in info.shape or ())
    return NodeArg(info.name, spelled(info.type), shape)


class ModelMetadata:
    """All but `custom_metadata_map` are read when first asked for, with the `onnx` package."""

    def __init__(self, custom: dict[str, str], source: str | bytes) -> None:
        self.custom_metadata_map = custom
        self._source = source

    @cached_property
    def _fields(self) -> tuple[Any, ...]:
        import onnx

        if isinstance(self._source, bytes):
            proto = onnx.load_from_string(self._source)
        else:
            proto = onnx.load(self._source, format="protobuf", load_external_data=False)
        names = ("producer_name", "domain", "doc_string", "model_version", "graph.name", "graph.doc_string")
        return tuple(attrgetter(*names)(proto))

    producer_name = property(lambda self: self._fields[0])
    domain = property(lambda self: self._fields[1])
    description = property(lambda self: self._fields[2])
    version = property(lambda self: self._fields[3])
    graph_name = property(lambda self: self._fields[4])
    graph_description = property(lambda self: self._fields[5])
