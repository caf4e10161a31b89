"""Exported models, asked in the real runtimes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

import gpuboost as gb
from tests.datasets import messy_features, mixed_frame, target_for
from tests.estimators import EVERY, fit, output

onnx, ort = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
treelite, xgb = pytest.importorskip("treelite"), pytest.importorskip("xgboost")
FRAME, Y = mixed_frame(2500)
GBDT = [(gb.GBDTRegressor(), 0), (gb.GBDTClassifier(), 2), (gb.GBDTClassifier(), 4)]
MODELS = [(model, 3) for model in EVERY] + [(model, 2) for model in EVERY if is_classifier(model)]


def in_onnx(model, X):
    exported = model.to_onnx()
    onnx.checker.check_model(exported)
    session = ort.InferenceSession(exported.SerializeToString())
    results = session.run(None, {"X": np.ascontiguousarray(model.encode(X), np.float64)})
    if is_classifier(model):
        assert results[0].tolist() == model.predict(X).tolist()
    return results[-1]


def in_treelite(model, X):
    result = treelite.gtil.predict(model.to_treelite(), model.encode(X).astype(np.float64))[:, 0]
    if not is_classifier(model):
        return result[:, 0]
    return result if result.shape[1] == len(model.classes_) else np.c_[1 - result, result]


def in_xgboost(model, X):
    result = model.to_xgboost().inplace_predict(np.ascontiguousarray(model.encode(X)))
    return np.c_[1 - result, result] if is_classifier(model) and result.ndim == 1 else result


def on_thresholds(model, X):
    """Add rows that sit on each of some thresholds, and just beside it."""
    forest = model.forest_
    nodes = np.flatnonzero(np.isfinite(forest.threshold))[:60]
    with np.errstate(over="ignore"):
        values = forest.threshold[nodes].astype(X.dtype)
    parts = [X]
    for value in (values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)):
        rows = np.repeat(X[:20], len(nodes), axis=0)
        rows[np.arange(len(rows)), np.tile(forest.feature[nodes], 20)] = np.tile(value, 20)
        parts.append(rows)
    return np.concatenate(parts)


@pytest.mark.parametrize("runtime", [in_onnx, in_treelite])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
@pytest.mark.parametrize("data", ["numbers", "table", "constant"])
def test_every_family_predicts_the_same(runtime, model, classes, data):
    if data == "table":
        model, X = fit(model, FRAME[:1500], Y[:1500], classes=classes), FRAME
    else:
        X = messy_features(500, 5, dtype=np.float64)
        y = target_for(X) + 9 * np.isnan(X[:, 3])
        if data == "constant":
            X, y = np.zeros_like(X), np.where(y < np.quantile(y, 0.2), -1, y > np.quantile(y, 0.9))
        model = fit(model, X, y, classes=classes)
        X = on_thresholds(model, X)
    if runtime is in_treelite and isinstance(model, gb.AdaBoostRegressor):
        with pytest.raises(ValueError, match="cannot express a weighted median"):
            model.to_treelite()
        return
    # Treelite takes its softmax in float32.
    tolerance = 1e-7 if runtime is in_treelite and is_classifier(model) else 1e-12
    np.testing.assert_allclose(runtime(model, X), output(model, X), atol=tolerance, rtol=1e-12)


@pytest.mark.parametrize(("model", "classes"), GBDT, ids=str)
def test_xgboost_agrees_on_thresholds_and_missing_values(model, classes):
    X = messy_features(900, 5).clip(-9, 9)
    model = fit(model, X, target_for(X) + 9 * np.isnan(X[:, 3]), classes=classes, n_estimators=9)
    X = on_thresholds(model, X)
    np.testing.assert_allclose(in_xgboost(model, X), output(model, X), atol=1e-5)


@pytest.mark.parametrize("last", ["i", "é"])
@pytest.mark.parametrize(("model", "classes"), GBDT, ids=str)
def test_xgboost_matches_categories_by_value(model, classes, last, tmp_path):
    frame = FRAME[["colour", "x", "shop", "size"]].astype({"shop": "category"})
    frame["colour"] = frame["colour"].cat.rename_categories({"é": last})
    model = fit(model, frame, Y, classes=classes, n_estimators=9)
    if last == "é" and xgb.__version__.startswith("3.2."):
        with pytest.raises(ValueError, match="beyond ASCII"):
            model.to_xgboost()
        return
    np.testing.assert_allclose(in_xgboost(model, frame), output(model, frame), atol=1e-5)
    later = frame[:50].assign(
        colour=lambda rows: rows["colour"].cat.reorder_categories([last, *"hgfedcba"])
    )
    later = later.assign(shop=later["shop"].cat.remove_unused_categories())
    model.to_xgboost().save_model(tmp_path / "model.ubj")
    booster = xgb.Booster(model_file=tmp_path / "model.ubj")
    result = booster.predict(xgb.DMatrix(later, enable_categorical=True), output_margin=True)
    np.testing.assert_allclose(
        result, getattr(model, "decision_function", model.predict)(later), atol=1e-5
    )


def test_exports_use_the_best_round():
    X = messy_features(600, 4).clip(-9, 9)
    y, model = target_for(X), gb.GBDTRegressor(learning_rate=1, early_stopping_rounds=5)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])])
    assert model.to_xgboost().num_boosted_rounds() == model.best_iteration + 1 < 90
    for runtime in (in_onnx, in_treelite, in_xgboost):
        np.testing.assert_allclose(runtime(model, X), model.predict(X), atol=1e-5)


def test_onnx_gives_text_labels():
    model = gb.DecisionTreeClassifier().fit([[0], [1]], ["né", "oui"])
    assert in_onnx(model, [[1], [0]]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("X", "scale", "message"),
    [
        (pd.DataFrame({"day": 20240100 + np.arange(40) % 2}), 1, "merges values of column 'day'"),
        (1e-60 * (np.arange(40) % 2)[:, None], 1, "merges values of column 0"),
        (np.arange(40)[:, None] % 2, 1e60, "leaves as float32"),
        (pd.DataFrame({"a<b": np.arange(40) % 2}), 1, "'a<b'"),
    ],
)
def test_what_xgboost_cannot_express_is_an_error(X, scale, message):
    model = gb.GBDTRegressor(n_estimators=2).fit(X, np.arange(40) % 2 * scale)
    with pytest.raises(ValueError, match=message):
        model.to_xgboost()
    np.testing.assert_allclose(in_onnx(model, X), model.predict(X))


def test_an_ensemble_of_other_estimators_has_no_export():
    with pytest.raises(ValueError, match="gpuboost's stumps or trees"):
        gb.BaggingRegressor(Ridge()).fit([[0], [1]], [0, 1]).to_onnx()
