"""The estimators' interface: parameters, early stopping, progress and the backend switch."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuboost as gb
from gpuboost import _backend
from gpuboost.__main__ import main
from gpuboost._backend import HOST, choose_backend, gpu_backend
from gpuboost._kernels.cpu import CpuKernels
from tests.datasets import messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, has_gpu, strict

X = messy_features(600, 8)
Y = target_for(X, 2)
HELD_OUT = [(X[400:], Y[400:])]
no_gpu = pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")


def fit(eval_set=None, **parameters):
    model = gb.GBDTClassifier(**{"n_estimators": 5, **parameters})
    return model.fit(X[:400], Y[:400], eval_set=eval_set)


@parametrize_with_checks([gb.GBDTClassifier(n_estimators=20), gb.GBDTRegressor(n_estimators=20)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_public_names():
    families = [
        "AdaBoost",
        "Bagging",
        "DecisionStump",
        "DecisionTree",
        "ExtraTrees",
        "GBDT",
        "RandomForest",
    ]
    expected = {family + task for family in families for task in ("Classifier", "Regressor")}
    expected |= {
        "GBDTRanker",
        "callbacks",
        "losses",
        "plot",
        "config_context",
        "get_config",
        "load",
        "set_config",
    }
    # gpuboost.dask is there once it has been imported.
    assert (
        {name for name in dir(gb) if not name.startswith(("_", "dask"))}
        == set(gb.__all__)
        == expected
    )


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(), gb.GBDTClassifier(n_estimators=20))
    search = GridSearchCV(pipeline, {"gbdtclassifier__gamma": [1e9, 0]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"gbdtclassifier__gamma": 0}


@pytest.mark.parametrize(
    "change",
    {
        "n_estimators": 6,
        "learning_rate": 0.1,
        "max_depth": 2,
        "max_bin": 8,
        "reg_lambda": 9,
        "reg_alpha": 1,
        "gamma": 3,
        "min_child_weight": 9,
        "subsample": 0.3,
        "colsample_bytree": 0.5,
        "colsample_bylevel": 0.5,
        "colsample_bynode": 0.5,
        "scale_pos_weight": 2,
        "base_score": 0.1,
        "max_leaves": 3,
        "min_child_samples": 40,
        "max_delta_step": 0.1,
        "sampling_method": "goss",
        "negative_subsample": 0.5,
        "use_hessian": False,
        "random_state": 1,
    }.items(),
    ids=lambda change: change[0],
)
def test_every_parameter_takes_effect(change):
    changed = fit(**dict([("subsample", 0.9), change]))
    assert not np.allclose(changed.predict_proba(X), fit(subsample=0.9).predict_proba(X))


def test_subsample_takes_its_share_of_rows():
    forest = gb.GBDTRegressor(n_estimators=50, subsample=0.3).fit(X, Y).forest_
    rows_at_roots = forest.cover[forest.roots[:-1]]
    assert rows_at_roots.mean() == pytest.approx(0.3 * len(X), rel=0.03)
    assert rows_at_roots.std() > 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_estimators", value) for value in (0, 2.5, True)],
        *[("learning_rate", value) for value in (0, np.nan, np.inf, "0.1")],
        *[("max_bin", value) for value in (1, 257)],
        *[("subsample", value) for value in (0, 1.1)],
        *[("eval_metric", value) for value in ("f1", [], 3, "ndcg@3")],
        *[("base_score", value) for value in (0, 1, np.nan)],
        ("max_depth", -1),
        ("reg_lambda", -1),
        ("gamma", np.nan),
        ("scale_pos_weight", 0),
        ("objective", "reg:squarederror"),
        *[("max_leaves", value) for value in (1, -1)],
        *[("validation_fraction", value) for value in (0.2, 0.9)],
        *[("monotone_constraints", value) for value in ([1], {9: 1}, {0: 2}, "(1,", 1, {"a": 1})],
        *[("interaction_constraints", value) for value in ([0, 1], [[0, 8]], "[[0", 3, ["ab"])],
        ("top_rate", 0.3),
        ("sampling_method", "gradient_based"),
        ("callbacks", [print]),
        ("negative_subsample", 0),
        ("n_jobs", 0),
        ("random_state", -1),
        ("backend", "cuda"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        fit(**{name: value})


def test_parameters_that_cannot_take_effect_are_refused():
    with pytest.raises(TypeError, match="max_dept"):
        gb.GBDTRegressor(max_dept=3)
    with pytest.raises(ValueError, match="scale_pos_weight needs two classes"):
        gb.GBDTClassifier(scale_pos_weight=2).fit(X, target_for(X, 3))
    with pytest.raises(ValueError, match="every class"):
        fit([(X[Y == 1], Y[Y == 1])], eval_metric="auc")


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="diverged in round"):
        gb.GBDTRegressor(n_estimators=100, learning_rate=1000).fit(X, Y)


@pytest.mark.parametrize(("metric", "best"), [("logloss", np.argmin), ("auc", np.argmax)])
def test_early_stopping_keeps_the_best_round_of_the_last_metric_and_set(metric, best):
    sets = [(X[:400], Y[:400]), *HELD_OUT]
    model = fit(sets, n_estimators=500, early_stopping_rounds=7, eval_metric=["error", metric])
    curve = model.evals_result()["validation_1"][metric]
    assert model.best_iteration == best(curve) == len(curve) - 8
    assert model.best_score == curve[model.best_iteration]
    assert_same_model(model, fit(n_estimators=model.best_iteration + 1))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_stages_and_ranges_equal_shorter_fits(classes, platform):
    kind = gb.GBDTClassifier if classes else gb.GBDTRegressor
    y = target_for(X, classes)
    models = [kind(n_estimators=rounds, max_depth=2).fit(X, y) for rounds in (1, 2, 3)]
    for name in ("predict", "predict_proba", "decision_function")[: 3 if classes else 1]:
        expected = [getattr(model, name)(X) for model in models]
        with platform() as backend:
            stages = list(getattr(models[-1], f"staged_{name}")(backend.asarray(X)))
            two = getattr(models[-1], name)(backend.asarray(X), iteration_range=(0, 2))
        for stage, shorter in zip([*stages, two], [*expected, expected[1]], strict=True):
            assert_same_bits(_backend.to_host(stage), shorter)


def test_a_later_range_adds_its_rounds_to_the_intercept():
    model = fit()
    early, late = (model.decision_function(X, iteration_range=part) for part in [(0, 2), (2, 0)])
    np.testing.assert_allclose(early + late - model.forest_.intercept, model.decision_function(X))
    for wrong in [(0, 6), (3, 3), (-1, 2), (0.0, 2.0), 3]:
        with pytest.raises(ValueError, match="iteration_range must be"):
            model.predict(X, iteration_range=wrong)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4}, {0: 1e-6, 1: 3e-6}])
def test_class_weights_are_sample_weights(class_weight):
    y = target_for(X, 5) == 0
    weighted = gb.GBDTClassifier(n_estimators=5).fit(X, y, compute_sample_weight(class_weight, y))
    model = gb.GBDTClassifier(n_estimators=5, class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), weighted.predict_proba(X), atol=1e-7)


def test_refitting_forgets_early_stopping():
    model = fit(HELD_OUT, early_stopping_rounds=1).set_params(early_stopping_rounds=None).fit(X, Y)
    assert not hasattr(model, "best_iteration")
    assert model.evals_result() == {}


@pytest.mark.parametrize("eval_set", [HELD_OUT, None])
def test_progress_shows_the_metric_only_when_asked(capsys, eval_set):
    score = fit(eval_set or [(X[:400], Y[:400])]).evals_result()["validation_0"]["logloss"][-1]
    assert capsys.readouterr() == ("", "")
    model = fit(eval_set, verbose=True)
    shown = capsys.readouterr().err
    assert "5/5" in shown
    assert f"logloss={score:.5g}" in shown
    assert model.evals_result() == fit(eval_set).evals_result()


def test_a_pickled_model_predicts_the_same():
    model = fit()
    assert_same_bits(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_the_parameter_beats_the_config_which_beats_the_environment(monkeypatch):
    monkeypatch.setattr(_backend, "gpu_backend", lambda: "gpu")
    monkeypatch.setattr(_backend, "_process_settings", {})
    assert choose_backend("auto", X) is HOST
    monkeypatch.setenv("GPUBOOST_BACKEND", "cupy")
    assert choose_backend("auto", X) == "gpu"
    gb.set_config(backend="numpy")
    assert choose_backend("auto", X) is HOST
    with gb.config_context(backend="cupy"), gb.config_context(kernels="reference"):
        assert choose_backend("auto", X) == "gpu"
        assert choose_backend("numpy", X) is HOST
    assert gb.get_config() == {"backend": "numpy", "kernels": "auto"}


def test_bad_settings_are_named(monkeypatch):
    with pytest.raises(ValueError, match="kernels must be"):
        gb.set_config(kernels="fast")
    with gb.config_context(kernels="cuda"), pytest.raises(ValueError, match="cannot run on"):
        fit()
    monkeypatch.setenv("GPUBOOST_BACKEND", "gpu")
    with pytest.raises(ValueError, match="GPUBOOST_BACKEND"):
        fit()


@no_gpu
def test_a_gpu_fit_never_falls_back_but_a_gpu_model_predicts_anywhere():
    with pytest.raises(RuntimeError, match=r"usable NVIDIA GPU.*install"):
        fit(backend="cupy")
    model = fit()
    expected = model.predict_proba(X)
    assert_same_bits(model.set_params(backend="cupy").predict_proba(X), expected)


def test_the_numpy_backend_takes_device_input_and_answers_on_that_device():
    with strict() as backend:
        model = gb.GBDTClassifier(n_estimators=5, backend="numpy")
        model.fit(backend.asarray(X[:400]), backend.asarray(Y[:400]))
        assert model.predict(backend.asarray(X)).device == backend.device
        assert model.score(backend.asarray(X), backend.asarray(Y)) == fit().score(X, Y)
    assert_same_model(model, fit())


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_the_gpu_takes_host_input_and_answers_on_the_host():
    model = fit(backend="cupy")
    assert_same_model(model, fit())
    assert_same_bits(model.predict_proba(X), fit().predict_proba(X))
    assert model.predict(gpu_backend().asarray(X)).device == gpu_backend().device


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_a_fit_stays_on_the_callers_stream():
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        assert_same_model(fit(backend="cupy"), fit())
        assert cupy.cuda.get_current_stream() == stream
    finally:
        cupy.cuda.Stream.null.use()


def test_no_column_of_a_device_input_reaches_the_host(monkeypatch):
    rows, sizes = 5000, []
    X = messy_features(rows, 3)
    with strict() as backend:
        X, y, weight = map(backend.asarray, (X, target_for(X, 3), np.linspace(0, 1, rows)))
        export = type(X).__dlpack__

        def recorded(array, **options):
            sizes.append(array.size)
            return export(array, **options)

        monkeypatch.setattr(type(X), "__dlpack__", recorded)
        model = gb.GBDTClassifier(n_estimators=1, max_depth=2, eval_metric=["auc", "mlogloss"])
        model.fit(X, y, weight, eval_set=[(X, y)]).predict(X)
    assert 0 < max(sizes) < rows / 5


def test_prediction_moves_input_in_bounded_chunks(monkeypatch):
    """The model uses one feature of many, and the chunks must be sized by all of them."""
    model, moved = fit(n_estimators=1, max_depth=1).set_params(backend="numpy"), []
    bin_columns = CpuKernels.bin_columns

    def recorded(kernels, chunk, edges):
        moved.append(chunk.size)
        return bin_columns(kernels, chunk, edges)

    monkeypatch.setattr(CpuKernels, "bin_columns", recorded)
    monkeypatch.setattr(CpuKernels, "binning_cells", 800)
    with strict() as backend:
        model.predict(backend.asarray(X))
    assert max(moved) == 800


def test_importing_loads_neither_cupy_nor_numba():
    code = "import sys, gpuboost; sys.exit('cupy' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.gpu
def test_the_self_check_reports_agreement(capsys):
    assert main() == 0
    assert capsys.readouterr().out.count(" model ") == 2 + has_gpu()


def test_the_self_check_notices_a_wrong_kernel(capsys, monkeypatch):
    monkeypatch.setattr(CpuKernels, "partition", lambda *_: None)
    assert main() == 1
    assert "DIFFER" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gb.GBDTClassifier(), np.array(["no", "yes"])[Y]),
        (gb.GBDTClassifier(), target_for(X, 3) * 2),
        (gb.GBDTRegressor(), Y),
        (gb.GBDTRegressor(objective="count:poisson"), np.column_stack([Y, 1 - Y])),
        (gb.GBDTRegressor(objective="reg:quantileerror", quantile_alpha=[0.6, 0.5]), target_for(X)),
    ],
)
def test_one_row_gets_the_bits_of_a_batch_from_many_threads(model, y):
    model = model.set_params(n_estimators=20).fit(X, y)
    for name in {"predict", "predict_proba", "decision_function"} & set(dir(model)):
        method = getattr(model, name)
        with ThreadPoolExecutor(4) as pool:
            singly = list(pool.map(method, np.split(X, len(X))))
        assert_same_bits(np.concatenate(singly), np.ascontiguousarray(method(X)))
    with pytest.raises(ValueError, match="expecting 8 features"):
        model.predict(X[:1, :7])
    assert_same_bits(pickle.loads(pickle.dumps(model)).predict(X[:1]), model.predict(X[:1]))
    assert_same_bits(model.fit(X[::-1], y).predict(X[:1]), model.predict(X[:2])[:1])
