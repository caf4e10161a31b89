"""Users' own objectives and metrics, and the helper that checks derivatives."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

import gpuboost as gb
from gpuboost._formulas.losses import SOFTMAX
from gpuboost.losses import check_gradient
from tests.datasets import classes_of, few_valued_features, target_for
from tests.estimators import output

X = few_valued_features(600, 4)
Y = target_for(X)
WEIGHT = np.random.default_rng(0).uniform(0.5, 2, len(Y))


def squared(y, margin):
    return margin - y, np.ones_like(margin)


def weighted_squared(y, margin, sample_weight):
    return (margin - y) * sample_weight, sample_weight


def logistic(y, margin):
    return expit(margin) - y, expit(margin) * expit(-margin)


def poisson(y, margin):
    return np.exp(margin) - y, (np.exp(margin) + y) / 2


def cross_entropy(y, margins):
    misses = softmax(margins, axis=1) - (y[:, None] == np.arange(3))
    return misses, np.abs(misses)


@pytest.mark.parametrize(
    ("kind", "function", "y"),
    [
        (gb.GBDTRegressor, squared, Y),
        (gb.GBDTRegressor, squared, Y + 1e6),
        (gb.GBDTRegressor, weighted_squared, Y),
        (gb.GBDTRegressor, squared, np.column_stack([Y, 9 - Y])),
        (gb.GBDTClassifier, logistic, np.where(Y > 1, "yes", "no")),
        (gb.GBDTClassifier, cross_entropy, classes_of(Y, 3) * 10),
    ],
)
def test_a_function_gives_the_model_of_the_same_built_in_loss(kind, function, y, tmp_path):
    custom, own = (
        kind(n_estimators=5, max_depth=3, objective=each).fit(X, y, WEIGHT)
        for each in (function, None)
    )
    custom.save(tmp_path / "model")
    for model in (custom, gb.load(tmp_path / "model")):
        np.testing.assert_allclose(output(model, X), output(own, X), rtol=0, atol=1e-6)


def test_a_function_starts_from_its_best_constant():
    counts = np.exp(Y / 3) * 5000
    model = gb.GBDTRegressor(n_estimators=1, objective=poisson).fit(X, counts)
    assert model.forest_.intercept[0] == pytest.approx(np.log(counts.mean()), rel=1e-12)


def test_a_function_may_overwrite_its_arguments():
    def careless(y, margin):
        margin -= y
        y[:] = 1
        return margin, y

    models = [gb.GBDTRegressor(n_estimators=3, objective=f).fit(X, Y) for f in (careless, squared)]
    np.testing.assert_array_equal(*(model.predict(X) for model in models))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, m: m - y, r"two arrays of shape \(600,\)"),
        (lambda y, m: (m - y, 1.0), "two arrays of shape"),
        (lambda y, m: ((m - y)[:, None], y * 0 + 1), r"got \[\(600, 1\)"),
        (lambda y, m: (m - y, y), "negative hessian in round 0"),
        (lambda y, m: (m - y, y * 0), "only hessians of zero"),
        (lambda y, m: (m - y, y * np.nan), "hessian that is NaN"),
        (
            lambda y, m: (np.where(m.std() > 0.8, np.inf, m - y), y * 0 + 1),
            "gradient .* in round [1-9]",
        ),
        (lambda y, m: ((m - y) * 1e9, y * 0 + 1), r"in round \d+"),
    ],
)
def test_bad_derivatives_are_named(function, cause):
    with pytest.raises(ValueError, match=cause):
        gb.GBDTRegressor(n_estimators=50, objective=function).fit(X, Y)


def test_metrics_get_predictions_and_weights():
    y = classes_of(Y, 3)
    model = gb.GBDTClassifier(n_estimators=3, eval_metric=["mlogloss", log_loss])
    curves = model.fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[WEIGHT]).evals_result()
    np.testing.assert_allclose(
        curves["validation_0"]["log_loss"], curves["validation_0"]["mlogloss"]
    )
    for metric, cause in [
        (lambda y, p: 0.0, "must take sample_weight"),
        (lambda y, p, **_: p, "a finite number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.set_params(eval_metric=metric).fit(
                X, y, eval_set=[(X, y)], sample_weight_eval_set=[WEIGHT]
            )


def test_a_score_is_maximised():
    best = [
        gb.GBDTClassifier(n_estimators=99, early_stopping_rounds=5, eval_metric=metric)
        .fit(X, Y > 0)
        .best_iteration
        for metric in ("auc", roc_auc_score)
    ]
    assert best[0] == best[1] > 0


def test_rounds_are_chosen_only_where_a_metric_fits_the_function():
    assert gb.GBDTRegressor(objective=squared).fit(X, Y).n_estimators_ == 100
    custom = gb.GBDTRegressor(objective=squared, eval_metric=mean_absolute_error).fit(X, Y)
    assert custom.chosen_params_["learning_rate"] < 0.1


def test_the_helper_tells_right_derivatives_from_wrong():
    y, margins = (Y > 0) * 1.0, X[:, 0] * 2

    def loss(y, margin):
        return np.logaddexp(0, margin) - y * margin

    check_gradient(loss, logistic, y, margins)
    for channel, name in enumerate(["gradient", "hessian"]):

        def wrong(y, margin, channel=channel):
            both = list(logistic(y, margin))
            both[channel][17] *= 1.01
            return both

        with pytest.raises(ValueError, match=f"{name} of row 17"):
            check_gradient(loss, wrong, y, margins)


def test_the_softmax_gradient_equals_finite_differences():
    y, margins = classes_of(Y, 3), X[:, :3]

    def loss(y, margins):
        return logsumexp(margins, axis=1) - margins[np.arange(len(y)), y]

    def objective(y, margins):
        arguments = (softmax(margins, axis=1), y[:, None] == np.arange(3), 0.0)
        return SOFTMAX.gradient(*arguments), SOFTMAX.hessian(*arguments)

    check_gradient(loss, objective, y, margins, hessian=False)
    with pytest.raises(ValueError, match="hessian of row"):
        check_gradient(loss, objective, y, margins)
