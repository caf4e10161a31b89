"""LambdaMART against swapping rows by brute force, and its metrics against scikit-learn's."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import average_precision_score, ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

import gpuboost as gb
from gpuboost._backend import HOST, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._ensembles import ranking
from gpuboost._kernels.cpu import CpuKernels
from gpuboost.losses import check_gradient
from tests.datasets import classes_of, messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, reference

X = messy_features(900, 5).clip(-9, 9)
Y = np.maximum(classes_of(target_for(X), 7) - 3, 0)
QID = np.random.default_rng(0).integers(45, size=len(Y)) * 10
METRICS = ["ndcg", "map", "pairwise"]


def fit(rows=slice(None), weight=None, **parameters):
    model = gb.GBDTRanker(**{"n_estimators": 5, "max_depth": 3, **parameters})
    return model.fit(X[rows], Y[rows], weight, qid=QID[rows])


def metric_of(metric, grades, top):
    """``grades`` are in the order of rank. As in xgboost, only the ideal DCG is cut at ``top``."""
    places = np.arange(1, len(grades) + 1)
    if metric == "map":
        return np.mean((np.cumsum(grades > 0) / places)[grades > 0])
    gains = 2.0**grades - 1
    return (gains / np.log2(places + 1)).sum() / (np.sort(gains)[::-1] / np.log2(places + 1))[
        :top
    ].sum()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_derivatives_are_those_of_pair_losses_weighted_by_swaps(metric, seed):
    random, top = np.random.default_rng(seed), [3, 32][seed % 2]
    grades, margins = random.integers(4, size=12), random.normal(size=12)
    grades = np.minimum(grades, 1) if metric == "map" else grades
    order, pairs = np.argsort(-margins), []
    for above, below in combinations(range(12), 2):
        swapped = order.copy()
        swapped[[above, below]] = order[[below, above]]
        change = abs(
            metric_of(metric, grades[swapped], top) - metric_of(metric, grades[order], top)
        )
        worse, better = sorted(order[[above, below]], key=grades.__getitem__)
        if above < top and grades[worse] < grades[better]:
            weight = 1 if metric == "pairwise" else change
            pairs.append((better, worse, weight / (abs(margins[better] - margins[worse]) + 0.01)))
    better, worse, weights = map(np.array, zip(*pairs, strict=True))
    pull = 2 * weights @ (1 / (1 + np.exp(margins[better] - margins[worse])))
    weights *= np.log2(1 + pull) / pull
    data = Dataset(None, grades[None, :] * 1.0, None, query=np.zeros(12, int))
    ranked = ranking.Ranking(CpuKernels(1), data, ranking.Lambdas(metric, top))
    gradient, hessian = ranked.derivatives(margins[None, :], 0)

    def loss(move):
        moved = margins + move
        return weights @ np.logaddexp(0, moved[worse] - moved[better])

    def by_row(_, moves):
        return np.array([loss(move) for move in np.diag(moves)])

    check_gradient(
        by_row, lambda *_: (gradient[0], hessian[0]), grades, np.zeros(12), hessian=False
    )
    curvature = (by_row(0, np.full(12, 1e-3)) + by_row(0, np.full(12, -1e-3)) - 2 * loss(0)) / 1e-6
    # The hessian is doubled, since both rows of a pair move.
    np.testing.assert_allclose(hessian[0], 2 * curvature, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("longest_counted", [0, 99])
def test_metrics_equal_scikit_learns(monkeypatch, longest_counted):
    monkeypatch.setattr(ranking, "_LONGEST_COUNTED", longest_counted)
    noise, weight = np.random.default_rng(0).normal(size=len(Y)), np.arange(45) % 3
    y = Y * (QID != 10)
    model = gb.GBDTRanker(n_estimators=2, eval_metric=["ndcg", "ndcg@5", "map"])
    sets = {"eval_qid": [QID], "sample_weight_eval_set": [weight], "base_margin_eval_set": [noise]}
    model.fit(X, Y, qid=QID, eval_set=[(X, y)], **sets)
    scores = model.predict(X, base_margin=noise)
    oracles = {
        "ndcg": lambda y, scores: ndcg_score([2.0**y - 1], [scores]),
        "ndcg@5": lambda y, scores: ndcg_score([2.0**y - 1], [scores], k=5),
        "map": lambda y, scores: average_precision_score(y > 0, scores),
    }
    for name, oracle in oracles.items():
        each = [
            oracle(y[rows], scores[rows]) if y[rows].any() else 1
            for rows in np.unique(QID)[:, None] == QID
        ]
        expected = np.average(each, weights=weight)
        assert model.evals_result()["validation_0"][name][-1] == pytest.approx(expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("longest_counted", [0, 99])
def test_fits_give_the_same_bits(platform, monkeypatch, metric, longest_counted):
    def run(backend):
        rows, y, qid = (backend.asarray(each[:150]) for each in (X, Y, QID // 90))
        model = gb.GBDTRanker(
            n_estimators=2, max_depth=2, objective=f"rank:{metric}", min_child_weight=0
        )
        model.set_params(lambdarank_num_pair_per_sample=4)
        return model.fit(rows, y, np.arange(1.0, 6), qid=qid, eval_set=[(rows, y)], eval_qid=[qid])

    with reference():
        expected = run(HOST)
    monkeypatch.setattr(ranking, "_LONGEST_COUNTED", longest_counted)
    with platform() as backend:
        model = run(backend)
        assert_same_bits(to_host(model.predict(backend.asarray(X))), expected.predict(X))
    assert_same_model(model, expected)
    assert model.evals_result() == expected.evals_result()
    assert len(model.forest_.left) > 2


@pytest.mark.parametrize("metric", METRICS)
def test_ranking_is_about_as_good_as_xgboosts(metric):
    xgboost = pytest.importorskip("xgboost")
    rows = messy_features(8000, 5).clip(-9, 9)
    y, qid = classes_of(target_for(rows), 2 if metric == "map" else 4), np.arange(8000) // 40
    settings = {"n_estimators": 30, "max_depth": 4, "objective": f"rank:{metric}"}
    scores = [
        kind(**settings).fit(rows[:4000], y[:4000], qid=qid[:4000]).predict(rows[4000:])
        for kind in (gb.GBDTRanker, xgboost.XGBRanker)
    ]
    ours, theirs = (
        ndcg_score(y[4000:].reshape(-1, 40), each.reshape(-1, 40), k=10) for each in scores
    )
    assert ours > theirs - 0.01


def test_queries_come_in_any_form(tmp_path):
    order = np.argsort(QID, kind="stable")
    weight = np.arange(45) % 3
    expected, sizes = fit(order, weight), np.bincount(QID // 10)
    frame = pd.DataFrame(X[order], columns=list("abcde")).assign(
        qid=[f"q{id:03}" for id in QID[order]]
    )
    assert_same_model(clone(expected).fit(X[order], Y[order], weight, group=sizes), expected)
    model = clone(expected).fit(frame, Y[order], np.repeat(weight, sizes))
    assert_same_model(model, expected)
    model.save(tmp_path / "model")
    assert gb.load(tmp_path / "model").score(frame, Y[order]) == expected.score(
        X[order], Y[order], group=sizes
    )
    assert cross_val_score(model, frame, Y[order], groups=frame.qid, cv=GroupKFold(2)).min() > 0.8
    np.testing.assert_allclose(model.to_xgboost().inplace_predict(X), model.predict(X), atol=1e-5)


def test_sorted_labels_do_not_flatter_equal_scores():
    order = np.lexsort((-Y, QID))
    assert fit(gamma=1e9).score(X[order], Y[order], qid=QID[order]) < 0.8


def test_whole_queries_are_held_out_to_choose_the_rounds():
    model = fit(n_estimators=None)
    assert_same_model(model, fit(**model.chosen_params_))
    assert model.score(X, Y, qid=QID) > 0.85
    assert fit(n_estimators=999, early_stopping_rounds=3).n_estimators_ < 99


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"qid": None}, "either qid or group"),
        ({"group": [900]}, "either qid or group"),
        ({"qid": None, "group": [400, 400]}, "add up to the 900"),
        ({"qid": QID * np.nan}, "none may be missing"),
        ({"qid": np.arange(900)}, "no order to learn"),
        ({"y": -Y}, "at least 0"),
        ({"y": Y * 20}, "ndcg_exp_gain=False"),
        ({"sample_weight": np.arange(900)}, "same for all rows of a query"),
        ({"eval_set": [(X, Y)]}, r"qid or group of eval_set\[0\]"),
    ],
)
def test_bad_queries_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gb.GBDTRanker(n_estimators=1).fit(**{"X": X, "y": Y, "qid": QID, **arguments})
