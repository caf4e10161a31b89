"""AdaBoost against scikit-learn and the textbook, and where it tends to go wrong."""

import numpy as np
import pytest
import sklearn.ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits, make_moons
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import gpuboost as gb
from tests.datasets import few_valued_features, target_for
from tests.platforms import assert_same_bits

X = few_valued_features(800, 5)
Y, LABELS = target_for(X), target_for(X, 2)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(X))


def test_ten_rounds_on_two_moons():
    X, y = make_moons(1000, noise=0.2, random_state=42)
    assert gb.AdaBoostClassifier(n_estimators=10).fit(X, y).score(X, y) >= 0.90


@pytest.mark.parametrize(
    ("classes", "rate", "weight", "estimator"),
    [
        (2, 1, None, None),
        (2, 0.3, WEIGHT, None),
        (5, 1, None, None),
        (3, 1.5, WEIGHT, None),
        (3, 1, WEIGHT, DecisionTreeClassifier(max_depth=1)),
    ],
)
def test_samme_equals_scikit_learns(classes, rate, weight, estimator):
    y = np.array(list("abcde"))[target_for(X, classes)]
    ours, theirs = (
        library.AdaBoostClassifier(estimator, n_estimators=80, learning_rate=rate).fit(X, y, weight)
        for library in (gb, sklearn.ensemble)
    )
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-11)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-10)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))


def test_error_stumps_give_the_textbook_algorithm():
    signs, weight, margin = 2 * LABELS - 1, WEIGHT / WEIGHT.sum(), 0
    model = gb.AdaBoostClassifier(gb.DecisionStumpClassifier(), n_estimators=15)
    for seen in model.fit(X, signs, WEIGHT).staged_sample_weights(X, signs, WEIGHT):
        np.testing.assert_allclose(seen, weight, rtol=1e-9)
        votes = gb.DecisionStumpClassifier().fit(X, signs, weight).predict(X)
        error = weight[votes != signs].sum()
        step = np.log((1 - error) / error) / 2 * votes
        margin, weight = margin + step, weight * np.exp(-signs * step)
        weight /= weight.sum()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-2 * margin)))


