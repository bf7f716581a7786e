import numpy as np
import pytest

import supple
from tests.python.models.comparison import THREADS, Comparison, assert_outputs_agree, at_once
from tools import samples
from tools.agreement import assert_agrees

CARRY = {"stateN": "state"}
both_rates = pytest.mark.parametrize("rate", [16000, 8000])


@pytest.fixture(scope="module")
def silero():
    return Comparison("silero")


def feeds_for(chunk, rate, **more):
    return {"input": chunk, "sr": np.array(rate, dtype=np.int64), **more}


def new_state(batch=1):
    return np.zeros((2, batch, 128), dtype=np.float32)


def with_state_fed_back(run, chunks, rate):
    """The outputs of a whole clip, stacked."""
    state, steps = new_state(chunks.shape[1]), []
    for chunk in chunks:
        steps.append(run(feeds_for(chunk, rate, state=state)))
        state = steps[-1]["stateN"]
    return {name: np.stack([step[name] for step in steps]) for name in steps[0]}


def with_state_carried(context, chunks, rate):
    context.state["state"] = new_state(chunks.shape[1])
    return np.stack([context.run(feeds_for(chunk, rate))["output"] for chunk in chunks])


def streams(rate, batch, length):
    """Parts of the clip side by side, each starting later than the one before."""
    chunks = samples.speech_chunks(rate)
    return np.concatenate([np.roll(chunks, -25 - 7 * row, axis=0)[:length] for row in range(batch)], axis=1)


@both_rates
def test_state_fed_back(silero, rate):
    chunks = samples.speech_chunks(rate)
    outputs = with_state_fed_back(silero.model.run, chunks, rate)
    assert_outputs_agree(outputs, with_state_fed_back(silero.expected, chunks, rate))
    assert outputs["output"][:15].max() < 0.5, "the clip opens with silence"
    assert outputs["output"].max() > 0.9


@both_rates
def test_state_carried(silero, rate):
    chunks = samples.speech_chunks(rate)
    expected = with_state_fed_back(silero.expected, chunks, rate)
    with silero.model.context(carry=CARRY) as context:
        assert_agrees(with_state_carried(context, chunks, rate), expected["output"], "output")
        assert_agrees(context.state["state"], expected["stateN"][-1], "state")


def test_feeding_the_state_again_starts_over(silero):
    chunks = streams(16000, 1, 10)
    with silero.model.context(carry=CARRY) as context:
        first = context.run(feeds_for(chunks[0], 16000, state=new_state()))
        for chunk in chunks[1:]:
            context.run(feeds_for(chunk, 16000))
        again = context.run(feeds_for(chunks[0], 16000, state=new_state()))
    assert list(first) == ["output"]
    np.testing.assert_array_equal(again["output"], first["output"])


def test_a_failed_run_leaves_the_state(silero):
    chunks = streams(16000, 1, 20)
    expected = with_state_fed_back(silero.expected, chunks, 16000)
    with silero.model.context(carry=CARRY) as context:
        with_state_carried(context, chunks[:-1], 16000)
        with pytest.raises((supple.InputError, supple.RunError)):
            context.run(feeds_for(chunks[-1][:, :100], 16000))  # shorter than the first convolution
        context.run(feeds_for(chunks[-1], 16000))
        assert_agrees(context.state["state"], expected["stateN"][-1], "state")


def test_changing_rates_and_batches(silero):
    for rate, batch in [(16000, 1), (8000, 3), (16000, 7), (8000, 1), (16000, 2), (8000, 3), (16000, 1)]:
        chunks = streams(rate, batch, 20)
        assert_outputs_agree(
            with_state_fed_back(silero.model.run, chunks, rate),
            with_state_fed_back(silero.expected, chunks, rate),
        )


@pytest.mark.parametrize("carried", [False, True], ids=["fed back", "carried"])
def test_several_threads(silero, carried):
    rates = [(16000, 8000)[thread % 2] for thread in range(THREADS)]
    clips = [streams(rate, thread + 1, 200) for thread, rate in enumerate(rates)]

    def job(thread):
        if not carried:
            return with_state_fed_back(silero.model.run, clips[thread], rates[thread])["output"]
        with silero.model.context(carry=CARRY) as context:
            return with_state_carried(context, clips[thread], rates[thread])

    for output, chunks, rate in zip(at_once(job), clips, rates, strict=True):
        assert_agrees(output, with_state_fed_back(silero.expected, chunks, rate)["output"], "output")


@both_rates
def test_unoptimized(silero, rate):
    silero.check_unoptimized(feeds_for(streams(rate, 3, 1)[0], rate, state=new_state(3)))
