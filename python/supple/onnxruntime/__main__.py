"""Runs a script or a module as `python` does, with `import onnxruntime` resolving to Supple."""

import argparse
import runpy
import sys
from pathlib import Path

from supple.onnxruntime import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m supple.onnxruntime",
        usage="%(prog)s [-m] program [argument ...]",
        description=__doc__,
    )
    parser.add_argument("-m", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("a program is needed")
    sys.argv[:] = arguments.program
    if not arguments.m and not Path(sys.argv[0]).exists():
        parser.error(f"there is no file {sys.argv[0]}")
    install()
    if arguments.m:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
