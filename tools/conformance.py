"""Scores Supple and ONNX Runtime on ONNX's backend tests: `python -m tools.conformance`."""

import argparse
import collections
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import supple.backend

SUITES = ["node", "simple", "real"]
OUTCOMES = ["passed", "refused", "differed"]

# Gives a model's outputs for a list of inputs.
Backend = Callable[[onnx.ModelProto, list[Any]], Sequence[Any]]


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {initializer.name for initializer in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def read_value(path: Path, info: onnx.ValueInfoProto) -> Any:
    if info.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def with_data(case: TestCase) -> TestCase:
    """The case with its model, inputs and outputs in memory, wherever its suite keeps them."""
    if case.model is not None and case.data_sets is not None:
        model, data_sets = case.model, list(case.data_sets)
    elif case.model_dir is not None:
        model = onnx.load(Path(case.model_dir, "model.onnx"))
        data_sets = [
            (
                [read_value(folder / f"input_{i}.pb", info) for i, info in enumerate(fed_inputs(model))],
                [read_value(folder / f"output_{i}.pb", info) for i, info in enumerate(model.graph.output)],
            )
            for folder in Path(case.model_dir).glob("test_data_set*")
        ]
    else:
        path = Path(onnx.__file__).parents[1] / str(case.url)
        model = onnx.load(path)
        output = read_value(path.with_name(f"{path.stem}_output_0.pb"), model.graph.output[0])
        data_sets = [([Runner.generate_dummy_data(info) for info in fed_inputs(model)], [output])]

    def arrays(values: Sequence[Any]) -> list[Any]:
        return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]

    return dataclasses.replace(case, model=model, data_sets=[(arrays(x), arrays(y)) for x, y in data_sets])


def load_suite(suite: str) -> dict[str, TestCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows and divides by zero on purpose.
        return {case.name.removeprefix("test_"): with_data(case) for case in load_model_tests(kind=suite)}


def assert_similar(actual: Any, expected: Any, case: TestCase) -> None:
    """ONNX's comparison, an item at a time: its own overlooks a sequence's length, and fails on a scalar."""
    if isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), "the lengths differ"
        for item, wanted in zip(actual, expected, strict=True):
            assert_similar(item, wanted, case)
    else:
        Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)


def check(case: TestCase, backend: Backend) -> None:
    """Raises `AssertionError` for outputs that miss the case's own tolerance."""
    assert case.model is not None and case.data_sets
    for inputs, expected in case.data_sets:
        assert_similar(list(backend(case.model, list(inputs))), list(expected), case)


def on_supple(**options: Any) -> Backend:
    return lambda model, inputs: supple.backend.prepare(model, **options).run(inputs)


def on_onnx_runtime(model: onnx.ModelProto, inputs: list[Any]) -> Sequence[Any]:
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feeds = {
        info.name: x if x is None or isinstance(x, list) else x[...]  # It takes no NumPy scalar.
        for info, x in zip(fed_inputs(model), inputs, strict=True)
    }
    outputs: Sequence[Any] = session.run(None, feeds)
    return outputs


def outcomes(cases: dict[str, TestCase], backend: Backend) -> Iterator[tuple[str, str]]:
    for name, case in cases.items():
        try:
            check(case, backend)
        except AssertionError:
            yield name, "differed"
        except Exception:  # ONNX Runtime's errors have no other common base.
            yield name, "refused"
        else:
            yield name, "passed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="CPU", help="Supple's: CPU or CUDA")
    parser.add_argument("--verbose", action="store_true", help="name each case that does not pass")
    arguments = parser.parse_args()
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"  # Lets ONNX Runtime try the newest opsets it knows.
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    backends = {
        "Supple": on_supple(device=arguments.device),
        f"ONNX Runtime {onnxruntime.__version__}": on_onnx_runtime,
    }

    rows = [[f"Suite of onnx {onnx.__version__}", "Runtime", *map(str.capitalize, OUTCOMES)], ["---"] * 5]
    for suite in SUITES:
        cases = load_suite(suite)
        for runtime, backend in backends.items():
            counts: collections.Counter[str] = collections.Counter()
            for name, outcome in outcomes(cases, backend):
                counts[outcome] += 1
                if arguments.verbose and outcome != "passed":
                    print(runtime, outcome, name)
            passed, *others = (f"{counts[outcome]:,}" for outcome in OUTCOMES)
            share = counts["passed"] / len(cases)
            rows.append([f"{suite}, {len(cases):,} cases", runtime, f"{passed} ({share:.1%})", *others])
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
