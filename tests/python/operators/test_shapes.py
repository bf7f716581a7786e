import itertools

import numpy as np

from tests.python.operators.harness import (
    FIRST,
    LAST,
    case,
    cases,
    check,
    data,
    formula,
    ints,
    reals,
    runtime,
    scalar,
)

EDGES = [FIRST, -(2**31), -200, -3, -1, 0, 2, 200, 2**31 - 1, LAST]


def sliced(x, starts, ends, axes, steps):
    """Unlike NumPy, the specification clamps a backward start to the first element."""
    start, step = int(starts[0]), int(steps[0])
    return x[max(start, -len(x)) if step < 0 and len(x) else start : int(ends[0]) : step]


def padded(mode):
    """Negative pads cut first."""

    def pad(x, pads):
        before, after = pads.reshape(2, -1)
        kept = tuple(slice(max(-b, 0), n + min(a, 0)) for b, a, n in zip(before, after, x.shape, strict=True))
        return np.pad(x[kept], np.maximum([before, after], 0).T, mode)

    return formula(pad)


@cases(
    case(
        "Reshape",
        13,
        [data(2, 3, 4), ints(4, 3, 2)],
        [data(2, 3, 4), ints(0, -1, 2)],
        [data(2, 3, 4), ints(-1, 0, 1)],
        [data(0, 3, 4), ints(-1, 6, 2)],
        [data(1, 1, 1), ints()],
        [data(5, 1, 2), ints(-1)],
    ),
    case("Reshape", 14, [data(0, 3), ints(3, 0)], [data(2, 3), ints(3, 2)], allowzero=1),
    case("Reshape", 7, [data(0, 3, 4), ints(0, -1)], peer=formula(lambda x, _: x.reshape(0, 12))),
    *(case("Flatten", 11, [data(2, 3, 4)], [data(0, 3, 1)], axis=a, peer=runtime) for a in (0, 2, 3, -1)),
    case("Squeeze", 11, [data(1, 3, 1)], [data(1, 0, 1)], axes=[-1, 0]),
    case("Squeeze", 13, [data(1, 3, 1)], [data(2, 1, 0)], [data(1, 1, 1)], [data(2, 3, 4)]),
    case("Squeeze", 13, [data(1, 3, 1), ints(0)], [data(2, 1, 1), ints(-1, 1)]),
    case("Unsqueeze", 7, [data(2, 3)], [data(0, 1)], axes=[0, 3]),
    case("Unsqueeze", 13, [data(2, 3), ints(3, 0)], [data(2, 0), ints(-1)], [data(4, 1), ints(-2, 1, 0)]),
    case("Transpose", 13, [data(2, 3, 4, dtype=np.uint8)], [data(1, 0, 5, dtype=np.uint8)]),
    case("Shape", 15, [data(2, 3, 4)], [data(0, 7, 1)], start=-2, end=9),
    case("Size", 13, [data(2, 3)], [data(0, 3)]),
    case(
        "Expand",
        8,
        [data(3, 1), ints(2, 3, 4)],
        [data(3, 4), ints(1)],
        [data(1, 1), ints(0, 2)],
        [data(0, 1), ints(2, 1, 1)],
    ),
    case("Tile", 7, [data(2, 3), ints(2, 3)], [data(2, 3), ints(1, 0)], [data(0, 1), ints(3, 1)]),
    case("DepthToSpace", 11, [data(1, 8, 2, 3)], [data(2, 4, 1, 0)], blocksize=2, mode="CRD"),
    case("SpaceToDepth", 7, [data(1, 2, 6, 3)], [data(2, 1, 3, 9)], blocksize=3),
)
def test_shape_changes(case):
    check(case)


@cases(
    *(
        case(
            "Slice",
            13,
            *(
                [data(size), ints(start), ints(end), ints(0), ints(step)]
                for index, (start, end) in enumerate(itertools.product(EDGES, EDGES))
                for size in [(5, 0, 1)[(index + step) % 3]]
            ),
            peer=formula(sliced),
        )
        for step in (1, -1, 2, -3)
    ),
    case(
        "Slice",
        13,
        *([data(4), ints(1), ints(e), ints(0), ints(e)] for e in (LAST, FIRST)),
        peer=formula(sliced),
    ),
    case("Slice", 9, [data(4, 5)], [data(1, 2)], [data(0, 0)], starts=[1, -3], ends=[100, -1]),
    case("Slice", 10, [data(4, 5, dtype=bool), ints(1, dtype=np.int32), ints(3, dtype=np.int32)]),
    case("Split", 7, [data(2, 6)], [data(0, 6)], axis=1, split=[2, 0, 4], outputs=3),
    case("Split", 11, [data(6)], [data(0)], [data(3)], outputs=3),
    case("Split", 13, [data(5, 2), ints(1, 4)], [data(3, 1), ints(3, 0)], outputs=2),
    case("Split", 18, [data(7)], [data(9)], [data(4)], num_outputs=3, outputs=3),
    case("Concat", 11, [data(2, 0), data(2, 3), data(2, 1)], [data(1, 2), data(1, 0), data(1, 0)], axis=-1),
    case("CenterCropPad", 18, [data(5, 4), ints(2, 7)], [data(2, 9), ints(5, 0)]),
)
def test_cutting_and_joining(case):
    check(case)


