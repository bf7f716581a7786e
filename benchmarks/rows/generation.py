"""Language models: a prompt, then one token at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from benchmarks.result import Result
from benchmarks.runtimes import NAMES, ONNX_RUNTIME, SUPPLE, WITH_OPTION, Array, Decoder, runtime
from benchmarks.timing import Check, Costs, Settings, check_agreement, seconds, split_off_option, turns
from benchmarks.work import FLOAT, GPT2, PYTHIA, SMOLLM, Transformer
from tools import models, samples
from tools.agreement import assert_agrees, assert_aligned, assert_loosely_agrees

PROMPT = TOKENS = 128
# A whole text takes seconds, too long for one turn: the prompt is a turn, and so is each run of 16 tokens.
TOKENS_PER_TURN = 16
TURNS = 1 + TOKENS // TOKENS_PER_TURN


class Generation:
    """Greedy decoding that can stop between turns."""

    def __init__(self, decoder: Decoder, prompt: list[int], takes_positions: bool) -> None:
        self.decoder, self.prompt, self.takes_positions = decoder, prompt, takes_positions
        self.pending, self.past = prompt, 0

    def restart(self) -> None:
        self.decoder.reset()
        self.pending, self.past = self.prompt, 0

    def step(self) -> Array:
        logits = self.decoder.step(samples.decoder_feeds([self.pending], self.past, self.takes_positions))
        self.past += len(self.pending)
        self.pending = [int(logits[0, -1].argmax())]
        return logits

    def take_turn(self, turn: int) -> None:
        if turn == 0:
            self.restart()
        for _ in range(TOKENS_PER_TURN if turn else 1):
            self.step()


def _open_texts(name: str, threads: int, check: Check, names: Sequence[str]) -> dict[str, Generation]:
    """Each contender's text, once their first steps have been compared."""
    model, family = models.path(name), name.partition("-")[0]
    prompt, cache = samples.passages(family, 1, PROMPT)[0], samples.empty_cache(1, family)
    inputs = [each.name for each in onnx.load(model, load_external_data=False).graph.input]
    decoders = {each: runtime(each).decoder(model, threads, cache) for each in names}
    decoders[WITH_OPTION] = runtime(SUPPLE).decoder(model, threads, cache, last_position=["logits"])
    texts = {
        each: Generation(decoder, prompt, "position_ids" in inputs) for each, decoder in decoders.items()
    }
    for _ in range(2):  # The second text shows that a restart forgets the first.
        for text in texts.values():
            text.restart()
        for token in prompt[:3]:
            check_agreement({each: [text.step()[:, -1]] for each, text in texts.items()}, check)
            for text in texts.values():
                text.pending = [token]  # Given, so that a near tie cannot part the texts.
    return texts


def _generate(
    name: str,
    label: str,
    shape: Transformer,
    target: float,
    settings: Settings,
    check: Check,
    names: Sequence[str] = NAMES,
) -> Iterator[Result]:
    texts, rounds = _open_texts(name, settings.threads, check, names), settings.rounds(3)
    times = {each: np.zeros((rounds, TURNS)) for each in texts}
    for number, each in turns(list(texts), rounds * TURNS):
        times[each].flat[number] = seconds(partial(texts[each].take_turn, number % TURNS))

    work = [shape.work(1, PROMPT), *(shape.work(1, 1, past) for past in range(PROMPT, PROMPT + TOKENS))]
    whole, shortened = split_off_option({each: taken.sum(axis=1).tolist() for each, taken in times.items()})
    first: Costs = {each: times[each][:, 0].tolist() for each in names}
    later: Costs = {each: (times[each][:, 1:].ravel() / TOKENS_PER_TURN).tolist() for each in names}
    yield Result(f"{label}, {PROMPT} + {TOKENS} tokens", whole, target, work=work, calls_per_cost=len(work))
    yield Result("the same, with last_position", shortened, target, has_option=True)
    yield Result("the prompt alone", first, work=work[:1])
    yield Result("each later token", later, work=work[1:])


def gpt2(settings: Settings) -> Iterator[Result]:
    return _generate("gpt2", "GPT-2", GPT2, 1.2, settings, assert_agrees)


def smollm(settings: Settings) -> Iterator[Result]:
    return _generate("smollm", "SmolLM2", SMOLLM, 2.2, settings, assert_loosely_agrees)


def pythia(settings: Settings) -> Result:
    return next(_generate("pythia", "Pythia-70M", PYTHIA, 1, settings, assert_loosely_agrees))


def int4(settings: Settings) -> Iterator[Result]:
    """OpenVINO cannot read this file."""
    shape = replace(SMOLLM, weight_bytes=0.5 + FLOAT / 32)  # with a scale for each 32
    check = partial(assert_aligned, least=0.99)
    return _generate("smollm-int4", "SmolLM2 in 4 bits", shape, 1.5, settings, check, (SUPPLE, ONNX_RUNTIME))
