"""GBDT's constraints as properties of random fits, and against xgboost."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpuboost as gb
from gpuboost._ensembles.objectives import OBJECTIVES
from gpuboost._trees import gain_floor
from gpuboost._trees.grower import Grower
from tests.datasets import (
    classes_of,
    few_valued_features,
    messy_features,
    mixed_frame,
    sparse_features,
    target_for,
)
from tests.platforms import assert_same_model, reference

VARIANTS = [
    {},
    {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0},
    {"subsample": 0.6, "reg_alpha": 0.2, "max_delta_step": 0.3},
    {"sampling_method": "goss", "min_child_weight": 0, "reg_lambda": 0},
]
KINDS = {"regression": 0, "binary": 2, "multiclass": 3, "ranking": 4}


def fit_objective(kind, objective, X, y, **parameters):
    """Return a function from rows to what must be monotone."""
    parameters |= {"objective": objective, "n_estimators": 12}
    if kind == "ranking":
        return (
            gb.GBDTRanker(**parameters).fit(X, classes_of(y, 4), qid=np.arange(len(y)) % 20).predict
        )
    if kind != "regression":
        return gb.GBDTClassifier(**parameters).fit(X, classes_of(y, KINDS[kind])).decision_function
    if objective == "reg:quantileerror":
        parameters["quantile_alpha"] = [0.1, 0.5, 0.55]
    return gb.GBDTRegressor(**parameters).fit(X, np.exp(y / 4)).predict


def paths(forest):
    """Yield the features on the way to each leaf."""
    for tree in (forest.part(at, at + 1) for at in range(len(forest))):
        above = {0: set()}
        for node, left in enumerate(tree.left):
            if left:
                above[left] = above[left + 1] = above[node] | {tree.feature[node]}
            else:
                yield above[node]


@pytest.mark.parametrize("seed", range(len(VARIANTS)))
@pytest.mark.parametrize(
    ("kind", "objective"),
    [(kind, name) for kind in KINDS for name in OBJECTIVES[kind]]
    + [("regression", lambda y, m: (np.tanh(m - y), np.ones_like(m)))],
)
def test_predictions_are_monotone(kind, objective, seed):
    X = messy_features(600, 5, seed)
    y, signs = target_for(X, seed=seed), {0: 1, 3: -1, 4: 1}
    grid = np.linspace(-3, 3, 41)

    def steps(predict, feature):
        rows = np.repeat(X[:80], len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 80)
        return np.diff(predict(rows).reshape(80, len(grid), -1), axis=1) * signs[feature]

    bound = fit_objective(kind, objective, X, y, monotone_constraints=signs, **VARIANTS[seed])
    assert all(steps(bound, feature).min() >= 0 for feature in signs)
    assert steps(bound, 4).max() > 0
    assert steps(fit_objective(kind, objective, X, y, **VARIANTS[seed]), 0).min() < 0


@pytest.mark.parametrize(
    "parameters",
    [
        {"monotone_constraints": "(1,0,-1,0,1)"},
        {"monotone_constraints": (1, 1, -1, 0, 0), "reg_alpha": 2, "max_delta_step": 0.8},
        {"max_delta_step": 0.5},
        {"interaction_constraints": "[[0, 4], [1, 2, 4]]"},
        {"grow_policy": "lossguide", "max_leaves": 13, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"max_leaves": 11},
    ],
    ids=str,
)
def test_xgboost_grows_the_same_trees(parameters):
    # xgboost 3.2 rates splits otherwise where bounds meet an L1 penalty.
    xgboost = pytest.importorskip("xgboost", "3.5" if "reg_alpha" in parameters else None)
    X = few_valued_features(3000, 5)
    y, settings = target_for(X), {"n_estimators": 4, "max_depth": 4, **parameters}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (gb.GBDTRegressor, xgboost.XGBRegressor))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_paths_keep_to_one_group(seed):
    random = np.random.default_rng(seed)
    X = messy_features(800, 40, seed)
    y = np.nan_to_num(X).clip(-2, 2)[:, :12].sum(axis=1)
    groups = [set(random.choice(40, random.integers(1, 4))) for _ in range([3, 150][seed % 2])]
    model = gb.GBDTRegressor(n_estimators=20, interaction_constraints=groups, **VARIANTS[seed // 2])
    found = list(paths(model.fit(scipy.sparse.csr_array(X) if seed > 5 else X, y).forest_))
    assert all(len(path) <= 1 or any(path <= group for group in groups) for path in found)
    assert seed % 2 == 0 or any(
        path <= group for path in found for group in groups[100:] if len(path) > 1
    )


def test_groups_of_one_give_an_additive_model():
    X = messy_features(500, 4)
    model = gb.GBDTRegressor(n_estimators=9, interaction_constraints=[[0]]).fit(X, target_for(X))
    assert max(map(len, paths(model.forest_))) == 1
    assert np.diff(model.forest_.roots).max() > 3


@pytest.mark.parametrize("form", ["dense", "sparse", "table"])
def test_every_leaf_has_enough_rows(platform, form):
    X, y = mixed_frame(700) if form == "table" else (sparse_features(700, 6), None)
    y = classes_of(target_for(X) if y is None else y, 2)
    # Scored levels are left out, since training rows have other scores than in `apply`.
    X = X.drop(columns=["shop", "size"]) if form == "table" else X
    X = scipy.sparse.csr_array(X) if form == "sparse" else X
    weight = np.random.default_rng(0).lognormal(0, 2, len(y))
    settings = {"n_estimators": 2, "max_depth": 5, "min_child_weight": 0, "min_child_samples": 17}
    with reference():
        expected = gb.GBDTClassifier(**settings).fit(X, y, weight)
    with platform():
        model = gb.GBDTClassifier(**settings).fit(X, y, weight)
    assert_same_model(model, expected)
    assert (
        17
        <= min(np.unique(leaves, return_counts=True)[1].min() for leaves in model.apply(X).T)
        < 20
    )


def test_rows_limit_a_child_as_hessians_of_one_do():
    X = messy_features(2000, 6)
    by_rows, by_hessians = (
        gb.GBDTRegressor(n_estimators=5, subsample=0.7, **{name: 31}).fit(X, target_for(X))
        for name in ("min_child_samples", "min_child_weight")
    )
    assert_same_model(by_rows, by_hessians)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "count:poisson"])
def test_no_step_exceeds_the_limit(objective):
    X = messy_features(500, 4)
    model = gb.GBDTRegressor(n_estimators=5, objective=objective, max_delta_step=0.25)
    assert np.abs(model.fit(X, np.exp(target_for(X) / 2)).forest_.value).max() == 0.25 * 0.3


def test_columns_are_named_and_categories_have_no_direction(tmp_path):
    frame, y = mixed_frame(400)
    by_name = {"monotone_constraints": {"day": -1}, "interaction_constraints": [("x", "colour")]}
    by_place = {"monotone_constraints": [0, 0, 0, 0, -1, 0, 0], "interaction_constraints": [[0, 1]]}
    model = gb.GBDTRegressor(n_estimators=5, **by_name).fit(frame, y)
    assert_same_model(model, gb.GBDTRegressor(n_estimators=5, **by_place).fit(frame, y))
    model.save(tmp_path / "model")
    assert_same_model(model, gb.load(tmp_path / "model").fit(frame, y))
    for wrong, cause in [({"shop": 1}, "no order"), (pd.Series({"x": 1}), "a list, a dict")]:
        with pytest.raises(ValueError, match=cause):
            gb.GBDTRegressor(monotone_constraints=wrong).fit(frame, y)


@pytest.mark.parametrize(
    "settings", [{}, {"subsample": 0.6}, {"gamma": 0.5}, {"objective": "reg:absoluteerror"}]
)
def test_a_guess_at_the_least_gain_never_changes_the_model(settings, monkeypatch):
    X = messy_features(2000, 5)
    growth = {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0}
    models, grow, grown = [], Grower.grow, []

    def counting(self, search):
        grow(self, search)
        grown[-1].append(self.tree.roots[1])

    monkeypatch.setattr(Grower, "grow", counting)
    # No floor, the usual one, and one that is mostly too high.
    for caution in (np.inf, gain_floor._CAUTION, -3):
        monkeypatch.setattr(gain_floor, "_CAUTION", caution)
        grown.append([])
        models.append(gb.GBDTRegressor(n_estimators=25, **growth, **settings).fit(X, target_for(X)))
        assert_same_model(models[-1], models[0])
    assert len(grown[0]) == 25 < len(grown[2])
    assert np.mean(grown[1]) < np.mean(grown[0])


@pytest.mark.parametrize("leaves", [2, 3, 31, 300])
def test_leaf_wise_trees_have_just_their_leaves(leaves, tmp_path):
    X = messy_features(3000, 5)
    model = gb.GBDTRegressor(
        n_estimators=3, grow_policy="lossguide", max_leaves=leaves, max_depth=0
    )
    model.fit(X, target_for(X), eval_set=[(X, target_for(X))]).save(tmp_path / "model")
    assert np.diff(model.forest_.roots).tolist() == [2 * leaves - 1] * 3
    error = np.sqrt(np.mean((gb.load(tmp_path / "model").predict(X) - target_for(X)) ** 2))
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error, rel=1e-12)
