"""python -m benchmarks.gpu [--quick] [--seeded-weights] [row ...]"""

import argparse
import sys
import tempfile
import traceback
from datetime import date
from pathlib import Path

import torch

import supple
from benchmarks.gpu import decoders, encoders, loop
from benchmarks.gpu.contenders import NAMES
from benchmarks.gpu.networks import Networks
from benchmarks.gpu.processes import Row, measure_rows
from benchmarks.result import Line
from benchmarks.table import replace_table, table_of
from benchmarks.timing import Settings

PAGE = Path(__file__).resolve().parents[2] / "docs" / "gpu.md"

# Each with the models that it needs.
ROWS: dict[str, tuple[Row, set[str]]] = {
    "minilm": (encoders.minilm, {"minilm"}),
    "bert": (encoders.bert, {"bert"}),
    "batch": (encoders.batch, {"bert"}),
    "padded": (encoders.padded, {"bert"}),
    "resnet": (encoders.resnet, {"resnet"}),
    "gpt2": (decoders.gpt2, {"gpt2"}),
    "smollm": (decoders.smollm, {"smollm"}),
    "shapes": (encoders.shapes, {"minilm", "bert", "resnet"}),
    "loop": (loop.loop, set()),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description="Times Supple beside PyTorch on a GPU. A full run rewrites the table of docs/gpu.md.",
    )
    parser.add_argument("rows", nargs="*", metavar="row", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="a third of the rounds; leaves the docs alone")
    parser.add_argument(
        "--seeded-weights", action="store_true", help="random weights for the same models; downloads nothing"
    )
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    return arguments


def report(lines: list[Line], seeded: bool) -> str:
    return (
        f"{table_of(lines, NAMES)}\n\n"
        f"Supple {supple.__version__} and PyTorch {torch.__version__} on {torch.cuda.get_device_name()},\n"
        f"in float16, with {'seeded random' if seeded else 'the published'} weights. "
        f"Measured by `make bench-gpu` on {date.today()}.\n"
    )


def main() -> None:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU")
    settings = Settings(threads=1, quick=arguments.quick)

    lines, failed = [], []
    with tempfile.TemporaryDirectory() as folder:
        networks = Networks(Path(folder) if arguments.seeded_weights else None)
        rows = {name: ROWS[name][0] for name in arguments.rows or ROWS}
        families = {family for name in rows for family in ROWS[name][1]}
        print("Preparing ...", file=sys.stderr, flush=True)
        for row, measure in measure_rows(rows, families, networks, settings):
            print(f"{row} ...", file=sys.stderr, flush=True)
            try:
                lines += [Line(row, result) for result in measure()]
            except Exception:  # The other rows are still worth having.
                traceback.print_exc()
                failed.append(row)

    if lines:
        print(report(lines, arguments.seeded_weights))
    if failed:
        sys.exit(f"error: these rows failed: {', '.join(failed)}")
    if not arguments.rows and not settings.quick:
        replace_table(PAGE, report(lines, arguments.seeded_weights))
        print(f"Wrote {PAGE}.", file=sys.stderr)


if __name__ == "__main__":
    main()
