"""The bodies of the Open Inference protocol (KServe v2) over HTTP, with its binary tensor extension."""

import json
import math
import re
import struct
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import supple
from supple import InputError
from supple._inputs import ml_dtype
from supple.ray._batching import Arrays, Request

LENGTH_HEADER = "Inference-Header-Content-Length"

_DTYPES = {
    **{f"{kind}{bits}": f"{kind.lower()}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{"BOOL": "bool", "BF16": "bfloat16", "BYTES": "object"},
}
_DATATYPES = {name: datatype for datatype, name in _DTYPES.items()}
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "O": {str}}  # By NumPy's kind.
_LENGTH = struct.Struct("<I")  # It comes before each element of type BYTES.
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSUPPORTED_PARAMETERS = ("classification", "shared_memory_region")

_T = TypeVar("_T")


@dataclass(frozen=True)
class Inference:
    request: Request
    binary_outputs: frozenset[str]
    id: str | None


def describe(info: supple.TensorInfo) -> dict[str, Any] | None:
    """Nothing for what the protocol cannot carry: sequences, maps, and types narrower than a byte."""
    element = info.type.removeprefix("optional(").removesuffix(")")
    datatype = "BYTES" if element == "string" else _DATATYPES.get(element)
    if datatype is None:
        return None
    shape = [-1] if info.shape is None else [size if isinstance(size, int) else -1 for size in info.shape]
    return {"name": info.name, "datatype": datatype, "shape": shape}


def decode(body: bytes, json_length: str | None, all_outputs: tuple[str, ...]) -> Inference:
    """`json_length` is the header that tells where the binary tensors begin."""
    try:
        length = len(body) if json_length is None else int(json_length)
        if not 0 <= length <= len(body):
            raise ValueError(f"{LENGTH_HEADER} is {length}, but the body has {len(body)} bytes")
        message = json.loads(body[:length])
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request cannot be read as JSON: {error}") from error

    rest = memoryview(body)[length:]
    feeds: Arrays = {}
    for entry in _field(message, "inputs", list, "the request"):
        name = _field(entry, "name", str, "an input")
        if name in feeds:
            raise InputError(f'input "{name}" is given twice')
        feeds[name], rest = _read_tensor(entry, f'input "{name}"', rest)
    if rest:
        raise InputError(f"{len(rest)} bytes of the body belong to no input")

    by_default = _field(_parameters(message, "the request"), "binary_data_output", bool, "the request", False)
    wanted: dict[str, bool] = {}
    for entry in _field(message, "outputs", list, "the request", []) or [{"name": n} for n in all_outputs]:
        name = _field(entry, "name", str, "an output")
        wanted[name] = _field(_parameters(entry, "an output"), "binary_data", bool, "an output", by_default)
    binary_outputs = frozenset(name for name, is_binary in wanted.items() if is_binary)
    identity = _field(message, "id", str, "the request", "") or None
    return Inference(Request(feeds, tuple(wanted)), binary_outputs, identity)


def encode(head: dict[str, Any], inference: Inference, results: Arrays) -> tuple[bytes, int | None]:
    """The body, and the length of its JSON if binary tensors follow that."""
    entries, blobs = [], []
    for name in inference.request.outputs:
        array = results[name]
        if not isinstance(array, np.ndarray) or array.dtype.name not in _DATATYPES:
            raise InputError(f'the protocol has no type for output "{name}"; name the outputs without it')
        entry: dict[str, Any] = {"name": name, "datatype": _DATATYPES[array.dtype.name], "shape": array.shape}
        if name in inference.binary_outputs:
            blobs.append(_pack_strings(array) if array.dtype == object else array.tobytes())
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    identity = {} if inference.id is None else {"id": inference.id}
    text = json.dumps(head | identity | {"outputs": entries}, separators=(",", ":")).encode()
    return b"".join([text, *blobs]), len(text) if blobs else None


def _field(holder: Any, key: str, kind: type[_T], what: str, default: _T | None = None) -> _T:
    if not isinstance(holder, dict):
        raise InputError(f"{what} must be a JSON object")
    value = default if holder.get(key) is None else holder[key]
    if value is None or type(value) is not kind:
        noun = {
            list: "an array",
            dict: "an object",
            str: "a string",
            bool: "true or false",
            int: "an integer",
        }
        raise InputError(f'{what} needs "{key}" as {noun[kind]}')
    if isinstance(value, str) and _SURROGATE.search(value):
        raise InputError(f'{what} has a "{key}" that is not valid Unicode')
    return value


def _parameters(holder: Any, what: str) -> dict[str, Any]:
    parameters = _field(holder, "parameters", dict, what, {})
    for key in _UNSUPPORTED_PARAMETERS:
        if parameters.get(key):
            raise InputError(f'{what} has the parameter "{key}", whose extension is not supported')
    return parameters


def _read_tensor(entry: dict[str, Any], what: str, rest: memoryview) -> tuple[NDArray[Any], memoryview]:
    """The tensor, and what it leaves of the binary data. Nothing is allocated on the word of its shape."""
    datatype = _field(entry, "datatype", str, what)
    if datatype not in _DTYPES:
        raise InputError(f"{what} has the datatype {datatype!r}, which is none of {list(_DTYPES)}")
    dtype = ml_dtype("bfloat16") if datatype == "BF16" else np.dtype(_DTYPES[datatype])
    shape = _field(entry, "shape", list, what)
    if len(shape) > 32 or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise InputError(f"{what} needs a shape of at most 32 sizes, which are integers and not negative")
    parameters = _parameters(entry, what)
    try:
        if "binary_data_size" in parameters:
            size = _field(parameters, "binary_data_size", int, what)
            if not 0 <= size <= len(rest):
                raise ValueError(f"its binary_data_size is {size}, but {len(rest)} bytes are left")
            values, rest = _from_bytes(rest[:size], dtype), rest[size:]
        else:
            values = _from_json(_field(entry, "data", list, what), dtype)
        if values.size != math.prod(shape):
            raise ValueError(f"it has {values.size} elements, which do not fill the shape {shape}")
        return values.reshape(shape), rest
    except (ValueError, OverflowError, RuntimeError, struct.error) as error:
        raise InputError(f"{what} cannot be read as {datatype}: {error}") from error


def _from_json(data: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    items = np.array(data, object).ravel()
    if strangers := set(map(type, items)) - _JSON_TYPES.get(dtype.kind, {int, float}):
        raise ValueError(f"its data holds a value of type {min(kind.__name__ for kind in strangers)}")
    if dtype.kind in "iu" and items.size:
        limits = np.iinfo(dtype)
        if items.min() < limits.min or items.max() > limits.max:
            raise ValueError(f"its data holds a value outside [{limits.min}, {limits.max}]")
    with np.errstate(over="ignore"):
        return items.astype(dtype) if dtype.kind in "biuO" else items.astype(np.float64).astype(dtype)


def _from_bytes(data: memoryview, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).astype(bool)
    if dtype.kind != "O":
        return np.frombuffer(data, dtype)
    strings = []
    while data:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        if end > len(data):
            raise ValueError("an element runs past the end of its data")
        strings.append(str(data[_LENGTH.size : end], "utf-8", "surrogateescape"))
        data = data[end:]
    return np.array(strings, object)


def _pack_strings(array: NDArray[Any]) -> bytes:
    encoded = (text.encode("utf-8", "surrogateescape") for text in array.flat)
    return b"".join(_LENGTH.pack(len(each)) + each for each in encoded)
