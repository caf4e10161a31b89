"""Time a fit on Dask beside xgboost.dask, on a cluster of one-thread workers on this machine.

Run ``python -m benchmarks.on_dask``.
"""

import argparse
import time

import dask.array as da
import distributed
import xgboost.dask
from sklearn.metrics import log_loss

import gpuboost.dask
from benchmarks.contenders import DEPTH, RATE, ROUNDS
from benchmarks.workloads import load

CHUNK_ROWS = 250_000


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.on_dask", description=__doc__)
    parser.add_argument("--shape", default="2Mx28")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data = load(options.shape, options.seed)
    settings = {"max_depth": DEPTH, "learning_rate": RATE}
    cluster = {"n_workers": options.workers, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **cluster) as client:
        addresses = sorted(client.nthreads())

        def spread(values):
            chunks = [
                values[first : first + CHUNK_ROWS] for first in range(0, len(values), CHUNK_ROWS)
            ]
            futures = (
                client.scatter(x, addresses[at % len(addresses)]) for at, x in enumerate(chunks)
            )
            return da.concatenate(
                [
                    da.from_delayed(future, x.shape, x.dtype)
                    for future, x in zip(futures, chunks, strict=True)
                ]
            )

        X, y = client.persist([spread(data.X), spread(data.y)])
        distributed.wait([X, y])
        print("| Library | Fit, s | Test loss |\n|---|---|---|")
        for name, kind in [
            ("gpuboost", gpuboost.dask.GBDTClassifier),
            ("xgboost", xgboost.dask.DaskXGBClassifier),
        ]:
            # A short fit takes compilation and imports out of the time.
            kind(n_estimators=2, **settings).fit(X, y)
            start = time.perf_counter()
            model = kind(n_estimators=ROUNDS, **settings).fit(X, y)
            seconds = time.perf_counter() - start
            loss = log_loss(data.y_test, model.predict_proba(spread(data.X_test)).compute()[:, 1])
            print(f"| {name} | {seconds:.2f} | {loss:.4f} |", flush=True)


if __name__ == "__main__":
    main()
