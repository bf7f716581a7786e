"""Traces, profiles, watches and dumps a small model, and then makes it fail.

python examples/trace_a_run.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
from text_models import model_file

import supple

MODEL = """classify (float[batch, 2] x, int64[1] row) => (float[1, 3] y)
    <float[2, 3] weights = {1, 2, 3, 4, 5, 6}, float[3] bias = {-2, -2, -2}> {
    product = MatMul(x, weights)
    sum = Add(product, bias)
    active = Relu(sum)
    shares = Softmax(active)
    y = Gather(shares, row)
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Shows what a run does.")
    parser.add_argument("folder", type=Path, help="for the profile and the dumps")
    folder = parser.parse_args().folder

    model = supple.load(model_file(MODEL), failure_dump=folder)
    feeds = {"x": np.eye(2, dtype=np.float32), "row": [0]}

    with model.trace() as trace, model.profile() as profile:
        model.run(feeds)
    print(*trace.lines, profile.table, sep="\n")
    profile.save(folder / "profile.json")

    # The sum never reaches memory in a plain run: the product's kernel adds the bias and applies Relu.
    with model.watch("sum", lambda name, inputs, outputs: print(name, "is", outputs[0].tolist())):
        model.run(feeds)
    with model.dump("Softmax", folder) as dump:
        model.run(feeds)
    print("dumped", *(file.name for file in dump.files))

    try:
        model.run({**feeds, "row": [5]})
    except supple.RunError as error:
        print("failed:", error)


if __name__ == "__main__":
    main()
