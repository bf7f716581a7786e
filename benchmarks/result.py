"""One line of the table: what was measured, and how it stands against its target."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from benchmarks.machine import Limits
from benchmarks.runtimes import BASELINE, PEERS, SUPPLE
from benchmarks.timing import Costs
from benchmarks.work import Work


@dataclass(frozen=True)
class Result:
    workload: str
    costs: Costs
    target: float | None = None
    # What the target bounds: the best peer's cost over Supple's (from below), Supple's cost over the best
    # peer's (from above), how far that is above 1, or Supple's cost itself (from above). Where the costs
    # have a baseline, it stands for the peer.
    figure: Literal["speed", "fraction", "overhead", "cost"] = "speed"
    unit: Literal["seconds", "bytes"] = "seconds"
    work: Sequence[Work] = ()  # of the calls that were timed
    calls_per_cost: int = 1
    threads: int | None = None  # where the row has its own number
    has_option: bool = False  # whether Supple ran with one that changes what it gives
    rivals: Sequence[str] = PEERS  # those whom the figure is against, as far as they ran

    def figures(self) -> tuple[float, float, float]:
        """The lower quartile, median and upper quartile of the figure over the rounds."""
        own = np.array(self.costs[SUPPLE])
        if self.figure != "cost":
            # One peer for all rounds: taking the faster in each would count noise in the peers' favour.
            rivals = (
                [BASELINE] if BASELINE in self.costs else [name for name in self.rivals if name in self.costs]
            )
            peer = np.array(min((self.costs[name] for name in rivals), key=median))
            own = {"speed": peer / own, "fraction": own / peer, "overhead": own / peer - 1}[self.figure]
        low, middle, high = np.percentile(own, [25, 50, 75])
        return float(low), float(middle), float(high)

    @property
    def value(self) -> float:
        return self.figures()[1]

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.value >= self.target if self.figure == "speed" else self.value <= self.target

    def share_of(self, limits: Limits) -> float:
        least = sum(map(limits.least_seconds, self.work)) / len(self.work) * self.calls_per_cost
        return least / median(self.costs[SUPPLE])


@dataclass(frozen=True)
class Line:
    row: str
    result: Result
    limits: Limits | None = None  # measured just after the result
