"""Whole fits give the same bits on every platform."""

from functools import cache

import numpy as np
import pytest

import gpuboost as gb
from gpuboost._backend import backend_of, to_host
from gpuboost._data.samples import SAMPLE_ROWS
from gpuboost._kernels import open_kernels
from gpuboost._kernels.records import FEATURE_CELLS
from tests.datasets import messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, reference, threads

SAMPLING = {
    "subsample": 0.7,
    "colsample_bytree": 0.9,
    "colsample_bylevel": 0.8,
    "colsample_bynode": 0.7,
    "random_state": 5,
}
PENALTIES = {"reg_alpha": 0.3, "reg_lambda": 2.5, "gamma": 0.2, "min_child_weight": 3}
UNPENALISED = {"reg_lambda": 0, "min_child_weight": 0}
LEAF_WISE = {"grow_policy": "lossguide", "max_depth": 0}
QUANTILE = {"objective": "reg:quantileerror", "quantile_alpha": 0.3}
CONSTRAINTS = {
    "monotone_constraints": {0: -1, 6: 1},
    "interaction_constraints": [[0, 6], [1, 2, 6]],
    "min_child_samples": 23,
    "max_delta_step": 0.9,
}
# name: rows, features, classes, weighted, parameters
CASES = {
    "regression": (900, 7, 0, True, {**SAMPLING, **PENALTIES, "eval_metric": ["mae", "rmse"]}),
    "binary": (900, 7, 2, False, {**SAMPLING, "eval_metric": ["error", "auc", "logloss"]}),
    "multiclass": (500, 5, 3, True, {**SAMPLING, "eval_metric": ["merror", "auc", "mlogloss"]}),
    "imbalanced": (500, 5, 2, True, {"scale_pos_weight": 7, "base_score": 0.3, "max_bin": 16}),
    "wide": (400, 70, 2, False, {"max_depth": 3, "n_estimators": 2}),
    "large": (SAMPLE_ROWS + 777, 5, 2, True, {**SAMPLING, "n_estimators": 2}),
    "deep": (400, 3, 0, False, {**UNPENALISED, "max_depth": 0, "n_estimators": 1}),
    "leaf-wise": (900, 7, 2, False, {**LEAF_WISE, "max_leaves": 11, "colsample_bynode": 0.7}),
    "many-leaves": (300, 3, 0, False, {**LEAF_WISE, "max_leaves": 20, "n_estimators": 4}),
    "few-leaves": (400, 4, 0, True, {"max_leaves": 6}),
    "constrained": (900, 7, 0, True, {**CONSTRAINTS, **PENALTIES, "subsample": 0.8}),
    "constrained-quantile": (
        400,
        7,
        0,
        True,
        {**CONSTRAINTS, **QUANTILE, **LEAF_WISE, "max_leaves": 7},
    ),
    "one-side": (900, 5, 2, True, {"sampling_method": "goss", "negative_subsample": 0.6}),
    "held-out": (400, 4, 3, True, {"early_stopping_rounds": 1, "validation_fraction": 0.2}),
    "chosen-rounds": (
        200,
        4,
        0,
        False,
        {"n_estimators": None, "learning_rate": 1.0, "max_depth": 2},
    ),
    "custom": (400, 4, 0, True, {"objective": lambda y, m: (m - y, abs(m - y) + 1.0)}),
    "one-row": (1, 2, 0, False, {}),
    "empty-sample": (20, 2, 0, False, {"subsample": 1e-9}),
    "early-stop": (200, 4, 0, False, {"learning_rate": 1.9, "early_stopping_rounds": 1}),
}


def run(case, backend):
    rows, features, classes, weighted, parameters = CASES[case]
    X = messy_features(rows + 100, features, dtype=np.float32 if classes else np.float64)
    y = target_for(X, classes)
    weight = np.random.default_rng(1).choice([0, 0.3, 1, 40], len(X)) if weighted else None
    X, y = backend.asarray(X), backend.asarray(y)
    weight, held_weight = (
        (backend.asarray(weight[:rows]), backend.asarray(weight[rows:]))
        if weighted
        else (None,) * 2
    )
    kind = gb.GBDTClassifier if classes else gb.GBDTRegressor
    model = kind(**{"n_estimators": 3, "max_depth": 4, **parameters})
    held = (X[rows:, :], y[rows:])
    model.fit(X[:rows, :], y[:rows], weight, eval_set=[held], sample_weight_eval_set=[held_weight])
    outputs = [model.predict(held[0]), model.predict(held[0][:1, :])]
    if classes:
        outputs += [model.predict_proba(held[0]), model.decision_function(held[0])]
    assert all(backend_of(output) == backend for output in outputs)
    return model, [to_host(output) for output in outputs]


