"""Adds operators in Python: one with a bounded shape, one that works in the background, and a fallback."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from text_models import model_file

import supple

Floats = NDArray[np.float32]

MODEL = """custom (float[n] x) => (float[n] ordered, float[m] large, float[n] halved) {
    ordered = example.Sort(x)
    large = example.Above<limit = 2.5>(x)
    halved = com.microsoft.QuickGelu<alpha = 0.0>(x)
}"""


def above(x: Floats, limit: float) -> Floats:
    return x[x > limit]


def main() -> None:
    with ThreadPoolExecutor() as pool:

        def sort(x: Floats) -> Future[Floats]:
            return pool.submit(lambda: np.sort(x))  # The run goes on until it needs the result.

        operators = {
            "example::Above": supple.Operator(above, shapes=lambda x: (supple.AtMost(x[0]),), pure=True),
            "example::Sort": supple.Operator(sort, shapes=lambda x: x, timeout=10),
        }
        model = supple.load(model_file(MODEL), operators=operators, fallback="onnxruntime")
        for name, values in model.run({"x": [4, 1, 3, 2]}).items():
            print(name, "=", values.tolist())


if __name__ == "__main__":
    main()
