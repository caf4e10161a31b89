"""Plots show the model's own numbers, and users' text as it was typed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons

import gpuboost as gb

matplotlib = pytest.importorskip("matplotlib")
POINTS, CLASSES = make_moons(200, noise=0.3, random_state=0)
# Drawing the second as mathematics would raise.
NAMES, LABELS = ["$a_b$", r"$\nothing$"], np.array(["_$x_$", r"$\y$"])
X, Y = pd.DataFrame(POINTS, columns=NAMES), LABELS[CLASSES]


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


def literal_texts(ax):
    """Render, and return the texts that are drawn as typed."""
    ax.figure.draw_without_rendering()
    return [
        text.get_text() for text in ax.findobj(matplotlib.text.Text) if not text.get_parse_math()
    ]


def test_learning_curves_mark_the_best_round(ax):
    model = gb.GBDTClassifier(n_estimators=99, early_stopping_rounds=3).fit(X, Y)
    curve, mark = gb.plot.learning_curves(model, ax=ax).lines
    assert list(curve.get_ydata()) == model.evals_result()["validation_0"]["logloss"]
    assert mark.get_xdata()[0] == curve.get_ydata().argmin()
    with pytest.raises(ValueError, match="metric must be among"):
        gb.plot.learning_curves(model, "auc", ax)


def test_importances_are_sorted_and_named(ax):
    model = gb.GBDTClassifier(n_estimators=5).fit(X, Y)
    assert gb.plot.importances(model, "weight", ax=ax) is ax
    bars = {
        tick.get_text(): bar.get_width()
        for tick, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert bars == model.get_score("weight")
    assert list(bars.values()) == sorted(bars.values())
    assert set(NAMES) <= set(literal_texts(ax))


def test_a_tree_shows_each_node_once(ax):
    model = gb.DecisionTreeClassifier(max_depth=3).fit(X, Y)
    texts = [text for text in literal_texts(gb.plot.tree(model, ax=ax)) if text]
    assert len(texts) == len(model.forest_.left)
    assert {text.split()[0] for text in texts} == {*NAMES, *LABELS}


@pytest.mark.parametrize("kind", [gb.DecisionStumpClassifier, gb.DecisionStumpRegressor])
def test_a_boundary_lies_at_the_threshold(kind, ax):
    y = Y if kind is gb.DecisionStumpClassifier else CLASSES
    stump = kind().fit(X, y)
    mesh = gb.plot.decision_boundary(stump, X.mask(X > 1.9).iloc[:, ::-1], y, ax).collections[0]
    (change,) = np.flatnonzero(np.diff(mesh.get_array()[:, 0]))
    assert mesh.get_coordinates()[change + 1, 0, 1] == pytest.approx(stump.threshold_, abs=0.01)
    assert {*NAMES, *(LABELS if y is Y else ())} <= set(literal_texts(ax))


def test_the_legend_skips_a_class_that_has_no_place_on_the_plane(ax):
    points = np.array([[np.nan, 0], [1, 1], [2, 2]]).repeat(2, axis=0)
    y = np.repeat(["hidden", "near", "far"], 2)
    gb.plot.decision_boundary(gb.DecisionTreeClassifier().fit(points, y), points, y, ax)
    legend, dots = ax.get_legend(), ax.collections[-1]
    colours = {
        text.get_text(): handle.get_color()
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }
    assert colours == {"far": dots.to_rgba(0), "near": dots.to_rgba(2)}


def test_adaboosts_errors_and_weights(ax):
    model = gb.AdaBoostClassifier(n_estimators=6).fit(X, Y)
    members, ensemble = gb.plot.adaboost_errors(model, X, Y, ax).lines
    np.testing.assert_array_equal(members.get_ydata(), model.estimator_errors_)
    assert ensemble.get_ydata()[-1] == pytest.approx(1 - model.score(X, Y))
    areas = gb.plot.sample_weights(model, X, Y, 4, ax=ax).collections[0].get_sizes()
    np.testing.assert_allclose(areas / areas.sum(), list(model.staged_sample_weights(X, Y))[4])
    assert set(LABELS) <= set(literal_texts(ax))


def test_out_of_bag_error_ends_at_the_score(ax):
    model = gb.RandomForestClassifier(9, oob_score=True).fit(X, Y)
    sizes, errors = gb.plot.oob_error(model, X, Y, ax=ax).lines[0].get_data()
    assert (sizes[-1], errors[-1]) == (9, 1 - model.oob_score_)
