"""The bodies of the Open Inference protocol, which need no Ray. tests/python/ray has a real client."""

import json

import numpy as np
import pytest

import supple
from supple.ray._protocol import decode, encode


def decoded(binary=b"", outputs=None, **entry):
    message = {"inputs": [{"name": "x", "datatype": "INT8", "shape": [2]} | entry], "outputs": outputs}
    text = json.dumps(message).encode()
    return decode(text + binary, str(len(text)), ("y",))


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    ("datatype", "data"),
    [
        ("BOOL", [True, False]),
        ("UINT64", [0, 2**64 - 1]),
        ("INT8", [-128, 127]),
        ("FP16", [0.5, float("inf")]),
        ("BF16", [0.5, -3.0]),
        ("FP64", [0.1, 1e300]),
        ("BYTES", ["", "naïve\0"]),
    ],
)
def test_a_tensor_comes_back_as_it_went(datatype, data, is_binary):
    asked = [{"name": "y", "parameters": {"binary_data": is_binary}}]
    inference = decoded(datatype=datatype, data=[data], shape=[1, 2], outputs=asked)
    body, length = encode({}, inference, {"y": inference.request.feeds["x"]})
    assert (length is not None) == is_binary
    (entry,) = json.loads(body[:length])["outputs"]
    assert entry["datatype"] == datatype
    assert decoded(body[length or len(body) :], **entry).request.feeds["y"].tolist() == [data]


def test_any_byte_but_zero_is_true():
    x = decoded(b"\0\7", datatype="BOOL", parameters={"binary_data_size": 2}).request.feeds["x"]
    assert x.view(np.uint8).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, 'needs "data"'),
        ({"data": [1]}, "do not fill"),
        ({"data": [1, 2.5]}, "type float"),
        ({"data": [1, True]}, "type bool"),
        ({"data": [1, None]}, "type NoneType"),
        ({"data": [1, [2]]}, "type list"),
        ({"data": [1, 128]}, "outside"),
        ({"data": [1, 10**400], "datatype": "FP32"}, "too large"),
        ({"data": [1, "2"], "datatype": "FP32"}, "type str"),
        ({"data": [], "datatype": "FLOAT"}, "none of"),
        ({"data": [], "shape": [-1]}, "not negative"),
        ({"data": [], "shape": [2.0]}, "integers"),
        ({"data": [], "shape": [2**40, 2**40]}, "do not fill"),
        ({"data": [], "shape": [2**62, 2**62, 0]}, "cannot be read"),
        ({"name": 3}, 'needs "name"'),
        ({"parameters": {"binary_data_size": 3}, "binary": b"12"}, "2 bytes are left"),
        ({"parameters": {"binary_data_size": -1}, "binary": b"123"}, "is -1"),
        ({"parameters": {"binary_data_size": 2}, "binary": b"123"}, "belong to no input"),
        ({"parameters": {"binary_data_size": 3}, "binary": b"123", "datatype": "INT16"}, "multiple"),
        (
            {"parameters": {"binary_data_size": 5}, "binary": b"\7\0\0\0a", "datatype": "BYTES"},
            "past the end",
        ),
        ({"parameters": {"binary_data_size": 1}, "binary": b"\7", "datatype": "BYTES"}, "cannot be read"),
        ({"parameters": {"shared_memory_region": "r"}}, "not supported"),
        ({"data": [1, 2], "outputs": ["y"]}, "JSON object"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_cause(entry, cause):
    with pytest.raises(supple.InputError, match=cause):
        decoded(**entry)


@pytest.mark.parametrize(
    ("body", "length"),
    [
        (b"", None),
        (b"\xff{", None),
        (b"[]", None),
        (b"{}", None),
        (b"[" * 100_000, None),
        (b"{}", "3"),
        (b"{}", "x"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused(body, length):
    with pytest.raises(supple.InputError, match="the request"):
        decode(body, length, ())
