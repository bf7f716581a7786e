"""ONNX's standard backend API, which its test suite and other tools drive. It needs the `onnx` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import supple


def _device_name(device: str) -> str:
    """Supple's name for ONNX's "CPU", "CUDA" or "CUDA:1"."""
    return "cuda:0" if device == "CUDA" else device.lower()


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise supple.InputError(f"{len(values)} inputs were given, but these are needed: {', '.join(names)}")
    return dict(zip(names, values, strict=True))


class SuppleRep(BackendRep):
    """A loaded model."""

    def __init__(self, model: supple.Model) -> None:
        self.model = model
        self._input_names = [info.name for info in model.inputs]
        self._output_names = [info.name for info in model.outputs]
        self._outputs: Any = namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the graph's order, or one array. The result's index may be a name."""
        by_name = self.model.run(_by_name(inputs, self._input_names), **options)
        outputs: tuple[Any, ...] = self._outputs(*(by_name[name] for name in self._output_names))
        return outputs


class SuppleBackend(Backend):
    """Its methods pass their keyword arguments on to `supple.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _device_name(device) in supple.devices()

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device, **options)
        except (supple.UnsupportedError, supple.DeviceError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> SuppleRep:
        # ONNX's test runner passes its tolerances along with the options.
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return SuppleRep(supple.load(model.SerializeToString(), device=_device_name(device), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node at the opset `opset_version`, by default the newest. Needs no `outputs_info`."""
        given = _by_name(inputs, [name for name in node.input if name])
        feeds = {name: np.asarray(value) for name, value in given.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid(node.domain, options.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), feeds, device, **options)


is_compatible = SuppleBackend.is_compatible
prepare = SuppleBackend.prepare
run_model = SuppleBackend.run_model
run_node = SuppleBackend.run_node
supports_device = SuppleBackend.supports_device
