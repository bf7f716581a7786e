"""Makes the files that the fuzzers start from."""

import io
import itertools
import warnings
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.python.random_graphs.generator import generate

LARGEST = 6000  # Bytes. Larger files are slower to try, and reach little that is new.


def with_constant_integers(case):
    """Sizes, axes and indices go into the file, where the fuzzer can change them."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for info, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic) and (value.dtype.kind in "iu" or value.size <= 8):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
            model.graph.input.remove(info)
    return model


def as_function(model):
    """The same work, with its nodes in a function."""
    graph = model.graph
    inputs = [x.name for x in [*graph.input, *graph.initializer]]
    outputs = [y.name for y in graph.output]
    model.functions.append(
        helper.make_function("local", "F", inputs, outputs, graph.node, model.opset_import)
    )
    model.opset_import.add(domain="local", version=1)
    del graph.node[:]
    graph.node.append(helper.make_node("F", inputs, outputs, domain="local"))
    return model


def with_sparse_weights(model):
    for dense in model.graph.initializer:
        elements = numpy_helper.to_array(dense).ravel()
        places = np.flatnonzero(elements)
        parts = numpy_helper.from_array(elements[places], dense.name), numpy_helper.from_array(places)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, dense.dims))
    del model.graph.initializer[:]
    return model


def model_files() -> Iterator[bytes]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    models = [with_constant_integers(case) for case in cases if "expanded" not in case.name]
    for seed in range(600):
        g, outputs = generate(seed)
        change = {0: as_function, 1: with_sparse_weights}.get(seed % 20, lambda model: model)
        models.append(change(g.model(outputs)))
    return (model.SerializeToString() for model in models if model.ByteSize() <= LARGEST)


def tensor_files() -> Iterator[bytes]:
    shapes = [(), (0, 2), (5,), (2, 3, 2)]
    for shape, code, order, version in itertools.product(
        shapes, ["?", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", "<U3", ">U1", "S2"], "CF", [1, 2, 3]
    ):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, code, order), (version, 0))
        yield file.getvalue()
    for shape, number in itertools.product(shapes, helper.get_all_tensor_dtypes()):
        is_text = number == onnx.TensorProto.STRING
        array = np.full(shape, "text" if is_text else 1, helper.tensor_dtype_to_np_dtype(number))
        yield numpy_helper.from_array(array, "raw").SerializeToString()
        yield helper.make_tensor("listed", number, shape, array.ravel()).SerializeToString()


SEEDS = {"model": model_files, "tensor": tensor_files}
