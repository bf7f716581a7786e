"""The sweep's cases: models of one node, small and large, with awkward sizes, broadcasts, axes and types."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from benchmarks.runtimes import Array, Feeds

OPSET = 21


class Constant(np.ndarray[Any, Any]):
    """An input that is stored in the model."""


class Node:
    def __init__(self, operator: str, *inputs: Array | None, outputs: int = 1, **attributes: Any) -> None:
        self.operator, self.outputs, self.attributes = operator, outputs, attributes
        self.inputs = {f"x{index}": x for index, x in enumerate(inputs)}

    @property
    def label(self) -> str:
        """Such as `ReduceSum 7x300 [0]`: shapes, after a W for weights, or short constants' values."""
        words = [self.operator]
        for x in (x for x in self.inputs.values() if x is not None):
            size = "x".join(map(str, x.shape))
            if isinstance(x, Constant):
                words.append(str(x.astype(str).tolist()).replace("'", "") if x.size <= 8 else f"W{size}")
            else:
                words.append(size + ("" if x.dtype == np.float32 else f":{x.dtype}"))
        return " ".join([*words, *(f"{name}={value}" for name, value in self.attributes.items())]).replace(
            ", ", ","
        )

    def feeds(self) -> Feeds:
        return {name: x for name, x in self.inputs.items() if x is not None and not isinstance(x, Constant)}

    def model(self) -> bytes:
        """Every size of an input is left free."""
        names = [name if x is not None else "" for name, x in self.inputs.items()]
        outputs = [f"y{index}" for index in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in self.feeds().items()
        ]
        graph = helper.make_graph(
            [helper.make_node(self.operator, names, outputs, **self.attributes)],
            self.operator,
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(x, name) for name, x in self.inputs.items() if isinstance(x, Constant)],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])
        return bytes(model.SerializeToString())


def data(*shape: int, dtype: Any = np.float32, low: float = -4, high: float = 4) -> Array:
    values = np.random.default_rng(shape).uniform(low, high, shape)
    return np.asarray(values > 0 if dtype is bool else values).astype(dtype)


def indices(*shape: int, below: int) -> Array:
    return data(*shape, dtype=np.int64, low=0, high=below)


def weights(*shape: int) -> Constant:
    return data(*shape, low=-0.1, high=0.1).view(Constant)


def constant(values: Any, dtype: Any = np.int64) -> Constant:
    return np.array(values, dtype).view(Constant)


def _elementwise() -> Iterator[Node]:
    wide = data(301, 1003)
    yield Node("Add", data(7, 5), data(5))
    for operator in (
        "Relu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Exp",
        "Sin",
        "Softplus",
        "HardSwish",
        "Gelu",
        "Round",
    ):
        yield Node(operator, wide)
    yield Node("Log", np.abs(wide) + 1)
    yield Node("Pow", np.abs(wide), constant(1.7, np.float32))
    yield Node("Add", wide, wide)
    yield Node("Mul", wide, data(301, 1))
    yield Node("Sub", data(100003, 3), data(3))
    yield Node("Div", data(301, 1), data(1003, low=1))
    yield Node("Add", data(8, 1, 129, 1), data(1, 12, 1, 33))
    yield Node("Add", *[wide.astype(np.float16)] * 2)
    yield Node("Mul", *[wide.astype(np.float64)] * 2)
    yield Node("Add", *[data(301, 1003, dtype=np.uint8, low=0, high=99)] * 2)
    yield Node("Mod", indices(301, 1003, below=9999), constant(7))
    yield Node("Less", wide, data(1003))
    yield Node("And", data(301, 1003, dtype=bool), data(1003, dtype=bool))
    yield Node("Where", data(301, 1003, dtype=bool), wide, data(1))
    yield Node("PRelu", data(1, 32, 97, 97), weights(32, 1, 1))
    yield Node("Cast", wide, to=TensorProto.FLOAT16)
    yield Node("Cast", wide, to=TensorProto.INT64)
    yield Node("Cast", data(301, 1003, dtype=np.uint8, low=0, high=255), to=TensorProto.FLOAT)
    yield Node("QuantizeLinear", wide, constant(1 / 32, np.float32), constant(128, np.uint8))
    yield Node(
        "DequantizeLinear", data(301, 1003, dtype=np.int8, low=-99, high=99), constant(0.03, np.float32)
    )


