"""Real models beside the CPU, on inputs that are small enough for the emulated GPU."""

import numpy as np
import pytest

import supple
from tests.python.gpu.support import modes, random
from tools import models, samples
from tools.agreement import assert_agrees


def test_silero_carries_its_state_on_the_gpu():
    contexts = [
        supple.load(models.path("silero"), device=device).context(carry={"stateN": "state"})
        for device in ("cuda", "cpu")
    ]
    for context in contexts:
        context.state["state"] = np.zeros((2, 1, 128), np.float32)
    for seed in range(3):
        gpu, cpu = (
            context.run({"input": random(1, 576, seed=seed) / 8, "sr": 16000})["output"]
            for context in contexts
        )
        assert_agrees(gpu, cpu, "output")


@pytest.mark.parametrize("skip_padding", [False, True])
def test_minilm_in_float16_is_replayed_at_a_length_that_it_has_not_seen(skip_padding):
    gpu = supple.load(models.path("minilm"), device="cuda", precision="float16", skip_padding=skip_padding)
    cpu = supple.load(models.path("minilm"), device="cpu", skip_padding=skip_padding)
    with gpu.trace() as trace:
        for texts in (
            [[101, 7592, 1010, 2088, 999, 102], [101, 2748, 102]],
            [[101, 2053, 102], [101, 2204, 2851, 1010, 2088, 999, 102]],
        ):
            feeds = samples.encoder_feeds(texts)
            np.testing.assert_allclose(
                *(model.run(feeds)["last_hidden_state"] for model in (gpu, cpu)), atol=0.03
            )
    assert modes(trace)[-1] == "replayed"
    assert not gpu.float_status() and not gpu.repairs
