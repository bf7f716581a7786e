"""The results as Markdown tables, which also read well on a terminal."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.result import Line, Result
from benchmarks.runtimes import BASELINE, NAMES, PEERS, SUPPLE

SCALES = {
    "seconds": ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")),
    "bytes": ((2**20, "MiB"), (2**10, "KiB"), (1, "B")),
}
TABLE = re.compile(r"(?<=<!-- benchmark table -->\n).*(?=<!-- end of benchmark table -->)", re.DOTALL)


def digits(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def quantity(value: float, unit: str) -> str:
    scale, name = next((each for each in SCALES[unit] if value >= each[0]), SCALES[unit][-1])
    return f"{digits(value / scale)} {name}"


def _figure(result: Result, value: float) -> str:
    if result.figure == "cost":
        return quantity(value, result.unit)
    if result.figure == "overhead":
        return f"{value:+.1%}"
    return digits(value) + ("x" if result.figure == "speed" else "")


def _cells(line: Line, names: Sequence[str]) -> list[str]:
    result = line.result
    costs = [quantity(median(result.costs[n]), result.unit) if n in result.costs else "" for n in names]
    low, middle, high = (_figure(result, value) for value in result.figures())
    figure = middle if low == high else f"{middle} ({low} to {high})"
    target = met = ""
    if result.target is not None:
        target = ("" if result.figure == "speed" else "at most ") + _figure(result, result.target)
        met = "yes" if result.met else "**no**"
    share = f"{result.share_of(line.limits):.1%}" if line.limits else ""
    return [line.row, result.workload, *costs, figure, target, met, share]


def table_of(lines: Sequence[Line], names: Sequence[str]) -> str:
    rows = [["Row", "Workload", *names, "Result (quartiles)", "Target", "Met", "Of limit"]]
    rows += [_cells(line, names) for line in lines]
    if not any(line.limits for line in lines):
        rows = [row[:-1] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def table(lines: Sequence[Line]) -> str:
    """The lines that have peers, and then those of Supple alone."""
    shared = [line for line in lines if set(PEERS) & set(line.result.costs)]
    alone = [line for line in lines if line not in shared]
    parts = ((shared, NAMES), (alone, (SUPPLE, BASELINE)))
    return "\n\n".join(table_of(part, names) for part, names in parts if part)


def replace_table(page: Path, section: str) -> None:
    text, found = TABLE.subn(lambda _: section, page.read_text())
    if not found:
        raise ValueError(f"{page} lacks the two comments that mark the place of the benchmark table")
    page.write_text(text)


def mean_speed(lines: Sequence[Line], rows: Sequence[str], with_options: bool = False) -> float:
    """Each row counts once, however many of its lines have a target."""

    def speed(row: str) -> float:
        judged = [line.result for line in lines if line.row == row and line.result.target is not None]
        chosen = [result for result in judged if result.has_option == with_options]
        return geometric_mean(result.value for result in chosen or judged)

    return geometric_mean(map(speed, rows))
