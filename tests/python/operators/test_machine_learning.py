"""ai.onnx.ml, node by node. test_exported_pipelines.py has what real exporters write."""

import statistics

import numpy as np
import pytest
from onnx import numpy_helper

from tests.python.operators import harness
from tests.python.operators.harness import cases, check, check_refused, data, formula, runtime, texts

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
TESTS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
BIG = 2**53 + 1


def case(operator, *inputs, opset=1, peer=runtime, **attributes):
    """Each run has one input."""
    return harness.case(f"ai.onnx.ml.{operator}", opset, *([x] for x in inputs), peer=peer, **attributes)


def numbers(count):
    return data(count).tolist()


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


@cases(
    *(
        harness.case("ai.onnx.ml.ArrayFeatureExtractor", 1, [x, np.int64([[2], [0]])], peer=runtime)
        for x in [data(2, 2, 3), data(3, dtype=np.int64), texts([["a", "b", "c"]])]
    ),
    case("Binarizer", data(2, 3), data(0, 3), threshold=1.5),
    case("Binarizer", np.int64([1, 2]), threshold=1.5, peer=formula(lambda x: x - 1)),
    harness.case(
        "ai.onnx.ml.FeatureVectorizer",
        1,
        [data(2, width, dtype=np.int32) for width in (3, 1, 4)],
        inputdimensions=[3, 2, 1],
        peer=runtime,
    ),
    case(
        "Imputer",
        np.float32([[np.nan, 1], [0, np.nan]]),
        imputed_value_floats=[5.0, 6.0],
        replaced_value_float=np.nan,
    ),
    case("Imputer", np.int64([[BIG, BIG - 1]]), imputed_value_int64s=[BIG + 2], replaced_value_int64=BIG),
    *(
        case("Normalizer", data(3, 4, dtype=dtype), np.zeros((1, 2), dtype), norm=norm)
        for norm in ("MAX", "L1", "L2")
        for dtype in (np.float32, np.int64)
    ),
    case("Normalizer", data(5), norm="L2"),
    case("Scaler", data(2, 3), data(0, 3), offset=numbers(3), scale=[2.0, 3.0, 4.0]),
    case("Scaler", data(4, dtype=np.int32), offset=[0.5], scale=[2.0]),
)
def test_preprocessing(case):
    check(case)


WORDS = texts([["b", ""], ["é", "z"]])


@cases(
    *(
        case("CategoryMapper", x, x[:0], cats_strings=["é", "b"], cats_int64s=[BIG, 4], default_int64=9)
        for x in [WORDS, np.int64([BIG - 1, BIG, 4])]
    ),
    *(case("LabelEncoder", x, classes_strings=["", "b"]) for x in [WORDS, np.int64([1, 2, -1])]),
    case(
        "LabelEncoder", WORDS, opset=2, keys_strings=["z", "b"], values_floats=[1.5, 2.5], default_float=7.0
    ),
    case("LabelEncoder", np.int64([3, 5]), opset=2, keys_int64s=[5], values_strings=["five"]),
    case(
        "LabelEncoder",
        np.float64([-np.nan, -0.0, 1, 2]),
        opset=4,
        keys_tensor=tensor([np.nan, 0, 1, 1], np.float64),
        values_tensor=tensor([1, 2, 3, 4], np.int16),
        peer=formula(lambda _: np.int16([1, 2, 4, -1])),
    ),
    case("OneHotEncoder", WORDS, cats_strings=["z", "b", "y"]),
    case("OneHotEncoder", np.float32([0.5, 2, 7, np.nan]), cats_int64s=[2, 0]),
)
def test_encoder(case):
    check(case)


ROWS = (data(5, 3), data(1, 3))
SUPPORT = {"support_vectors": numbers(18), "kernel_params": [0.1, 0.5, 3.0]}
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def machine(counts, **attributes):
    pairs = len(counts) * (len(counts) - 1) // 2
    if attributes.pop("probability", False):
        attributes |= {"prob_a": [-1.5] * pairs, "prob_b": numbers(pairs)}
    return case(
        "SVMClassifier",
        *ROWS,
        outputs=2,
        vectors_per_class=counts,
        coefficients=numbers(6 * (len(counts) - 1)),
        rho=numbers(pairs),
        classlabels_ints=[10 * i + 3 for i in range(len(counts))],
        **SUPPORT,
        **attributes,
    )