def _reductions() -> Iterator[Node]:
    wide, image = data(301, 1003), data(2, 48, 57, 61)
    yield Node("ReduceSum", data(7, 5), constant([1]))
    for x, axes in ((wide, [1]), (wide, [0]), (wide, [0, 1]), (data(100003, 3), [1]), (image, [0, 2])):
        yield Node("ReduceSum", x, constant(axes))
    yield Node("ReduceMean", image, constant([2, 3]))
    yield Node("ReduceMax", image, constant([1]))
    yield Node("ReduceMin", indices(301, 1003, below=9999), constant([1]))
    yield Node("ReduceL2", wide, constant([1]))
    yield Node("ReduceLogSumExp", wide, constant([1]))
    yield Node("ArgMax", wide, axis=1)
    yield Node("ArgMax", image, axis=1)
    yield Node("CumSum", wide, constant(1))
    yield Node("CumSum", wide, constant(0))
    yield Node("TopK", data(1, 50257), constant([50]), outputs=2)
    yield Node("TopK", wide, constant([5]), outputs=2)
    yield Node("TopK", data(8, 3001), constant([3001]), outputs=2)


def _norms() -> Iterator[Node]:
    image, channels = data(2, 48, 57, 61), weights(48)
    for x, axis in ((data(3, 10), 1), (data(301, 1003), 1), (data(50001, 5), 1), (image, 1)):
        yield Node("Softmax", x, axis=axis)
    yield Node("LogSoftmax", data(4, 50257))
    yield Node("LayerNormalization", data(301, 771), weights(771), weights(771))
    yield Node("InstanceNormalization", image, channels, channels)
    yield Node("GroupNormalization", image, channels, channels, num_groups=8)
    yield Node("BatchNormalization", image, channels, channels, channels, np.abs(channels))
    yield Node("LRN", image, size=5)


def _movement() -> Iterator[Node]:
    wide, image = data(301, 1003), data(2, 48, 57, 61)
    yield Node("Transpose", data(7, 5))
    yield Node("Transpose", wide)
    yield Node("Transpose", image, perm=[0, 2, 3, 1])
    yield Node("Transpose", data(4, 129, 12, 64), perm=[0, 2, 1, 3])
    yield Node("Transpose", data(481, 641, 3, dtype=np.uint8, low=0, high=255), perm=[2, 0, 1])
    yield Node("Concat", image, image, axis=1)
    yield Node("Concat", data(100003, 1), data(100003, 2), axis=1)
    yield Node("Split", data(301, 1002), axis=1, num_outputs=3, outputs=3)
    yield Node("Slice", wide, constant([1]), constant([1000]), constant([1]), constant([2]))
    yield Node("Slice", wide, constant([-1]), constant([-9999]), constant([1]), constant([-1]))
    yield Node("Expand", data(301, 1), constant([301, 1003]))
    yield Node("Tile", data(101, 67), constant([5, 9]))
    yield Node("Pad", image, constant([0, 0, 1, 2, 0, 0, 2, 1]))
    yield Node("Pad", image, constant([0, 0, 3, 3, 0, 0, 3, 3]), mode="reflect")
    yield Node("DepthToSpace", image, blocksize=2, mode="CRD")
    yield Node("Trilu", data(4, 257, 257))


