"""A real model, loaded in both Supple and ONNX Runtime."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the library starts.

import numpy as np
import onnx
import onnxruntime

import supple
from tools import models
from tools.agreement import TOLERANCE, assert_agrees
from tools.retype import retype

THREADS = 4


def assert_outputs_agree(actual, expected, tolerance=TOLERANCE):
    assert list(actual) == list(expected)
    for name in expected:
        assert_agrees(actual[name], expected[name], name, tolerance)


def worst_error(outputs, truth):
    return max(np.abs(outputs[name] - x).max() / np.abs(x).max() for name, x in truth.items())


def at_once(job):
    """Calls `job(index)` from several threads that start together, and gives their results."""
    barrier = threading.Barrier(THREADS)

    def start(index):
        barrier.wait()
        return job(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


def in_float64(path):
    model = onnx.load(path)
    retype(model.graph, np.float64)
    return model.SerializeToString()


class Comparison:
    def __init__(self, name, tolerance=TOLERANCE):
        """`name` may be a file's path. A wider tolerance needs a test that calls `check_against_float64`."""
        self.tolerance = tolerance
        self.path = name if isinstance(name, Path) else models.path(name)
        self.model = supple.load(self.path)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def expected(self, feeds):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feeds), strict=True))

    def check(self, feeds):
        """Runs both, compares them, and gives Supple's outputs."""
        outputs = self.model.run(feeds)
        assert_outputs_agree(outputs, self.expected(feeds), self.tolerance)
        return outputs

    def check_in_turn(self, calls):
        """Each call on a new shape, then again in reverse on a known one, which must give the same bits."""
        first = [self.model.run(feeds) for feeds in calls]
        again = [self.model.run(feeds) for feeds in reversed(calls)][::-1]
        # Compared only now, so that a run which overwrote an earlier one's outputs is caught.
        for feeds, outputs, repeated in zip(calls, first, again, strict=True):
            assert_outputs_agree(outputs, self.expected(feeds), self.tolerance)
            for name in outputs:
                np.testing.assert_array_equal(repeated[name], outputs[name], err_msg=name)

    def check_from_threads(self, calls):
        """Every thread makes every call, each starting at a different one."""
        expected = [self.expected(feeds) for feeds in calls]

        def job(thread):
            for step in range(len(calls)):
                index = (thread + step) % len(calls)
                assert_outputs_agree(self.model.run(calls[index]), expected[index], self.tolerance)

        at_once(job)

    def check_unoptimized(self, feeds):
        with supple.load(self.path, optimize=False) as plain:
            assert_outputs_agree(plain.run(feeds), self.expected(feeds), self.tolerance)

    def check_against_float64(self, calls):
        """For a model that magnifies rounding: Supple's typical error is of the same order as ONNX Runtime's."""
        errors = []
        with supple.load(in_float64(self.path), optimize=False) as exact:
            for feeds in calls:
                wide = {
                    name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in feeds.items()
                }
                truth = exact.run(wide)
                errors.append([worst_error(run(feeds), truth) for run in (self.model.run, self.expected)])
        own, peers = np.median(errors, axis=0)
        assert np.max(errors) < self.tolerance
        assert own < 5 * peers
