from pathlib import Path

import numpy as np
import pytest
import tomllib

from tests.python.graphs import load

CASES = tomllib.loads(Path(__file__).with_name("hard_cases.toml").read_text())


def array(value, dtype):
    return np.zeros(value["empty"], dtype) if isinstance(value, dict) else np.array(value, dtype)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_gives_what_the_specification_says(name, optimize):
    case = CASES[name]
    model = load(case["graph"], case["opset"], optimize=optimize)
    types = {info.name: info.dtype for info in model.inputs + model.outputs}

    results = [model.run({k: array(v, types[k]) for k, v in run["in"].items()}) for run in case["runs"]]

    for run, outputs in zip(case["runs"], results, strict=True):
        assert list(outputs) == list(run["out"])
        for key, value in run["out"].items():
            expected = array(value, types[key])
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(outputs[key], expected, rtol=1e-6, strict=True)
            else:
                np.testing.assert_array_equal(outputs[key], expected, strict=True)
