import math
from fractions import Fraction

import ml_dtypes
import numpy as np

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
    scalar,
)

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
BROADCASTS = [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((1, 3), (4, 3)), ((0, 3), (1, 1)), ((1, 1), (1, 1))]
REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def positive(*shape, dtype=np.float32):
    return data(*shape, dtype=dtype, low=1, high=6)


def pairs(dtype):
    return ([positive(*a, dtype=dtype), positive(*b, dtype=dtype)[::-1, ::-1]] for a, b in BROADCASTS)


@cases(
    *(
        case(operator, 18, *pairs(dtype))
        for operator in ("Add", "Sub", "Mul", "Div", "Max", "Equal", "GreaterOrEqual")
        for dtype in FLOATS + INTEGERS
    ),
    *(case("BitwiseXor", 18, *pairs(dtype)) for dtype in INTEGERS),
    *(case("BitwiseNot", 18, [positive(5, dtype=dtype)]) for dtype in INTEGERS),
    *(
        case("Mod", 13, [np.array([-7, 7, -6], t), np.array([3, -3, 3], t)], fmod=f)
        for t in INTEGERS[:4]
        for f in (0, 1)
    ),
    case("Pow", 15, [positive(4, dtype=np.int32), np.float32([0.5, 2, 0, 1.5])]),
    case("Pow", 15, [data(3, dtype=np.float16), np.uint8([2, 3, 0])], peer=formula(lambda x, y: x**y)),
    case("Sum", 8, [data(2, 1), data(1, 3), data(2, 3)], [data(1, 1), data(0, 1), data(1, 4)]),
    case("Mean", 13, [data(2, 1), data(1, 3)], peer=runtime),
    case("Clip", 7, [data(9)], min=-1.0, max=2.0),
    case("Clip", 12, [data(9, dtype=np.int8), None, scalar(1, np.int8)]),
    case("Clip", 13, [data(9), scalar(2, np.float32), scalar(1, np.float32)]),
    case(
        "Where", 9, [data(2, 1, dtype=bool), positive(1, 3, dtype=np.uint16), positive(2, 3, dtype=np.uint16)]
    ),
    case("Erf", 9, [np.int32([-9, 0, 9])], peer=formula(np.sign)),
    case("Dropout", 7, [data(2, 3)], ratio=0.3, peer=formula(lambda x: x)),
    case("PRelu", 9, [data(2, 3, 4), data(3, 1)], [data(2, 3, 4), data(1, 1)], peer=runtime),
    *(
        case(operator, 22, [data(3, 7, dtype=dtype)], [data(0, 1, dtype=dtype)], peer=runtime_in_float32)
        for operator in (
            "Elu",
            "Selu",
            "Gelu",
            "HardSigmoid",
            "HardSwish",
            "Softsign",
            "Softplus",
            "Mish",
            "Tanh",
        )
        for dtype in FLOATS
    ),
    case("Celu", 12, [data(9)], alpha=-2.0),
    *(
        case(operator, 29, *([np.array([x], dtype)] for x in (1e-30, -1e-7, 0.4, -0.9, 30, np.inf)))
        for operator in ("Expm1", "Log1p")
        for dtype in FLOATS[:2]
    ),
)
def test_elementwise(case):
    check(case)


