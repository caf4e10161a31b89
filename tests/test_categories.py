"""Categorical splits against brute force, on every platform, and with very many levels."""

from functools import cache
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import gpuboost as gb
from gpuboost._backend import to_host
from tests.datasets import classes_of, mixed_frame
from tests.estimators import EVERY, fit, name_of, output
from tests.platforms import assert_same_bits, assert_same_model, reference
from tests.test_trees import impurity

every = pytest.mark.parametrize("model", EVERY, ids=name_of)
ONE_SPLIT = [
    (
        "squared_error",
        gb.GBDTRegressor(n_estimators=1, max_depth=1, reg_lambda=0, min_child_weight=0),
    ),
    ("squared_error", gb.DecisionTreeRegressor(max_depth=1)),
    ("squared_error", gb.DecisionStumpRegressor()),
    ("gini", gb.DecisionTreeClassifier(max_depth=1)),
    ("entropy", gb.DecisionStumpClassifier(criterion="entropy")),
]


@pytest.mark.parametrize(("criterion", "model"), ONE_SPLIT)
@pytest.mark.parametrize("seed", range(8))
def test_a_split_takes_the_best_of_all_sets(criterion, model, seed):
    """The last code stands for missing values."""
    random = np.random.default_rng(seed)
    codes, weight = random.integers(8, size=300), random.lognormal(size=300)
    y = random.normal(size=8)[codes] + random.normal(size=300)
    X = np.where(codes == 7, np.nan, codes)[:, None]
    predicted = output(fit(model, X, y, weight, 2, categorical_features=[0]), X).reshape(300, -1)
    y = classes_of(y, 2) if is_classifier(model) else y

    def cost(left):
        return sum(impurity(criterion, y[side], weight[side]) for side in (left, ~left))

    sets = [chosen for size in range(1, 5) for chosen in combinations(range(8), size)]
    best = min(cost(np.isin(codes, chosen)) for chosen in sets)
    assert cost(predicted[:, 0] == predicted[0, 0]) == pytest.approx(best)


def test_a_stump_shows_its_set():
    X = pd.DataFrame({"pet": ["cat", "dog", "eel", "fox"] * 5})
    stump = gb.DecisionStumpRegressor().fit(X, [0, 9, 1, 8] * 5)
    assert (stump.left_categories_, stump.left_value_) == (["cat", "eel"], 0.5)
    assert stump.categories_ == {"pet": ["cat", "dog", "eel", "fox"]}


@every
@pytest.mark.parametrize("levels", [3, 400])
def test_levels_are_matched_by_value_and_unseen_ones_are_missing(model, levels):
    names = np.array([f"level {number}" for number in range(levels)])
    codes = np.arange(6000) % levels
    model = fit(model, pd.DataFrame({"a": pd.Categorical(names[codes])}), codes % 3 * 1.0)
    expected = output(model, pd.DataFrame({"a": [*names[:3], None]}))
    assert len(np.unique(expected, axis=0)) > 1
    for place in range(3):
        alone = pd.DataFrame({"a": pd.Categorical([names[place]], ["other", names[place]])})
        assert_same_bits(output(model, alone), expected[[place]])
    assert_same_bits(output(model, pd.DataFrame({"a": ["new"]})), expected[[3]])


DAYS = pd.to_datetime([1, 2, 3], unit="D")
TENTHS = np.array([[0.1], [0.2], [0.3]])


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (pd.DataFrame({"a": pd.Categorical(DAYS)}), pd.DataFrame({"a": DAYS.as_unit("ns")})),
        (pd.DataFrame({"a": DAYS.date}), pd.DataFrame({"a": pd.Categorical(DAYS)})),
        (TENTHS, TENTHS.astype(np.float32)),
        (TENTHS.astype(np.float32), TENTHS.astype(np.float32).astype(np.float64)),
        (np.ma.masked_equal([[1], [7], [3]], 7), [[1], [None], [3]]),
    ],
)
def test_a_level_is_the_same_in_any_type_that_holds_it(trained, later):
    model = gb.DecisionTreeRegressor(categorical_features=[0]).fit(trained, [5, 6, 7])
    assert model.predict(later).tolist() == [5, 6, 7]


def test_levels_of_any_type_keep_their_identity():
    y = np.arange(40.0) % 4
    for values in (pd.cut(y, 4), pd.Categorical(2**62 + y.astype(int)), pd.Categorical(y / 3)):
        X = pd.DataFrame({"a": values})
        assert gb.DecisionTreeRegressor().fit(X, y).predict(X[::-1]).tolist() == y[::-1].tolist()
    whole = gb.DecisionTreeRegressor(categorical_features=[0]).fit(y.astype(int)[:, None], y)
    assert whole.predict(np.float32([[3], [0]])).tolist() == [3, 0]


