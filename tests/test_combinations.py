"""Random combinations of GBDT's features work together."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import gpuboost as gb
from tests.datasets import classes_of, mixed_frame, sparse_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, reference, threads

ROWS, ROUNDS = 300, 4
# The estimator, its objective, and the number of classes or grades.
TASKS = [
    (gb.GBDTRegressor, {}, 0),
    (gb.GBDTRegressor, {"objective": "reg:absoluteerror"}, 0),
    (gb.GBDTRegressor, {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}, 0),
    (gb.GBDTRegressor, {"objective": "reg:pseudohubererror"}, 0),
    (gb.GBDTRegressor, {"objective": "reg:tweedie"}, 4),
    (gb.GBDTRegressor, {"objective": lambda y, m: (m - y, abs(m - y) + 1.0)}, 0),
    (gb.GBDTClassifier, {"negative_subsample": 0.5}, 2),
    (gb.GBDTClassifier, {"class_weight": "balanced"}, 3),
    (gb.GBDTRanker, {}, 4),
]
CHOICES = [
    [
        {"max_depth": 3},
        {"max_depth": 0, "min_child_weight": 9},
        {"max_depth": 0, "max_leaves": 18},
        {"max_depth": 0, "max_leaves": 18, "grow_policy": "lossguide", "min_child_weight": 0.1},
    ],
    [{}, {"subsample": 0.7}, {"sampling_method": "goss"}],
    [{}, {"colsample_bynode": 0.6}, {"colsample_bytree": 0.8, "colsample_bylevel": 0.8}],
    [{}, {"monotone_constraints": {1: 1}}, {"max_delta_step": 0.5}],
    [{}, {"interaction_constraints": [[0, 1], [1, 2, 4]]}, {"min_child_samples": 7}],
    [{}, {"use_hessian": False}, {"reg_alpha": 0.2, "gamma": 0.01}],
]


def features_and_target(form, seed):
    if form == "table":
        return mixed_frame(ROWS, seed)
    X = sparse_features(ROWS, 7, seed)
    return scipy.sparse.csr_array(X) if form == "sparse" else X, target_for(X)


@pytest.mark.parametrize("seed", range(4 * len(TASKS)))
def test_a_combination_trains_continues_saves_and_explains(seed, tmp_path):
    random, (kind, settings, classes) = np.random.default_rng(seed), TASKS[seed % len(TASKS)]
    for options in CHOICES:
        settings = settings | options[random.integers(len(options))]
    X, y = features_and_target(random.choice(["dense", "sparse", "table"]), seed)
    y = classes_of(y, classes) if classes else y
    given = {"sample_weight": random.choice([0, 0.5, 1, 3], ROWS)} if seed % 2 else {}
    given = {"qid": np.arange(ROWS) // 15} if kind is gb.GBDTRanker else given
    model = kind(n_estimators=ROUNDS, **settings)
    with reference():
        expected = clone(model).fit(X, y, **given)
    with threads(3):
        assert_same_model(model.fit(X, y, **given), expected)
    half = clone(model).set_params(n_estimators=ROUNDS // 2)
    clone(half).fit(X, y, **given).save(tmp_path / "half")
    assert_same_model(half.fit(X, y, xgb_model=gb.load(tmp_path / "half"), **given), expected)
    assert_same_bits(half.predict(X), expected.predict(X))
    if kind is gb.GBDTClassifier:
        total = model.predict_contributions(X).sum(axis=-1)
        np.testing.assert_allclose(total, model.decision_function(X), atol=1e-9)
