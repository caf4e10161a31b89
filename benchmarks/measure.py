"""Measure one contender on one workload. Each call gets a fresh process."""

import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
from scipy.special import pseudo_huber
from sklearn import metrics

from benchmarks.contenders import contenders
from benchmarks.variants import QUANTILE, TWEEDIE_POWER
from benchmarks.workloads import load

WARM_UP_ROWS = 2000
POLL_SECONDS = 0.005
PREDICTIONS = 3
LONG_FIT_SECONDS = 3
LOSSES = {
    "quantile": partial(metrics.mean_pinball_loss, alpha=QUANTILE),
    "absolute": metrics.mean_absolute_error,
    "huber": lambda y, predicted: pseudo_huber(1, y - predicted).mean(),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": partial(metrics.mean_tweedie_deviance, power=TWEEDIE_POWER),
}


@contextmanager
def peak_growth(read_bytes):
    """Yield a list of megabytes above the start, polled while the block runs."""
    start, samples, done = read_bytes(), [0.0], threading.Event()

    def poll():
        while not done.wait(POLL_SECONDS):
            samples.append((read_bytes() - start) / 1e6)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def host_bytes():
    return psutil.Process().memory_info().rss


def device_bytes():
    import cupy

    free, total = cupy.cuda.runtime.memGetInfo()
    return total - free


def timed(call, device):
    start = time.perf_counter()
    result = call()
    if device == "cuda":
        import cupy

        cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start, result


def loss_of(family, data, predicted):
    """Full-depth trees give probabilities of 0, so their loss is the share of errors."""
    y = data.y_test
    predicted = np.asarray(predicted.get() if hasattr(predicted, "get") else predicted, float)
    for name in {*data.options} & LOSSES.keys():
        return LOSSES[name](y, predicted)
    if data.task == "regression":
        return metrics.root_mean_squared_error(y, predicted)
    if data.task == "ranking":
        return 1 - ndcg_at_10(y, predicted, data.qid_test)
    if family != "gbdt":
        return np.mean(predicted.argmax(axis=1) != y)
    if predicted.ndim == 2:
        predicted = predicted / predicted.sum(axis=1, keepdims=True)
    return metrics.log_loss(y, predicted)


def ndcg_at_10(y, scores, qid):
    """Average over the queries that have an order to get right. ``qid`` is sorted."""
    starts = np.flatnonzero(np.diff(qid)) + 1
    queries = zip(np.split(2.0**y - 1, starts), np.split(scores, starts), strict=True)
    return np.mean([metrics.ndcg_score([y], [own], k=10) for y, own in queries if np.ptp(y) > 0])


def best_time(call, device, repeats, least_seconds):
    """Run a call ``repeats`` times, and a quick one until it has had ``least_seconds``."""
    times = []
    while len(times) < repeats or sum(times) < least_seconds:
        times.append(timed(call, device)[0])
    return min(times)


def measure(family, name, contender, input_place, options):
    """Return the best times of several runs, the peak memory of a fit, and the test loss.

    A small fit first takes compilation and loading out of the figures. Memory has a fit to
    itself, because polling takes time from it, unless that fit is so long that it is the only one.
    """
    data = given = load(name, options.seed, whole_table=(family, options.device) == ("gbdt", "cpu"))
    if input_place == "device" and contender != "scikit-learn":
        import cupy

        arrays = ("X", "y", "X_test", "y_test")
        data = data._replace(**{each: cupy.asarray(getattr(data, each)) for each in arrays})
    train, device = contenders(family, options.device, name)[contender], options.device
    train(data.head(WARM_UP_ROWS), options.threads)(data.X[:WARM_UP_ROWS])
    with peak_growth(device_bytes if device == "cuda" else host_bytes) as megabytes:
        seconds, predict = timed(lambda: train(data, options.threads), device)
    if seconds < LONG_FIT_SECONDS:
        seconds = best_time(lambda: train(data, options.threads), device, options.repeats, 0.7)
    rows = data.X_test[:1] if "onerow" in data.options else data.X_test
    first_seconds, predicted = timed(lambda: predict(data.X_test), device)
    repeats = 1 if first_seconds > 0.5 else PREDICTIONS
    return {
        "task": data.task,
        "shape": list(data.X.shape),
        "test_rows": rows.shape[0],
        "fit_s": seconds,
        "predict_s": best_time(lambda: predict(rows), device, repeats, 0.15),
        "peak_mb": max(megabytes),
        "loss": float(loss_of(family, given, predicted)),
    }
