import numpy as np
from onnx import TensorProto

from tests.python.operators.harness import case, cases, check, data, formula, reference, scalar

LAYOUTS = [
    *({"bits": bits} for bits in (1, 3, 4, 7, 8)),
    {"radix": 3, "group_size": 5},
    {"radix": 5, "group_size": 3},
    {"radix": 3, "group_size": 39},
]
WORDS = [TensorProto.UINT8, TensorProto.UINT32]


def codes(layout):
    radix = layout.get("radix") or 2 ** layout["bits"]
    return [data(*shape, low=0, high=radix, dtype=np.uint8) for shape in [(83, 2), (0, 2), (5, 0)]]


def packing(layout, word):
    return case("Pack", 29, *([x] for x in codes(layout)), axis=0, output_type=word, **layout)


def unpacking(layout, word):
    model = packing(layout, word).model([np.zeros((1, 1), np.uint8)])
    runs = ([*reference(model, {"x0": x}), scalar(len(x))] for x in codes(layout))
    return case("Unpack", 29, *runs, axis=-2, **layout)


@cases(*(make(layout, word) for make in (packing, unpacking) for layout in LAYOUTS for word in WORDS))
def test_packed_codes(case):
    check(case)


@cases(
    *(
        case("BitCast", 26, [x], [x[:0]], [x[::-1].copy()], to=to, peer=formula(lambda x, t=dtype: x.view(t)))
        for x, to, dtype in [
            (np.float32([1, -0.0, np.nan]), TensorProto.INT32, np.int32),
            (np.int64([2**62 + 1, -(2**62)]), TensorProto.DOUBLE, np.float64),
            (np.float64([np.pi, -np.inf]), TensorProto.UINT64, np.uint64),
            (np.int8([-128, -1, 127]), TensorProto.UINT8, np.uint8),
            (np.uint32([2**32 - 1, 5]), TensorProto.INT32, np.int32),
            (np.uint16([0x3C00, 0xC000]), TensorProto.FLOAT16, np.float16),
        ]
    )
)
def test_bit_cast_keeps_every_bit(case):
    check(case)
