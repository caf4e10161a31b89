"""Contributions against brute force and xgboost; importances, dumps and tables of nodes."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence, permutation_importance

import gpuboost as gb
from gpuboost._backend import to_host
from gpuboost._explain import contributions
from tests.datasets import classes_of, messy_features, mixed_frame, sparse_features, target_for
from tests.estimators import EVERY, fit, name_of, output
from tests.platforms import assert_same_bits, reference

X = messy_features(600, 5).clip(-9, 9)
Y = target_for(X)
FRAME, FRAME_Y = mixed_frame(900)
ADDITIVE = [model for model in EVERY if not isinstance(model, gb.AdaBoostRegressor)]


def expectation(tree, row, known, node=0):
    """Follow the row where its feature is known, and the training weight elsewhere."""
    left, feature = tree.left[node], tree.feature[node]
    if left == 0:
        return tree.value[node]
    if feature in known:
        value = row[feature]
        goes_left = tree.missing_left[node] if np.isnan(value) else value <= tree.threshold[node]
        return expectation(tree, row, known, left + (not goes_left))
    sides = [expectation(tree, row, known, child) for child in (left, left + 1)]
    return np.average(sides, weights=tree.cover[left : left + 2], axis=0)


def shapley_values(tree, row):
    count = len(row)
    values = [
        sum(
            (expectation(tree, row, {*known, feature}) - expectation(tree, row, known))
            / (count * math.comb(count - 1, size))
            for size in range(count)
            for known in combinations(set(range(count)) - {feature}, size)
        )
        for feature in range(count)
    ]
    return np.array([*values, expectation(tree, row, ())]).T


@pytest.mark.parametrize("seed", range(12))
def test_contributions_equal_brute_force(seed):
    rows = messy_features(200, 1 + seed % 6, seed)
    kind = gb.DecisionTreeClassifier if seed % 2 else gb.DecisionTreeRegressor
    weight = np.random.default_rng(seed).lognormal(0, 2, len(rows))
    model = fit(kind(max_leaf_nodes=2 + 4 * seed), rows, target_for(rows), weight)
    expected = [shapley_values(model.forest_, row) for row in rows[:4]]
    np.testing.assert_allclose(model.predict_contributions(rows)[:4], expected, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", ADDITIVE, ids=name_of)
def test_contributions_add_up(model, classes):
    model = fit(model, FRAME, FRAME_Y, classes=classes)
    expected = (
        model.decision_function(FRAME)
        if hasattr(model, "decision_function")
        else output(model, FRAME)
    )
    values = model.predict_contributions(FRAME)
    assert values.shape == (*expected.shape, FRAME.shape[1] + 1)
    np.testing.assert_allclose(values.sum(axis=-1), expected, atol=1e-10)


def test_contributions_follow_a_calls_options_and_a_continued_fit():
    first = gb.GBDTRegressor(n_estimators=60, objective="count:poisson").fit(
        X, abs(Y), base_margin=Y / 9
    )
    model = clone(first).fit(X * 0.97, abs(Y), base_margin=Y / 9, xgb_model=first)
    options = {"iteration_range": (1, 119), "base_margin": Y / 9}
    assert len(model.forest_.runs) > 1
    total = model.predict_contributions(X, **options).sum(axis=1)
    np.testing.assert_allclose(np.exp(total), model.predict(X, **options))
    with pytest.raises(ValueError, match="median"):
        gb.AdaBoostRegressor(n_estimators=2).fit(X, Y).predict_contributions(X)


def test_trees_that_are_one_leaf_have_only_a_bias():
    model = gb.GBDTRegressor(n_estimators=2, gamma=1e9).fit(X, Y)
    np.testing.assert_allclose(
        model.predict_contributions(X[:1]), [[0] * 5 + [Y.mean()]], atol=1e-8
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_contributions_and_scores_equal_xgboosts(classes):
    xgboost = pytest.importorskip("xgboost")
    # xgboost 3.2 takes only ASCII categories.
    frame = FRAME.drop(columns="day").assign(colour=FRAME["colour"].cat.rename_categories(ascii))
    model = gb.GBDTClassifier(n_estimators=20) if classes else gb.GBDTRegressor(n_estimators=20)
    model = fit(model, frame, FRAME_Y, classes=classes)
    booster = model.to_xgboost()
    columns = {"feature_names": booster.feature_names, "feature_types": booster.feature_types}
    expected = booster.predict(xgboost.DMatrix(model.encode(frame), **columns), pred_contribs=True)
    np.testing.assert_allclose(model.predict_contributions(frame), expected, atol=1e-4)
    for kind in ("weight", "gain", "cover", "total_gain", "total_cover"):
        assert model.get_score(kind) == pytest.approx(
            booster.get_score(importance_type=kind), rel=1e-4
        )
    gains = np.array([*booster.get_score(importance_type="gain").values()])
    np.testing.assert_allclose(model.feature_importances_, gains / gains.sum(), rtol=1e-4)


@pytest.mark.parametrize("form", ["dense", "sparse", "table"])
@pytest.mark.parametrize(
    "model", [gb.GBDTClassifier(n_estimators=1), gb.RandomForestClassifier(2)], ids=name_of
)
def test_contributions_are_the_same_bits(platform, monkeypatch, model, form):
    rows = {
        "dense": X,
        "sparse": scipy.sparse.csr_array(sparse_features(600, 5)),
        "table": FRAME[:600],
    }[form]
    model = fit(model, rows, Y, max_depth=3)
    with reference():
        expected = model.predict_contributions(rows[:9])
    monkeypatch.setattr(contributions, "_STACK_CELLS", 90)
    with platform() as backend:
        values = model.predict_contributions(
            backend.asarray(rows[:9, :]) if form == "dense" else rows[:9]
        )
    assert_same_bits(np.ascontiguousarray(to_host(values)), np.ascontiguousarray(expected))


@pytest.mark.parametrize("model", [*EVERY, gb.GBDTRanker(n_estimators=4)], ids=name_of)
def test_scikit_learns_inspection_finds_the_signal(model):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"noise": random.random(300), "x": random.random(300), "kind": random.choice([*"ab"], 300)}
    )
    y = (frame.x > 0.5) * 1
    if isinstance(model, gb.GBDTRanker):
        frame["qid"] = np.arange(300) % 10
    model = clone(model).fit(frame, y)
    drops = permutation_importance(model, frame, y, n_repeats=2, random_state=0).importances_mean
    assert drops.argmax() == model.feature_importances_.argmax() == 1
    curve = partial_dependence(model, frame, ["x"], grid_resolution=4)["average"][0]
    assert curve[0] < curve[-1]
    assert partial_dependence(model, frame, ["kind"], categorical_features=["kind"])[
        "average"
    ].shape == (1, 2)


def test_a_dump_reads_in_the_users_terms():
    frame = pd.DataFrame(
        {"a\nb": [*"xxyyzzzz"], "day": pd.to_datetime(["2024-01-01"] * 6 + ["2024-01-03"] * 2)}
    )
    model = gb.DecisionTreeRegressor().fit(frame, [0, 0, 0, 0, 9, 9, 11, 11])
    assert model.get_dump()[0].splitlines() == [
        "'a\\nb' in {x, y} or missing?  [gain 200, cover 8]",
        "  yes: 0  [cover 4]",
        "  no: day <= 2024-01-02 00:00:00 or missing?  [gain 4, cover 4]",
        "    yes: 9  [cover 2]",
        "    no: 11  [cover 2]",
    ]
    assert model.get_dump(max_depth=1)[0].endswith("no: ...  [gain 4, cover 4]")


@pytest.mark.parametrize(
    "model", [gb.GBDTRegressor(n_estimators=3), gb.DecisionTreeClassifier(max_depth=6)], ids=name_of
)
def test_the_table_of_nodes_holds_enough_to_predict(model):
    frame = FRAME[["colour", "x", "shop"]]
    model = fit(model, frame, FRAME_Y)
    table = model.trees_to_dataframe().set_index(["tree", "node"])
    for place, row in frame[:30].iterrows():
        total = model.forest_.intercept
        for tree in range(len(model.forest_)):
            node, depth = table.loc[tree, 0], 0
            while node.left >= 0:
                value, depth = row[node.feature], depth + 1
                if pd.isna(value):
                    goes_left = node.missing_left
                else:
                    goes_left = (
                        value <= node.threshold
                        if node.feature == "x"
                        else value in node.left_categories
                    )
                node = table.loc[tree, node.left if goes_left else node.right]
            assert node.depth == depth
            total = total + node.filter(like="value").to_numpy(float)
        np.testing.assert_allclose(total, output(model, frame[place : place + 1])[0])


@pytest.mark.parametrize("kind", [gb.RandomForestClassifier, gb.BaggingRegressor])
def test_staged_out_of_bag_scores_are_those_of_smaller_ensembles(kind):
    y = classes_of(Y, 3) if is_classifier(kind()) else Y
    models = [kind(n_estimators=size, oob_score=True).fit(X, y) for size in (1, 2, 3)]
    assert list(models[-1].staged_oob_score(X, y)) == [model.oob_score_ for model in models]
    with pytest.raises(ValueError, match="the rows of fit"):
        next(models[-1].staged_oob_score(X[::-1], y[::-1]))
