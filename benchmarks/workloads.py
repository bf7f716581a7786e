"""The other rows' models and inputs in short turns, for timing Supple against itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

import supple
from benchmarks import graphs
from benchmarks.runtimes import Array, Feeds, new_stream_feeds
from tools import models, samples

Turn = Callable[[], Array]  # Makes some calls, and gives the first output of the last.


@dataclass(frozen=True)
class Workload:
    label: str
    example: Feeds  # for one call, with any state
    calls: int  # in a turn
    start: Callable[[supple.Model], tuple[supple.Model | supple.Context, Turn]]
    """Gives the turn, after the model or context that it runs on."""


@dataclass(frozen=True)
class Subject:
    file: Path | bytes
    workloads: Sequence[Workload]
    threads: int | None = None  # where the model has its own number


def _calls(label: str, calls: Sequence[Feeds]) -> Workload:
    def start(model: supple.Model) -> tuple[supple.Model, Turn]:
        return model, lambda: _run_all(model, calls)

    return Workload(label, calls[0], len(calls), start)


def _run_all(runner: supple.Model | supple.Context, calls: Sequence[Feeds]) -> Array:
    run = runner.run
    for feeds in calls:
        outputs = run(feeds)
    return next(iter(outputs.values()))


def call() -> Subject:
    return Subject(graphs.relu(), [_calls("one Relu on 16 values", graphs.inputs(5000))])


def chain() -> Subject:
    return Subject(graphs.chain(), [_calls("200 small nodes", graphs.inputs(500))])


def vad() -> Subject:
    first = new_stream_feeds()
    calls = [{"input": chunk, "sr": first["sr"]} for chunk in samples.speech_chunks()]

    def start(model: supple.Model) -> tuple[supple.Context, Turn]:
        context = model.context(carry={"stateN": "state"})
        context.state["state"] = first["state"]
        return context, lambda: _run_all(context, calls)

    return Subject(
        models.path("silero"), [Workload("Silero, a 32 ms chunk", first, len(calls), start)], threads=1
    )


def magika() -> Subject:
    calls = [samples.magika_feeds([file]) for file in samples.files(8)]
    return Subject(models.path("magika"), [_calls("Magika, 1 file", calls)])


def query() -> Subject:
    calls = [samples.encoder_feeds([text]) for text in samples.tokenized_sentences("minilm")[:8]]
    return Subject(models.path("minilm"), [_calls("MiniLM, one sentence", calls)])


def batch() -> Subject:
    feeds = samples.encoder_feeds(samples.tokenized_sentences("minilm")[:32])
    return Subject(models.path("minilm"), [_calls("MiniLM, 32 sentences, padded", [feeds])])


def bert() -> Subject:
    feeds = samples.encoder_feeds(samples.passages("bert", 8, 128))
    return Subject(models.path("bert"), [_calls("BERT-base, 8x128", [feeds])])


def resnet() -> Subject:
    return Subject(models.path("resnet"), [_calls("ResNet-50, 224x224", [samples.photo_feeds(1, 224, 224)])])


def gpt2() -> Subject:
    text = samples.passages("gpt2", 1, 128)[0]
    prompt = samples.decoder_feeds([text], 0) | samples.empty_cache()
    tokens_per_turn = 4

    def later_tokens() -> Iterator[Feeds]:
        """Given, not chosen, so that both sides read the same text whatever their precision."""
        for past, token in zip(count(len(text)), cycle(text)):
            yield samples.decoder_feeds([[token]], past)

    def start(model: supple.Model) -> tuple[supple.Context, Turn]:
        context, tokens = model.context(carry={"present.*": "past_key_values.*"}), later_tokens()
        context.run(prompt)
        return context, lambda: _run_all(context, [next(tokens) for _ in range(tokens_per_turn)])

    workloads = [
        _calls("GPT-2, the prompt", [prompt]),
        Workload("GPT-2, a later token", prompt, tokens_per_turn, start),
    ]
    return Subject(models.path("gpt2"), workloads)