@pytest.mark.parametrize("estimator", [None, Ridge()])
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_the_regressor_follows_adaboost_r2(loss, estimator):
    model = gb.AdaBoostRegressor(estimator, n_estimators=9, learning_rate=0.7, loss=loss).fit(X, Y)
    values = np.array([member.predict(X) for member in model.estimators_])
    weight, says = np.full(len(X), 1 / len(X)), []
    for predicted, seen in zip(values, model.staged_sample_weights(X, Y), strict=True):
        np.testing.assert_allclose(seen, weight, rtol=1e-9)
        share = abs(predicted - Y) / abs(predicted - Y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        beta = weight @ losses / (1 - weight @ losses)
        says.append(-0.7 * np.log(beta))
        weight = weight * beta ** (0.7 * (1 - losses))
        weight /= weight.sum()
    np.testing.assert_allclose(model.estimator_weights_, says)
    weights = np.broadcast_to(np.array(says)[:, None], values.shape)
    median = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(model.predict(X), median)


def test_the_regressor_draws_rows_by_their_weight():
    y = (np.arange(4000) < 400) * 1.0
    model = gb.AdaBoostRegressor(DummyRegressor(), n_estimators=1).fit(y[:, None], y, 1 + 8 * y)
    assert model.predict([[0]]) == pytest.approx(0.5, abs=0.03)


def test_the_last_stage_is_the_model():
    model = gb.AdaBoostClassifier(n_estimators=7).fit(X, target_for(X, 3))
    for name in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == 7
        assert_same_bits(stages[-1], getattr(model, name)(X))
    model = gb.AdaBoostRegressor(n_estimators=7).fit(X, Y)
    shorter = gb.AdaBoostRegressor(n_estimators=4).fit(X, Y)
    assert_same_bits(list(model.staged_predict(X))[3], shorter.predict(X))


def test_dropped_rows_have_weight_zero_in_every_round():
    weight = np.arange(len(X)) % 3
    model = gb.AdaBoostClassifier(n_estimators=3).fit(X, LABELS, weight)
    seen = np.array(list(model.staged_sample_weights(X, LABELS, weight)))
    np.testing.assert_array_equal(seen > 0, [weight > 0] * 3)


@pytest.mark.parametrize("rate", [30, 1e6])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_huge_learning_rate_stays_finite(classes, rate):
    kind, y = (gb.AdaBoostClassifier if classes else gb.AdaBoostRegressor), target_for(X, classes)
    model = kind(learning_rate=rate).fit(X, y)
    weights = np.array(list(model.staged_sample_weights(X, y)))
    assert weights.min() > 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.isfinite(getattr(model, "predict_proba", model.predict)(X)).all()
    assert np.isfinite(model.estimator_weights_).all()
    assert (model.stop_reason_ == "n_estimators") == (len(model.estimators_) == 50)


def test_probabilities_on_digits_are_informative():
    X, y = load_digits(return_X_y=True)
    model = gb.AdaBoostClassifier().fit(X, y)
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert log_loss(y, probabilities) < 0.5 * np.log(10)


class Scripted(ClassifierMixin, BaseEstimator):
    """Reads labels from the first column while weights are even, and from the second after."""

    def fit(self, X, y, sample_weight):
        self.classes_, self.column_ = np.unique(y), int(np.ptp(sample_weight) > 0)
        return self

    def predict(self, X):
        return X[:, self.column_].astype(int)


NEARLY_RIGHT = np.where(np.arange(len(X)) == 0, 1 - LABELS, LABELS)


def test_a_learner_worse_than_chance_is_flipped_and_stays_so():
    columns = np.c_[1 - NEARLY_RIGHT, 1 - NEARLY_RIGHT]
    model = gb.AdaBoostClassifier(Scripted()).fit(columns, LABELS)
    assert model.estimator_weights_[0] == pytest.approx(-np.log(len(X) - 1))
    assert (model.stop_reason_, len(model.estimators_)) == ("no_better_than_chance", 1)
    np.testing.assert_array_equal(model.predict(columns), NEARLY_RIGHT)


def test_our_own_trees_are_flipped_too():
    """The class weight makes the tree answer with the rare class."""
    tree = gb.DecisionTreeClassifier(max_depth=1, class_weight={1: 1000})
    model = gb.AdaBoostClassifier(tree, n_estimators=1).fit(np.zeros((10, 1)), [0] * 9 + [1])
    assert (model.estimators_[0].predict([[0]]), model.predict([[0]])) == (1, 0)


@pytest.mark.parametrize("second", [LABELS, 1 - LABELS])
def test_a_perfect_learner_ends_training_and_decides(second):
    columns = np.c_[NEARLY_RIGHT, second]
    model = gb.AdaBoostClassifier(Scripted(), learning_rate=20).fit(columns, LABELS)
    assert (model.stop_reason_, len(model.estimators_)) == ("perfect_learner", 2)
    assert model.score(columns, LABELS) == 1


def test_a_first_learner_at_chance_is_an_error():
    with pytest.raises(ValueError, match="no better than chance"):
        gb.AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


@pytest.mark.parametrize(
    "estimator",
    [RidgeClassifier(alpha=1e-3), KNeighborsClassifier(25), gb.GBDTClassifier(n_estimators=2)],
)
def test_any_classifier_is_cloned_with_its_parameters(estimator):
    model = gb.AdaBoostClassifier(estimator, n_estimators=4).fit(X, LABELS)
    assert not hasattr(estimator, "classes_")
    for member in model.estimators_:
        assert member.get_params() | {"random_state": 0} == estimator.get_params() | {
            "random_state": 0
        }
    assert model.score(X, LABELS) > 0.7
