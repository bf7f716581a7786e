"""all-MiniLM-L6-v2 and BERT-base."""

from collections.abc import Iterator, Sequence

from benchmarks.result import Result
from benchmarks.runtimes import SUPPLE, WITH_OPTION, Feeds, runtime
from benchmarks.timing import Settings, check_agreement, load_all, split_off_option, time_calls, time_rounds
from benchmarks.work import BERT, MINILM, Work
from tools import models, samples


def _batches(texts: Sequence[Sequence[int]], size: int) -> list[Feeds]:
    return [samples.encoder_feeds(texts[start : start + size]) for start in range(0, len(texts), size)]


def _minilm_work(calls: Sequence[Feeds]) -> list[Work]:
    return [MINILM.work(*feeds["input_ids"].shape) for feeds in calls]


def query(settings: Settings) -> Iterator[Result]:
    calls = _batches(samples.tokenized_sentences("minilm"), 1)
    per_round = 48
    # Every round has sentences of its own, so lengths are new or known as they would be in a service.
    count = min(settings.rounds(21), len(calls) // per_round - 1)
    rounds = [calls[number * per_round :][:per_round] for number in range(count)]
    costs = time_calls(load_all(models.path("minilm"), settings), calls[-8:], rounds)
    timed = [feeds for each in rounds for feeds in each]
    yield Result("MiniLM, one sentence", costs, target=1.5, work=_minilm_work(timed))


def batch(settings: Settings) -> Iterator[Result]:
    model = models.path("minilm")
    contenders = load_all(model, settings)
    contenders[WITH_OPTION] = runtime(SUPPLE).calls(model, settings.threads, skip_padding=True)
    texts = samples.tokenized_sentences("minilm")[:128]
    for label, order, targets in (
        ("padded", texts, (1, 2.5)),
        ("sorted", sorted(texts, key=len), (None, None)),
    ):
        calls = _batches(order, 32)
        for feeds in calls:
            real = feeds["attention_mask"] == 1
            check_agreement({name: [make([feeds])[0][real]] for name, make in contenders.items()})
        plain, skipping = split_off_option(time_rounds(contenders, [calls] * settings.rounds(9)))
        yield Result(f"MiniLM, 32 sentences, {label}", plain, targets[0], work=_minilm_work(calls))
        yield Result(f"{label}, with skip_padding", skipping, targets[1], has_option=True)


def bert(settings: Settings) -> Iterator[Result]:
    feeds = samples.encoder_feeds(samples.passages("bert", 8, 128))
    contenders = load_all(models.path("bert"), settings, fixed=feeds)
    costs = time_calls(contenders, [feeds], [[feeds]] * settings.rounds(9))
    yield Result("BERT-base, 8x128", costs, target=1.15, work=[BERT.work(8, 128)])
