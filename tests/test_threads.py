"""Threads, interruptions and forks."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import pytest
from sklearn.exceptions import NotFittedError

import gpuboost as gb
from gpuboost._ensembles.monitor import Monitor
from gpuboost._kernels.cpu.team import thread_count
from tests.datasets import messy_features, mixed_frame, target_for
from tests.estimators import EVERY, name_of, output
from tests.estimators import fit as fit_any
from tests.platforms import assert_same_bits, assert_same_model

X = messy_features(40_000, 10)
Y = target_for(X)
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def fit(n_jobs=3):
    return gb.GBDTRegressor(n_estimators=10, n_jobs=n_jobs).fit(X, Y)


def interrupt_second_round(monkeypatch):
    """Return a list that gets the number of threads alive at the interruption."""
    record, threads = Monitor.record, []

    def record_then_interrupt(self, *arguments):
        record(self, *arguments)
        if self.rounds_done == 2:
            threads.append(threading.active_count())
            raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "record", record_then_interrupt)
    return threads


def test_an_interrupted_fit_leaves_no_threads_and_no_model(monkeypatch):
    before = threading.enumerate()
    during = interrupt_second_round(monkeypatch)
    model = gb.GBDTClassifier(n_estimators=9, n_jobs=3, verbose=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y > 0)
    assert during == [len(before) + 2]
    assert threading.enumerate() == before
    assert vars(model) == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("model", EVERY, ids=name_of)
def test_no_thread_outlives_a_call(model, monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.monitor", None)
    before = threading.enumerate()
    output(fit_any(model, X, Y, n_jobs=3), X)
    assert threading.enumerate() == before


def test_a_failed_refit_keeps_the_earlier_model(monkeypatch):
    model = fit()
    expected = model.predict(X)
    interrupt_second_round(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], -Y)
    assert_same_bits(model.predict(X), expected)


def test_fits_and_predictions_run_side_by_side():
    before, expected = threading.enumerate(), fit(1)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(fit, [2, 3, 4, 16]):
            assert_same_model(model, expected)
        for predicted in pool.map(model.predict, [X] * 8):
            assert_same_bits(predicted, expected.predict(X))
    assert threading.enumerate() == before


@pytest.mark.parametrize("model", EVERY, ids=name_of)
def test_a_fresh_copy_serves_many_threads_and_a_forked_child(model):
    frame, y = mixed_frame(3000)
    model = fit_any(model, frame, y)
    expected, fresh = output(model, frame), pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(6) as pool:
        for predicted in pool.map(partial(output, fresh), [frame] * 12):
            assert_same_bits(predicted, expected)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_same_bits(pool.apply_async(output, (fresh, frame)).get(timeout=60), expected)


def fit_and_predict():
    return fit().predict(X)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_fits_and_predicts():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits(pool.apply_async(fit_and_predict).get(timeout=60), expected)


def test_thread_counts(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [thread_count(n_jobs) for n_jobs in (None, 3)] == [2, 3]
