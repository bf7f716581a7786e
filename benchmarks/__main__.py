"""python -m benchmarks [--quick] [--threads N] [row ...]"""

import argparse
import gc
import sys
import time
import traceback
from functools import cache

from benchmarks import machine
from benchmarks.publish import PAGE, publish, summary
from benchmarks.result import Line
from benchmarks.rows import ROWS
from benchmarks.table import table
from benchmarks.timing import Settings


def measure(row: str, settings: Settings, with_limits: bool) -> list[Line]:
    limits = cache(machine.measure_limits)  # Once for each row, as the machine drifts.
    return [
        Line(row, result, limits(result.threads or settings.threads) if with_limits and result.work else None)
        for result in ROWS[row](settings)
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times Supple beside ONNX Runtime and OpenVINO. A full run rewrites docs/performance.md.",
    )
    parser.add_argument("rows", nargs="*", metavar="row", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="a third of the rounds; leaves the docs alone")
    parser.add_argument("--threads", type=int, default=2, help="for each contender (default: 2)")
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(arguments.threads, arguments.quick)
    with_limits = machine.LIMITS_PROGRAM.exists()
    if not with_limits:
        print(f"{machine.LIMITS_PROGRAM} is not built, so shares of the limit are left out", file=sys.stderr)

    lines, failed = [], []
    for row in arguments.rows or ROWS:
        print(f"{row} ...", end=" ", file=sys.stderr, flush=True)
        start = time.perf_counter()
        try:
            lines += measure(row, settings, with_limits)
        except Exception:  # The other rows are still worth having.
            traceback.print_exc()
            failed.append(row)
        gc.collect()
        print(f"{time.perf_counter() - start:.0f} s", file=sys.stderr)

    if lines:
        print(f"{table(lines)}\n\n{summary(lines, settings.threads)}")
    if failed:
        sys.exit(f"error: these rows failed: {', '.join(failed)}")
    if with_limits and not arguments.rows and not settings.quick:
        publish(lines, settings.threads)
        print(f"Wrote {PAGE} and its chart.", file=sys.stderr)


if __name__ == "__main__":
    main()