def _indexing() -> Iterator[Node]:
    wide = data(301, 1003)
    yield Node("Gather", weights(5003, 384), indices(8, 97, below=5003))
    yield Node("Gather", wide, indices(777, below=1003), axis=1)
    yield Node("GatherElements", wide, indices(301, 500, below=1003), axis=1)
    yield Node("GatherND", data(301, 301, 5), indices(20011, 2, below=301))
    yield Node("ScatterElements", wide, indices(301, 99, below=1003), data(301, 99), axis=1, reduction="add")
    yield Node("ScatterND", wide, np.arange(0, 301, 3).reshape(-1, 1), data(101, 1003))
    yield Node("OneHot", indices(1003, below=301), constant(301), constant([0, 1], np.float32))
    yield Node("NonZero", data(301, 1003, dtype=bool))
    yield Node("Compress", wide, data(301, dtype=bool), axis=0)
    corners = data(1, 2003, 2, low=0, high=500)
    boxes = np.concatenate([corners, corners + 40], axis=2)
    yield Node("NonMaxSuppression", boxes, data(1, 1, 2003), constant([100]), constant([0.5], np.float32))


def _products() -> Iterator[Node]:
    yield Node("MatMul", data(3, 5), data(5, 7))
    yield Node("MatMul", data(1, 1023), weights(1023, 1025))
    yield Node("MatMul", data(1, 1023), data(1023, 1025))
    yield Node("MatMul", data(131, 257), data(257, 259))
    yield Node("MatMul", data(24, 65, 33), data(24, 33, 65))
    yield Node("MatMul", data(5003, 4, 4), data(5003, 4, 1))
    yield Node("MatMul", data(131, 257, dtype=np.float64), data(257, 259, dtype=np.float64))
    yield Node("Gemm", data(257, 131), weights(259, 257), weights(259), transA=1, transB=1)
    yield Node("Einsum", data(4, 65, 6, 32), data(4, 67, 6, 32), equation="bqhd,bkhd->bhqk")
    for operator, gates in (("LSTM", 4), ("GRU", 3)):
        cells = weights(2, gates * 128, 96), weights(2, gates * 128, 128)
        yield Node(operator, data(51, 1, 96), *cells, hidden_size=128, direction="bidirectional")
    yield Node("LSTM", data(21, 16, 96), weights(1, 512, 96), weights(1, 512, 128), hidden_size=128)


def _windows() -> Iterator[Node]:
    image, sound = data(1, 48, 57, 61), data(1, 64, 2003)
    yield Node("Conv", data(1, 3, 9, 9), weights(4, 3, 3, 3))
    yield Node("Conv", data(1, 3, 225, 223), weights(32, 3, 3, 3), strides=[2, 2])
    yield Node("Conv", image, weights(64, 48, 3, 3), pads=[1] * 4)
    yield Node("Conv", image, weights(96, 48, 1, 1))
    yield Node("Conv", image, weights(48, 1, 5, 5), group=48, pads=[2] * 4)
    yield Node("Conv", image, weights(48, 12, 3, 3), group=4, dilations=[2, 2])
    yield Node("Conv", sound, weights(64, 64, 7), dilations=[3])
    yield Node("Conv", sound, weights(1, 64, 7))
    yield Node("Conv", data(1, 8, 17, 19, 21), weights(16, 8, 3, 3, 3))
    yield Node("ConvTranspose", image, weights(48, 24, 2, 2), strides=[2, 2])
    yield Node("ConvTranspose", sound, weights(64, 32, 8), strides=[4], pads=[2, 2])
    yield Node("MaxPool", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield Node("AveragePool", image, kernel_shape=[2, 2], strides=[2, 2])
    yield Node("GlobalAveragePool", image)
    for mode in ("nearest", "linear", "cubic"):
        yield Node("Resize", image, None, constant([1, 1, 2, 2], np.float32), mode=mode)
    yield Node(
        "Resize", data(1, 3, 481, 641), None, None, constant([1, 3, 224, 224]), mode="linear", antialias=1
    )
    yield Node("GridSample", image, data(1, 40, 41, 2, low=-1, high=1))
    for channels, side in ((3, 400), (8, 301), (32, 90)):
        yield Node("GridSample", data(1, channels, side, side), data(1, side, side, 2, low=-1, high=1))
    yield Node("GridSample", data(2, 3, 201, 203), data(2, 201, 203, 2, low=-1.1, high=1.1), mode="cubic")


def nodes() -> Iterator[Node]:
    for family in (_elementwise, _reductions, _norms, _movement, _indexing, _products, _windows):
        yield from family()
