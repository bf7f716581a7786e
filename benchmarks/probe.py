"""Measurements that need a new process, which holds NumPy and one runtime and nothing else."""

import ctypes
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

from benchmarks.runtimes import Array, Feeds, runtime

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class FirstResult:
    seconds: float
    peak_bytes: int
    outputs: list[Array]


def first_result(name: str, model: Path, threads: int, feeds: Feeds) -> FirstResult:
    contender = runtime(name)
    start = time.perf_counter()
    make = contender.calls(model, threads)
    outputs = make([feeds])
    seconds = time.perf_counter() - start
    return FirstResult(seconds, _memory("VmHWM"), [output.copy() for output in outputs])


def bytes_per_stream(name: str, model: Path, chunks: Array, count: int) -> float:
    open_stream = runtime(name).streams(model)
    streams = []
    for opened in range(count + 1):
        streams.append(open_stream())
        for chunk in chunks:
            streams[-1](chunk)
        if opened == 0:  # The first stream also pays for what all of them share.
            before = _bytes_in_use()
    return (_bytes_in_use() - before) / count


def _bytes_in_use() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # Or new streams would hide in the pages that loading left free.
    return _memory("VmRSS")


def _memory(field: str) -> int:
    # Not getrusage, whose peak includes that of the parent.
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def in_new_process(
    function: Callable[Arguments, Answer], *arguments: Arguments.args, **options: Arguments.kwargs
) -> Answer:
    """Unlike multiprocessing, this does not import the parent's main module, and all it brings, again."""
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.probe"],
        input=pickle.dumps((function, arguments, options)),
        cwd=Path(__file__).resolve().parents[1],
    )
    answer: Answer = pickle.loads(output)
    return answer


if __name__ == "__main__":
    function, arguments, options = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments, **options), sys.stdout.buffer)
