"""Times contenders in alternating rounds, so that a drifting machine slows all of them alike."""

import gc
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.runtimes import NAMES, ONNX_RUNTIME, PEERS, SUPPLE, WITH_OPTION, Array, Calls, Feeds, runtime
from tools.agreement import assert_agrees

Costs = dict[str, list[float]]  # contender -> its cost in each round
Check = Callable[[Array, Array, str], None]  # Takes an output, what it should be, and its name.


@dataclass(frozen=True)
class Settings:
    threads: int
    quick: bool

    def rounds(self, full: int) -> int:
        return max(1, full // 3) if self.quick else full


def wait_until_idle() -> None:
    """Returns once the last contender's threads have stopped spinning, or after a second."""
    pause = 0.01
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def turns(names: Sequence[str], rounds: int) -> Iterator[tuple[int, str]]:
    """Each round gives every contender one turn, and another contender opens each round."""
    for number in range(rounds):
        for place in range(len(names)):
            wait_until_idle()
            yield number, names[(number + place) % len(names)]


def seconds(work: Callable[[], object]) -> float:
    gc.disable()
    try:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start
    finally:
        gc.enable()


def check_agreement(
    outputs: Mapping[str, Sequence[Array]], check: Check = assert_agrees, between_peers: Check | None = None
) -> None:
    """Holds every contender to ONNX Runtime's outputs."""
    for name, arrays in outputs.items():
        chosen = between_peers if between_peers and name in PEERS else check
        for index, (actual, expected) in enumerate(zip(arrays, outputs[ONNX_RUNTIME], strict=True)):
            chosen(actual, expected, f"{name}'s output {index}")


def load_all(
    model: Path, settings: Settings, fixed: Feeds | None = None, names: Sequence[str] = NAMES
) -> dict[str, Calls]:
    return {name: runtime(name).calls(model, settings.threads, fixed) for name in names}


def time_calls(
    contenders: Mapping[str, Calls],
    checks: Sequence[Feeds],
    rounds: Sequence[Sequence[Feeds]],
    check: Check = assert_agrees,
    between_peers: Check | None = None,
) -> Costs:
    """Seconds per call in each round, after the calls in `checks` have been compared and have warmed up."""
    for feeds in checks:
        check_agreement({name: make([feeds]) for name, make in contenders.items()}, check, between_peers)
    return time_rounds(contenders, rounds)


def time_rounds(contenders: Mapping[str, Calls], rounds: Sequence[Sequence[Feeds]]) -> Costs:
    costs: Costs = {name: [] for name in contenders}
    for number, name in turns(list(contenders), len(rounds)):
        costs[name].append(seconds(partial(contenders[name], rounds[number])) / len(rounds[number]))
    return costs


def added(*parts: Costs) -> Costs:
    """The cost of several stages together, round by round."""
    return {name: np.sum([part[name] for part in parts], axis=0).tolist() for name in parts[0]}


def split_off_option(costs: Costs) -> tuple[Costs, Costs]:
    """The costs with Supple's option left out, and those where it stands for Supple."""
    plain = {name: each for name, each in costs.items() if name != WITH_OPTION}
    return plain, plain | {SUPPLE: costs[WITH_OPTION]}


def touch_memory(size: int) -> None:
    """A virtual machine may hand idle memory back to its host. Whoever came first would pay for it."""
    np.ones(size, np.uint8)
