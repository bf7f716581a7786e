"""What an option costs or gains: Supple with it, against Supple without."""

import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import supple
from benchmarks import workloads
from benchmarks.result import Result
from benchmarks.runtimes import BASELINE, SUPPLE
from benchmarks.timing import Check, Costs, Settings, seconds, turns
from benchmarks.workloads import Subject, Workload
from tools.agreement import assert_aligned, assert_same

SECONDS_PER_CONTENDER = 1.2
FEWEST_ROUNDS, MOST_ROUNDS = 5, 45
PAIRS = 11  # Two loads of one small model can differ by more than the 1% that `subscribers` looks for.


def load(subject: Subject, settings: Settings, **options: Any) -> supple.Model:
    return supple.load(subject.file, threads=subject.threads or settings.threads, **options)


def compare(
    workload: Workload, models: Mapping[str, supple.Model], check: Check, settings: Settings
) -> tuple[Costs, dict[str, supple.Model | supple.Context]]:
    """Seconds per call in each round, and what each side ran on. One of the models is the `BASELINE`."""
    started = {name: workload.start(model) for name, model in models.items()}
    takes = {name: turn for name, (_, turn) in started.items()}
    outputs = {name: take() for name, take in takes.items()}
    for name, output in outputs.items():
        check(output, outputs[BASELINE], f"{name}'s output")

    # Every side takes this turn, so that those with state stay in step.
    slowest = max(seconds(take) for take in takes.values())
    rounds = min(max(int(SECONDS_PER_CONTENDER / slowest), FEWEST_ROUNDS), MOST_ROUNDS)
    costs: Costs = {name: [] for name in models}
    for _, name in turns(list(models), settings.rounds(rounds)):
        costs[name].append(seconds(takes[name]) / workload.calls)
    return costs, {name: runner for name, (runner, _) in started.items()}


def status(settings: Settings) -> Iterator[Result]:
    real = [workloads.vad, workloads.magika, workloads.query, workloads.batch]
    real += [workloads.bert, workloads.resnet, workloads.gpt2]
    for make in [*real, workloads.chain]:
        subject = make()
        models = {SUPPLE: load(subject, settings, check_floats=True), BASELINE: load(subject, settings)}
        for workload in subject.workloads:
            costs, runners = compare(workload, models, assert_same, settings)
            if alarm := runners[SUPPLE].float_status(debug=True):
                raise AssertionError(f"{workload.label} raised an alarm at {alarm.label}")
            yield Result(workload.label, costs, 0.03 if make in real else None, figure="overhead")


def prefetch(settings: Settings) -> Iterator[Result]:
    for make in (workloads.query, workloads.bert, workloads.resnet, workloads.gpt2):
        subject = make()
        models = {SUPPLE: load(subject, settings), BASELINE: load(subject, settings, prefetch=False)}
        for workload in subject.workloads:
            yield Result(workload.label, compare(workload, models, assert_same, settings)[0])


def precision(settings: Settings) -> Iterator[Result]:
    for make in (workloads.query, workloads.bert, workloads.resnet, workloads.gpt2):
        subject = make()
        reduced = {name: load(subject, settings, precision=name) for name in ("float16", "bfloat16")}
        models = {**reduced, BASELINE: load(subject, settings)}
        for workload in subject.workloads:
            costs, _ = compare(workload, models, assert_aligned, settings)
            for name in reduced:
                yield Result(f"{workload.label}, {name}", {SUPPLE: costs[name], BASELINE: costs[BASELINE]})


def _once_watched(subject: Subject, pattern: str, settings: Settings) -> supple.Model:
    model = load(subject, settings)
    with tempfile.TemporaryDirectory() as folder, model.trace(), model.profile(), model.dump(pattern, folder):
        model.run(subject.workloads[0].example)
    return model


def subscribers(settings: Settings) -> Iterator[Result]:
    for make, pattern in ((workloads.call, "Relu"), (workloads.chain, "Softmax")):
        subject = make()
        (workload,) = subject.workloads
        pairs = [
            {SUPPLE: _once_watched(subject, pattern, settings), BASELINE: load(subject, settings)}
            for _ in range(PAIRS)
        ]
        costs: Costs = {SUPPLE: [], BASELINE: []}
        for models in pairs:
            for name, rounds in compare(workload, models, assert_same, settings)[0].items():
                costs[name] += rounds
        yield Result(workload.label, costs, target=0.01, figure="overhead")
