"""Bagging and forests, against their own members and samples."""

import numpy as np
import pytest
import scipy.stats
import sklearn.ensemble
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import gpuboost as gb
from tests.datasets import few_valued_features, messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model

X = few_valued_features(300, 6)
Y, LABELS = target_for(X), target_for(X, 3)
SHALLOW = gb.DecisionTreeClassifier(max_depth=3)
AVERAGED = [
    gb.BaggingClassifier(SHALLOW, 3, max_features=4, bootstrap_features=True),
    gb.BaggingClassifier(SHALLOW, 3, voting="soft", bootstrap=False, max_samples=0.7),
    gb.BaggingClassifier(SVC(), 3, max_features=0.5),
    gb.BaggingClassifier(make_pipeline(StandardScaler(), LogisticRegression()), 3, voting="soft"),
    gb.BaggingRegressor(None, 3, max_features=0.5),
    gb.BaggingRegressor(KNeighborsRegressor(), 3, max_samples=100),
    gb.RandomForestClassifier(3, min_samples_leaf=5),
    gb.RandomForestRegressor(3),
    gb.ExtraTreesRegressor(3, bootstrap=True),
]


def target(model):
    return LABELS if is_classifier(model) else Y


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]


def member_outputs(model):
    features = getattr(model, "estimators_features_", [slice(None)] * model.n_estimators)
    for member, columns in zip(model.estimators_, features, strict=True):
        if getattr(model, "voting", None) == "hard":
            yield np.eye(3)[member.predict(X[:, columns])]
        else:
            yield output(member, X[:, columns])


