"""The random choices that steps and patterns share."""

import random

import numpy as np

from .builder import Graph, Shape, Size, Value, broadcast, can_be_fed

SYMBOLS = ("a", "b", "c")
TYPES = [np.float32] * 8 + [np.float64, np.float16, np.int32, np.int64, np.int64, np.uint8, np.int8, bool]
RARE_TYPES = [np.int16, np.uint16, np.uint32, np.uint64]
MAX_COUNT = 4000  # With every symbol at 4.


class Chooser(Graph):
    def __init__(self, seed: int):
        super().__init__(seed)
        self.dice = random.Random(seed)
        self.results: list[Value] = []  # What later steps build on.
        self.parameters: list[Value] = []  # The inputs that stand in for weights.
        self.carried: list[tuple[Value, Value]] = []  # Results, and the inputs that they can be fed back to.
        self.depth = 0
        self.has_masks = False
        self.next_pick: Value | None = None  # For a step that is to go on from a given value.

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def one_of(self, *options):
        return self.dice.choice(options)

    def near_miss(self) -> bool:
        """Whether a pattern should now depart from what can be fused."""
        return self.chance(0.1)

    def axis(self, x: Value) -> int:
        return self.dice.randrange(-x.rank, x.rank)

    def any_size(self) -> Size:
        return self.one_of(*SYMBOLS, *SYMBOLS, 1, 2, 3, 4, 6, 17)

    def pick(
        self, kinds: str = "fiub", min_rank: int = 0, max_rank: int = 5, dtype=None, exact=False
    ) -> Value:
        """Usually a recent result that suits, and otherwise a new input."""
        forced, self.next_pick = self.next_pick, None
        if forced and min_rank <= forced.rank <= max_rank:
            return forced
        suitable = [
            x
            for x in self.results
            if x.dtype.kind in kinds
            and min_rank <= x.rank <= max_rank
            and (dtype is None or x.dtype == dtype)
            and (x.exact or not exact)
            and is_small(x.shape)
        ]
        if suitable and self.chance(0.93):
            return suitable[-1] if self.chance(0.6) else self.one_of(*suitable)
        rank = self.dice.randint(min_rank, max(min_rank, min(max_rank, 4)))
        types = TYPES + RARE_TYPES * self.chance(0.3)
        dtype = dtype or self.one_of(*(t for t in types if np.dtype(t).kind in kinds))
        self.results.append(self.input(*(self.any_size() for _ in range(rank)), dtype=dtype))
        return self.results[-1]

    def floats(self, min_rank: int = 0, max_rank: int = 5) -> Value:
        """A float32 value of a moderate magnitude, on which rounding errors do not grow much."""
        x = self.pick("f", min_rank, max_rank, np.float32)
        return x if x.exact and self.chance(0.8) else x.map("Clip", -3, 3)

    def tensor(self, *shape: Size, dtype=np.float32) -> Value:
        """A weight, an input or a broadcast of this very shape."""
        if all(isinstance(size, int) for size in shape) and self.chance(0.7):
            return self.weight(*shape, dtype=dtype)
        fed = tuple(size if can_be_fed(size) else 1 for size in shape)
        x = self.input(*fed, dtype=dtype)
        self.parameters.append(x)
        return x if fed == shape else x.expand(*shape)

    def partner(self, x: Value, dtype=None, exact: bool = False) -> Value:
        """Something that broadcasts with `x`, and now and then widens it."""
        dtype = np.dtype(dtype or x.dtype)
        known = [
            y
            for y in self.results
            if y.dtype == dtype and (y.exact or not exact) and is_small(broadcast(x.shape, y.shape))
        ]
        if known and self.chance(0.5):
            return self.one_of(*known)
        if self.chance(0.25):
            return self.constant(np.full([1] * self.one_of(0, 0, 0, 1, 3), self.one_of(0, 1, 1, 2, 3)), dtype)
        shape = [size if self.chance(0.7) else 1 for size in x.shape[self.dice.randint(0, x.rank) :]]
        if len(shape) == x.rank and x.rank < 4 and self.chance(0.2):
            shape.insert(0, self.one_of(1, 2, "a"))
        return self.tensor(*shape, dtype=dtype)

    def either_order(self, kind: str, a, b) -> Value:
        return self.map(kind, a, b) if self.chance(0.5) else self.map(kind, b, a)

    def product(self, *factors) -> Value:
        """In any order and grouping. At most one factor is a number."""
        rest = list(factors)
        while len(rest) > 1:
            self.dice.shuffle(rest)
            a, b = rest.pop(), rest.pop()
            a, b = (a, b) if isinstance(a, Value) else (b, a)
            divides = not isinstance(b, Value) and self.chance(0.4)
            rest.append(a / (1 / b) if divides else self.either_order("Mul", a, b))
        return rest[0]

    def shared(self, x: Value) -> Value:
        """Now and then lets later steps, nested graphs and the outputs use a pattern's intermediate."""
        if self.chance(0.08):
            self.results.append(x)
        return x


def is_small(shape: Shape | None) -> bool:
    if shape is None:
        return False
    count = 1
    for size in shape:
        for part in str(size).split("*"):
            count *= int(part) if part.isdigit() else 8 if part.startswith("t") else 4
    return count <= MAX_COUNT