@cases(
    *(
        case(f"Reduce{name}", 11, [positive(2, 3, 4)], [positive(1, 5, 1)], axes=[-1, 0], keepdims=0)
        for name in REDUCTIONS
    ),
    *(
        case(
            f"Reduce{name}",
            18,
            [positive(2, 3, 4, dtype=dtype), ints(1)],
            [positive(2, 3, 1, dtype=dtype), ints(0, -1)],
            [positive(2, 1, 2, dtype=dtype), ints()],
            peer=runtime_in_float32,
        )
        for name in REDUCTIONS
        for dtype in (np.float64, np.float16, np.int32)
    ),
    *(
        case(f"Reduce{name}", 18, [data(2, 0), ints(1)], [data(0, 2), ints(1)])
        for name in REDUCTIONS
        if name != "Mean"
    ),
    case(
        "ReduceSumSquare", 18, [data(2, 3), ints()], noop_with_empty_axes=1, peer=formula(lambda x, _: x * x)
    ),
    case(
        "ReduceLogSumExp",
        13,
        [np.float32([[1000, 1000], [-np.inf, -np.inf]])],
        axes=[1],
        peer=formula(lambda x: np.logaddexp(x[:, :1], x[:, 1:])),
    ),
    case("ReduceMin", 20, [data(2, 0, dtype=np.int8), ints(1)], [data(2, 3, dtype=np.int8), ints(1)]),
    case("ArgMax", 11, [data(2, 5, dtype=np.int8)], [data(0, 3, dtype=np.int8)], axis=-1, keepdims=0),
    case("ArgMin", 13, [np.float32([[1, 0, 0, 2]])], axis=1, select_last_index=1),
    case(
        "CumSum",
        14,
        [data(3, 4), scalar(0)],
        [data(2, 5), scalar(-1)],
        [data(0, 2), scalar(1)],
        exclusive=1,
        reverse=1,
        peer=runtime,
    ),
)
def test_reductions(case):
    check(case)


@cases(
    *(
        case(operator, opset, [data(2, 3, 4)], [data(1, 1, 5)], [data(0, 2, 2)], axis=1, peer=runtime)
        for operator in ("Softmax", "LogSoftmax", "Hardmax")
        for opset in (11, 13)
    ),
    case("Hardmax", 13, [data(2, 0)], peer=formula(lambda x: x)),
    *(case("Softmax", 13, [data(3, 5, dtype=dtype)], axis=0, peer=runtime_in_float32) for dtype in FLOATS),
    case(
        "LayerNormalization",
        17,
        [data(2, 3, 4), data(3, 4), data(1, 4)],
        [data(1, 2, 5), data(1, 5), data(2, 5)],
        axis=1,
        outputs=3,
    ),
    *(
        case("LayerNormalization", 17, [data(3, 8, dtype=t), data(8, dtype=t)], peer=runtime_in_float32)
        for t in FLOATS
    ),
    case("RMSNormalization", 23, [data(2, 3, 4), data(3, 1)], [data(0, 2, 4), data(1, 4)]),
    case(
        "InstanceNormalization", 7, [data(2, 3, 5), data(3), positive(3)], [data(1, 1, 2), data(1), data(1)]
    ),
    case("GroupNormalization", 21, [data(2, 6, 3), data(6), positive(6)], num_groups=2, peer=runtime),
    case("GroupNormalization", 18, [data(2, 6, 3), data(2), positive(2)], num_groups=2, peer=runtime),
    case(
        "BatchNormalization",
        9,
        *([data(*s), data(3), positive(3), data(3) / 2, positive(3)] for s in [(2, 3, 4), (0, 3, 1)]),
        peer=runtime,
    ),
    case("BatchNormalization", 7, [data(2, 3, 4), *[positive(3, 4)] * 4], spatial=0, peer=runtime),
    case("BatchNormalization", 15, [data(4, 3), *[positive(3)] * 4], training_mode=1, outputs=3),
    case("LpNormalization", 7, [np.float32([[0, 0], [3, -4]])], p=1, peer=runtime),
    case("LRN", 13, [data(2, 5, 2, 3)], [data(1, 2, 1, 1)], size=3, alpha=0.5, peer=runtime),
)
def test_normalization(case):
    check(case)


def einsum(equation, *shapes, dtype=np.float32):
    return case(
        "Einsum", 12, *([data(*shape, dtype=dtype) for shape in run] for run in shapes), equation=equation
    )


