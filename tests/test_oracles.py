"""Fits against brute force, closed forms and the peers."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpuboost as gb
from tests.datasets import messy_features, target_for


def few_valued(rows, seed, missing=0.0):
    random = np.random.default_rng(seed)
    X = random.integers(0, 12, (rows, 6)).astype(np.float32)
    signal = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 40 - X[:, 3] / 6 + random.normal(size=rows) / 2
    X[random.random(X.shape) < missing] = np.nan
    return X, signal.astype(np.float32), random.uniform(0.2, 3, rows).astype(np.float32)


def brute_force_tree(X, gradient, hessian, depth, l1, l2, gamma, least):
    """Return each row's leaf value, trying every split in float64."""

    def shrunk(rows):
        total = gradient[rows].sum()
        return np.sign(total) * max(abs(total) - l1, 0)

    def score(rows):
        return shrunk(rows) ** 2 / (hessian[rows].sum() + l2)

    def grow(rows, depth):
        splits = [
            (column <= value) | (np.isnan(column) & missing_left)
            for column in X.T
            for value in np.unique(column[rows & ~np.isnan(column)])
            for missing_left in (False, True)
        ]
        splits = [
            s for s in splits if min(hessian[rows & s].sum(), hessian[rows & ~s].sum()) > least
        ]
        gains = [score(rows & s) + score(rows & ~s) - score(rows) for s in splits]
        if depth == 0 or max(gains, default=0) <= gamma:
            return rows * -shrunk(rows) / (hessian[rows].sum() + l2)
        best = splits[np.argmax(gains)]
        return grow(rows & best, depth - 1) + grow(rows & ~best, depth - 1)

    return grow(np.ones(len(X), bool), depth)


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    X = messy_features(60, 4, seed)
    y, weight = target_for(X), random.uniform(0.5, 2, len(X))
    l1, l2, gamma, least = random.uniform(0, 3, 4) * (random.random(4) < 0.6)
    penalties = {"reg_alpha": l1, "reg_lambda": l2, "gamma": gamma, "min_child_weight": least}
    model = gb.GBDTRegressor(n_estimators=1, max_depth=3, learning_rate=1, **penalties)
    start = np.average(y, weights=weight)
    expected = start + brute_force_tree(X, (start - y) * weight, weight, 3, l1, l2, gamma, least)
    np.testing.assert_allclose(model.fit(X, y, weight).predict(X), expected, atol=1e-7)


def predictions(library, prefix, binary, X, y, weight, **parameters):
    kind = getattr(library, prefix + ("Classifier" if binary else "Regressor"))
    model = kind(n_estimators=10, max_depth=3, learning_rate=0.3, **parameters)
    model.fit(X, y > 0 if binary else y, sample_weight=weight)
    return model.predict_proba(X) if binary else model.predict(X)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("rows", [500, 5000, 50_000])
@pytest.mark.parametrize(
    ("weighted", "missing", "parameters"),
    [
        (False, 0, {}),
        (True, 0.15, {}),
        (True, 0.15, {"reg_lambda": 5, "reg_alpha": 0.7, "gamma": 1.5, "min_child_weight": 8}),
        (False, 0.15, {"reg_lambda": 0, "base_score": 0.3}),
    ],
)
def test_agrees_with_xgboost(binary, rows, weighted, missing, parameters):
    X, y, weight = few_valued(rows, rows, missing)
    arguments = (binary, X, y, weight if weighted else None)
    ours = predictions(gb, "GBDT", *arguments, **parameters)
    theirs = predictions(pytest.importorskip("xgboost"), "XGB", *arguments, **parameters)
    assert np.allclose(ours, theirs, atol=1e-6)


def test_scale_pos_weight_agrees_with_xgboost():
    arguments, parameters = (True, *few_valued(2000, 0)), {"scale_pos_weight": 3, "base_score": 0.5}
    theirs = predictions(pytest.importorskip("xgboost"), "XGB", *arguments, **parameters)
    assert np.allclose(predictions(gb, "GBDT", *arguments, **parameters), theirs, atol=1e-6)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("missing", [0, 0.15])
def test_agrees_with_lightgbm(binary, missing):
    arguments = (binary, *few_valued(3000, 1, missing))
    shared = {"reg_lambda": 2, "reg_alpha": 0.5, "min_child_weight": 3}
    matched = {"min_child_samples": 0, "min_data_in_bin": 1, "num_leaves": 8, "verbose": -1}
    theirs = predictions(pytest.importorskip("lightgbm"), "LGBM", *arguments, **shared, **matched)
    assert np.allclose(predictions(gb, "GBDT", *arguments, **shared), theirs, atol=1e-6)


def test_a_softmax_round_is_the_newton_step():
    X, y = np.repeat([[0.0], [1.0]], 6, axis=0), np.array([0, 0, 0, 0, 1, 2, 0, 1, 1, 1, 2, 2])
    model = gb.GBDTClassifier(n_estimators=1, learning_rate=1, reg_lambda=0, min_child_weight=0)
    prior, local = np.bincount(y) / 12, np.bincount(y[:6]) / 6
    expected = np.log(prior) + (local - prior) / (local * (1 - prior) + (1 - local) * prior)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X[:1])[0], expected, atol=1e-8)


def test_softmax_agrees_with_xgboost():
    xgboost = pytest.importorskip("xgboost", "3.5", reason="older ones use another hessian")
    X, signal, weight = few_valued(3000, 2, 0.15)
    ours, theirs = (
        kind(n_estimators=10, max_depth=3).fit(
            X, np.digitize(signal, [-0.5, 0.5]), sample_weight=weight
        )
        for kind in (gb.GBDTClassifier, xgboost.XGBClassifier)
    )
    assert np.allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_multiclass_learns_digits():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    assert gb.GBDTClassifier(n_estimators=100).fit(X, y).score(X_test, y_test) > 0.95


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_metrics_match_scikit_learn(classes, weighted):
    X = messy_features(1500, 5)
    y = target_for(X, classes)
    weight = np.random.default_rng(0).uniform(0, 5, 500) if weighted else None
    kind = gb.GBDTClassifier if classes else gb.GBDTRegressor
    names = {0: ["rmse", "mae"], 2: ["logloss", "error", "auc"], 4: ["mlogloss", "merror", "auc"]}
    model = kind(n_estimators=3, max_depth=2, eval_metric=names[classes])
    model.fit(X[500:], y[500:], eval_set=[(X[:500], y[:500])], sample_weight_eval_set=[weight])
    X, y, options = X[:500], y[:500], {"sample_weight": weight}
    if classes:
        proba = model.predict_proba(X)
        marks = np.eye(classes)[y]
        expected = [
            metrics.log_loss(y, proba, **options),
            metrics.zero_one_loss(y, model.predict(X), **options),
            metrics.roc_auc_score(marks, proba, average="weighted", **options),
        ]
    else:
        scorers = [metrics.root_mean_squared_error, metrics.mean_absolute_error]
        expected = [scorer(y, model.predict(X), **options) for scorer in scorers]
    last = [curve[-1] for curve in model.evals_result()["validation_0"].values()]
    np.testing.assert_allclose(last, expected, rtol=1e-8)