@cases(
    *(
        case(
            "LinearClassifier",
            *ROWS,
            outputs=2,
            coefficients=[0.0] * 3 + numbers(9),
            intercepts=[0.0, *numbers(3)],
            classlabels_ints=[7, BIG, 5, 1],
            post_transform=transform,
        )
        for transform in TRANSFORMS
    ),
    case(
        "LinearClassifier",
        *ROWS,
        outputs=2,
        coefficients=numbers(3),
        intercepts=[0.5],
        classlabels_ints=[4, 2],
        post_transform="LOGISTIC",
        peer=harness.reference,
    ),
    case("LinearRegressor", *ROWS, coefficients=numbers(6), intercepts=numbers(2), targets=2),
    case(
        "LinearRegressor",
        np.float32([[1e-9], [0.01], [0.3], [0.5], [0.999]]),
        coefficients=[1.0],
        post_transform="PROBIT",
        peer=formula(lambda x: np.float32([[statistics.NormalDist().inv_cdf(float(p))] for [p] in x])),
    ),
    *(
        case(
            "SVMRegressor",
            *ROWS,
            kernel_type=kernel,
            n_supports=6,
            coefficients=numbers(6),
            rho=[0.5],
            **SUPPORT,
        )
        for kernel in KERNELS
    ),
    case("SVMRegressor", *ROWS, coefficients=numbers(3), rho=[0.5], one_class=1, kernel_params=[0.0] * 3),
    *(machine([2, 1, 1, 2], kernel_type=kernel) for kernel in KERNELS),
    machine([4, 2], kernel_type="RBF"),
    *(machine(counts, kernel_type="RBF", probability=True) for counts in ([3, 3], [1, 2, 3])),
)
def test_linear_model(case):
    check(case)


EDGES = [-np.inf, -1, -0.0, 0.1, 1, np.inf]


def stumps(tests, thresholds, nan_passes, **attributes):
    """A tree of one test for each target, which scores 1 if it passes and 2 if not."""
    trees = range(len(tests))
    return {
        "nodes_treeids": [tree for tree in trees for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * len(trees),
        "nodes_modes": [mode for test in tests for mode in (f"BRANCH_{test}", "LEAF", "LEAF")],
        "nodes_featureids": [0] * 3 * len(trees),
        "nodes_values": [float(x) for threshold in thresholds for x in (threshold, 0, 0)],
        "nodes_truenodeids": [1, 0, 0] * len(trees),
        "nodes_falsenodeids": [2, 0, 0] * len(trees),
        "nodes_missing_value_tracks_true": [nan_passes] * 3 * len(trees),
        "target_treeids": [tree for tree in trees for _ in range(2)],
        "target_nodeids": [1, 2] * len(trees),
        "target_ids": [tree for tree in trees for _ in range(2)],
        "target_weights": [1.0, 2.0] * len(trees),
        "n_targets": len(trees),
    } | attributes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nan_passes", [0, 1])
@pytest.mark.parametrize("test", TESTS)
def test_tree_compares_exactly_at_and_beside_its_threshold(test, nan_passes, dtype):
    thresholds = np.float32([*EDGES, np.nan])
    near = thresholds.astype(dtype)
    x = np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])[:, None]
    compare = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal][
        TESTS.index(test)
    ]
    peer = formula(lambda x: 2 - np.where(np.isnan(x), nan_passes, compare(x, thresholds)).astype(np.float32))

    attributes = stumps([test] * len(thresholds), thresholds, nan_passes)
    check(case("TreeEnsembleRegressor", x, x[:0], opset=3, peer=peer, **attributes))


