"""Compares results with each other and with ONNX's reference evaluator."""

import warnings

import numpy as np
from onnx.reference import ReferenceEvaluator


def assert_close(actual: dict, expected: dict, tolerance: float, what: str) -> None:
    assert list(actual) == list(expected), what
    for name, wanted in expected.items():
        got, message = actual[name], f"{what}, output {name}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), message
        if np.array_equal(got, wanted, equal_nan=wanted.dtype.kind == "f"):
            continue
        finite = np.abs(wanted[np.isfinite(wanted)]) if wanted.dtype.kind == "f" else np.zeros(0)
        margin = tolerance * float(finite.max(initial=1)) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=margin, err_msg=message)


def reference_results(reference: ReferenceEvaluator, feeds: dict) -> dict | None:
    """Nothing where the reference fails, as many of its operators do on empty tensors."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = reference.run(None, feeds)
    except Exception:  # noqa: BLE001
        return None
    return {name: np.asarray(result) for name, result in zip(reference.output_names, results, strict=True)}
