"""Models trained and exported here by their own libraries, against ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    compose,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

import supple
from tests.python.operators.harness import assert_close, runtime

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6)).astype(np.float32)
X[:, 5] = RNG.integers(6, size=300)
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2] + 2 * np.isin(X[:, 5], [1, 4]) + RNG.normal(size=300) / 4
TARGETS = {
    "binary": (SIGNAL > 0.5).astype(np.int64),
    "named": np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [0, 1.5])],
    "classes": np.digitize(SIGNAL, [-1, 0, 1.5]),
    "number": SIGNAL,
}
FEW = {"n_estimators": 9, "random_state": 0}


def assert_agree(model, x):
    loaded = supple.load(model.SerializeToString())
    for rows in (x, x[:1]):
        feeds = {model.graph.input[0].name: rows}
        for actual, expected in zip(loaded.run(feeds).values(), runtime(model, feeds), strict=True):
            if isinstance(expected, list):  # ZipMap's dictionaries.
                assert [sorted(row) for row in actual] == [sorted(row) for row in expected]
                actual, expected = (
                    np.float32([[row[k] for k in sorted(row)] for row in y]) for y in (actual, expected)
                )
            assert_close(actual, expected)


@pytest.mark.parametrize("target", ["binary", "named"])
@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler(), linear_model.LogisticRegression()],
        [preprocessing.Normalizer(), linear_model.SGDClassifier(random_state=0)],
        [preprocessing.RobustScaler(), svm.SVC()],
        [svm.SVC(kernel="poly", probability=True, random_state=0)],
        [feature_selection.SelectKBest(k=3), tree.DecisionTreeClassifier(random_state=0)],
        [ensemble.RandomForestClassifier(**FEW)],
        [ensemble.GradientBoostingClassifier(**FEW)],
        [ensemble.AdaBoostClassifier(**FEW)],
        [preprocessing.Binarizer(), naive_bayes.BernoulliNB()],
        [neighbors.KNeighborsClassifier()],
        [neural_network.MLPClassifier(8, max_iter=20, random_state=0)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_scikit_learn_classifier(steps, target):
    pipeline = make_pipeline(*steps).fit(X[:200], TARGETS[target][:200])

    assert_agree(skl2onnx.to_onnx(pipeline, X[:1]), X)


@pytest.mark.parametrize(
    "last",
    [
        linear_model.Ridge(),
        svm.SVR(),
        svm.OneClassSVM(),
        ensemble.ExtraTreesRegressor(**FEW),
        ensemble.IsolationForest(n_estimators=3, random_state=0),
    ],
    ids=lambda last: type(last).__name__,
)
def test_scikit_learn_regressor_behind_column_transformers(last):
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.MinMaxScaler()), [0, 1, 2]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [5]),
    )
    pipeline = make_pipeline(columns, last).fit(X[:200], SIGNAL[:200])

    assert_agree(
        skl2onnx.to_onnx(pipeline, X[:1], target_opset={"": 18, "ai.onnx.ml": 3}),
        np.c_[HOLED[:, :5], X[:, 5]],
    )


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder(), preprocessing.OrdinalEncoder()], ids=str)
def test_scikit_learn_categories_of_strings(encoder):
    x = np.column_stack([TARGETS["named"], X[:, 5].astype(str)]).astype(object)
    pipeline = make_pipeline(encoder, linear_model.LogisticRegression()).fit(x, TARGETS["binary"])

    assert_agree(skl2onnx.to_onnx(pipeline, x[:1]), x)


@pytest.mark.parametrize("target", ["binary", "classes", "number"])
def test_xgboost(target):
    kind = xgboost.XGBRegressor if target == "number" else xgboost.XGBClassifier
    trained = kind(n_jobs=1, **FEW).fit(HOLED[:200], TARGETS[target][:200])

    assert_agree(
        onnxmltools.convert_xgboost(trained, initial_types=[("x", FloatTensorType([None, 6]))]), HOLED
    )


@pytest.mark.parametrize("target", TARGETS)
def test_lightgbm(target):
    kind = lightgbm.LGBMRegressor if target == "number" else lightgbm.LGBMClassifier
    trained = kind(n_jobs=1, verbose=-1, min_child_samples=5, min_data_per_group=5, **FEW)
    trained.fit(HOLED[:200], TARGETS[target][:200], categorical_feature=[5])

    assert_agree(
        onnxmltools.convert_lightgbm(trained, initial_types=[("x", FloatTensorType([None, 6]))]), HOLED
    )
