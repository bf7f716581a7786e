"""Chooses the device that the tests run on.

By default that is the CPU, and the tests of gpu/ run on the emulated GPU. `--device cuda` runs them all on a real GPU,
and `--device emulated` on the emulated one.
"""

import functools

import pytest

import supple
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


def pytest_collection_modifyitems(config, items):
    device = config.getoption("device")
    unfit = {"cpu_only": device != "cpu", "emulated": device == "cuda", "hardware": device != "cuda"}
    dropped = {item for item in items if any(unfit.get(mark.name) for mark in item.iter_markers())}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