@cache
def expected(case):
    with reference() as backend:
        return run(case, backend)


def assert_matches_reference(case, model, outputs):
    expected_model, expected_outputs = expected(case)
    assert_same_model(model, expected_model)
    assert model.evals_result() == expected_model.evals_result()
    for output, expected_output in zip(outputs, expected_outputs, strict=True):
        assert_same_bits(output, expected_output)


@pytest.mark.parametrize("case", CASES)
def test_fits_give_the_same_bits(platform, case):
    with platform() as backend:
        result = run(case, backend)
    assert_matches_reference(case, *result)


@pytest.mark.parametrize("case", ["regression", "deep", "leaf-wise", "constrained"])
@pytest.mark.parametrize("slots", [1, 5])
def test_memory_budgets_do_not_change_the_model(platform, monkeypatch, case, slots):
    expected(case)
    with platform() as backend:
        with open_kernels(backend, None) as kernels:
            monkeypatch.setattr(
                type(kernels), "histogram_bytes", slots * CASES[case][1] * FEATURE_CELLS * 8
            )
            monkeypatch.setattr(type(kernels), "chunk_cells", slots * 500)
            monkeypatch.setattr(type(kernels), "binning_cells", slots * 50)
        result = run(case, backend)
    assert_matches_reference(case, *result)


def test_subnormal_features_and_weights_are_not_read_as_zero(platform):
    y = np.arange(60) % 3
    X = ((y - 1) * 1e-42).astype(np.float32)[:, None]
    with platform() as backend:
        X, weight = backend.asarray(X), backend.asarray(np.full(60, 1e-42, np.float32))
        predicted = gb.GBDTClassifier(n_estimators=2).fit(X, y, weight).predict(X)
    np.testing.assert_array_equal(to_host(predicted), y)


@pytest.mark.parametrize("seed", range(40))
def test_random_fits_give_the_same_bits_on_the_cpu(seed):
    """Sizes lie around those of the tiles, vectors and blocks that the kernels work in."""
    random = np.random.default_rng(seed)
    rows = int(random.choice([4, 8, 32, 64, 256, 4096, 16384]) + random.integers(-1, 2))
    features = int(random.choice([1, 4, 7, 8, 9, 31, 32, 33]))
    X = messy_features(rows, features, seed, random.choice([np.float32, np.float64]))
    X[:, random.integers(features)] = random.choice([np.nan, 0, np.inf])
    X = np.asarray(X, order=random.choice(["C", "F"]))
    classes = int(random.choice([0, 2, 3]))
    y = np.arange(rows) % classes if classes else target_for(X) * 10.0 ** random.integers(-30, 30)
    weight = random.lognormal(0, 4, rows) if random.random() < 0.5 else None
    parameters = {
        "n_estimators": 2,
        "max_depth": random.choice([1, 3, 5]),
        "max_bin": random.choice([2, 17, 49, 255, 256]),
        **[{}, SAMPLING, PENALTIES, UNPENALISED][random.integers(4)],
        **[
            {},
            {**LEAF_WISE, "max_leaves": random.choice([2, 9])},
            {"sampling_method": "goss", "min_child_samples": 3},
            {"monotone_constraints": random.integers(-1, 2, features)},
        ][seed % 4],
    }
    kind = gb.GBDTClassifier if classes else gb.GBDTRegressor
    results = []
    for platform in (reference(), threads(int(random.integers(1, 6)))):
        with platform:
            model = kind(**parameters).fit(X, y, weight)
            results.append((model, getattr(model, "predict_proba", model.predict)(X)))
    (expected_model, expected_output), (model, output) = results
    assert_same_model(model, expected_model)
    assert_same_bits(output, expected_output)
