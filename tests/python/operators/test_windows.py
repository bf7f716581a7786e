import numpy as np
import pytest

from tests.python.graphs import load
from tests.python.operators.harness import (
    case,
    cases,
    check,
    data,
    formula,
    ints,
    reals,
    runtime,
    runtime_in_float32,
)

SLIDINGS = [
    {},
    {"strides": [2, 3], "pads": [1, 0, 2, 1]},
    {"dilations": [2, 1], "pads": [2, 1, 0, 0]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [1, 2]},
    {"auto_pad": "VALID", "strides": [2, 2]},
]
ROUNDED = {"strides": [3, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1}
TYPES = [np.float32, np.float64]


def images(dtype, *others):
    sizes = [(1, 4, 7, 6), (2, 4, 5, 9), (0, 4, 6, 6), (1, 4, 8, 5)]
    return ([data(*size, dtype=dtype), *(data(*other, dtype=dtype) for other in others)] for size in sizes)


@cases(
    *(
        case("Conv", 11, *images(dtype, (6, 2, 3, 2), (6,)), group=2, **sliding, peer=runtime_in_float32)
        for sliding in SLIDINGS
        for dtype in TYPES
    ),
    case(
        "Conv", 7, [data(1, 2, 9, dtype=np.float16), data(3, 2, 4, dtype=np.float16)], peer=runtime_in_float32
    ),
    case("Conv", 11, [data(1, 2, 3, 4, 5), data(2, 2, 2, 2, 2)], [data(1, 1, 3, 3, 3), data(4, 1, 3, 1, 2)]),
    *(
        case(
            "ConvTranspose",
            11,
            *images(dtype, (4, 3, 3, 2), (6,)),
            group=2,
            **sliding,
            peer=runtime_in_float32,
        )
        for sliding in [
            *SLIDINGS,
            {"strides": [4, 3], "output_padding": [3, 1]},
            {"strides": [2, 2], "dilations": [2, 3], "pads": [1, 1, 1, 1]},
        ]
        for dtype in TYPES
    ),
    case("ConvTranspose", 11, [data(1, 2, 4), data(2, 3, 4)], strides=[2], output_shape=[7], peer=runtime),
    case(
        "CausalConvWithState",
        29,
        *([data(2, 3, length), data(3, 1, 3), data(3), data(2, 3, 4)] for length in (6, 1, 0)),
        dilation=2,
        activation="silu",
        outputs=2,
    ),
)
def test_convolutions(case):
    check(case)


@cases(
    *(
        case(operator, 19, *images(dtype), kernel_shape=[3, 2], **options, **sliding, peer=runtime_in_float32)
        for operator, options in [
            ("MaxPool", {"outputs": 2}),
            ("AveragePool", {}),
            ("AveragePool", {"count_include_pad": 1}),
            ("LpPool", {"p": 3}),
        ]
        for sliding in [*SLIDINGS, ROUNDED]
        for dtype in TYPES
    ),
    case("MaxPool", 8, *images(np.float32), kernel_shape=[2, 2], storage_order=1, outputs=2, peer=runtime),
    case(
        "MaxPool",
        12,
        *images(np.int8),
        kernel_shape=[2, 3],
        pads=[1, 1, 1, 1],
        outputs=2,
        peer=runtime_in_float32,
    ),
    *(
        case(f"Global{name}Pool", 7, [data(2, 3, 4, 5)], [data(1, 1, 1, 7)], peer=runtime)
        for name in ("Average", "Max", "Lp")
    ),
)
def test_pools(case):
    check(case)


def resizes(*scales):
    return ([data(1, 2, *size), None, reals(1, 1, *scale)] for size in [(4, 5), (7, 3)] for scale in scales)


@cases(
    *(
        case(
            "Resize",
            19,
            *resizes((2, 2), (0.5, 1.5), (1.3, 0.8)),
            mode=mode,
            coordinate_transformation_mode=how,
        )
        for mode in ("nearest", "linear", "cubic")
        for how in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    ),
    *(
        case(
            "Resize", 19, *resizes((4, 2), (8, 1)), coordinate_transformation_mode=how, nearest_mode=rounding
        )
        for how in ("half_pixel", "half_pixel_symmetric", "asymmetric")
        for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ),
    *(
        case("Resize", 18, *resizes((0.3, 2), (0.5, 0.5)), mode=mode, antialias=1)
        for mode in ("linear", "cubic")
    ),
    case("Resize", 13, [data(1, 10), None, reals(1, 0.7)], mode="linear", peer=runtime),
    case("Resize", 13, *resizes((2, 0.5)), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    case(
        "Resize",
        11,
        [data(1, 2, 3, 4), reals(), reals(), ints(1, 2, 5, 1)],
        [data(2, 1, 1, 4), reals(), reals(), ints(3, 1, 2, 0)],
        mode="linear",
    ),
    case(
        "Resize",
        18,
        *([data(2, *s), None, None, ints(6, 6)] for s in [(3, 4), (9, 2)]),
        axes=[2, 1],
        keep_aspect_ratio_policy="not_larger",
    ),
    case(
        "Resize",
        13,
        [data(3, 4, dtype=np.uint8, low=0, high=255), None, reals(2, 2.5)],
        mode="cubic",
    ),
    case(
        "Resize",
        13,
        [np.float32([[np.inf, 0], [1, 2]]), None, reals(1, 1)],
        mode="linear",
        peer=formula(lambda x, _: x),
    ),
    *(
        case("Resize", 10, [data(1, 1, 4, 5), reals(1, 1, 0.6, 1.7)], mode=m, peer=runtime)
        for m in ("nearest", "linear")
    ),
    case(
        "Upsample",
        7,
        [data(1, 2, 2, 3)],
        [data(2, 1, 1, 1)],
        scales=[1.0, 1.0, 2.0, 1.5],
        mode="linear",
        peer=runtime,
    ),
    *(
        case(
            "GridSample",
            20,
            [data(2, 3, 4, 5), data(2, 3, 2, 2, low=-2.5, high=2.5)],
            [data(1, 1, 2, 3), data(1, 1, 6, 2, low=-1, high=1)],
            mode=mode,
            padding_mode=padding,
            align_corners=corners,
            peer=runtime,
        )
        for mode in ("linear", "nearest", "cubic")
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ),
    case(
        "GridSample",
        20,
        # Few points in a large image, twice; taps in several blocks; bands of channels in several tasks.
        [data(2, 7, 30, 31), data(2, 9, 5, 2, low=-1.5, high=1.5)],
        [data(2, 6, 60, 61), data(2, 29, 30, 2, low=-1.5, high=1.5)],
        [data(2, 3, 9, 8), data(2, 70, 71, 2, low=-1.5, high=1.5)],
        [data(2, 37, 9, 8), data(2, 40, 41, 2, low=-1.5, high=1.5)],
        peer=runtime,
    ),
    case(
        "AffineGrid",
        20,
        [data(2, 2, 3), ints(2, 1, 3, 4)],
        [data(1, 3, 4), ints(1, 1, 2, 3, 2)],
        align_corners=1,
    ),
)
def test_resampling(case):
    check(case)


@pytest.mark.parametrize(
    ("taps", "strides", "dilations"),
    [((3, 3), (2, 2), (1, 1)), ((4, 1), (2, 3), (1, 1)), ((3, 2), (1, 4), (2, 6)), ((5, 3), (3, 2), (2, 3))],
)
def test_an_infinity_reaches_only_its_own_outputs_of_a_transposed_convolution(taps, strides, dilations):
    rng = np.random.default_rng(0)
    x, w = rng.random((1, 1, 3, 4), np.float32), 1 + rng.random((1, 2, *taps), np.float32)
    x[0, 0, 1, 2] = np.inf
    node = f"ConvTranspose<strides={list(strides)}, dilations={list(dilations)}>(x, w, b)"
    model = load(f"g (float[1,1,h,v] x, float{list(w.shape)} w, float[2] b) => (float[] y) {{ y = {node} }}")
    y = model.run({"x": x, "w": w, "b": [1, 2]})["y"]

    expected = np.zeros(y.shape, np.float32) + np.float32([1, 2])[:, None, None]
    for place in np.ndindex(3, 4):
        for tap in np.ndindex(taps):
            row, column = np.multiply(place, strides) + np.multiply(tap, dilations)
            expected[0, :, row, column] += x[0, 0][place] * w[0, :, tap[0], tap[1]]
    np.testing.assert_allclose(y, expected, rtol=1e-6)
