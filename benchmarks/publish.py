"""Writes a full run's table and chart into the docs."""

import os
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from statistics import median

from benchmarks import machine
from benchmarks.chart import chart
from benchmarks.result import Line
from benchmarks.rows import REAL_MODELS
from benchmarks.runtimes import NAMES, runtime
from benchmarks.table import digits, mean_speed, table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
TABLE = re.compile(r"(?<=<!-- benchmark table -->\n).*(?=<!-- end of benchmark table -->)", re.DOTALL)


def summary(lines: Sequence[Line], threads: int) -> str:
    """The mean and the conditions of the run, as far as these lines allow."""
    sentences = []
    if {line.row for line in lines} >= set(REAL_MODELS):
        speed = digits(mean_speed(lines, REAL_MODELS))
        sentences.append(f"Geometric mean over the real models: **{speed}x** the faster peer.")
    versions = ", ".join(f"{name} {runtime(name).version()}" for name in NAMES)
    cores = len(os.sched_getaffinity(0))
    sentences.append(f"{versions}; {threads} threads on {cores} cores of {machine.processor()}.")
    if limits := [line.limits for line in lines if line.limits and line.result.threads is None]:
        rate = median(each.operations_per_second for each in limits) / 1e9
        bandwidth = median(each.bytes_per_second for each in limits) / 1e9
        sentences.append(f"Its limits in this run: {rate:.0f} GFLOP/s and {bandwidth:.0f} GB/s.")
    return "\n".join(sentences)


def publish(lines: Sequence[Line], threads: int, page: Path = PAGE) -> None:
    picture = page.with_suffix(".svg")
    section = (
        f"![Supple's speed as a multiple of the faster peer's]({picture.name})\n\n{table(lines)}\n\n"
        f"{summary(lines, threads)}\nMeasured by `make bench` on {date.today()}.\n"
    )
    text, found = TABLE.subn(lambda _: section, page.read_text())
    if not found:
        raise ValueError(f"{page} lacks the two comments that mark the place of the benchmark table")
    page.write_text(text)
    picture.write_text(chart(lines))
