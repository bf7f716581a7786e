from itertools import accumulate, pairwise

import numpy as np
import pytest

import supple
from tests.python.models.comparison import THREADS, Comparison, assert_outputs_agree, at_once
from tools import samples
from tools.agreement import assert_agrees

pytestmark = pytest.mark.exported

CARRY = {"present.*": "past_key_values.*"}


@pytest.fixture(scope="module", params=["gpt2", "gpt2-torchscript"])
def gpt2(request):
    return Comparison(request.param)


def steps_of(batch, *lengths):
    """Feeds that go through a text in pieces of these lengths. The first has the empty cache."""
    text = np.array(samples.passages("gpt2", batch, sum(lengths)))
    bounds = pairwise(accumulate(lengths, initial=0))
    steps = [samples.decoder_feeds(text[:, start:end], start) for start, end in bounds]
    steps[0] |= samples.empty_cache(batch)
    return steps


def cache_from(outputs):
    return {f"past_key_values.{name}": outputs[f"present.{name}"] for name in samples.GPT2_CACHE}


def with_cache_fed_back(run, steps):
    cache = {}
    for feeds in steps:
        outputs = run(cache | feeds)
        cache = cache_from(outputs)
        yield outputs


def check_carried(gpt2, context, steps):
    for feeds, expected in zip(steps, with_cache_fed_back(gpt2.expected, steps), strict=True):
        assert_outputs_agree(context.run(feeds), {"logits": expected["logits"]})
    for name, value in cache_from(expected).items():
        assert_agrees(context.state[name], value, name)
    return expected


def test_prompts_of_changing_shapes(gpt2):
    shapes = [(1, 9), (1, 1), (3, 20), (1, 128), (2, 1), (12, 12), (1, 65)]
    gpt2.check_in_turn([steps_of(*shape)[0] for shape in shapes])


@pytest.mark.parametrize("batch", [1, 3])
def test_cache_fed_back(gpt2, batch):
    steps = steps_of(batch, 14, 1, 1, 1, 6, 1)
    runs = (with_cache_fed_back(run, steps) for run in (gpt2.model.run, gpt2.expected))
    for outputs, expected in zip(*runs, strict=True):
        assert_outputs_agree(outputs, expected)


@pytest.mark.parametrize("batch", [1, 3])
def test_cache_carried_while_it_outgrows_its_room(gpt2, batch):
    with gpt2.model.context(carry=CARRY) as context:
        check_carried(gpt2, context, steps_of(batch, 3, *[1] * 15, 45, 1, 1, 1, 200, 1, 1))


def test_greedy_generation_is_the_same_carried_and_by_hand(gpt2):
    prompt = samples.tokenizer("gpt2").encode("Monday, Tuesday, Wednesday,").ids

    def generate(run, next_cache):
        tokens, past, cache = list(prompt), 0, samples.empty_cache()
        for _ in range(24):
            outputs = run(samples.decoder_feeds([tokens[past:]], past) | cache)
            past, cache = len(tokens), next_cache(outputs)
            tokens.append(int(outputs["logits"][0, -1].argmax()))
        return samples.tokenizer("gpt2").decode(tokens[len(prompt) :])

    expected = generate(gpt2.expected, cache_from)
    assert expected.startswith(" Thursday, Friday")
    assert generate(gpt2.model.run, cache_from) == expected
    with gpt2.model.context(carry=CARRY) as context:
        assert generate(context.run, lambda _: {}) == expected


def test_prompts_padded_on_the_left(gpt2):
    steps = steps_of(2, 12, 1, 1, 1)
    for feeds in steps:
        feeds["attention_mask"][1, :5] = 0
        feeds["position_ids"][1] = np.maximum(feeds["position_ids"][1] - 5, 0)
    with gpt2.model.context(carry=CARRY) as context:
        check_carried(gpt2, context, steps)


def test_one_context_serves_several_texts(gpt2):
    with gpt2.model.context(carry=CARRY) as context:
        check_carried(gpt2, context, steps_of(1, 30, 1, 1))
        check_carried(gpt2, context, steps_of(2, 4, 1, 1))  # Feeding the cache replaces it.
        context.reset()
        check_carried(gpt2, context, steps_of(1, 1, 1, 1))


def test_select_and_copy_for_beam_search(gpt2):
    prompt, step = steps_of(3, 10, 1)
    rows = [2, 0, 0]
    with gpt2.model.context(carry=CARRY) as context:
        cache = cache_from(check_carried(gpt2, context, [prompt]))
        with context.copy() as copy:
            context.select(rows)
            selected = {name: value[rows] for name, value in cache.items()}
            assert_agrees(context.run(step)["logits"], gpt2.expected(step | selected)["logits"], "selected")
            assert_agrees(copy.run(step)["logits"], gpt2.expected(step | cache)["logits"], "copied")


def test_a_failed_step_leaves_the_cache(gpt2):
    prompt, step = steps_of(1, 10, 1)
    with gpt2.model.context(carry=CARRY) as context:
        cache = cache_from(check_carried(gpt2, context, [prompt]))
        with pytest.raises((supple.InputError, supple.RunError)):
            context.run(step | {"input_ids": np.array([[1_000_000]])})
        assert_agrees(context.run(step)["logits"], gpt2.expected(step | cache)["logits"], "logits")


@pytest.mark.parametrize("carried", [False, True], ids=["fed back", "carried"])
def test_several_threads(gpt2, carried):
    texts = [steps_of(1 + thread % 2, 3 + 5 * thread, *[1] * 5) for thread in range(THREADS)]

    def job(thread):
        if not carried:
            return list(with_cache_fed_back(gpt2.model.run, texts[thread]))
        with gpt2.model.context(carry=CARRY) as context:
            return [context.run(feeds) for feeds in texts[thread]]

    for results, steps in zip(at_once(job), texts, strict=True):
        for outputs, expected in zip(results, with_cache_fed_back(gpt2.expected, steps), strict=True):
            assert_agrees(outputs["logits"], expected["logits"], "logits")


def test_unoptimized(gpt2):
    prompt, step = steps_of(2, 6, 3)
    gpt2.check_unoptimized(step | cache_from(gpt2.expected(prompt)))
