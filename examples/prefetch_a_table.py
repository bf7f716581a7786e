"""Asks for part of a table ahead of the node that reads it, and shows the request in the trace."""

import numpy as np
from onnx import helper
from text_models import parse

import supple

MODEL = """look_up (float[rows, 256] table, int64[n] ids) => (float[n, 256] found) {
    found = Gather(table, ids)
}"""
ROW_BYTES = 256 * 4


def main() -> None:
    proto = parse(MODEL)
    request = helper.make_node(
        "Prefetch", ["table"], [], domain="ai.supple", offset=8 * ROW_BYTES, max_size=16 * ROW_BYTES
    )
    proto.graph.node.insert(0, request)
    model = supple.load(proto.SerializeToString())

    for rows in (100, 12):  # The second table ends before `max_size` does.
        with model.trace() as trace:
            model.run({"table": np.ones((rows, 256), np.float32), "ids": [8, 11]})
        print(*(line for line in trace.lines if line.startswith("prefetch")))


if __name__ == "__main__":
    main()