@pytest.mark.parametrize("model", AVERAGED)
def test_predictions_and_out_of_bag_estimates_average_the_members(model):
    y = target(model)
    model = clone(model).set_params(oob_score=True).fit(X, y)
    members = np.array(list(member_outputs(model)))
    np.testing.assert_allclose(output(model, X), members.mean(axis=0), atol=1e-12)

    is_out = np.array([~np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    scored = is_out.any(axis=0)
    assert 0 < scored.sum() < len(X)
    expected = (members * is_out[..., None]).sum(0)[scored] / is_out.sum(0)[scored, None]
    if is_classifier(model):
        estimates, score = model.oob_decision_function_, np.mean(expected.argmax(1) == y[scored])
    else:
        estimates, score = model.oob_prediction_[:, None], r2_score(y[scored], expected)
    assert np.isnan(estimates[~scored]).all()
    np.testing.assert_allclose(estimates[scored], expected, atol=1e-12)
    assert model.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize("estimator", [gb.DecisionStumpRegressor(), Ridge()])
def test_members_are_fitted_to_their_samples_features_and_weights(estimator):
    weight = np.random.default_rng(0).choice([0, 1, 7], len(X))
    model = gb.BaggingRegressor(estimator, 5, max_features=3, max_samples=0.8).fit(X, Y, weight)
    for member, rows, columns in zip(
        model.estimators_, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert (len(rows), len(set(columns))) == (int(0.8 * np.count_nonzero(weight)), 3)
        assert weight[rows].min() > 0
        own = X[rows][:, columns]
        expected = clone(estimator).fit(own, Y[rows], weight[rows]).predict(own)
        np.testing.assert_allclose(member.predict(own), expected, atol=1e-9)


def test_bootstraps_are_independent_and_leave_the_global_stream_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    samples = gb.BaggingRegressor(n_estimators=60).fit(X, Y).estimators_samples_
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert np.mean([len(set(rows)) for rows in samples]) / len(X) == pytest.approx(0.632, abs=0.01)
    assert scipy.stats.chisquare(np.bincount(np.concatenate(samples))).pvalue > 0.001


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_a_sample_that_lacks_a_class_keeps_the_columns(estimator, voting):
    x, y = np.array([[0.0], *[[5]] * 3, *[[10]] * 3]), ["a", *"bbb", *"ccc"]
    model = gb.BaggingClassifier(estimator, 40, max_samples=3, voting=voting).fit(x, y)
    assert {len(set(np.take(y, rows))) for rows in model.estimators_samples_} == {1, 2, 3}
    assert model.predict_proba(x[1:]).argmax(axis=1).tolist() == [1, 1, 1, 2, 2, 2]
    np.testing.assert_allclose(model.predict_proba(x).sum(axis=1), 1)


def test_features_are_sampled_at_each_split_by_square_root():
    """A root takes the one useful feature just when it is among the 4 of 16 that it draws."""
    X = np.random.default_rng(0).random((100, 16))
    forest = gb.RandomForestClassifier(1000).fit(X, X[:, 11] > 0.5).forest_
    at_root = forest.feature[forest.roots[:-1]] == 11
    assert at_root.mean() == pytest.approx(0.25, abs=0.04)
    assert np.count_nonzero(forest.feature == 11) > 3 * at_root.sum()


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_forests_balance_the_data_or_each_sample(class_weight):
    forest = gb.RandomForestClassifier(200, max_depth=1, class_weight=class_weight)
    forest = forest.fit(X, np.quantile(Y, 0.9) < Y).forest_
    shares = forest.value[forest.roots[:-1], 1]
    assert shares.mean() == pytest.approx(0.5, abs=0.02)
    assert (shares.std() < 1e-9) == (class_weight == "balanced_subsample")


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_accuracy_is_near_scikit_learns(family, task):
    X = np.random.default_rng(0).standard_normal((4000, 6))
    y = target_for(X, 3 if task == "Classifier" else 0)
    ours, theirs = (
        getattr(library, family + task)(n_estimators=40, random_state=0)
        .fit(X[:1500], y[:1500])
        .score(X[1500:], y[1500:])
        for library in (gb, sklearn.ensemble)
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("model", AVERAGED)
def test_a_warm_start_equals_one_fit(model):
    y, model = target(model), clone(model).set_params(oob_score=True)
    warm = clone(model).set_params(n_estimators=1, warm_start=True).fit(X, y)
    assert len(warm.estimators_) == 1
    warm.set_params(n_estimators=3).fit(X, y).fit(X, y)
    assert_same_bits(output(warm, X), output(model.fit(X, y), X))
    assert (len(warm.estimators_), warm.oob_score_) == (3, model.oob_score_)


def test_a_warm_start_on_new_rows_may_hold_more_thresholds_than_bins():
    model = gb.RandomForestRegressor(warm_start=True)
    for batch in range(1, 4):
        X = messy_features(2000, 2, batch)
        model.set_params(n_estimators=3 * batch).fit(X, target_for(X))
    assert len(np.unique(model.forest_.threshold[model.forest_.feature == 1])) < 3 * 255
    assert len(np.unique(model.forest_.threshold[model.forest_.feature == 0])) > 2 * 255
    members = [member.predict(X) for member in model.estimators_]
    np.testing.assert_allclose(model.predict(X), np.mean(members, axis=0), atol=1e-12)
    np.testing.assert_array_equal(model.apply(X)[:, 7], model.estimators_[7].apply(X))


@pytest.mark.parametrize(
    ("change", "data", "message"),
    [
        ({"n_estimators": 2}, (X, LABELS), "from 3 members"),
        ({}, (X[:, 1:], LABELS), "expecting 6 features"),
        ({}, (X, LABELS + 1), "the label 3"),
        ({"oob_score": True}, (X[::-1], LABELS[::-1]), "the same rows"),
        ({"estimator": SVC()}, (X, LABELS), "cannot mix"),
    ],
)
def test_a_warm_start_that_cannot_work_is_refused_and_loses_nothing(change, data, message):
    model = gb.BaggingClassifier(n_estimators=3, warm_start=True).fit(X, LABELS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 5, **change}).fit(*data)
    assert_same_model(model, gb.BaggingClassifier(n_estimators=3).fit(X, LABELS))


def test_workers_do_not_change_other_estimators():
    model = gb.BaggingClassifier(LinearSVC(dual=True, C=0.01), 6)
    alone, shared = (clone(model).set_params(n_jobs=jobs).fit(X, LABELS) for jobs in (1, 2))
    for ours, theirs in zip(alone.estimators_, shared.estimators_, strict=True):
        assert_same_bits(ours.coef_, theirs.coef_)


def test_a_custom_out_of_bag_score_sees_the_labels():
    y = np.where(Y > 0, "yes", "no")
    forest = gb.RandomForestClassifier(oob_score=lambda *both: f1_score(*both, pos_label="yes"))
    predicted = forest.fit(X, y).oob_decision_function_.argmax(axis=1)
    assert forest.oob_score_ == f1_score(Y > 0, predicted)
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")
