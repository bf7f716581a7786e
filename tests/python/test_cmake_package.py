import subprocess
from pathlib import Path

import numpy as np
import pytest

import supple
from tests.python.built import BUILD
from tools import models

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_example_builds_against_a_moved_installation(tmp_path, language):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    subprocess.run(
        ["cmake", "-S", EXAMPLES / language, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"],
        check=True,
    )
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    audio = np.sin(np.arange(512 * 8) ** 1.2 / 20).astype(np.float32)

    program = [tmp_path / "build" / "speech_probability", models.path("silero")]
    printed = subprocess.run(program, input=audio.tobytes(), capture_output=True, check=True).stdout

    model = supple.load(models.path("silero"))
    padded, state, expected = np.pad(audio, (64, 0)), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, audio.size, 512):
        probability, state = model.run(
            {"input": padded[None, start : start + 576], "state": state, "sr": 16000}
        ).values()
        expected.append(probability.item())
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-4)
    assert (
        subprocess.check_output([prefix / "bin" / "supple", "--version"], text=True).strip()
        == supple.__version__
    )
