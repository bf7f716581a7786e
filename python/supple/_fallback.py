"""Runs the operators that Supple lacks on ONNX's reference evaluator or on ONNX Runtime, node by node."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from supple._core import InputError, Node
from supple._operators import Operator

if TYPE_CHECKING:
    import onnx


def provider(name: object) -> Callable[[Node], Operator | None]:
    """Gives, for a node, the operator that runs it, or None if the other runtime lacks it too."""
    providers = {
        "reference": (_on_reference, ["onnx"]),
        "onnxruntime": (_on_onnxruntime, ["onnx", "onnxruntime"]),
    }
    if not isinstance(name, str) or name not in providers:
        raise InputError(f'fallback must be "reference" or "onnxruntime", not {name!r}')
    provide, packages = providers[name]
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise InputError(f'fallback="{name}" needs the {package} package') from error
    return provide


def _standalone(node: Node) -> "onnx.NodeProto":
    """The node with names of its own, and with the values of attributes that a function passes in."""
    import onnx

    proto = onnx.NodeProto.FromString(node.serialized)
    proto.domain = node.domain
    proto.input[:] = [name and f"input{i}" for i, name in enumerate(proto.input)]
    proto.output[:] = [f"output{i}" for i in range(len(proto.output))]
    for reference in [attribute for attribute in proto.attribute if attribute.ref_attr_name]:
        name, kind = reference.name, reference.type
        proto.attribute.remove(reference)
        if (value := node.attributes.get(name)) is not None:
            value = onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            proto.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind))
    return cast("onnx.NodeProto", proto)


def _model(node: Node, proto: "onnx.NodeProto", types: dict[str, int]) -> "onnx.ModelProto":
    from onnx import helper

    inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in proto.output]
    opsets = [helper.make_opsetid(node.domain, node.opset)]
    version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    return helper.make_model(
        helper.make_graph([proto], "node", inputs, outputs), opset_imports=opsets, ir_version=max(version, 7)
    )


def _by_input_types(node: Node, start: Callable[["onnx.ModelProto"], Any]) -> Operator:
    """Both runtimes need a model's input types, which only a call tells."""
    from onnx import helper

    proto = _standalone(node)

    @functools.cache
    def runner(types: tuple[tuple[str, np.dtype[Any]], ...]) -> Any:
        return start(
            _model(node, proto, {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in types})
        )

    def run(*arrays: NDArray[Any], **_: Any) -> tuple[NDArray[Any], ...]:
        feeds = {name: array.copy() for name, array in zip(proto.input, arrays, strict=True) if name}
        outputs = runner(tuple((name, array.dtype) for name, array in feeds.items())).run(None, feeds)
        return tuple(np.asarray(output) for output in outputs)

    return Operator(run, pure=True)


def _on_reference(node: Node) -> Operator | None:
    from onnx.reference import ReferenceEvaluator

    proto = _standalone(node)
    try:
        ReferenceEvaluator(_model(node, proto, {name: 1 for name in proto.input if name}))
    except NotImplementedError:
        return None
    return _by_input_types(node, ReferenceEvaluator)


def _on_onnxruntime(node: Node) -> Operator | None:
    import onnx
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    has_kernel = any(
        (kernel.domain, kernel.op_name) == (node.domain, node.op_type) for kernel in get_all_opkernel_def()
    )
    if not has_kernel and not onnx.defs.has(node.op_type, node.domain):
        return None

    def start(model: "onnx.ModelProto") -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A pool for each node would fight with the others.
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    return _by_input_types(node, start)
