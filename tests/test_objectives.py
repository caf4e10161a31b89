"""GBDT's objectives against finite differences, numerical optima and scikit-learn's metrics."""

from functools import cache

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from sklearn import metrics
from sklearn.base import clone, is_classifier

import gpuboost as gb
from gpuboost._backend import to_host
from gpuboost._formulas import elementary, losses
from tests.datasets import messy_features, target_for
from tests.estimators import output
from tests.platforms import assert_same_bits, assert_same_model, reference

X = messy_features(700, 5).clip(-9, 9)
Y = np.exp(target_for(X) / 3)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, len(X))


def regressor(objective, **parameters):
    return gb.GBDTRegressor(objective=objective, **parameters)


# name: estimator, formulas, their parameter, the loss of (margin, target) from its definition
CASES = {
    "squared": (regressor(None), losses.SQUARED_ERROR, 0, lambda m, y: (m - y) ** 2 / 2),
    "absolute": (regressor("reg:absoluteerror"), losses.QUANTILE, 0.5, lambda m, y: abs(m - y) / 2),
    "quantile": (
        regressor("reg:quantileerror", quantile_alpha=0.8),
        *(losses.QUANTILE, 0.8, lambda m, y: np.maximum(0.8 * (y - m), 0.2 * (m - y))),
    ),
    "huber": (
        regressor("reg:pseudohubererror", huber_slope=0.5),
        *(losses.PSEUDO_HUBER, 0.5, lambda m, y: scipy.special.pseudo_huber(0.5, y - m)),
    ),
    "poisson": (regressor("count:poisson"), losses.TWEEDIE, 1.0, lambda m, y: np.exp(m) - y * m),
    "gamma": (regressor("reg:gamma"), losses.TWEEDIE, 2.0, lambda m, y: y * np.exp(-m) + m),
    "tweedie": (
        regressor("reg:tweedie", tweedie_variance_power=1.3),
        *(losses.TWEEDIE, 1.3, lambda m, y: np.exp(0.7 * m) / 0.7 + y * np.exp(-0.3 * m) / 0.3),
    ),
    "logistic": (gb.GBDTClassifier(), losses.LOGISTIC, 0, lambda m, y: np.logaddexp(0, m) - y * m),
    "exponential": (
        gb.GBDTClassifier(objective="binary:exponential"),
        *(losses.EXPONENTIAL, 0, lambda m, y: np.exp(-(2 * y - 1) * m / 2)),
    ),
}
every_case = pytest.mark.parametrize("case", CASES)


def fit(case, X=X, y=Y, weight=WEIGHT, eval_set=None, **parameters):
    model = clone(CASES[case][0]).set_params(**{"n_estimators": 3, "max_depth": 3, **parameters})
    y = y > 1 if is_classifier(model) else y
    return model.fit(X, y, weight, eval_set=[(X, y)] if eval_set else None)


def target(case):
    return (Y > 1) * 1.0 if is_classifier(CASES[case][0]) else Y


def best_constant(case, rows=slice(None)):
    def total(margin):
        return WEIGHT[rows] @ CASES[case][3](margin, target(case)[rows])

    return scipy.optimize.minimize_scalar(total, bounds=(-9, 30), options={"xatol": 1e-9}).x


@every_case
def test_derivatives_equal_finite_differences(case):
    _, formulas, parameter, loss = CASES[case]
    margin, y, step = np.random.default_rng(0).normal(size=len(Y)), target(case), 1e-6
    slope = (loss(margin + step, y) - loss(margin - step, y)) / (2 * step)
    np.testing.assert_allclose(formulas.gradient(margin, y, float(parameter)), slope, 1e-6, 1e-7)
    if case in ("absolute", "quantile", "huber"):
        return
    # These hessians are exact where the prediction is right.
    margin = np.log(y) if formulas is losses.TWEEDIE else margin
    above, below = (formulas.gradient(margin + move, y, parameter) for move in (step, -step))
    np.testing.assert_allclose(
        formulas.hessian(margin, y, parameter), (above - below) / (2 * step), 1e-6
    )


@every_case
def test_the_intercept_is_the_best_constant(case):
    assert fit(case).forest_.intercept[0] == pytest.approx(best_constant(case), abs=1e-3)


@every_case
def test_boosting_converges_to_each_groups_best_constant(case):
    groups = np.arange(len(Y)) % 3
    model = fit(case, groups[:, None], n_estimators=150, reg_lambda=0)
    expected = np.array([best_constant(case, groups == group) for group in range(3)])
    predicted = output(model, [[0], [1], [2]]).reshape(3, -1)[:, -1]
    np.testing.assert_allclose(predicted, CASES[case][1].response(expected), atol=1e-3)


@pytest.mark.parametrize("case", ["absolute", "quantile"])
def test_one_full_step_puts_each_leaf_at_its_quantile(case):
    model = fit(case, n_estimators=1, learning_rate=1)
    leaves, predicted = model.apply(X)[:, 0], model.predict(X)
    assert len(set(leaves)) > 4
    for leaf in set(leaves):
        rows = leaves == leaf
        expected = np.quantile(Y[rows], CASES[case][2], weights=WEIGHT[rows], method="inverted_cdf")
        np.testing.assert_allclose(predicted[rows], expected)


@pytest.mark.parametrize("case", ["absolute", "quantile", "huber", "gamma"])
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_scale_of_the_target_does_not_matter(case, scale):
    scaled = fit(case, y=Y * scale, **({"huber_slope": 0.5 * scale} if case == "huber" else {}))
    np.testing.assert_allclose(scaled.predict(X) / scale, fit(case).predict(X), 1e-6)


