"""Lets a Python function pick one of a Case's branches, from an input's shape alone."""

from onnx import helper
from text_models import parse

import supple

MODEL = """summarise (float[n] x) => (float[m] y) {
    index = ai.supple.Condition<function = "by_length", reads = [0]>(x)
    y = ai.supple.Case(index)
}"""
BRANCHES = [
    "whole () => (float[n] kept) { kept = Identity(x) }",
    "mean () => (float[1] average) { average = ReduceMean(x) }",
    "peak () => (float[1] largest) { largest = ReduceMax(x) }",
]


def by_length(shape: tuple[int, ...]) -> int:
    return shape[0] // 3  # An index past the end takes the last branch.


def main() -> None:
    proto = parse(MODEL)
    branches = helper.make_attribute("branches", [parse(text).graph for text in BRANCHES])
    proto.graph.node[-1].attribute.append(branches)
    model = supple.load(proto.SerializeToString(), conditions={"by_length": by_length})

    for length in (2, 4, 100):
        print(length, "values give", model.run({"x": list(range(length))})["y"].tolist())


if __name__ == "__main__":
    main()
