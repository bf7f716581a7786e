"""Makes the small models of the other examples from ONNX's text format."""

import onnx


def parse(text: str) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["" : 20, "ai.supple" : 1, "com.microsoft" : 1, "example" : 1]>'
    return onnx.parser.parse_model(header + text)


def model_file(text: str) -> bytes:
    file: bytes = parse(text).SerializeToString()
    return file
