"""Builds ONNX graphs from arithmetic, and tracks their symbolic shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

# A size is a number, or a product such as "3*a*b". Names from "t" on are sizes that no input can have.
Size = int | str
Shape = tuple[Size, ...]

OPSETS = {"": 24, "ai.onnx.ml": 3, "com.microsoft": 1}
COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}
UNROUNDED = COMPARISONS | {"Abs", "Neg", "Relu", "Max", "Min", "Clip", "Where", "Sign", "Floor", "Round"}


def factors(size: Size) -> list[Size]:
    return [int(part) if part.isdigit() else part for part in str(size).split("*")]


def times(*sizes: Size) -> Size:
    parts = [part for size in sizes for part in factors(size)]
    number = math.prod(part for part in parts if isinstance(part, int))
    names = sorted(part for part in parts if isinstance(part, str))
    return "*".join([str(number)] * (number != 1) + names) if names and number else number


def can_be_fed(size: Size) -> bool:
    return not any(str(part).startswith("t") for part in factors(size))


def broadcast(*shapes: Shape) -> Shape | None:
    columns = [set(sizes) - {1} for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in columns):
        return None
    return tuple(sizes.pop() if sizes else 1 for sizes in reversed(columns))


def _arithmetic(kind: str):
    return (lambda a, b: a.graph.map(kind, a, b)), (lambda b, a: b.graph.map(kind, a, b))


@dataclass(eq=False)
class Value:
    graph: Graph
    name: str
    dtype: np.dtype
    shape: Shape
    exact: bool  # Every runtime gets the same bits, so it may be compared or rounded.
    container: str = ""  # "sequence" or "optional", for what is no tensor.

    __add__, __radd__ = _arithmetic("Add")
    __sub__, __rsub__ = _arithmetic("Sub")
    __mul__, __rmul__ = _arithmetic("Mul")
    __truediv__, __rtruediv__ = _arithmetic("Div")
    __pow__ = _arithmetic("Pow")[0]

    def __neg__(self) -> Value:
        return self.map("Neg")

    def __matmul__(self, other: Value) -> Value:
        batch = broadcast(self.shape[:-2], other.shape[:-2])
        shape = batch + self.shape[-2:-1] + (other.shape[-1:] if other.rank > 1 else ())
        return self.graph.node("MatMul", self, other, shape=shape, exact=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def map(self, kind: str, *others, **attributes) -> Value:
        return self.graph.map(kind, self, *others, **attributes)

    def cast(self, dtype) -> Value:
        dtype = np.dtype(dtype)
        return self.graph.node("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def reshape(self, *shape: Size) -> Value:
        return self.graph.node("Reshape", self, self.graph.sizes(shape), shape=shape, allowzero=1)

    def expand(self, *shape: Size) -> Value:
        return self.graph.node("Expand", self, self.graph.sizes(shape), shape=broadcast(self.shape, shape))

    def transpose(self, *order: int) -> Value:
        return self.graph.node("Transpose", self, shape=[self.shape[axis] for axis in order], perm=order)

    def unsqueeze(self, axis: int) -> Value:
        shape = list(self.shape)
        shape.insert(axis % (self.rank + 1), 1)
        return self.graph.node("Unsqueeze", self, [axis], shape=shape)

    def with_size(self, axis: int, size: Size) -> Shape:
        axis %= self.rank
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def reduce(self, kind: str, axes: Sequence[int] = (-1,), keep: bool = True) -> Value:
        gone = {axis % self.rank for axis in axes}
        shape = [
            1 if axis in gone else size for axis, size in enumerate(self.shape) if keep or axis not in gone
        ]
        exact = self.exact and kind in ("Max", "Min")
        return self.graph.node(
            f"Reduce{kind}", self, list(axes), shape=shape, exact=exact, keepdims=int(keep)
        )

    def cut(self, axis: int, start: int, count: int) -> Value:
        bounds = (self.graph.constant([number], np.int64) for number in (start, start + count, axis))
        return self.graph.node("Slice", self, *bounds, shape=self.with_size(axis, count))

    def softmax(self, axis: int = -1) -> Value:
        return self.graph.node("Softmax", self, exact=False, axis=axis)


class Graph:
    def __init__(self, seed: int = 0):
        self.numbers = np.random.default_rng(seed)
        self.inputs: list[Value] = []
        self.values: list[Value] = []  # Those that a node added now may use.
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._counter = itertools.count()

    def new_size(self) -> str:
        return f"t{next(self._counter)}"

    def new_value(self, shape: Sequence[Size], dtype, exact: bool = True) -> Value:
        dtype = np.dtype(dtype)
        return Value(self, f"v{next(self._counter)}", dtype, tuple(shape), exact or dtype.kind != "f")

    def input(self, *shape: Size, dtype=np.float32) -> Value:
        self.inputs.append(self.new_value(shape, dtype))
        return self.inputs[-1]

    def constant(self, elements, dtype=None) -> Value:
        array = np.asarray(elements, dtype)
        value = self.new_value(array.shape, array.dtype)
        self._initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def random(self, shape: Sequence[int], dtype) -> np.ndarray:
        """Small numbers, which every float type holds exactly."""
        kind = np.dtype(dtype).kind
        whole = self.numbers.integers(*{"b": (0, 2), "u": (0, 6), "i": (-4, 5), "f": (-32, 33)}[kind], shape)
        return np.asarray(whole / 16 if kind == "f" else whole).astype(dtype)

    def weight(self, *shape: int, dtype=np.float32) -> Value:
        return self.constant(self.random(shape, dtype))

    def node(self, kind: str, *inputs, shape=None, dtype=None, exact=None, **attributes) -> Value:
        """The output is like the first input unless stated. Lists and ints become int64 constants, and
        None is an input left out."""
        inputs = [x if isinstance(x, Value | None) else self.constant(x, np.int64) for x in inputs]
        output = self.new_value(
            inputs[0].shape if shape is None else shape,
            inputs[0].dtype if dtype is None else dtype,
            all(x.exact for x in inputs if x) if exact is None else exact,
        )
        self.add(kind, inputs, [output], **attributes)
        return output

    def add(self, kind: str, inputs: Sequence[Value], outputs: Sequence[Value], **attributes) -> None:
        names = [x.name if x else "" for x in inputs], [y.name for y in outputs]
        self._nodes.append(helper.make_node(kind, *names, name=f"{kind}_{outputs[0].name}", **attributes))
        self.values.extend(y for y in outputs if not y.container)

    def container(self, kind: str, *inputs, of: str = "sequence", **attributes) -> Value:
        """A node that gives a sequence or an optional, whose tensors have the type of its last input."""
        output = self.new_value((), inputs[-1].dtype)
        output.container = of
        self.add(kind, inputs, [output], **attributes)
        return output

    def map(self, kind: str, *operands, **attributes) -> Value:
        """An elementwise node. Numbers take the type of the last operand that is a value."""
        typed = [x.dtype for x in operands[kind == "Where" :] if isinstance(x, Value)]
        dtype = typed[-1] if typed else np.float32
        operands = [x if isinstance(x, Value) else self.constant(x, dtype) for x in operands]
        return self.node(
            kind,
            *operands,
            shape=broadcast(*(x.shape for x in operands)),
            dtype=bool if kind in COMPARISONS else dtype,
            exact=kind in UNROUNDED and all(x.exact for x in operands),
            **attributes,
        )

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        sizes = [part.shape[axis] for part in parts]
        size = sum(sizes) if all(isinstance(size, int) for size in sizes) else self.new_size()
        return self.node("Concat", *parts, shape=parts[0].with_size(axis, size), axis=axis)

    def size(self, size: Size) -> Value:
        """The size as an int64 vector of one element, read from shapes as exporters do."""
        if isinstance(size, int):
            return self.constant([size], np.int64)
        carrier = next((x for x in self.inputs + self.values if size in x.shape), None)
        if carrier is None and "*" in size:
            first, *rest = factors(size)
            return self.size(first) * self.size(times(*rest))
        carrier = carrier or self.input(size)
        axis = carrier.shape.index(size)
        if self.numbers.random() < 0.5:
            return self.node("Shape", carrier, shape=[1], dtype=np.int64, start=axis, end=axis + 1)
        shape = self.node("Shape", carrier, shape=[carrier.rank], dtype=np.int64)
        return self.node("Gather", shape, [axis], shape=[1])

    def scalar_size(self, size: Size) -> Value:
        return self.node("Squeeze", self.size(size), [0], shape=[])

    def sizes(self, shape: Shape) -> Value:
        if all(isinstance(size, int) for size in shape):
            return self.constant(shape, np.int64)
        return self.concat([self.size(size) for size in shape], 0)

    def positions(self, size: Size) -> Value:
        return self.node("Range", 0, self.scalar_size(size), 1, shape=[size])

    def nested(self, inputs: Sequence[Value], body: Callable[[], Sequence[Value]]) -> onnx.GraphProto:
        """A graph for If or Loop."""
        outer = self._nodes, self.values
        self._nodes, self.values = [], self.values + [x for x in inputs if not x.container]
        outputs = [y if y.container else self.node("Identity", y) for y in body()]
        graph = helper.make_graph(self._nodes, "nested", _declare(inputs, False), _declare(outputs, False))
        self._nodes, self.values = outer
        return graph

    def model(self, outputs: Sequence[Value]) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "main", _declare(self.inputs, True), _declare(outputs, False), self._initializers
        )
        imports = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=11)

    def feeds(self, **sizes: int) -> dict[str, np.ndarray]:
        """All sizes whose names start with "past" are given as `past`."""

        def number(size: Size) -> int:
            return math.prod(part if isinstance(part, int) else sizes[part[:4]] for part in factors(size))

        return {x.name: self.random([number(size) for size in x.shape], x.dtype) for x in self.inputs}


def _declare(values: Sequence[Value], with_shapes: bool) -> list[onnx.ValueInfoProto]:
    return [
        (helper.make_tensor_sequence_value_info if x.container else helper.make_tensor_value_info)(
            x.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape if with_shapes else None
        )
        for x in values
    ]
