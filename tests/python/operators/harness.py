"""Checks one node against a peer, in each of the ways in which a model may give it its inputs."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import supple

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)

LAST = np.iinfo(np.int64).max
FIRST = np.iinfo(np.int64).min
TOLERANCES = {"float64": 1e-6, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def data(*shape, dtype=np.float32, low=-4, high=4):
    """Random elements, the same each time for the same arguments."""
    values = np.random.default_rng([len(shape), *shape]).uniform(low, high, shape)
    return np.asarray(values > 0 if dtype is bool else values).astype(dtype)


def texts(values):
    return np.array(values, object)


class Setting(np.ndarray):
    """An input that models usually give as a constant: axes, sizes, pads, scales."""


def ints(*values, dtype=np.int64):
    return np.array(values, dtype).view(Setting)


def reals(*values):
    return np.array(values, np.float32).view(Setting)


def scalar(value, dtype=np.int64):
    return np.array(value, dtype).view(Setting)


def reference(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def runtime_in_float32(model, feeds):
    """For the types that ONNX Runtime lacks. The first input has the type of all that are converted."""
    dtype = next(iter(feeds.values())).dtype
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info in model.graph.input:
        if feeds[info.name].dtype == dtype:
            info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    outputs = runtime(model, {k: x.astype(np.float32) if x.dtype == dtype else x for k, x in feeds.items()})
    return [y.astype(dtype) if y.dtype == np.float32 else y for y in outputs]


def formula(function):
    """A peer that calls a function of the inputs, for where both others stray from the specification."""
    return lambda model, feeds: [np.asarray(function(*feeds.values()))]


@dataclass
class Case:
    """A node, and the inputs of its runs. Their types and ranks stay the same, and None is an absent one."""

    operator: str  # After its domain and a dot, unless that is the default one.
    opset: int
    runs: tuple
    peer: object
    outputs: int
    attributes: dict

    def __str__(self):
        dtype = next(x.dtype for x in self.runs[0] if x is not None)
        return "-".join([self.operator.rpartition(".")[2], str(self.opset), dtype.name, *self.attributes])

    def model(self, inputs, *, sizes="free", settings="fed"):
        """`sizes` are "free" or "fixed". `settings` are "fed", "constant", or "computed" during the run."""
        graph = helper.make_graph([], "g", [], [])
        names = []
        for index, x in enumerate(inputs):
            names.append("" if x is None else f"x{index}")
            if x is None:
                continue
            if isinstance(x, Setting) and settings == "constant":
                graph.initializer.append(numpy_helper.from_array(x, names[-1]))
                continue
            element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
            shape = x.shape if sizes == "fixed" else [None] * x.ndim
            graph.input.append(helper.make_tensor_value_info(names[-1], element_type, shape))
            if isinstance(x, Setting) and settings == "computed":
                # Floats are never followed symbolically.
                graph.node.append(
                    helper.make_node("Cast", [names[-1]], [f"f{index}"], to=onnx.TensorProto.DOUBLE)
                )
                graph.node.append(helper.make_node("Cast", [f"f{index}"], [f"c{index}"], to=element_type))
                names[-1] = f"c{index}"
        outputs = [f"y{index}" for index in range(self.outputs)]
        domain, _, operator = self.operator.rpartition(".")
        graph.node.append(helper.make_node(operator, names, outputs, domain=domain, **self.attributes))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        opsets = [helper.make_opsetid(*opset) for opset in {"": 21, domain: self.opset}.items()]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def forms(self):
        """Each model to try, with the runs that it can take."""
        yield self.model(self.runs[0]), self.runs
        has_settings = any(isinstance(x, Setting) for x in self.runs[0])
        if has_settings:
            yield self.model(self.runs[0], settings="computed"), self.runs
        for inputs in self.runs:
            yield self.model(inputs, sizes="fixed", settings="constant"), [inputs]
            if has_settings:
                yield self.model(inputs, settings="constant"), [inputs]
                yield self.model(inputs, sizes="fixed"), [inputs]


def case(operator, opset, *runs, peer=reference, outputs=1, **attributes):
    return Case(operator, opset, runs, peer, outputs, attributes)


def feeds_for(model, inputs):
    return {info.name: np.asarray(inputs[int(info.name[1:])]) for info in model.graph.input}


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance := TOLERANCES.get(expected.dtype.name):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
    else:
        np.testing.assert_array_equal(actual, expected)


def check(case):
    plain = case.model(case.runs[0])
    expected = {id(inputs): case.peer(plain, feeds_for(plain, inputs)) for inputs in case.runs}
    for model, runs in case.forms():
        for optimize in (False, True):
            loaded = supple.load(model.SerializeToString(), threads=1, optimize=optimize)
            for inputs in runs:
                outputs = loaded.run(feeds_for(model, inputs))
                for actual, wanted in zip(outputs.values(), expected[id(inputs)], strict=True):
                    assert_close(actual, np.asarray(wanted))


def check_refused(case, message):
    """Whether the fault shows at load or in the run, the error is a typed one that names the node."""
    for model, runs in case.forms():
        with pytest.raises((supple.ModelError, supple.RunError), match=message) as error:
            supple.load(model.SerializeToString(), threads=1).run(feeds_for(model, runs[0]))
        assert case.operator.rpartition(".")[2] in str(error.value)


def cases(*table):
    return pytest.mark.parametrize("case", table, ids=str)
