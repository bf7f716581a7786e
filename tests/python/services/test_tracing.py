import re

import numpy as np
import pytest

import supple
from tests.python.graphs import load

GRAPH = """g (float[n,2] x, int64[1] i) => (float[1,2] y) <float[2,2] w = {1,2,3,4}> {
    p = MatMul(x, w)  s = Softmax(p)  y = Gather(s, i) }"""


def traced(model, rows):
    x = np.ones((rows, 2), np.float32)
    with model.trace() as trace:
        y = model.run({"x": x, "i": [0]})["y"]
    return trace.lines, x, y


def starts(lines):
    return [" ".join(line.split()[: 2 if line.startswith("region") else 1]) for line in lines]


def test_a_new_shape_is_planned_and_a_known_one_only_runs():
    model = load(GRAPH)
    run = ["region addresses", "region execute", "matmul", "softmax", "gather"]
    x = np.ones((3, 2), np.float32)
    with model.trace() as trace:
        for rows in (3, 3, 2, 3):
            model.run({"x": x[:rows], "i": [0]})
    new = ["region create", "region workspaces", *run]
    assert starts(trace.lines) == new + run + new + run


def test_the_lines_give_real_sizes_and_addresses(device):
    (create, workspaces, addresses, execute, *kernels), x, y = traced(load(GRAPH), 3)
    assert re.fullmatch(
        r"region create id=0 symbols=\[n=3\] launches=3 streams=1 stream_ids=\[0\] weight_base=0x0 weight_size=16",
        create,
    )
    base = int(re.search(r"count=1 \[kind=workspace address=(0x\w+) size=\d+\]", workspaces)[1], 16)
    inside = re.findall(r"base=workspace offset=(\d+) size=24 address=(0x\w+)", addresses)
    assert [int(address, 16) - int(offset) for offset, address in inside] == [base, base]
    found = re.search(
        r"mode=direct inputs=\[address=(\w+) size=24,.*outputs=\[address=(\w+) size=8\]", execute
    )
    assert f"inputs=[address={found[1]} " in kernels[0] and f"outputs=[address={found[2]} " in kernels[2]
    if device == "cpu":  # A GPU works on copies of the arrays.
        assert [int(address, 16) for address in found.groups()] == [x.ctypes.data, y.ctypes.data]
    assert kernels[1].endswith('nodes=[Softmax "s"]')


def test_a_failing_kernel_has_its_line():
    model = load(GRAPH)
    with model.trace() as trace, pytest.raises(supple.RunError):
        model.run({"x": [[1, 2]], "i": [4]})
    assert re.match("gather .* failed: index 4", trace.lines[-1])


def test_a_trace_sees_contexts_and_nothing_after_its_end():
    model = load(GRAPH)
    context = model.context()
    with model.trace() as trace:
        context.run({"x": [[1, 2]], "i": [0]})
    lines = trace.lines
    context.run({"x": [[1, 2]], "i": [0]})
    assert len(lines) == 7 and trace.lines == lines
