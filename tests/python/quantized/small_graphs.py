"""Builds small graphs of quantized operators, and runs them in Supple and in ONNX Runtime."""

import copy
import re

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import supple

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)

FREE = {"constant", "reshape", "expand", "transpose", "slice", "concat", "require"}
# Which inputs have the left side's type, and which are each weight and its zero point.
PRODUCT_INPUTS = {
    **dict.fromkeys(["QLinearMatMul", "QGemm", "QLinearConv"], ((0, 2), [(3, 5)])),
    "MatMulInteger": ((0, 2), [(1, 3)]),
    "QAttention": ((0, 6), [(1, 7)]),
    "DynamicQuantizeLSTM": ((), [(1, 9), (2, 11)]),
}


class Graph:
    """`g.Add(x, 1.5)` adds a node and gives its output's name. Arrays and numbers become initializers."""

    def __init__(self, opset=21):
        self.opset = opset
        self.graph = helper.make_graph([], "g", [], [])
        self.feeds = {}
        self.random = np.random.default_rng(0)

    def floats(self, *shape, low=-2, high=2):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def scales(self, *shape):
        return self.floats(*shape, low=0.005, high=0.02)

    def bytes(self, dtype, *shape):
        return self.random.integers(0, 256, shape).astype(np.uint8).view(dtype)

    def input(self, example, free=(0,)):
        name = f"x{len(self.feeds)}"
        shape = [f"size{axis}" if axis in free else size for axis, size in enumerate(example.shape)]
        element_type = helper.np_dtype_to_tensor_dtype(example.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        self.feeds[name] = example
        return name

    def name_of(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if type(value) is float else None)
        self.graph.initializer.append(numpy_helper.from_array(array, f"c{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.graph.node)}_{index}" for index in range(outputs)]
            domain = "com.microsoft" if operator.startswith("ms_") else ""
            inputs = [self.name_of(x) for x in inputs]
            node = helper.make_node(operator.removeprefix("ms_"), inputs, names, domain=domain, **attributes)
            self.graph.node.append(node)
            return names if outputs > 1 else names[0]

        return add

    def model(self, *outputs):
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.graph, ir_version=10, opset_imports=imports)
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        return model


def with_unsigned_weights(model, feeds):
    """The same sums, in a form that does not saturate in ONNX Runtime on a processor without VNNI."""
    model = copy.deepcopy(model)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    signed = {name for name, value in (constants | feeds).items() if value.dtype == np.int8}

    def shifted(steps):
        name = f"unsigned{len(model.graph.initializer)}"
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(steps.view(np.uint8) ^ 128), name))
        return name

    for node in model.graph.node:
        left, rights = PRODUCT_INPUTS.get(node.op_type, ((), ()))
        if any(node.input[i] in signed for i in left if i < len(node.input)):
            continue
        for weight, zero_point in rights:
            if node.input[weight] in signed and node.input[weight] in constants:
                node.input.extend([""] * (zero_point + 1 - len(node.input)))
                node.input[weight] = shifted(constants[node.input[weight]])
                node.input[zero_point] = shifted(
                    constants[node.input[zero_point]] if node.input[zero_point] else np.int8(0)
                )
    return model


def in_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = with_unsigned_weights(model, feeds)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_alike(actual, expected, tolerance=2e-5):
    """Bytes may be a step apart, in the few places where floats round the other way."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype in (np.int8, np.uint8):
        errors = np.abs(actual.astype(np.int32) - expected)
        assert errors.max(initial=0) <= 1 and errors.sum() <= 1 + errors.size / 200
    elif expected.dtype == np.int32:
        np.testing.assert_array_equal(actual, expected)
    else:
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def kernels_of(loaded):
    return [name for name in re.findall(r"= (\w+)\(", loaded.inspect("optimized")) if name not in FREE]


def check(g, *outputs, expected=None, tolerance=2e-5, **options):
    """Checks the results with and without the passes, and gives the optimised graph's kernels."""
    model = g.model(*outputs)
    expected = in_onnxruntime(model, g.feeds) if expected is None else expected
    for optimize in (False, True):
        loaded = supple.load(model.SerializeToString(), threads=2, optimize=optimize, **options)
        for actual, wanted in zip(loaded.run(g.feeds).values(), expected, strict=True):
            assert_alike(actual, wanted, tolerance)
    return kernels_of(loaded)
