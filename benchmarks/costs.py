"""Measure what the main table leaves out: scaling, start-up, and contributions beside xgboost.

Run ``python -m benchmarks.costs``.
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace

import xgboost

import gpuboost as gb
from benchmarks.__main__ import in_fresh_process
from benchmarks.measure import best_time
from benchmarks.workloads import load

DATA = "from sklearn.datasets import load_breast_cancer as load; X, y = load(return_X_y=True)"
IMPORTS = f"import sklearn.ensemble; {DATA}"
FIT = f"{IMPORTS}; import gpuboost; gpuboost.%s.fit(X, y).predict_proba(X)"


def scaling():
    def fit(shape, threads):
        options = Namespace(seed=0, device="cpu", threads=threads, repeats=3)
        return in_fresh_process("gbdt", shape, "gpuboost", "host", options)

    small, large = fit("100kx28", 2), fit("1Mx28", 2)
    for name, key in (("time", "fit_s"), ("memory", "peak_mb")):
        yield f"1M rows over 100k, {name}", f"{large[key] / small[key]:.1f}x"
    for shape, both in (("100kx28", small), ("1Mx28", large)):
        yield f"Two threads over one, {shape}", f"{fit(shape, 1)['fit_s'] / both['fit_s']:.2f}x"


def start_up():
    with tempfile.TemporaryDirectory() as cache:

        def seconds(code):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code],
                env={**os.environ, "NUMBA_CACHE_DIR": cache},
                check=True,
            )
            return time.perf_counter() - start

        imports = min(seconds(IMPORTS) for _ in range(3))
        gbdt, forest = FIT % "GBDTClassifier(n_estimators=100)", FIT % "RandomForestClassifier()"
        yield "First GBDT fit and prediction, with compiling", f"{seconds(gbdt) - imports:.1f} s"
        yield "First forest after that", f"{seconds(forest) - imports:.1f} s"
        yield "A later GBDT process", f"{min(seconds(gbdt) for _ in range(3)) - imports:.2f} s"


def contributions():
    data = load("50kx28", 0)
    model = gb.GBDTClassifier(n_estimators=100, learning_rate=0.1, n_jobs=2).fit(data.X, data.y)
    booster = model.to_xgboost()
    booster.set_param({"nthread": 2})
    for X in (data.X_test[:rows] for rows in (1, 100, 10_000)):
        ours, theirs = (
            best_time(call, "cpu", 3, 0.2)
            for call in (
                lambda X=X: model.predict_contributions(X),
                lambda X=X: booster.predict(xgboost.DMatrix(X), pred_contribs=True),
            )
        )
        yield f"Contributions, {len(X):,} x 28, xgboost's time over ours", f"{theirs / ours:.1f}x"


if __name__ == "__main__":
    print("| Measure | Result |\n|---|---|")
    for measures in (scaling, start_up, contributions):
        for name, result in measures():
            print(f"| {name} | {result} |", flush=True)