@every
def test_levels_of_rows_without_weight_leave_no_trace(model):
    frame, y = mixed_frame(2000)
    kept = (frame["colour"] != "b").to_numpy() & (np.arange(len(y)) % 3 > 0)
    y = np.round(y)
    labels = (y > 0) * 1 if is_classifier(model) else y
    weighted = type(model)(**model.get_params(deep=False)).fit(frame, labels, kept)
    assert "b" not in weighted.categories_["colour"]
    assert_same_model(
        weighted, type(model)(**model.get_params(deep=False)).fit(frame[kept], labels[kept])
    )


@pytest.mark.parametrize("kind", [gb.GBDTRegressor, gb.RandomForestRegressor])
@pytest.mark.parametrize("levels", [200, 5000, 10**9])
def test_many_levels_of_noise_cost_little(kind, levels):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.standard_normal((16_000, 3))).assign(
        noise=random.integers(levels, size=16_000).astype(str)
    )
    y = X[0] + X[1] * X[2] + random.standard_normal(len(X))
    model = kind(n_estimators=40)
    plain = model.fit(X[:8000].drop(columns="noise"), y[:8000]).score(X[8000:], y[8000:])
    assert model.fit(X[:8000], y[:8000]).score(X[8000:], y[8000:]) > plain - 0.02


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_thousands_of_levels_with_effects_are_learnt(classes):
    random = np.random.default_rng(0)
    codes = random.integers(3000, size=70_000)
    effect = random.integers(classes or 9, size=3000)[codes]
    y = np.where(random.random(len(codes)) < 0.8, effect, random.permutation(effect))
    model = (gb.GBDTClassifier if classes else gb.GBDTRegressor)(categorical_features=[0])
    predicted = model.fit(codes[:60_000, None], y[:60_000]).predict(codes[60_000:, None])
    if classes:
        assert np.mean(predicted == effect[60_000:]) > 0.97
    else:
        assert np.corrcoef(predicted, effect[60_000:])[0, 1] > 0.97


def test_well_filled_levels_are_split_by_sets_and_so_can_interact():
    random = np.random.default_rng(0)
    codes, x = random.integers(150, size=20_000), random.standard_normal(20_000)
    X, y = np.c_[codes, x], (random.integers(2, size=150)[codes] == 1) ^ (x > 0)
    model = gb.GBDTClassifier(categorical_features=[0]).fit(X[:16_000], y[:16_000])
    assert model.score(X[16_000:], y[16_000:]) > 0.99


def test_other_estimators_are_told_which_columns_are_codes():
    frame, y = mixed_frame(500)
    model = gb.BaggingRegressor(gb.GBDTRegressor(n_estimators=2), 3, max_features=5).fit(frame, y)
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        assert set(columns[list(member.categories_)]) == {0} & set(columns)


def test_members_and_staged_weights_understand_categories():
    frame, y = mixed_frame(1500)
    forest = gb.RandomForestRegressor(3).fit(frame, y)
    members = [member.predict(frame) for member in forest.estimators_]
    np.testing.assert_allclose(forest.predict(frame), np.mean(members, axis=0))
    warm = gb.RandomForestRegressor(1, warm_start=True).fit(frame, y).set_params(n_estimators=3)
    assert_same_model(warm.fit(frame[frame.columns[::-1]], y), forest)


PARITY = {
    "gbdt": (gb.GBDTRegressor(n_estimators=2, max_depth=4, subsample=0.9), 0),
    "gbdt-classes": (gb.GBDTClassifier(n_estimators=1, max_depth=3, gamma=1), 3),
    "stump": (gb.DecisionStumpClassifier(), 3),
    "tree": (gb.DecisionTreeClassifier(max_depth=3, min_samples_leaf=4, max_leaf_nodes=6), 4),
    "adaboost": (gb.AdaBoostRegressor(n_estimators=2), 0),
    "extra-trees": (gb.ExtraTreesClassifier(2, max_depth=3), 2),
}


@patch("gpuboost._data.schema._ROWS_PER_LEVEL", 1)
def run(case, backend):
    random = np.random.default_rng(0)
    X = np.stack([random.integers(levels, size=700) for levels in (5, 70, 254, 400, 30)], axis=1)
    y = np.sin(X * 7).sum(axis=1) + 2 * np.sin(X[:, 1] * 3)
    X = backend.asarray(np.where(random.random(X.shape) < [0.1, 0.1, 0, 0.1, 0], np.nan, X))
    model, classes = PARITY[case]
    model = fit(model, X[:600, :], y[:600], None, classes, categorical_features=range(4))
    assert np.isnan(model.forest_.threshold).any()
    return model, to_host(output(model, X)), to_host(output(model, X[:3, :]))


@cache
def expected(case):
    with reference() as backend:
        return run(case, backend)


@pytest.mark.parametrize("case", PARITY)
def test_fits_give_the_same_bits(platform, case):
    expected_model, *expected_outputs = expected(case)
    with platform() as backend:
        model, *outputs = run(case, backend)
    assert_same_model(model, expected_model)
    for ours, theirs in zip(outputs, expected_outputs, strict=True):
        assert_same_bits(ours, theirs)
