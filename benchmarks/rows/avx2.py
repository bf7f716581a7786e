"""Supple and OpenVINO, both held to AVX2. Each settles its instruction set once, so this takes a process."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

from benchmarks import machine, probe
from benchmarks.result import Result
from benchmarks.rows import classifiers, encoders, generation, speech
from benchmarks.runtimes import OPENVINO, SUPPLE
from benchmarks.timing import Settings

ROWS = (speech.vad, classifiers.magika, encoders.query, encoders.bert, classifiers.resnet, generation.gpt2)


def _first_lines(settings: Settings) -> list[Result]:
    if not ctypes.CDLL(str(machine.BUILT / "libsupple_hide_avx512.so")).hide_avx512():
        print("This kernel cannot hide AVX-512, so some of OpenVINO's products may use it.", file=sys.stderr)
    return [next(row(settings)) for row in ROWS]


def avx2(settings: Settings) -> Iterator[Result]:
    if platform.machine() != "x86_64":
        return
    with patch.dict(os.environ, SUPPLE_SIMD="avx2", ONEDNN_MAX_CPU_ISA="AVX2"):
        results = probe.in_new_process(_first_lines, settings)
    for result in results:
        costs = {name: result.costs[name] for name in (SUPPLE, OPENVINO)}
        yield replace(result, costs=costs, target=1, work=())
