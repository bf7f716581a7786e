"""Small models from ONNX's text format."""

import numpy as np
import onnx

import supple


def parse(text, opset=17):
    imports = f'"" : {opset}, "local" : 1, "ai.supple" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")


def load(text, opset=17, **options):
    return supple.load(parse(text, opset).SerializeToString(), **options)


def floats(*values):
    return np.array(values, np.float32)
