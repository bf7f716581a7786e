"""Chooses the device that the tests run on.

By default that is the CPU, and the tests of gpu/ run on the emulated GPU. `--device cuda` runs them all on a real GPU,
and `--device emulated` on the emulated one.
"""

import functools

import pytest

import supple
import supple.backend
from tests.python.gpu import emulator


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda", "emulated"], default="cpu")


def pytest_configure(config):
    device = config.getoption("device")
    if device != "cuda" and emulator.is_built():
        emulator.start()
    if device != "cpu":
        if "cuda:0" not in supple.devices():
            with pytest.raises(supple.DeviceError) as refusal:
                supple.to_device([0], "cuda")
            raise pytest.UsageError(str(refusal.value))
        supple.load = functools.partial(supple.load, device="cuda")
        supple.backend.prepare = functools.partial(supple.backend.prepare, device="CUDA")


@pytest.fixture(scope="session")
def device(request):
    """Where `supple.load` puts a model by default."""
    return "cpu" if request.config.getoption("device") == "cpu" else "cuda"


@pytest.fixture(autouse=True)
def watch_emulator(request):
    """Fails a test that misuses the driver even where the error is swallowed, and spares those that follow."""
    if request.config.getoption("device") == "cuda" or not emulator.is_built():
        yield
        return
    before = emulator.count("faults")
    yield
    emulator.start().supple_emulator_recover()
    assert emulator.count("faults") == before, "the emulated GPU reported a fault on standard error"


def pytest_collection_modifyitems(config, items):
    device = config.getoption("device")
    unfit = {"cpu_only": device != "cpu", "emulated": device == "cuda", "hardware": device != "cuda"}
    dropped = {item for item in items if any(unfit.get(mark.name) for mark in item.iter_markers())}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
