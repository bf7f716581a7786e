import numpy as np

from tests.python.operators.harness import case, cases, check, data, formula


def determinants(*matrices):
    peer = formula(lambda x: np.linalg.det(x.astype(np.float64)).astype(x.dtype))
    return case("Det", 22, *([x] for x in matrices), peer=peer)


@cases(
    determinants(data(2, 3, 4, 4), data(1, 1, 1, 1), data(0, 2, 3, 3), data(2, 1, 0, 0), data(1, 2, 17, 17)),
    determinants(data(5, 5, dtype=np.float64)),
    determinants(data(3, 2, 2, dtype=np.float16)),
    # A zero where the first pivot would be; a singular matrix; pivots whose product leaves float32 and returns.
    determinants(np.eye(3, dtype=np.float32)[[1, 0, 2]], np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 6]])),
    determinants(np.diag(np.float32([1e30, 1e30, 1e-30, 1e-30]))),
)
def test_determinant(case):
    check(case)


def routed(rows, choices, depth=4, dtype=np.float32):
    """No row chooses the first group or the last."""
    groups = data(rows, choices, low=1, high=4, dtype=np.int32)
    return [data(rows, depth, dtype=dtype), data(5, depth, 3, dtype=dtype), groups, data(5, 3, dtype=dtype)]


def each_row(x, weights, groups, bias=None):
    return np.einsum("mk,mskn->msn", x, weights[groups]) + (0 if bias is None else bias[groups])


SIZES = [(7, 2), (1, 1), (0, 2), (3, 0), (4, 3, 0), (40, 1)]


@cases(
    case("GroupedMatMul", 29, *(routed(*size) for size in SIZES), peer=formula(each_row)),
    case("GroupedMatMul", 29, routed(6, 2, dtype=np.float64)[:3], peer=formula(each_row)),
    case("GroupedMatMul", 29, routed(6, 2, 3, np.float16), transB=1),
)
def test_grouped_product(case):
    check(case)
