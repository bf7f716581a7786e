from collections.abc import Mapping
from typing import Any

from supple._pickling import Source


def resources_for(source: Source, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """What one worker asks of Ray. Supple sizes its pool from `OMP_NUM_THREADS`, which Ray sets to match."""
    needed = {"num_cpus": source.options.get("threads") or 1}
    if source.options.get("device", "cpu") != "cpu":
        needed["num_gpus"] = 1
    return needed | dict(given or {})
