"""ONNX's one-node tests, varied in the ways that have led runtimes to wrong answers."""

import dataclasses

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.python.test_onnx_backend import CASES, PASSING

LOWEST = np.iinfo(np.int64).min


@dataclasses.dataclass
class Trial:
    """A node with tensors for its inputs, and perhaps with the outputs that it must give."""

    node: onnx.NodeProto
    opsets: dict
    feeds: dict
    outputs: list | None = None

    @property
    def schema(self):
        return onnx.defs.get_schema(self.node.op_type, self.opsets[self.node.domain], self.node.domain)

    def at_opset(self, opset):
        return Trial(self.node, self.opsets | {self.node.domain: opset}, self.feeds, self.outputs)

    def with_feeds(self, feeds):
        return Trial(self.node, self.opsets, feeds)

    def model(self, nodes=None, constants=None, free=True):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if free else x.shape
            )
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output if name]
        weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
        graph = helper.make_graph(nodes or [self.node], "g", inputs, outputs, weights)
        opsets = [helper.make_opsetid(*opset) for opset in ({"": 21} | self.opsets).items()]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def trials_by_operator():
    groups = {}
    for case in (CASES[name] for name in PASSING):
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        infos = [*graph.input, *graph.output]
        if len(graph.node) != 1 or not inputs or not all(info.type.HasField("tensor_type") for info in infos):
            continue
        if graph.initializer or graph.node[0].op_type in ("Loop", "Scan", "If"):
            continue
        given = zip(graph.input, inputs, strict=True)
        feeds = {info.name: np.asarray(x) for info, x in given if info.name in graph.node[0].input}
        opsets = {opset.domain: opset.version for opset in case.model.opset_import}
        groups.setdefault(graph.node[0].op_type, []).append(Trial(graph.node[0], opsets, feeds, outputs))
    return groups


def resized(trial):
    """For each size that the inputs have, the trial with that size made 0, 1 and one more."""
    for old in sorted({size for x in trial.feeds.values() for size in x.shape}):
        for new in sorted({0, 1, old + 1} - {old}):
            yield trial.with_feeds(
                {
                    name: np.resize(x, [new if size == old else size for size in x.shape])
                    for name, x in trial.feeds.items()
                }
            )


def retyped(trial, dtype, convert):
    """The trial with its first input, and those of that type, converted; None if ONNX does not allow it."""
    formal = trial.schema.inputs
    kinds = {name: formal[min(i, len(formal) - 1)].type_str for i, name in enumerate(trial.node.input)}
    allowed = {each.type_param_str: each.allowed_type_strs for each in trial.schema.type_constraints}
    spelling = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    first = formal[0].type_str
    if (
        f"tensor({spelling})" not in allowed.get(first, [])
        or next(iter(trial.feeds.values())).dtype.kind not in "fiu"
    ):
        return None
    return trial.with_feeds(
        {k: np.asarray(convert(x), dtype) if kinds.get(k) == first else x for k, x in trial.feeds.items()}
    )


def at_older_opsets(trial):
    """The trial at the last opset of each earlier definition, where it is still valid."""
    domain = trial.node.domain
    changes = {s.since_version for s in HISTORY[domain, trial.node.op_type]}
    for opset in sorted(since - 1 for since in changes if 7 < since <= trial.opsets[domain]):
        older = trial.at_opset(opset)
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = 10, older.opsets
        try:
            onnx.checker.check_node(older.node, context)
        except onnx.checker.ValidationError:
            continue
        yield older


def behind(trial, view):
    """A model in which each input is a view of a differently stored tensor, and its feeds."""
    nodes, constants, feeds = [], {}, {}
    for name, x in trial.feeds.items():
        stored, steps, settings = view(x, f"{name}/stored", name) if x.ndim else (x, [], {})
        feeds[f"{name}/stored" if steps else name] = stored
        nodes += steps
        constants |= settings
    return trial.with_feeds(feeds).model([*nodes, trial.node], constants), feeds


def backwards(x, source, target):
    """Every other element of each axis, from the end."""
    stored = np.resize(x.ravel()[::-1], [2 * size for size in x.shape])
    stored[(slice(None, None, -2),) * x.ndim] = x
    settings = {
        "starts": [-1] * x.ndim,
        "ends": [LOWEST] * x.ndim,
        "axes": range(x.ndim),
        "steps": [-2] * x.ndim,
    }
    constants = {f"{target}/{name}": np.int64(values) for name, values in settings.items()}
    return stored, [helper.make_node("Slice", [source, *constants], [target])], constants


def transposed(x, source, target):
    return x.T.copy(), [helper.make_node("Transpose", [source], [target])], {}


def in_loop(trial):
    """A model whose Loop runs the node `trips` times, on states, and stacks its outputs."""
    undeclared = helper.make_empty_tensor_value_info
    names = {name: f"{name}/inner" for name in [*trial.node.input, *trial.node.output] if name}
    node = onnx.NodeProto.FromString(trial.node.SerializeToString())
    node.input[:], node.output[:] = (
        [names.get(name, "") for name in each] for each in (node.input, node.output)
    )
    states, results = [names[name] for name in trial.feeds], [name for name in trial.node.output if name]
    body = helper.make_graph(
        [node],
        "body",
        [undeclared(name) for name in ["trip", "go", *states]],
        [undeclared(name) for name in ["go", *states, *(names[name] for name in results)]],
    )
    last_states = [f"{name}/last" for name in trial.feeds]
    loop = helper.make_node("Loop", ["trips", "", *trial.feeds], [*last_states, *results], body=body)
    return trial.with_feeds(trial.feeds | {"trips": np.array(0)}).model([loop])


HISTORY = {}
for each in onnx.defs.get_all_schemas_with_history():
    HISTORY.setdefault((each.domain, each.name), []).append(each)
