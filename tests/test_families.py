"""What holds for every estimator whose trees lower impurity."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuboost as gb
from tests.datasets import messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model

X = messy_features(400, 6)
Y, LABELS = target_for(X), target_for(X, 3)
KINDS = [getattr(gb, name) for name in gb.__all__ if name[0].isupper() and "GBDT" not in name]
MODELS = [kind(n_estimators=10) if hasattr(kind(), "n_estimators") else kind() for kind in KINDS]
CLASSIFIERS = [model for model in MODELS if is_classifier(model)]
REGRESSORS = [model for model in MODELS if not is_classifier(model)]


def fitted(model, X=X, y=None, weight=None, **parameters):
    y = (LABELS if is_classifier(model) else Y) if y is None else y
    return clone(model).set_params(**parameters).fit(X, y, weight)


def output(model, X=X):
    return getattr(model, "predict_proba", model.predict)(X)


def resamples(model):
    return getattr(model, "bootstrap", isinstance(model, gb.AdaBoostRegressor))


def expected_failures(model):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    reason = "a repeated row is drawn apart from its copies"
    return dict.fromkeys(checks, reason) if resamples(model) else {}


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
def test_grid_search_over_a_pipeline(model):
    blind, sighted = FunctionTransformer(lambda X: X[:, 4:5]), FunctionTransformer()
    search = GridSearchCV(make_pipeline(blind, model), {"functiontransformer": [blind, sighted]})
    assert search.fit(X, LABELS if is_classifier(model) else Y).best_index_ == 1


@pytest.mark.parametrize("model", MODELS)
def test_refitting_starts_afresh_and_pickles_keep_the_model(model):
    again = fitted(model, X[:50, :2], Y[:50] > 0)
    assert len(getattr(again, "estimators_", [again])) > 0
    again = pickle.loads(pickle.dumps(again.fit(X, LABELS)))
    assert_same_bits(output(again), output(fitted(model, y=LABELS)))
    assert getattr(again, "estimators_", [again])[0].n_features_in_ == X.shape[1]


CHANGES = {
    "criterion": "entropy",
    "splitter": "random",
    "max_depth": 2,
    "max_leaf_nodes": 5,
    "min_samples_split": 30,
    "min_samples_leaf": 9,
    "min_weight_fraction_leaf": 0.1,
    "min_impurity_decrease": 0.02,
    "max_features": 3,
    "max_bin": 4,
    "class_weight": {0: 9},
    "n_estimators": 3,
    "learning_rate": 0.5,
    "loss": "square",
    "max_samples": 0.5,
    "bootstrap_features": True,
}


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (model, name)
        for model in MODELS
        for name in model.get_params().keys() & CHANGES
        if name != "criterion" or (is_classifier(model) and hasattr(model, "max_depth"))
    ],
)
def test_every_parameter_takes_effect(model, name):
    held = messy_features(400, 6, seed=1)
    changed = fitted(model, **{name: CHANGES[name]})
    assert not np.allclose(output(changed, held), output(fitted(model), held))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gb.DecisionTreeClassifier(max_depth=0), "max_depth"),
        (gb.DecisionTreeClassifier(criterion="squared_error"), "criterion"),
        (gb.DecisionTreeRegressor(criterion="absolute_error"), "criterion"),
        (gb.DecisionTreeClassifier(min_samples_split=1), "min_samples_split"),
        (gb.DecisionTreeClassifier(min_samples_leaf=1.5), "min_samples_leaf"),
        (gb.DecisionTreeClassifier(max_features="auto"), "max_features"),
        (gb.DecisionTreeClassifier(class_weight={"0": 2}), "the label '0'"),
        (gb.DecisionTreeClassifier(class_weight={0: 0}), "class_weight"),
        (gb.DecisionTreeClassifier(class_weight="balanced_subsample"), "class_weight"),
        (gb.AdaBoostRegressor(loss="huber"), "loss"),
        (gb.AdaBoostClassifier(Ridge()), "must be a scikit-learn classifier"),
        (gb.AdaBoostRegressor(Ridge), "must be a scikit-learn regressor"),
        (gb.AdaBoostRegressor("tree"), "must be a scikit-learn regressor"),
        (gb.AdaBoostRegressor(gb.DecisionTreeRegressor(max_depth=-1)), "max_depth"),
        (gb.BaggingRegressor(Ridge(), max_bin=16), "max_bin needs"),
        (gb.BaggingRegressor(max_features=7), "only 6 features"),
        (gb.BaggingRegressor(max_features="sqrt"), "max_features"),
        (gb.BaggingRegressor(max_samples=401, bootstrap=False), "only 400 rows"),
        (gb.BaggingClassifier(LinearSVC(), voting="soft"), "predict_proba"),
        (gb.ExtraTreesRegressor(oob_score=True), "oob_score needs bootstrap"),
        (gb.RandomForestRegressor(bootstrap="no"), "bootstrap"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, LABELS)


@pytest.mark.parametrize("model", REGRESSORS)
@pytest.mark.parametrize(
    ("scale", "shift"), [(2.0**-30, 0), (2.0**300, 0), (2.0**-600, 0), (1, 1e9)]
)
def test_the_fit_follows_a_scaled_or_shifted_target(model, scale, shift):
    y = np.round(Y * 1024) / 1024
    moved = fitted(model, y=y * scale + shift).predict(X)
    np.testing.assert_allclose((moved - shift) / scale, fitted(model, y=y).predict(X), atol=1e-5)


@pytest.mark.parametrize("model", [model for model in REGRESSORS if hasattr(model, "max_depth")])
@pytest.mark.parametrize("extreme", ["target", "weights"])
def test_extreme_rows_do_not_drown_the_others(model, extreme):
    x = np.arange(60_000) % 20.0
    y, weight = 1 + 1e-6 * np.sin(x), np.ones(len(x))
    if extreme == "target":
        x[0], y[0] = -1, -1e9
    else:
        x[:10], y[:10], weight[:10] = -1, np.arange(10), 1e6
    np.testing.assert_allclose(
        fitted(model, x[:, None], y, weight).predict(x[10:, None]), y[10:], 1e-14
    )


def test_a_leaf_with_an_outlier_has_the_mean_that_float64_gives():
    y = np.r_[1e9, 1 + np.random.default_rng(0).random(50_000)]
    tree = gb.DecisionTreeRegressor().fit(np.zeros((len(y), 1)), y)
    assert tree.predict([[0]]) == pytest.approx(y.mean(), rel=1e-11)


@pytest.mark.parametrize("model", MODELS)
def test_rows_of_weight_zero_are_as_if_dropped(model):
    kept, y = np.arange(len(X)) % 3 > 0, LABELS
    assert_same_model(fitted(model, y=y, weight=kept), fitted(model, X[kept], y[kept]))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weight", [2.0**-900, 2.0**90])
def test_the_scale_of_the_weights_does_not_matter(model, weight):
    coarse = np.round(X)
    weighted = fitted(model, coarse, weight=np.full(len(X), weight))
    assert_same_bits(output(weighted), output(fitted(model, coarse)))


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize(
    "pair", [(20240100, 20240101), (1.7e9, 1.7e9 + 30), (0, 1e-8), (1, np.inf), (np.inf, np.nan)]
)
def test_distinct_values_stay_distinct(model, pair):
    x, y = np.tile(pair, 30)[:, None], ["low", "high"] * 30
    assert fitted(model, x, y).score(x, y) == 1


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_present_values_never_take_the_branch_of_missing_ones(model):
    x = np.tile([1, 2, np.nan], 20)[:, None]
    predicted = fitted(model, x, np.isnan(x[:, 0])).predict([[100], [-100], [np.inf], [np.nan]])
    assert predicted.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize("low_rows", [20, 80])
def test_nan_first_seen_at_prediction_follows_the_heavier_child(model, low_rows):
    y = np.arange(100) >= low_rows
    assert fitted(model, y[:, None] * 1.0, y).predict([[np.nan]]) == (low_rows < 50)


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_a_class_without_weight_is_refused(model):
    with pytest.raises(ValueError, match="all rows of class 0"):
        fitted(model, weight=LABELS)
