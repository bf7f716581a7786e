"""Time and memory from a model's file to its first result, each in a new process."""

from collections.abc import Iterator

from benchmarks.probe import FirstResult, first_result, in_new_process
from benchmarks.result import Result
from benchmarks.runtimes import NAMES, Feeds
from benchmarks.timing import Costs, Settings, check_agreement, touch_memory, turns
from tools import models, samples


def _first_results(model: str, feeds: Feeds, threads: int, rounds: int) -> dict[str, list[FirstResult]]:
    path = models.path(model)
    for file in path.parent.glob("model.onnx*"):
        file.read_bytes()  # Otherwise the first contender alone would wait for the disk.
    results: dict[str, list[FirstResult]] = {name: [] for name in NAMES}
    for _, name in turns(NAMES, rounds):
        touch_memory(3 * sum(file.stat().st_size for file in path.parent.glob("model.onnx*")))
        results[name].append(in_new_process(first_result, name, path, threads, feeds))
    check_agreement({name: each[0].outputs for name, each in results.items()})
    return results


def load(settings: Settings) -> Iterator[Result]:
    for model, label in (("minilm", "MiniLM"), ("bert", "BERT-base")):
        feeds = samples.encoder_feeds(samples.passages(model, 1, 16))
        results = _first_results(model, feeds, settings.threads, settings.rounds(5))
        costs: Costs = {name: [result.seconds for result in each] for name, each in results.items()}
        yield Result(f"{label}, file to first result", costs, target=3)


def memory(settings: Settings) -> Iterator[Result]:
    feeds = samples.encoder_feeds(samples.passages("bert", 8, 128))
    results = _first_results("bert", feeds, settings.threads, settings.rounds(2))
    costs: Costs = {name: [result.peak_bytes for result in each] for name, each in results.items()}
    yield Result("BERT-base, 8x128, peak resident", costs, target=0.6, figure="fraction", unit="bytes")
