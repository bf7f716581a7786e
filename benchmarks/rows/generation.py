"""GPT-2: a prompt, then one token at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.result import Result
from benchmarks.runtimes import NAMES, Array, Decoder, runtime
from benchmarks.timing import Costs, Settings, check_agreement, seconds, turns
from benchmarks.work import GPT2
from tools import models, samples

PROMPT = TOKENS = 128
# A whole text takes seconds, too long for one turn: the prompt is a turn, and so is each run of 16 tokens.
TOKENS_PER_TURN = 16
TURNS = 1 + TOKENS // TOKENS_PER_TURN


class Generation:
    """Greedy decoding that can stop between turns."""

    def __init__(self, decoder: Decoder, prompt: list[int]) -> None:
        self.decoder, self.prompt = decoder, prompt
        self.pending, self.past = prompt, 0

    def restart(self) -> None:
        self.decoder.reset()
        self.pending, self.past = self.prompt, 0

    def step(self) -> Array:
        logits = self.decoder.step(samples.decoder_feeds([self.pending], self.past))
        self.past += len(self.pending)
        self.pending = [int(logits[0, -1].argmax())]
        return logits

    def take_turn(self, turn: int) -> None:
        if turn == 0:
            self.restart()
        for _ in range(TOKENS_PER_TURN if turn else 1):
            self.step()


def gpt2(settings: Settings) -> Iterator[Result]:
    model, prompt = models.path("gpt2"), samples.passages("gpt2", 1, PROMPT)[0]
    decoders = {name: runtime(name).decoder(model, settings.threads, samples.empty_cache()) for name in NAMES}
    texts = {name: Generation(decoder, prompt) for name, decoder in decoders.items()}
    for _ in range(2):  # The second text shows that a restart forgets the first.
        for text in texts.values():
            text.restart()
        for _ in range(3):
            check_agreement({name: [text.step()] for name, text in texts.items()})

    times = {name: np.zeros((settings.rounds(4), TURNS)) for name in NAMES}
    for number, name in turns(NAMES, settings.rounds(4) * TURNS):
        times[name].flat[number] = seconds(partial(texts[name].take_turn, number % TURNS))

    work = [GPT2.work(1, PROMPT), *(GPT2.work(1, 1, past) for past in range(PROMPT, PROMPT + TOKENS))]
    whole: Costs = {name: each.sum(axis=1).tolist() for name, each in times.items()}
    first: Costs = {name: each[:, 0].tolist() for name, each in times.items()}
    later: Costs = {name: (each[:, 1:].ravel() / TOKENS_PER_TURN).tolist() for name, each in times.items()}
    yield Result(f"GPT-2, {PROMPT} + {TOKENS} tokens", whole, target=1, work=work, calls_per_cost=len(work))
    yield Result("the prompt alone", first, work=work[:1])
    yield Result("each later token", later, work=work[1:])
