"""GPT-2 and SmolLM2, as several exporters and optimisers write them."""

from itertools import accumulate, pairwise

import numpy as np
import pytest

import supple
from tests.python.models.comparison import THREADS, Comparison, assert_outputs_agree, at_once
from tools import samples
from tools.agreement import LOOSE_TOLERANCE, TOLERANCE, assert_agrees

pytestmark = pytest.mark.exported

CARRY = {"present.*": "past_key_values.*"}


class Decoder(Comparison):
    def __init__(self, name):
        self.family = name.partition("-")[0]
        super().__init__(name, LOOSE_TOLERANCE if self.family == "smollm" else TOLERANCE)
        self.takes_positions = "position_ids" in {info.name for info in self.model.inputs}

    def expected(self, feeds):
        batch, new = feeds["input_ids"].shape
        if self.takes_positions or batch == 1 or new in (1, feeds["attention_mask"].shape[1]):
            return super().expected(feeds)
        # ONNX Runtime's GroupQueryAttention adds several tokens to a past only for one row at a time.
        rows = [self.expected({name: x[row : row + 1] for name, x in feeds.items()}) for row in range(batch)]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def feeds(self, tokens, past):
        return samples.decoder_feeds(tokens, past, self.takes_positions)

    def steps(self, batch, *lengths):
        """Feeds that go through a text in pieces of these lengths. The first has the empty cache."""
        text = np.array(samples.passages(self.family, batch, sum(lengths)))
        bounds = pairwise(accumulate(lengths, initial=0))
        steps = [self.feeds(text[:, start:end], start) for start, end in bounds]
        steps[0] |= samples.empty_cache(batch, self.family)
        return steps


@pytest.fixture(
    scope="module",
    params=["gpt2", "gpt2-torchscript", "gpt2-fused", "smollm", "smollm-opset23", "smollm-fused"],
)
def decoder(request):
    return Decoder(request.param)


def cache_from(outputs):
    return {name.replace("present", "past_key_values"): x for name, x in outputs.items() if name != "logits"}


def with_cache_fed_back(run, steps):
    cache = {}
    for feeds in steps:
        outputs = run(cache | feeds)
        cache = cache_from(outputs)
        yield outputs


def check_carried(decoder, context, steps):
    for feeds, expected in zip(steps, with_cache_fed_back(decoder.expected, steps), strict=True):
        assert_outputs_agree(context.run(feeds), {"logits": expected["logits"]})
    for name, value in cache_from(expected).items():
        assert_agrees(context.state[name], value, name)
    return expected


def test_prompts_of_changing_shapes(decoder):
    shapes = [(1, 9), (1, 1), (3, 20), (1, 128), (2, 1), (12, 12), (1, 65)]
    decoder.check_in_turn([decoder.steps(*shape)[0] for shape in shapes])


@pytest.mark.parametrize("batch", [1, 3])
def test_cache_fed_back(decoder, batch):
    steps = decoder.steps(batch, 14, 1, 1, 1, 6, 1)
    runs = (with_cache_fed_back(run, steps) for run in (decoder.model.run, decoder.expected))
    for outputs, expected in zip(*runs, strict=True):
        assert_outputs_agree(outputs, expected)


@pytest.mark.parametrize("batch", [1, 3])
def test_cache_carried_while_it_outgrows_its_room(decoder, batch):
    with decoder.model.context(carry=CARRY) as context:
        check_carried(decoder, context, decoder.steps(batch, 3, *[1] * 15, 45, 1, 1, 1, 200, 1, 1))


