"""Stumps, trees, AdaBoost, bagging and forests give the same bits on every platform."""

from functools import cache

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import gpuboost as gb
from gpuboost._backend import backend_of, to_host
from gpuboost._data.sums import to_masses
from gpuboost._kernels.records import Draws
from tests.datasets import messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, reference, threads

LIMITS = {"min_samples_leaf": 3, "min_samples_split": 9, "min_weight_fraction_leaf": 0.02}
# name: rows, classes, weighted, estimator
CASES = {
    "stump": (300, 3, True, gb.DecisionStumpClassifier()),
    "stump-regressor": (300, 0, True, gb.DecisionStumpRegressor()),
    "tree": (90, 4, False, gb.DecisionTreeClassifier(max_features=1, class_weight="balanced")),
    "tree-entropy": (700, 3, True, gb.DecisionTreeClassifier(criterion="entropy", max_depth=2)),
    "tree-regressor": (50, 0, True, gb.DecisionTreeRegressor(max_features=2)),
    "tree-limited": (200, 0, True, gb.DecisionTreeRegressor(max_leaf_nodes=4, **LIMITS)),
    "adaboost": (600, 2, True, gb.AdaBoostClassifier(n_estimators=4)),
    "adaboost-error": (
        300,
        3,
        False,
        gb.AdaBoostClassifier(gb.DecisionStumpClassifier(), n_estimators=3),
    ),
    "adaboost-regressor": (300, 0, True, gb.AdaBoostRegressor(n_estimators=3, loss="exponential")),
    "bagging": (
        200,
        3,
        True,
        gb.BaggingClassifier(
            gb.DecisionTreeClassifier(max_depth=2),
            3,
            max_features=3,
            bootstrap=False,
            max_samples=0.6,
            oob_score=True,
        ),
    ),
    "bagging-regressor": (
        200,
        0,
        False,
        gb.BaggingRegressor(
            gb.DecisionStumpRegressor(), 3, bootstrap_features=True, oob_score=True, max_bin=9
        ),
    ),
    "forest": (
        60,
        2,
        True,
        gb.RandomForestClassifier(2, oob_score=True, class_weight="balanced_subsample"),
    ),
    "forest-regressor": (300, 0, False, gb.RandomForestRegressor(2, max_depth=3, max_features=0.5)),
    "extra-trees": (40, 3, False, gb.ExtraTreesClassifier(2, random_state=3)),
    "extra-trees-regressor": (300, 0, True, gb.ExtraTreesRegressor(2, max_depth=2, **LIMITS)),
}
FITTED = ("estimator_weights_", "estimator_errors_", "oob_prediction_", "oob_decision_function_")


def run(case, backend):
    rows, classes, weighted, estimator = CASES[case]
    X = messy_features(rows + 40, 5, dtype=np.float32 if classes else np.float64)
    y = target_for(X, classes)
    weight = np.random.default_rng(1).choice([0, 0.3, 1, 40], rows) if weighted else None
    train = [backend.asarray(x) for x in (X[:rows], y[:rows], weight) if x is not None]
    model, held = clone(estimator).fit(*train), backend.asarray(X[rows:])
    outputs = [model.predict(held), model.predict(held[:1, :])]
    for name in ("predict_proba", "predict_log_proba", "decision_function", "apply"):
        outputs += [getattr(model, name)(held)] if hasattr(model, name) else []
    if hasattr(model, "staged_predict"):
        outputs += [*model.staged_predict(held), *model.staged_sample_weights(*train)]
    assert all(backend_of(output) == backend for output in outputs)
    fitted = [getattr(model, name) for name in FITTED if hasattr(model, name)]
    return model, [*map(to_host, outputs), *fitted]


@cache
def expected(case):
    with reference() as backend:
        return run(case, backend)


@pytest.mark.parametrize("case", CASES)
def test_fits_give_the_same_bits(platform, case):
    expected_model, expected_outputs = expected(case)
    with platform() as backend:
        model, outputs = run(case, backend)
    assert_same_model(model, expected_model)
    for output, expected_output in zip(outputs, expected_outputs, strict=True):
        assert_same_bits(output, expected_output)


@pytest.mark.parametrize("kind", [gb.AdaBoostRegressor, gb.BaggingRegressor])
def test_other_estimators_see_the_same_samples(platform, kind):
    X = np.nan_to_num(messy_features(200, 4), posinf=3, neginf=-3)
    y, model = target_for(X), kind(Ridge(), n_estimators=3)
    with reference():
        expected_output = model.fit(X, y).predict(X)
    with platform() as backend:
        X = backend.asarray(X)
        assert_same_bits(to_host(model.fit(X, y).predict(X)), expected_output)


@pytest.mark.parametrize("seed", range(60))
def test_random_trees_give_the_same_bits_on_the_cpu(seed):
    random = np.random.default_rng(seed)
    rows, features = int(random.choice([2, 9, 65, 300])), int(random.choice([1, 4, 9, 34]))
    X = messy_features(rows, features, seed)
    X[:, random.integers(features)] = random.choice([np.nan, 0, np.inf])
    classes = int(random.choice([0, 0, 2, 7]))
    scale = 10.0 ** random.integers(-200, 90)
    y = random.integers(classes, size=rows) if classes else np.round(target_for(X), 1) * scale
    weight = random.lognormal(0, random.choice([1, 12]), rows) if seed % 2 else None
    model = (gb.DecisionTreeClassifier if classes else gb.DecisionTreeRegressor)(
        max_features=random.choice([0.3, 1.0]),
        splitter=str(random.choice(["best", "random"])),
        max_bin=random.choice([3, 65, 256]),
        max_depth=6,
        **[{}, LIMITS][random.integers(2)],
    )
    if is_classifier(model):
        model.set_params(criterion=str(random.choice(["gini", "entropy"])))
    with reference():
        expected_model = clone(model).fit(X, y, weight)
    with threads(int(random.integers(1, 6))):
        assert_same_model(model.fit(X, y, weight), expected_model)


@pytest.mark.parametrize("mode", ["with replacement", "without", "weighted"])
def test_draws_follow_their_distribution(kernels, mode):
    weight = np.tile([1.0, 0.0, 3.0, 4.0], 251) if mode == "weighted" else np.ones(1004)
    size = 700 if mode == "without" else 20_000
    mass_through = kernels.backend.asarray(np.cumsum(to_masses(weight)[0]))
    draws = Draws(9, size, len(weight), mode != "without", mode == "weighted", mass_through)
    counts = to_host(kernels.count_draws(draws))
    assert counts.sum() == size
    assert not counts[weight == 0].any()
    mean = size * weight[weight > 0] / weight.sum()
    if mode == "without":
        assert counts.max() == 1
        assert counts[:502].sum() == pytest.approx(350, abs=30)
    else:
        assert np.mean((counts[weight > 0] - mean) ** 2 / mean) == pytest.approx(1, abs=0.15)
