import pytest

import supple


@pytest.fixture(autouse=True)
def gpu():
    if "cuda:0" not in supple.devices():
        pytest.skip("this build has no CUDA device")