def test_several_quantiles_keep_their_order_and_never_cross(tmp_path):
    levels, held = [0.9, 0.1, 0.5, 0.52], messy_features(700, 5, seed=1)
    model = fit("quantile", weight=None, quantile_alpha=levels, n_estimators=40, eval_set=True)
    assert (np.diff(model.predict(held)[:, [1, 2, 3, 0]]) >= 0).all()
    predicted = model.predict(X)
    np.testing.assert_allclose(np.mean(Y[:, None] <= predicted, axis=0), levels, atol=0.06)
    scores = [
        metrics.mean_pinball_loss(Y, each, alpha=a)
        for a, each in zip(levels, predicted.T, strict=True)
    ]
    assert model.evals_result()["validation_0"]["quantile"][-1] == pytest.approx(np.mean(scores))
    model.save(tmp_path / "model")
    assert_same_bits(gb.load(tmp_path / "model").predict(X), predicted)
    with pytest.raises(ValueError, match="one quantile"):
        model.to_onnx()


def test_a_first_order_step_is_the_mean_gradient():
    x = (X[:, 1] > 0)[:, None]
    model = fit("logistic", x, weight=None, n_estimators=1, reg_lambda=0, use_hessian=False)
    y = target("logistic")
    expected = scipy.special.logit(y.mean()) + 0.3 * (y[x[:, 0]].mean() - y.mean())
    assert model.decision_function([[1]]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("case", "name", "oracle"),
    [
        ("huber", "mphe", lambda y, p: scipy.special.pseudo_huber(0.5, y - p).mean()),
        (
            "poisson",
            "poisson-nloglik",
            lambda y, p: np.mean(p - y * np.log(p) + scipy.special.gammaln(y + 1)),
        ),
        ("poisson", "rmse", metrics.root_mean_squared_error),
        ("gamma", "gamma-nloglik", lambda y, p: -scipy.stats.expon.logpdf(y, scale=p).mean()),
        ("gamma", "gamma-deviance", metrics.mean_gamma_deviance),
        ("tweedie", "tweedie-nloglik", lambda y, p: CASES["tweedie"][3](np.log(p), y).mean()),
        ("exponential", "logloss", metrics.log_loss),
        ("logistic", "average_precision", metrics.average_precision_score),
    ],
)
def test_metrics_match_their_definitions(case, name, oracle):
    model = fit(case, eval_metric=name, eval_set=True)
    expected = oracle(target(case), output(model, X).reshape(len(X), -1)[:, -1])
    assert model.evals_result()["validation_0"][name][-1] == pytest.approx(expected, rel=1e-9)


def test_log_factorial():
    x = np.r_[0, 10 ** np.linspace(-5, 100, 999)]
    np.testing.assert_allclose(
        elementary.log_factorial(x), scipy.special.gammaln(x + 1), 1e-13, 1e-11
    )


@pytest.mark.parametrize(
    ("case", "y", "parameters", "message"),
    [
        ("poisson", Y - 1, {}, "needs y of at least 0"),
        ("tweedie", Y * 0, {}, "needs some y above"),
        ("gamma", np.floor(Y), {}, "needs y above 0"),
        ("poisson", Y, {"base_score": 0}, "base_score must be positive"),
        ("poisson", Y, {"learning_rate": 1e4}, "diverged in round 0"),
        ("exponential", Y, {"learning_rate": 1e4}, "diverged in round 0"),
        ("poisson", Y, {"eval_metric": "mphe"}, "eval_metric must be"),
        (
            "quantile",
            Y,
            {"quantile_alpha": [0.1, 0.9], "eval_metric": "mae"},
            "eval_metric must be",
        ),
        ("quantile", Y, {"quantile_alpha": None}, "needs quantile_alpha"),
        ("quantile", Y, {"quantile_alpha": [0.5, 0.5]}, "quantile_alpha must be"),
        ("quantile", Y, {"quantile_alpha": 1}, "quantile_alpha must be"),
        ("squared", Y, {"quantile_alpha": [0.1, 0.9]}, "quantile_alpha needs objective"),
        ("absolute", Y, {"huber_slope": 2}, "huber_slope needs objective"),
        ("tweedie", Y, {"tweedie_variance_power": 2}, "tweedie_variance_power must be"),
    ],
)
def test_what_an_objective_cannot_take_is_named(case, y, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(case, y=y, **parameters)


@every_case
def test_the_fitted_objective_outlasts_new_parameters_and_a_file(case, tmp_path):
    model = fit(case)
    expected = output(model, X)
    model.set_params(objective=None).save(tmp_path / "model")
    assert_same_bits(output(gb.load(tmp_path / "model"), X), expected)


@every_case
def test_exports_keep_the_link(case):
    from tests.test_exports import in_onnx, in_treelite, in_xgboost

    model = fit(case)
    for runtime in (in_onnx, in_treelite, in_xgboost):
        np.testing.assert_allclose(runtime(model, X), output(model, X), rtol=1e-5)


def run(case, backend):
    extra = {
        "quantile": {"quantile_alpha": [0.7, 0.2]},
        "logistic": {"eval_metric": "average_precision", "use_hessian": False},
    }
    data = [backend.asarray(each) for each in (X, Y, WEIGHT)]
    model = fit(case, *data, eval_set=True, n_estimators=2, subsample=0.8, **extra.get(case, {}))
    return model, to_host(output(model, data[0]))


@cache
def expected(case):
    with reference() as backend:
        return run(case, backend)


@every_case
def test_fits_give_the_same_bits(platform, case):
    expected_model, expected_output = expected(case)
    with platform() as backend:
        model, predicted = run(case, backend)
    assert_same_model(model, expected_model)
    assert_same_bits(predicted, expected_output)
    assert model.evals_result() == expected_model.evals_result()
