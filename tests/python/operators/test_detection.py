import numpy as np

from tests.python.operators.harness import (
    LAST,
    case,
    cases,
    check,
    data,
    ints,
    reals,
    runtime,
    runtime_in_float32,
    scalar,
)


def candidates(batch, classes, count):
    # Rounded scores tie.
    return [data(batch, count, 4, low=1, high=6), data(batch, classes, count).round()]


SIZES = [(1, 1, 9), (2, 3, 40), (1, 2, 0), (0, 2, 3), (1, 0, 3)]


@cases(
    *(
        case(
            "NonMaxSuppression",
            11,
            *([*candidates(*size), *settings] for size in SIZES),
            center_point_box=centred,
        )
        for centred in (0, 1)
        for settings in [[], [ints(3)], [np.int64(LAST), reals(0.3)], [scalar(5), reals(0.6), reals(1)]]
    ),
)
def test_non_max_suppression(case):
    check(case)


def regions(count, dtype=np.float32):
    """Some are inside out, and some reach past the image."""
    return data(count, 4, low=-6, high=22, dtype=dtype)


def aligned(count, dtype=np.float32):
    return [data(2, 3, 7, 9, dtype=dtype), regions(count, dtype), np.arange(count) % 2]


def with_images(boxes):
    return np.column_stack([np.arange(len(boxes)) % 2, boxes]).astype(boxes.dtype)


BINS = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}


@cases(
    *(
        case("RoiAlign", 16, aligned(12), aligned(0), mode=mode, sampling_ratio=ratio, **BINS)
        for mode in ("avg", "max")
        for ratio in (0, 2)
    ),
    case("RoiAlign", 22, aligned(5, np.float64), coordinate_transformation_mode="output_half_pixel", **BINS),
    case("RoiAlign", 10, aligned(6), **BINS, peer=runtime),
    case("RoiAlign", 16, aligned(4, np.float16), sampling_ratio=1, peer=runtime_in_float32),
    *(
        case(
            "MaxRoiPool",
            7,
            *([data(2, 3, 7, 9, dtype=dtype), with_images(regions(count, dtype))] for count in (20, 1)),
            pooled_shape=[2, 3],
            spatial_scale=0.5,
            peer=runtime_in_float32,
        )
        for dtype in (np.float32, np.float64)
    ),
)
def test_region_pooling(case):
    check(case)


def deformed(batch, places, dtype=np.float32):
    shapes = [(batch, 4, 6, 5), (6, 2, 3, 2), (batch, 24, *places), (6,), (batch, 12, *places)]
    return [data(*shape, dtype=dtype) for shape in shapes]


@cases(
    case("DeformConv", 19, deformed(2, (4, 4)), deformed(0, (4, 4)), group=2, offset_group=2, peer=runtime),
    case(
        "DeformConv",
        22,
        deformed(1, (3, 4), np.float64),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 1],
        peer=runtime,
    ),
    case("DeformConv", 19, [data(1, 2, 4, 4), data(3, 2, 2, 2), data(1, 8, 3, 3)], peer=runtime),
    # With whole offsets of 1, it is a convolution of the input from its second element on.
    case(
        "DeformConv",
        19,
        [data(1, 1, 6), data(1, 1, 3), np.ones((1, 3, 4), np.float32)],
        peer=lambda _, x: [np.correlate(np.float32([*x["x0"][0, 0, 1:], 0]), x["x1"][0, 0])[None, None]],
    ),
)
def test_deformable_convolution(case):
    check(case)