@cases(
    *(
        case(
            "MatMul", 13, [positive(2, 1, 3, 4, dtype=t), positive(5, 4, 2, dtype=t)], peer=runtime_in_float32
        )
        for t in [*FLOATS, np.int32, np.uint64]
    ),
    case("MatMul", 9, [data(4), data(2, 4, 3)], [data(0), data(1, 0, 2)]),
    case(
        "Gemm",
        7,
        [data(3, 2), data(4, 3), data(2, 1)],
        [data(0, 2), data(1, 0), data(1, 1)],
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
        peer=runtime,
    ),
    case(
        "Gemm",
        13,
        [data(2, 3), data(3, 2), np.float32([np.nan])],
        beta=0.0,
        peer=formula(lambda a, b, _: a @ b),
    ),
    case(
        "Gemm",
        13,
        [data(2, 3, dtype=np.int32), data(3, 2, dtype=np.int32), np.int32([1, 3])],
        alpha=0.5,
        beta=-1.5,
    ),
    einsum("bij, bjk -> bik", [(2, 3, 4), (2, 4, 5)], [(1, 3, 0), (4, 0, 2)]),
    einsum("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
    einsum("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
    einsum("iji,j->i", [(3, 2, 3), (2,)], [(0, 1, 0), (1,)]),
    einsum("ab,cB", [(2, 3), (4, 5)], dtype=np.int64),
    einsum("ijk,ij->", [(2, 3, 4), (2, 3)], dtype=np.float64),
    einsum(",i", [(), (3,)]),
)
def test_products(case):
    check(case)


@cases(
    case("QuantizeLinear", 10, [data(9) * 99, scalar(0.5, np.float32), scalar(-3, np.int8)], peer=runtime),
    case("QuantizeLinear", 21, [data(2, 5), positive(2, 3) / 99], [data(1, 2), positive(1, 1)], block_size=2),
    case("DequantizeLinear", 13, [data(3, 2, dtype=np.int8), reals(1, 2, 0.5)], axis=0, peer=runtime),
    case(
        "DynamicQuantizeLinear", 11, [data(3, 4)], [positive(1, 2)], [np.zeros((2, 2), np.float32)], outputs=3
    ),
    case(
        "SoftmaxCrossEntropyLoss",
        12,
        [data(3, 4), np.int64([3, -100, 0])],
        [data(1, 2), np.int64([1])],
        ignore_index=-100,
        peer=runtime,
    ),
)
def test_quantization_and_losses(case):
    check(case)


def running_log_sums(axis):
    @np.errstate(invalid="ignore")
    def function(x):
        return np.logaddexp.accumulate(x.astype(np.float64), axis).astype(x.dtype)

    return formula(function)


@cases(
    case(
        "LogCumSumExp",
        29,
        *([data(2, n, low=-300, high=300)] for n in (0, 1, 2, 5, 64, 65)),
        [np.float32([[-np.inf, -np.inf, 1, np.inf, np.inf, 2, np.nan, np.inf]])],
        axis=-1,
        peer=running_log_sums(-1),
    ),
    *(
        case("LogCumSumExp", 29, [data(9, 2, dtype=t)], peer=running_log_sums(0))
        for t in (np.float16, np.float64)
    ),
)
def test_cumulative_log_sum_exp(case):
    check(case)


@cases(
    *(
        case(
            "ReduceMean",
            13,
            [np.array(rows, dtype)],
            axes=[1],
            peer=formula(
                lambda x: np.array([[math.trunc(Fraction(sum(row), 3))] for row in x.tolist()], x.dtype)
            ),
        )
        for dtype, rows in [
            (
                np.int64,
                [
                    [2**63 - 1] * 3,
                    [-(2**63)] * 3,
                    [2**62 + 5, 2**62, 2**62],
                    [6, -1, 0],
                    [-6, 1, 0],
                    [-2, -2, 0],
                ],
            ),
            (np.uint64, [[2**64 - 1, 2**64 - 2, 2**64 - 1]]),
            (np.int32, [[2**31 - 1] * 3, [-7, 0, 0]]),
        ]
    )
)
def test_mean_of_integers_is_exact_where_their_sum_would_overflow(case):
    check(case)
