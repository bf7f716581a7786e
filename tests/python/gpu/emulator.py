"""The emulated GPU of tests/cuda/emulator, in place of NVIDIA's driver."""

import contextlib
import ctypes
import functools
import os

from tests.python.built import BUILD

FOLDER = BUILD / "tests" / "cuda" / "emulator"
COUNTERS = "kernel_launches kernels_run graph_launches instantiations copies synchronizations allocations module_loads"


def is_built():
    return (FOLDER / "libcuda.so.1").exists()


@functools.cache
def start():
    """For this process, and for those that it starts."""
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [str(FOLDER), os.environ.get("LD_LIBRARY_PATH")])
    )
    driver = ctypes.CDLL(str(FOLDER / "libcuda.so.1"))
    driver.supple_emulator_count.restype = ctypes.c_int64
    return driver


def count(name):
    return start().supple_emulator_count(name.encode())


@contextlib.contextmanager
def counting():
    """Gives a dict that is filled, at the end, with what the driver was asked to do meanwhile."""
    before = {name: count(name) for name in COUNTERS.split()}
    counts = {}
    yield counts
    counts.update({name: count(name) - total for name, total in before.items()})
