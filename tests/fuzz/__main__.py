"""Fuzzes the readers of model and tensor files. A later run goes on from the corpus of the last."""

import argparse
import hashlib
import subprocess
import sys
from pathlib import Path

from .seeds import LARGEST, SEEDS

BUILD = Path(__file__).parents[2] / "build" / "sanitize" / "tests" / "fuzz"


def fuzz(reader: str, seconds: int, folder: Path) -> int:
    corpus = folder / reader
    if not corpus.exists():
        files = list(SEEDS[reader]())
        corpus.mkdir(parents=True)
        for content in files:
            (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)
    options = {
        "max_total_time": seconds,
        "max_len": LARGEST,
        "timeout": 60,
        "artifact_prefix": f"{folder}/{reader}-",
        "print_final_stats": 1,
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    return subprocess.run([BUILD / f"{reader}_fuzzer", *flags, corpus]).returncode


parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("--reader", choices=SEEDS, help="by default, each in turn")
parser.add_argument("--seconds", type=int, default=1800, help="for each reader")
parser.add_argument("--folder", type=Path, default=BUILD / "found", help="for the corpus and failing files")
arguments = parser.parse_args()
readers = [arguments.reader] if arguments.reader else SEEDS
sys.exit(any(fuzz(reader, arguments.seconds, arguments.folder) for reader in readers))
