"""Times libraries end to end on Supple and on ONNX Runtime, and writes their rows in docs/onnxruntime.md."""

import argparse
import os
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import machine
from benchmarks.clients.libraries import LIBRARIES, Library
from benchmarks.clients.process import PEER, agreed_results, on_both
from benchmarks.runtimes import SUPPLE
from benchmarks.table import digits, quantity
from benchmarks.timing import Costs, turns

PAGE = Path(__file__).resolve().parents[2] / "docs" / "onnxruntime.md"


def measure(library: Library, rounds: int) -> Costs:
    with on_both(library.start) as contenders:
        agreed_results(contenders, library.tolerance)
        costs: Costs = {name: [] for name in contenders}
        for _, name in turns(list(contenders), rounds):
            costs[name].append(contenders[name]()[0])
        return costs


def row(library: Library, costs: Costs) -> str:
    low, middle, high = map(digits, np.percentile(np.divide(costs[PEER], costs[SUPPLE]), [25, 50, 75]))
    cells = [
        f"{library.distribution} {version(library.distribution)}",
        library.description,
        *(quantity(median(costs[name]), "seconds") for name in (PEER, SUPPLE)),
        f"**{middle}x** ({low} to {high})",
    ]
    return f"| {' | '.join(cells)} |"


def publish(start: str, line: str) -> None:
    """Replaces the page's line that has this start."""
    text, found = re.subn(f"^{re.escape(start)}.*", lambda _: line, PAGE.read_text(), flags=re.MULTILINE)
    if found != 1:
        raise ValueError(f"{PAGE} must have one line that starts with {start!r}")
    PAGE.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.clients", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of {', '.join(LIBRARIES)}")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(LIBRARIES):
        parser.error(f"there is no library {min(unknown)}; choose from {', '.join(LIBRARIES)}")
    for name in arguments.names or LIBRARIES:
        library = LIBRARIES[name]
        line = row(library, measure(library, arguments.rounds))
        print(line, flush=True)
        publish(f"| {library.distribution} ", line)
    where = f"{len(os.sched_getaffinity(0))} cores of {machine.processor()}"
    publish("Measured on ", f"Measured on {where}, against {PEER} {version('onnxruntime')}.")


if __name__ == "__main__":
    main()
