"""What `make wheel` made, and the git URL, each installed in a new environment away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools import models

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
}
# What every Linux has, and what NVIDIA's driver and `supple[cuda]` bring.
EXPECTED = r"ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so|lib(cuda|nvrtc|cublas|cudnn)"
DETECT = """import sys, numpy as np, supple, supple.onnxruntime
feeds = {"input": np.zeros((1, 576), np.float32), "state": np.zeros((2, 1, 128), np.float32), "sr": 16000}
print(supple.load(sys.argv[1]).run(feeds)["output"].item())"""


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_runs_a_model_with_nothing_but_numpy(tmp_path, source):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(sys.executable, "-m", "venv", "env")
    run(
        "env/bin/pip",
        "install",
        f"git+file://{ROOT}" if source == "git" else next((ROOT / "dist").glob(source)),
    )

    assert set(re.findall(r"^[\w-]+", run("env/bin/pip", "freeze"), re.M)) == {"numpy", "supple"}
    assert 0 < float(run("env/bin/python", "-c", DETECT, models.path("silero"))) < 0.1
    assert "matmul" in run("env/bin/supple", "inspect", models.path("magika"), "--stage", "program")

    [package] = tmp_path.glob("env/lib/*/site-packages/supple")
    for part in (
        "_core.pyi",
        "py.typed",
        "include/supple/plugin.h",
        "include/supple/supple.h",
        "lib/libsupple_cuda.so",
    ):
        assert (package / part).exists(), part
    for binary in [package / "bin" / "supple", *package.rglob("*.so*")]:
        outside = [line for line in run("ldd", binary).splitlines() if str(tmp_path) not in line]
        assert [line for line in outside if not re.search(EXPECTED, line)] == [], binary
    for binary in [package / "bin" / "supple", *package.glob("_core*.so"), *package.glob("lib/libsupple*")]:
        assert "GLIBCXX" not in run("objdump", "--private-headers", binary), binary
