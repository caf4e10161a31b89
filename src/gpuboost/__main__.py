"""``python -m gpuboost``: train on every usable backend, and check that the models agree."""

import hashlib
import platform
import sys
import time
from dataclasses import astuple

import numba
import numpy as np
import sklearn

import gpuboost as gb
from gpuboost._backend import NoGPUError, gpu_backend

# Enough for the coarse gradients, the sampled bin edges and the threads of a large fit.
_ROWS, _FEATURES = 40_000, 12


def _fingerprint(backend: str, kernels: str) -> str:
    """Hash the arrays and the predictions of small fits with missing values and sampling."""
    random = np.random.RandomState(0)
    X = random.rand(_ROWS, _FEATURES).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] > random.rand(_ROWS) * 1.5
    X[random.rand(_ROWS, _FEATURES) < 0.1] = np.nan
    model = gb.GBDTClassifier(
        n_estimators=4, max_depth=4, subsample=0.8, colsample_bynode=0.8, backend=backend
    )
    forest = gb.RandomForestClassifier(2, max_depth=3, backend=backend)
    arrays = []
    with gb.config_context(kernels=kernels):
        for each in (model, forest):
            arrays += [each.fit(X, y).predict_proba(X), *astuple(each.forest_)]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def main() -> int:
    print(f"gpuboost {gb.__version__}, Python {platform.python_version()}, {platform.machine()}")
    print(", ".join(f"{module.__name__} {module.__version__}" for module in (np, numba, sklearn)))
    runs = [("numpy", "reference"), ("numpy", "cpu")]
    try:
        device = gpu_backend().device
    except NoGPUError as error:
        print(f"cupy is not usable: {error.__cause__}")
    else:
        import cupy

        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        print(f"cupy {cupy.__version__} on {name}")
        runs.append(("cupy", "cuda"))
    fingerprints = set()
    for backend, kernels in runs:
        start = time.perf_counter()
        fingerprint = _fingerprint(backend, kernels)
        fingerprints.add(fingerprint)
        seconds = time.perf_counter() - start
        print(f"{backend:6} {kernels:10} model {fingerprint}  {seconds:.1f} s with any compiling")
    agree = len(fingerprints) == 1
    print(
        "The models agree bit for bit." if agree else "The models DIFFER: do not trust this setup."
    )
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