def random_trees(seed, count, targets):
    """TreeEnsemble's attributes. A node's children are later ones, which several may share."""
    rng = np.random.default_rng(seed)
    nodes, leaves = 12 * count, 20
    modes = rng.integers(7, size=nodes)
    sets = [[*rng.integers(-3, 4, rng.integers(1, 6)), np.nan] for _ in range((modes == 6).sum())]
    attributes = {
        "tree_roots": range(0, nodes, 12),
        "nodes_modes": tensor(modes, np.uint8),
        "nodes_splits": tensor(rng.integers(-3, 4, nodes), np.float32),
        "nodes_featureids": rng.integers(4, size=nodes).tolist(),
        "membership_values": tensor(np.concatenate(sets), np.float32),
        "leaf_targetids": rng.integers(targets, size=leaves).tolist(),
        "leaf_weights": tensor(rng.normal(size=leaves), np.float32),
        "n_targets": targets,
    }
    for way in ("true", "false"):
        child = np.arange(nodes) + rng.integers(1, 5, nodes)
        is_leaf = child // 12 != np.arange(nodes) // 12
        attributes[f"nodes_{way}leafs"] = is_leaf.astype(int).tolist()
        attributes[f"nodes_{way}nodeids"] = np.where(
            is_leaf, rng.integers(leaves, size=nodes), child
        ).tolist()
    return attributes


def walked(attributes, combine):
    """TreeEnsemble's definition, a row and a tree at a time."""
    a = {k: numpy_helper.to_array(v) if hasattr(v, "raw_data") else v for k, v in attributes.items()}
    sets = np.split(a["membership_values"], np.flatnonzero(np.isnan(a["membership_values"])))
    members = dict(zip(np.flatnonzero(a["nodes_modes"] == 6), sets, strict=False))

    def leaf(row, node):
        x, limit = row[a["nodes_featureids"][node]], a["nodes_splits"][node]
        outcomes = [x <= limit, x < limit, x >= limit, x > limit, x == limit, x != limit]
        way = "true" if [*outcomes, x in members.get(node, [])][a["nodes_modes"][node]] else "false"
        child = a[f"nodes_{way}nodeids"][node]
        return child if a[f"nodes_{way}leafs"][node] else leaf(row, child)

    def scores(row):
        votes = [[] for _ in range(a["n_targets"])]
        for found in (leaf(row, root) for root in a["tree_roots"]):
            votes[a["leaf_targetids"][found]].append(a["leaf_weights"][found])
        return [combine(weights or [0]) for weights in votes]

    return formula(lambda x: np.array([scores(row) for row in x], x.dtype))


@pytest.mark.parametrize("targets", [1, 5])
@pytest.mark.parametrize(("number", "combine"), list(enumerate([lambda x: sum(x) / 11, sum, min, max])))
def test_ensemble_walks_any_number_of_rows(number, combine, targets):
    trees = random_trees(number, 11, targets)
    rows = (data(count, 4).round() for count in (1, 7, 8, 267))

    check(
        case("TreeEnsemble", *rows, opset=5, aggregate_function=number, peer=walked(trees, combine), **trees)
    )


def spoilt(**changes):
    return case("TreeEnsembleRegressor", data(1, 2), opset=3, **stumps(["LT"], [0], 0, **changes))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (spoilt(nodes_truenodeids=[0, 0, 0]), "has a cycle"),
        (spoilt(nodes_truenodeids=[5, 0, 0]), "has no node 5"),
        (spoilt(nodes_nodeids=[0, 1, 1]), "node 1 twice"),
        (spoilt(nodes_featureids=[2, 0, 0]), "need 3 features"),
        (spoilt(nodes_featureids=[-1, 0, 0]), "tests feature -1"),
        (spoilt(nodes_values=[0.0]), "nodes_values has 1 entries"),
        (spoilt(target_ids=[0, 1]), "votes for target 1"),
        (spoilt(base_values=[1.0, 2.0]), "base_values has the shape"),
        (case("LinearRegressor", data(1, 2), coefficients=numbers(3)), "has 3 features"),
        (case("LinearRegressor", data(1, 2), coefficients=numbers(3), targets=2), "not 2 rows"),
        (case("LinearClassifier", data(1, 2), coefficients=numbers(2)), "classlabels_"),
        (machine([2, -1, 5]), "vectors_per_class"),
        (case("Scaler", data(1, 2), offset=numbers(3)), "offset has the shape"),
        (
            case("OneHotEncoder", np.int64([1, 3]), cats_int64s=[1], zeros=0),
            "element 1 of X is in no category",
        ),
        (case("LabelEncoder", data(2), opset=2, keys_int64s=[1], values_int64s=[1]), "the keys are int64"),
        (case("LabelEncoder", data(2), opset=2, keys_floats=[1.0], values_int64s=[1, 2]), "1 keys, but 2"),
    ],
    ids=str,
)
def test_error_names_the_node_and_the_cause(case, message):
    check_refused(case, message)
