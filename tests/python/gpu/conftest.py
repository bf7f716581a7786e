import pytest

import supple
from tests.python.gpu import emulator


@pytest.fixture(autouse=True)
def gpu(request):
    """A fault in one test's kernel would otherwise fail all that follow, as it does on a GPU."""
    if "cuda:0" not in supple.devices():
        pytest.skip("this build has no CUDA device")
    yield
    if request.config.getoption("device") != "cuda":
        emulator.start().supple_emulator_recover()
