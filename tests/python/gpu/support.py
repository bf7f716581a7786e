"""Small models on the GPU, beside the same on the CPU."""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np

from tests.python.graphs import load


def on_gpu(text, opset=17, **options):
    return load(text, opset, device="cuda", **options)


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-5, err_msg=name, strict=True)


class Twins:
    def __init__(self, text, opset=17, **options):
        self.gpu = on_gpu(text, opset, **options)
        self.cpu = load(text, opset, device="cpu", **options)

    def check(self, **feeds):
        outputs = self.gpu.run(feeds)
        assert_same(outputs, self.cpu.run(feeds))
        return outputs


def modes(trace):
    """How each region ran: "direct" or "replayed"."""
    return re.findall(r"^region execute .*mode=(\w+)", "\n".join(trace.lines), re.M)


def in_new_process(code, python=sys.executable, **environment):
    """Gives what it prints. A variable that is None is unset."""
    merged = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    result = subprocess.run([python, "-c", textwrap.dedent(code)], env=merged, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
