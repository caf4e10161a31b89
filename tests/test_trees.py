"""Stumps and single trees against brute force and scikit-learn."""

import tracemalloc
from itertools import pairwise, product

import numpy as np
import pytest
import scipy.stats
import sklearn.tree
from sklearn.datasets import make_moons

import gpuboost as gb
from tests.datasets import few_valued_features, messy_features, target_for


def impurity(criterion, y, weight):
    """Return weight times impurity, from the textbook definitions."""
    if criterion == "squared_error":
        return np.sum(weight * (y - np.average(y, weights=weight)) ** 2)
    shares = np.bincount(y, weight) / weight.sum()
    measures = {"error": 1 - shares.max(), "gini": 1 - shares @ shares}
    return weight.sum() * measures.get(criterion, scipy.stats.entropy(shares))


def all_splits(X):
    """Yield (feature, threshold, rows that go left), in the order that settles ties."""
    for feature, column in enumerate(X.T):
        values = np.unique(column[~np.isnan(column)])
        thresholds = [(low + high) / 2 for low, high in pairwise(values)]
        for threshold, missing_left in product([*thresholds, np.inf], [False, True]):
            left = (column <= threshold) | (np.isnan(column) & missing_left)
            if left.any() and not left.all():
                yield feature, threshold, left


@pytest.mark.parametrize("criterion", ["error", "gini", "entropy", "squared_error"])
@pytest.mark.parametrize("seed", range(25))
def test_the_stump_equals_a_brute_force_search(criterion, seed):
    random = np.random.default_rng(seed)
    rows = random.choice([8, 30, 300])
    X = np.clip(messy_features(rows, 4, seed, np.float64), -9, 9)
    is_regression = criterion == "squared_error"
    y = target_for(X, 0 if is_regression else random.integers(2, 5), seed)
    weight = random.lognormal(0, 2, rows) if seed % 2 else np.ones(rows)
    kind = gb.DecisionStumpRegressor if is_regression else gb.DecisionStumpClassifier
    stump = kind(criterion=criterion).fit(X, y, weight)

    splits = list(all_splits(X))
    costs = [
        sum(impurity(criterion, y[s], weight[s]) for s in (left, ~left)) for *_, left in splits
    ]
    feature, threshold, left = splits[np.argmax(costs <= np.min(costs) + 1e-10 * weight.sum())]
    assert (stump.feature_, stump.threshold_) == (feature, pytest.approx(threshold, rel=1e-15))
    for side, output in [(left, stump.left_value_), (~left, stump.right_value_)]:
        if is_regression:
            assert output == pytest.approx(np.average(y[side], weights=weight[side]), abs=1e-12)
        else:
            assert output == np.bincount(y[side], weight[side]).argmax()
        assert (stump.predict(X[side]) == output).all()


def test_the_stump_on_two_moons():
    X, y = make_moons(1000, noise=0.2, random_state=42)
    stump = gb.DecisionStumpClassifier().fit(X, y)
    assert (stump.feature_, round(stump.threshold_, 6), stump.score(X, y)) == (1, 0.305698, 0.832)


@pytest.mark.parametrize(("X", "y"), [([[1], [1], [1]], [5, 5, 7]), ([[1], [2], [3]], [5, 5, 5])])
def test_a_stump_with_nothing_to_split_is_a_constant(X, y):
    stump = gb.DecisionStumpClassifier().fit(X, y)
    assert (stump.threshold_, stump.left_value_, stump.right_value_) == (np.inf, 5, 5)
    assert stump.predict([[-9], [np.nan]]).tolist() == [5, 5]


SHAPES = [
    {"max_depth": 4},
    {"max_leaf_nodes": 2},
    {"max_leaf_nodes": 23},
    {"max_leaf_nodes": 9, "max_depth": 4},
    {"min_samples_leaf": 40},
    {"min_samples_leaf": 0.03},
    {"min_samples_split": 300},
    {"min_weight_fraction_leaf": 0.04},
    {"min_impurity_decrease": 0.004},
]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_trees_equal_scikit_learns(criterion, shape):
    """Random weights and large nodes leave no ties, which scikit-learn settles by chance."""
    X = few_valued_features(3000, 5)
    name = "DecisionTreeRegressor" if criterion == "squared_error" else "DecisionTreeClassifier"
    y = target_for(X, 0 if criterion == "squared_error" else 3)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    # Without a least decrease, scikit-learn splits pure nodes on its rounding errors.
    shape = {"min_impurity_decrease": 1e-12, "random_state": 0, **shape}
    ours, theirs = (
        getattr(library, name)(criterion=criterion, **shape).fit(X, y, weight)
        for library in (gb, sklearn.tree)
    )
    method = "predict" if criterion == "squared_error" else "predict_proba"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-11)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert len(set(zip(ours.apply(X), theirs.apply(X), strict=True))) == ours.get_n_leaves()


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 5, "c": 0.5}])
def test_class_weights_equal_scikit_learns(class_weight):
    X = few_valued_features(3000, 5)
    y = np.array(list("abbbc"))[target_for(X, 5)]
    ours = gb.DecisionTreeClassifier(max_depth=3, class_weight=class_weight).fit(X, y)
    weight = sklearn.utils.compute_sample_weight(class_weight, y)
    theirs = sklearn.tree.DecisionTreeClassifier(max_depth=3).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-11)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_returns_its_targets_exactly_even_among_constant_features(splitter):
    X = np.c_[np.zeros((250, 20)), messy_features(250, 5)]
    y = target_for(X) * 1e-7 + 3
    tree = gb.DecisionTreeRegressor(max_features=1, splitter=splitter).fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), y)


def test_a_threshold_halves_the_gap_in_its_node():
    X = np.c_[np.repeat([0, 1], [11, 2]), [*range(11), 0, 10]]
    tree = gb.DecisionTreeRegressor().fit(X, [0] * 11 + [50, 60])
    assert tree.predict([[1, 4], [1, 6]]).tolist() == [50, 60]


def test_random_thresholds_are_uniform():
    x = np.arange(9.0)[:, None]
    forest = gb.ExtraTreesRegressor(800, max_depth=1).fit(x, x[:, 0]).forest_
    thresholds, counts = np.unique(forest.threshold[forest.roots[:-1]], return_counts=True)
    assert thresholds.tolist() == (np.arange(8) + 0.5).tolist()
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_memory_follows_the_rows_and_not_the_depth():
    """Each split peels off one row, so the tree is a chain."""
    X, y = np.eye(400, dtype=np.float32), np.arange(400) % 2
    gb.DecisionTreeClassifier().fit(X, y)
    tracemalloc.start()
    tree = gb.DecisionTreeClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tree.get_depth(), tree.score(X, y)) == (200, 1)
    assert peak < 30e6


def test_a_tree_takes_hundreds_of_classes():
    X = np.c_[np.arange(1400) % 35, np.arange(1400) % 700 // 35]
    assert gb.DecisionTreeClassifier().fit(X, np.arange(1400) % 700).score(X[:700], range(700)) == 1
