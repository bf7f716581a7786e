"""Changes the float type of a graph."""

from typing import Any

import numpy as np
import onnx


def retype(graph: onnx.GraphProto, dtype: type[np.floating[Any]]) -> None:
    """Gives every float32 tensor, constant and Cast this type. Nested graphs are left as they are."""
    old, new = onnx.TensorProto.FLOAT, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    limit = float(np.finfo(dtype).max)  # Masks are the only constants beyond it.
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == old:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float64).clip(-limit, limit)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values, dtype), tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == old:
            attribute.i = new
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == old:
            value.type.tensor_type.elem_type = new
