"""Starts the `supple` program, which a wheel keeps beside its library."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin" / "supple", ["supple", *sys.argv[1:]])


if __name__ == "__main__":
    main()
