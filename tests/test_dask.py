"""Fits on Dask give the bits of a local fit, and end promptly when something goes wrong."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from gpuboost import _kernels
from gpuboost._backend import to_host
from gpuboost._data.samples import SAMPLE_ROWS
from gpuboost.callbacks import LearningRateScheduler, TrainingCallback, TrainingCheckPoint
from tests.datasets import classes_of, messy_features, mixed_frame, target_for
from tests.estimators import output
from tests.platforms import assert_same_bits, assert_same_model, emulated_device, has_gpu, strict

distributed = pytest.importorskip("distributed")
da, dd, dask = map(pytest.importorskip, ("dask.array", "dask.dataframe", "dask"))
on_dask = pytest.importorskip("gpuboost.dask")

SAMPLING = {"subsample": 0.7, "colsample_bytree": 0.9, "colsample_bynode": 0.7, "random_state": 4}
X = messy_features(1500, 6)
Y = target_for(X)


def start(workers, **options):
    return distributed.Client(
        n_workers=workers, threads_per_worker=1, dashboard_address=None, host="127.0.0.1", **options
    )


@pytest.fixture(scope="module")
def cluster():
    with start(3, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


def spread(client, data, workers, cuts=(0.02, 0.3, 0.3, 0.31, 0.8)):
    """Deal uneven chunks, one of them empty, to some of the workers in turn."""
    bounds = [0, *(int(cut * len(data)) for cut in cuts), len(data)]
    addresses = sorted(client.nthreads())[:workers]
    chunks = [data[first:stop] for first, stop in pairwise(bounds)]
    futures = [
        client.scatter([chunk], workers=[addresses[at % workers]], hash=False)[0]
        for at, chunk in enumerate(chunks)
    ]
    if isinstance(data, pd.DataFrame | pd.Series):
        return dd.from_delayed(futures, meta=data[:0])
    pairs = zip(futures, chunks, strict=True)
    return da.concatenate(
        [da.from_delayed(future, chunk.shape, chunk.dtype) for future, chunk in pairs]
    )


@cache
def case(name):
    """Return whether it has classes, the parameters, and X, y and weights."""
    if name == "large":
        X = messy_features(SAMPLE_ROWS * 4, 4)
        X[:, 2] = 0
        X[[5, 70_001, 70_002], 2] = [1, 2, 3]
        weight = np.random.default_rng(0).choice([0, 1e-3, 0.02], len(X))
        weight[[5, 70_001, 70_002]] = 0.02
        return (
            False,
            {"n_estimators": 3, "min_child_weight": 0},
            X,
            target_for(X) + 1e3 * X[:, 2],
            weight,
        )
    frame, y = mixed_frame(1500)
    # Sorted like this, chunks lack classes and levels, and the first has no weight.
    order = np.lexsort((frame.colour.cat.codes, classes_of(y, 3)))
    frame, y = frame.iloc[order].reset_index(drop=True), y[order]
    frame["colour"] = frame.colour.astype("str")
    weight = np.where(np.arange(len(y)) < 30, 0, np.random.default_rng(0).lognormal(size=len(y)))
    labels = pd.Series(np.array(["low", "middle", "high"])[classes_of(y, 3)])
    leaves = {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0, "min_child_samples": 20}
    return {
        "classes": (True, {"n_estimators": 4, "class_weight": "balanced"}, frame, labels, weight),
        "stopping": (
            False,
            {"n_estimators": 99, "early_stopping_rounds": 2, "monotone_constraints": {"day": 1}},
            frame,
            pd.Series(y),
            None,
        ),
        "leaves": (
            True,
            {"n_estimators": 3, "negative_subsample": 0.5, **leaves},
            frame,
            y > 1,
            weight,
        ),
        "chosen": (True, {"learning_rate": 0.9, "max_depth": 2}, frame, labels, None),
        "outputs": (
            False,
            {"n_estimators": 2, "objective": "reg:gamma"},
            frame,
            np.exp(np.column_stack([y, -y])),
            None,
        ),
    }[name]


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("name", ["large", "classes", "stopping", "leaves", "chosen", "outputs"])
def test_any_number_of_workers_gives_the_local_bits(client, name, workers):
    has_classes, parameters, X, y, weight = case(name)
    kind = "GBDTClassifier" if has_classes else "GBDTRegressor"
    held = (X[::7], y[::7][::-1] if name == "stopping" else y[::7])
    expected = getattr(gb, kind)(**parameters, **SAMPLING).fit(X, y, weight, eval_set=[held])
    rows, *rest = (
        None if each is None else spread(client, each, workers) for each in (X, y, weight)
    )
    # All but one worker lack rows of the validation set.
    sets = [[spread(client, each, 1, cuts=[0.5]) for each in held]]
    model = getattr(on_dask, kind)(**parameters, **SAMPLING).fit(rows, *rest, eval_set=sets)
    assert_same_model(model, expected)
    assert (model.evals_result(), model.chosen_params_) == (
        expected.evals_result(),
        expected.chosen_params_,
    )
    assert_same_bits(
        client.compute(output(model, rows)).result(), np.ascontiguousarray(output(expected, X))
    )
    np.testing.assert_array_equal(client.compute(model.predict(rows)).result(), expected.predict(X))


def test_chunks_need_not_line_up_and_the_model_needs_no_dask(client, tmp_path):
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=4)
    expected = gb.GBDTRegressor(n_estimators=3).fit(X, Y)
    for rows, y in [(da.from_array(X, (400, 4)), da.from_array(Y, 999)), (frame, Y)]:
        model = on_dask.GBDTRegressor(n_estimators=3).fit(rows, y)
        assert_same_model(model, expected)
    assert model.score(frame, Y) == expected.score(X, Y)
    model.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(model.to_local()))
    code = (
        "import sys, pickle; sys.modules['dask'] = None; import gpuboost\n"
        "for m in gpuboost.load('model'), pickle.load(open('pickle', 'rb')):\n"
        "    print(m.predict([[1] * 6])[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.split() == [str(expected.predict([[1] * 6])[0])] * 2


def test_two_fits_share_the_workers(client):
    rows, y = spread(client, X, 3), spread(client, Y, 3)

    def fit(rounds):
        with client.as_current():
            return on_dask.GBDTRegressor(n_estimators=rounds).fit(rows, y)

    with ThreadPoolExecutor(2) as pool:
        for rounds, model in zip((9, 12), pool.map(fit, (9, 12)), strict=True):
            assert_same_model(model, gb.GBDTRegressor(n_estimators=rounds).fit(X, Y))


def is_idle(client):
    for _ in range(50):
        if not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("parameters", "y", "cause"),
    [
        ({"objective": "reg:absoluteerror"}, Y, "objective=.* not available on Dask"),
        ({"eval_metric": ["rmse", len]}, Y, "eval_metric=.* not available on Dask"),
        ({"sampling_method": "goss"}, Y, "sampling_method=.* not available on Dask"),
        ({}, np.append(Y[1:], np.nan), "y contains NaN"),
        ({}, Y[1:], "rows"),
        ({"objective": "count:poisson"}, np.append(abs(Y[1:]), -1), "y of at least 0"),
        ({"callbacks": [LearningRateScheduler([0.1])]}, Y, "no entry for round 1"),
    ],
)
def test_an_error_on_one_worker_stops_them_all(client, parameters, y, cause):
    model = on_dask.GBDTRegressor(n_estimators=3, **parameters)
    with pytest.raises(ValueError, match=cause):
        model.fit(spread(client, X, 3), spread(client, y, 3))
    assert not hasattr(model, "n_features_in_")
    assert is_idle(client)


def test_data_that_changes_between_passes_is_refused(client):
    y = da.from_delayed(
        dask.delayed(lambda: np.random.default_rng().random(len(Y)))(), Y.shape, float
    )
    with pytest.raises(ValueError, match="persist"):
        on_dask.GBDTRegressor(n_estimators=1).fit(
            da.from_array(X), y.map_blocks(lambda x: x + np.random.default_rng().random())
        )


class Kill(TrainingCallback):
    def __init__(self, pid):
        self.pid = pid

    def after_iteration(self, model, epoch, evals_log):
        if epoch == 5:
            os.kill(self.pid, 9)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_lost_worker_is_an_error_and_the_fit_resumes(tmp_path, victim):
    with start(2) as client:
        _, pid = sorted(client.run(os.getpid).items())[victim]
        callbacks = [TrainingCheckPoint(tmp_path, interval=4), Kill(pid)]
        model = on_dask.GBDTRegressor(n_estimators=9, callbacks=callbacks, **SAMPLING)
        with pytest.raises(RuntimeError, match="worker was lost"):
            model.fit(spread(client, X, 2), spread(client, Y, 2))
        assert not hasattr(model, "forest_")
        client.wait_for_workers(2)
        assert is_idle(client)
        model.set_params(n_estimators=5, callbacks=None)
        model.fit(
            spread(client, X, 2), spread(client, Y, 2), xgb_model=tmp_path / "model_4.gpuboost"
        )
    assert_same_model(model, gb.GBDTRegressor(n_estimators=9, **SAMPLING).fit(X, Y))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["strict", "cuda"])
def test_device_chunks_give_the_local_bits(device, monkeypatch):
    """The workers are threads here, so that they see the emulator."""
    parameters = {"n_estimators": 2, "max_depth": 3, "min_child_samples": 9, **SAMPLING}
    y = classes_of(Y, 2)
    expected = gb.GBDTClassifier(**parameters).fit(X, y, eval_set=[(X[:99], y[:99])])
    upload = np.asarray
    if device == "strict":
        with strict() as backend:
            upload = backend.asarray
    elif has_gpu():
        upload = pytest.importorskip("cupy").asarray
    else:
        emulated_device()
        from gpuboost._kernels.cuda import CudaKernels

        monkeypatch.setattr(_kernels, "_create", lambda *_: CudaKernels(emulated_device()))
    with distributed.Client(
        n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None
    ) as client:

        def on_device(data, workers):
            meta = upload(data[:0]) if device == "cuda" else data[:0]
            return spread(client, data, workers, [0.4]).map_blocks(lambda x: upload(x), meta=meta)

        rows, sets = on_device(X, 2), [(on_device(X[:99], 1), on_device(y[:99], 1))]
        model = on_dask.GBDTClassifier(**parameters).fit(rows, on_device(y, 2), eval_set=sets)
        parts = dask.compute(*model.decision_function(rows).to_delayed())
    assert_same_model(model, expected)
    assert model.evals_result() == expected.evals_result()
    assert_same_bits(
        np.concatenate([to_host(part) for part in parts]), expected.decision_function(X)
    )