def test_greedy_generation_is_the_same_carried_and_by_hand(decoder):
    prompt = samples.tokenizer(decoder.family).encode("Monday, Tuesday, Wednesday,").ids

    def generate(run, next_cache):
        tokens, past, cache = list(prompt), 0, samples.empty_cache(1, decoder.family)
        for _ in range(24):
            outputs = run(decoder.feeds([tokens[past:]], past) | cache)
            past, cache = len(tokens), next_cache(outputs)
            tokens.append(int(outputs["logits"][0, -1].argmax()))
        return samples.tokenizer(decoder.family).decode(tokens[len(prompt) :])

    expected = generate(decoder.expected, cache_from)
    assert expected.startswith(" Thursday, Friday")
    assert generate(decoder.model.run, cache_from) == expected
    with decoder.model.context(carry=CARRY) as context:
        assert generate(context.run, lambda _: {}) == expected


def test_padded_prompts(decoder):
    steps = decoder.steps(2, 12, 1, 1, 1)
    if decoder.takes_positions:
        for feeds in steps:
            feeds["attention_mask"][1, :5] = 0
            feeds["position_ids"][1] = np.maximum(feeds["position_ids"][1] - 5, 0)
        with decoder.model.context(carry=CARRY) as context:
            check_carried(decoder, context, steps)
    else:
        # GroupQueryAttention takes its padding on the right, and leaves open what it gives there.
        for feeds in steps:
            feeds["attention_mask"][1, 7:12] = 0
        with decoder.model.context(carry=CARRY) as context:
            for feeds, expected in zip(steps, with_cache_fed_back(decoder.expected, steps), strict=True):
                assert_agrees(context.run(feeds)["logits"][:, :7], expected["logits"][:, :7], "logits")


def test_one_context_serves_several_texts(decoder):
    with decoder.model.context(carry=CARRY) as context:
        check_carried(decoder, context, decoder.steps(1, 30, 1, 1))
        check_carried(decoder, context, decoder.steps(2, 4, 1, 1))  # Feeding the cache replaces it.
        context.reset()
        check_carried(decoder, context, decoder.steps(1, 1, 1, 1))


def test_select_and_copy_for_beam_search(decoder):
    prompt, step = decoder.steps(3, 10, 1)
    rows = [2, 0, 0]
    with decoder.model.context(carry=CARRY) as context:
        cache = cache_from(check_carried(decoder, context, [prompt]))
        with context.copy() as copy:
            context.select(rows)
            selected = {name: value[rows] for name, value in cache.items()}
            assert_agrees(
                context.run(step)["logits"], decoder.expected(step | selected)["logits"], "selected"
            )
            assert_agrees(copy.run(step)["logits"], decoder.expected(step | cache)["logits"], "copied")


def test_a_failed_step_leaves_the_cache(decoder):
    prompt, step = decoder.steps(1, 10, 1)
    with decoder.model.context(carry=CARRY) as context:
        cache = cache_from(check_carried(decoder, context, [prompt]))
        with pytest.raises((supple.InputError, supple.RunError)):
            context.run(step | {"input_ids": np.array([[1_000_000]])})
        assert_agrees(context.run(step)["logits"], decoder.expected(step | cache)["logits"], "logits")


@pytest.mark.parametrize("carried", [False, True], ids=["fed back", "carried"])
def test_several_threads(decoder, carried):
    texts = [decoder.steps(1 + thread % 2, 3 + 5 * thread, *[1] * 5) for thread in range(THREADS)]

    def job(thread):
        if not carried:
            return list(with_cache_fed_back(decoder.model.run, texts[thread]))
        with decoder.model.context(carry=CARRY) as context:
            return [context.run(feeds) for feeds in texts[thread]]

    for results, steps in zip(at_once(job), texts, strict=True):
        for outputs, expected in zip(results, with_cache_fed_back(decoder.expected, steps), strict=True):
            assert_agrees(outputs["logits"], expected["logits"], "logits")


def test_unoptimized(decoder):
    prompt, step = decoder.steps(2, 6, 3)
    decoder.check_unoptimized(step | cache_from(decoder.expected(prompt)))


def test_smollm_against_float64():
    smollm = Decoder("smollm")
    smollm.check_against_float64([smollm.steps(*shape)[0] for shape in [(12, 12), (1, 40), (3, 20)]])
