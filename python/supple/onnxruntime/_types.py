"""Element types, by ONNX Runtime's names, by ONNX's numbers and as NumPy has them."""

import re
from typing import Any

import numpy as np

from supple._inputs import ml_dtype

# In the order of ONNX's numbers, from 1.
_NAMES = (
    *(
        "float32",
        "uint8",
        "int8",
        "uint16",
        "int16",
        "int32",
        "int64",
        "string",
        "bool",
        "float16",
        "float64",
    ),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
)
_FIRST_OF_ML_DTYPES = _NAMES.index("bfloat16") + 1


def _element(name: str) -> str:
    return {"float32": "float", "float64": "double"}.get(name, name.replace("_", ""))


NUMBERS = {f"tensor({_element(name)})": number for number, name in enumerate(_NAMES, 1)}


def spelled(type_name: str) -> str:
    """Gives "sequence(map(int64, float32))" as "seq(map(int64,tensor(float)))"."""
    tensors = re.sub(r"\w+(?=\)|$)", lambda name: f"tensor({_element(name[0])})", type_name)
    return tensors.replace("sequence", "seq").replace(" ", "")


def name_of(dtype: np.dtype[Any]) -> str:
    return spelled("string" if dtype.kind in "OSU" else dtype.name)


def as_dtype(element_type: Any) -> np.dtype[Any]:
    """From one of ONNX's numbers, or whatever NumPy takes."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if not 1 <= element_type <= len(_NAMES):
        raise ValueError(f"ONNX has no element type {element_type}")
    name = _NAMES[element_type - 1]
    if element_type >= _FIRST_OF_ML_DTYPES:
        return ml_dtype(name)
    return np.dtype(object if name == "string" else name)
