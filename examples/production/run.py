"""Train two models on synthetic data, save them, and send traffic through the service."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from scipy.special import expit
from service import create_app

import gpuboost as gb


def customers(rows, seed, basket_scale=1.0):
    random = np.random.default_rng(seed)
    orders, basket = random.poisson(3, rows), random.lognormal(3.5, 0.6, rows) * basket_scale
    channel = random.choice(["app", "shop", "web"], rows)
    bought = random.random(rows) < expit(0.7 * orders + 2 * (channel == "app") - basket / 25 - 1)
    return pd.DataFrame({"orders": orders * 1.0, "basket": basket, "channel": channel}), bought


def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def train(folder, rows):
    backend = "cupy" if has_gpu() else "numpy"
    models = {
        "a": gb.GBDTClassifier(n_estimators=3, max_depth=1, backend=backend),
        "b": gb.GBDTClassifier(backend=backend),
    }
    (X, y), (reference, _) = customers(rows, seed=0), customers(5000, seed=1)
    folder.mkdir(parents=True, exist_ok=True)
    for arm, model in models.items():
        # One row is served fastest on the CPU, and the bits are the same.
        model.fit(X, y).set_params(backend="numpy").save(folder / f"{arm}.gpuboost")
        reference[f"prediction_{arm}"] = model.predict_proba(reference)[:, 1]
    reference.to_parquet(folder / "reference.parquet")
    print(f"Trained on {backend}, and saved in {folder}")


def send(client, count, seed, basket_scale):
    X, bought = customers(count, seed, basket_scale)

    def visit(number, features):
        customer = {"customer": f"{seed}-{number}"}
        client.post("/predict", json=customer | features).raise_for_status()
        client.post("/outcome", json=customer | {"bought": bool(bought[number])}).raise_for_status()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(visit, range(count), X.to_dict("records")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("models"))
    options = parser.parse_args()
    train(options.output, options.rows)
    with TestClient(create_app(options.output)) as client:
        send(client, options.requests, seed=2, basket_scale=1)
        print("Usual traffic:", client.get("/health").json())
        print("Model a against model b:", client.get("/comparison").json())
        send(client, options.requests, seed=3, basket_scale=2)
        print("After baskets double:", client.get("/health").json()["drifted"], "drifted")
