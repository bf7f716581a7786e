from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from supple.onnxruntime._session import InferenceSession
from supple.onnxruntime._signature import NodeArg
from supple.onnxruntime._types import NUMBERS, as_dtype


def _type_among(args: list[NodeArg], name: str) -> str:
    for arg in args:
        if arg.name == name:
            return arg.type
    raise ValueError(f"{name!r} is not among {[arg.name for arg in args]}")


class TypeHelper:
    """Converts between ONNX Runtime's names of types, such as "tensor(float)", and other libraries' types."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), name)

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        args = ort_session.get_inputs() + ort_session.get_outputs()
        return {arg.name: TypeHelper.ort_type_to_onnx_type(arg.type) for arg in args}

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in NUMBERS:
            raise ValueError(f"{ort_type} is not the type of a tensor")
        return NUMBERS[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return as_dtype(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        import torch

        name = np.dtype(numpy_type).name
        if not isinstance(getattr(torch, name, None), torch.dtype):
            raise ValueError(f"PyTorch has no type {name}")
        return getattr(torch, name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return np.dtype(str(torch_type).removeprefix("torch.")).type
