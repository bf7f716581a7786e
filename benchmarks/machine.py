"""What this machine can do at best, as measured by the program in limits.cpp."""

import json
import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import wait_until_idle
from benchmarks.work import Work

BUILT = Path(__file__).resolve().parents[1] / "build" / "release" / "benchmarks"
LIMITS_PROGRAM = Path(os.environ.get("SUPPLE_LIMITS") or BUILT / "supple_limits")


@dataclass(frozen=True)
class Limits:
    operations_per_second: float
    bytes_per_second: float
    cache_bytes: int
    bfloat16_operations_per_second: float = 0
    int8_operations_per_second: float = 0

    def least_seconds(self, work: Work) -> float:
        """The time for the arithmetic, or for reading what cannot stay in the cache, whichever is longer."""
        streamed = max(0.0, work.bytes - self.cache_bytes)
        narrow = {2: self.bfloat16_operations_per_second, 1: self.int8_operations_per_second}
        rate = max(self.operations_per_second, narrow.get(work.width, 0))
        return max(work.operations / rate, streamed / self.bytes_per_second)


def measure_limits(threads: int) -> Limits:
    wait_until_idle()
    return Limits(**json.loads(subprocess.check_output([LIMITS_PROGRAM, str(threads)])))


def processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = fields.get("model name", platform.machine())
    return f"{name} (family {fields['cpu family']})" if "cpu family" in fields else name
