"""Finds the node behind a wrong result, and lets a float16 run repair its own overflow."""

from text_models import model_file

import supple

NAIVE_SOFTMAX = """naive_softmax (float[n] x) => (float[n] y) {
    powers = Exp(x)
    total = ReduceSum(powers)
    y = Div(powers, total)
}"""

AMPLIFIER = """amplifier (float[n, 2] x) => (float[n, 2] y)
    <float[2, 2] gain = {300, 0, 0, -300}, float[2] scale = {1, 1}> {
    loud = MatMul(x, gain)
    y = LayerNormalization(loud, scale)
}"""


def main() -> None:
    model = supple.load(model_file(NAIVE_SOFTMAX), check_floats=True)
    print("y =", model.run({"x": [1, 100]})["y"])
    status = model.float_status(debug=True)
    print(f"overflow: {status.overflow}, invalid: {status.invalid}, first at {status.label}")

    model = supple.load(model_file(AMPLIFIER), precision="float16")
    for x in ([[1, 2]], [[1000, 900]]):  # 300,000 is beyond float16.
        print("y =", model.run({"x": x})["y"].round(2), "with repairs", model.repairs)


if __name__ == "__main__":
    main()
