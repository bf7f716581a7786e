"""Writes a full run's table and chart into the docs."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks import machine
from benchmarks.chart import chart
from benchmarks.result import Line
from benchmarks.rows import REAL_MODELS
from benchmarks.runtimes import NAMES, runtime
from benchmarks.table import digits, mean_speed, replace_table, table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
WORST_SWEPT = 8  # How many of the sweep's cases the docs show.


def summary(lines: Sequence[Line], threads: int) -> str:
    """The mean and the conditions of the run, as far as these lines allow."""
    sentences = []
    if {line.row for line in lines} >= set(REAL_MODELS):
        plain, best = (digits(mean_speed(lines, REAL_MODELS, options)) for options in (False, True))
        sentences.append(
            f"Geometric mean over the real models: **{plain}x** the faster peer, and **{best}x** with"
            " `skip_padding` and `last_position`."
        )
    if swept := [line.result for line in lines if line.row == "sweep"]:
        speed, missed = (
            digits(geometric_mean(each.value for each in swept)),
            sum(not each.met for each in swept),
        )
        sentences.append(
            f"The sweep's {len(swept)} cases: {speed}x ONNX Runtime, and {missed} under their target."
        )
    versions = ", ".join(f"{name} {runtime(name).version()}" for name in NAMES)
    cores = len(os.sched_getaffinity(0))
    sentences.append(f"{versions}; {threads} threads on {cores} cores of {machine.processor()}.")
    if limits := [line.limits for line in lines if line.limits and line.result.threads is None]:
        rate = median(each.operations_per_second for each in limits) / 1e9
        bandwidth = median(each.bytes_per_second for each in limits) / 1e9
        sentences.append(f"Its limits in this run: {rate:.0f} GFLOP/s and {bandwidth:.0f} GB/s.")
    return "\n".join(sentences)


def publish(lines: Sequence[Line], threads: int, page: Path = PAGE) -> None:
    swept = [line for line in lines if line.row == "sweep"]
    others = [line for line in lines if line.row != "sweep"]
    picture = page.with_suffix(".svg")
    section = (
        f"![Supple's speed as a multiple of the faster peer's]({picture.name})\n\n"
        f"{table(others + swept[:WORST_SWEPT])}\n\n"
        f"{summary(lines, threads)}\nMeasured by `make bench` on {date.today()}.\n"
    )
    replace_table(page, section)
    picture.write_text(chart(others))