@cases(
    *(
        case(
            "Pad",
            19,
            [data(3, 4), ints(1, 2, 0, 3)],
            [data(3, 4), ints(0, 0, 0, 0)],
            [data(3, 1), ints(7, 2, 8, 1)],
            [data(4, 5), ints(-1, 4, 3, -2)],
            [data(0, 3), ints(0, 1, 0, 1)],
            mode=mode,
            peer=padded(mode),
        )
        for mode in ("constant", "reflect", "edge", "wrap")
    ),
    case("Pad", 7, [data(2, 3)], [data(0, 1)], pads=[1, 0, 0, 2], value=1.5, peer=runtime),
    case("Pad", 18, [data(2, 3, dtype=np.int8), ints(1, 2), scalar(-7, np.int8), ints(-1)]),
    case("Pad", 13, [data(3), ints(-5, 4)], [data(3), ints(3, -4)], peer=formula(lambda x, _: x[:2] * 0)),
)
def test_padding(case):
    check(case)


@cases(
    case("Gather", 7, [data(4, 3), scalar(2)], [data(2, 0), scalar(-1)], [data(1, 2), scalar(0)]),
    case("Gather", 13, [data(2, 5, dtype=np.int16), np.int32([[0, -5], [4, -1]])], axis=1),
    case("Gather", 13, [data(3, 2), ints(2, 0, 2)], [data(3, 2), ints()], [data(0, 2), ints()], peer=runtime),
    case("GatherElements", 11, [data(3, 4), np.int64([[-1, 0], [2, 3]])], axis=1, peer=runtime),
    case("GatherND", 11, [data(3, 4, 2), np.int64([[0, -1], [2, 3]])], [data(3, 4, 2), np.int64([[1]])]),
    case("GatherND", 12, [data(2, 4, 3), np.int64([[[1], [0]], [[3], [-2]]])], batch_dims=1, peer=runtime),
    case("Trilu", 14, [data(2, 3, 4), scalar(1)], [data(1, 4, 2), scalar(-9)], [data(1, 0, 2), scalar(0)]),
    case("Trilu", 14, [data(3, 3, dtype=bool)], upper=0),
    case("ReverseSequence", 10, [data(4, 3, 2), ints(4, 0, 2)], [data(1, 1, 3), ints(1)], peer=runtime),
    case(
        "TensorScatter",
        24,
        [data(2, 5, 3), data(2, 2, 3), ints(4, 11)],
        [data(1, 3, 1), data(1, 0, 1), ints(1)],
        mode="circular",
    ),
    case("TensorScatter", 24, [data(2, 5, 3), data(2, 2, 3)], [data(1, 2, 3), data(1, 2, 3) + 1]),
)
def test_indexing(case):
    check(case)


@cases(
    case("ConstantOfShape", 9, [ints(2, 3)], [ints(0, 3)], [ints()]),
    *(
        case(
            "Range",
            11,
            *([scalar(x, dtype) for x in run] for run in [(0, 5, 1), (9, 1, -3), (4, 2, 1), (-3, 4, 2)]),
        )
        for dtype in (np.int64, np.int32, np.int16, np.float32, np.float64)
    ),
    case("EyeLike", 9, [data(3, 4)], [data(0, 2)], k=-1, dtype=7),
    case("OneHot", 11, [np.int64([0, -1, 7]), scalar(3), reals(1, 5)], axis=0, peer=runtime),
    case(
        "OneHot",
        9,
        [np.float32([1.7, -1]), scalar(2, np.float32), ints(0, 1)],
        peer=formula(lambda *_: np.int64([[0, 1], [0, 0]])),
    ),
    case("HannWindow", 17, [scalar(8)], [scalar(3)], periodic=0),
)
def test_generators(case):
    check(case)
