"""Measure one contender on one workload. Each call gets a fresh process."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.contenders import contenders
from benchmarks.workloads import load

WARM_UP_ROWS = 2000
POLL_SECONDS = 0.002
PREDICTIONS_PER_FIT = 3
LONG_FIT_SECONDS = 15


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


def loss_of(family, task, y, predicted):
    """Full-depth trees give probabilities of 0, so their loss is the share of errors."""
    predicted = np.asarray(predicted.get() if hasattr(predicted, "get") else predicted, float)
    if task == "regression":
        return root_mean_squared_error(y, predicted)
    if family != "gbdt":
        return np.mean(predicted.argmax(axis=1) != y)
    if predicted.ndim == 2:
        predicted = predicted / predicted.sum(axis=1, keepdims=True)
    return log_loss(y, predicted)


def measure(family, name, contender, input_place, options):
    """Return the best times of several runs, the peak memory of a fit, and the test loss.

    A small fit first takes compilation and loading out of the figures. Memory has a fit to
    itself, because polling takes time from it, unless that fit is so long that it is the only one.
    """
    data = load(name, options.seed, whole_table=(family, options.device) == ("gbdt", "cpu"))
    y_test = data.y_test
    if input_place == "device" and contender != "scikit-learn":
        import cupy

        data = type(data)(data.task, *map(cupy.asarray, data[1:]))
    train = contenders(family, options.device, name)[contender]
    small = data._replace(X=data.X[:WARM_UP_ROWS], y=data.y[:WARM_UP_ROWS])
    train(small, options.threads)(small.X)
    with peak_growth(device_bytes if options.device == "cuda" else host_bytes) as megabytes:
        seconds, predict = timed(lambda: train(data, options.threads), options.device)
    is_long = seconds > LONG_FIT_SECONDS
    fits, predictions = [], []
    for _ in range(1 if is_long else options.repeats):
        if not is_long:
            seconds, predict = timed(lambda: train(data, options.threads), options.device)
        fits.append(seconds)
        for _ in range(PREDICTIONS_PER_FIT):
            seconds, predicted = timed(lambda call=predict: call(data.X_test), options.device)
            predictions.append(seconds)
    return {
        "task": data.task,
        "shape": list(data.X.shape),
        "test_rows": len(y_test),
        "fit_s": min(fits),
        "predict_s": min(predictions),
        "peak_mb": max(megabytes),
        "loss": float(loss_of(family, data.task, y_test, predicted)),
    }
