"""Serve two saved models on split traffic, log latency, and watch for drift.

    MODEL_FOLDER=models uvicorn --factory --app-dir examples/production service:create_app

State is in memory and bounded, so run one worker. There is no authentication.
"""

import hashlib
import logging
import os
import threading
import time
from collections import OrderedDict, deque
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from fastapi import FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from scipy import stats

import gpuboost as gb

ARMS = ("a", "b")
WINDOW, REMEMBERED, LEAST_ROWS, ALARM = 2000, 100_000, 30, 0.001
log = logging.getLogger("uvicorn.error")
Text = Annotated[str, Field(min_length=1, max_length=100)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Visit(Strict):
    customer: Text
    orders: Amount | None
    basket: Amount | None
    channel: Text | None


class Outcome(Strict):
    customer: Text
    bought: bool


def arm_of(customer):
    """A customer always meets the same model."""
    return ARMS[hashlib.sha256(customer.encode()).digest()[0] % 2]


def drift(old, new):
    """Return the p-value of no change in a column's values, or in its share of missing ones."""
    if pd.api.types.is_numeric_dtype(old):
        samples = [column.astype(float).fillna(-1) for column in (old, new)]
        return float(stats.ks_2samp(*samples, method="asymp").pvalue)
    known = set(old.dropna())
    counts = [column.where(column.isin(known)).value_counts(dropna=False) for column in (old, new)]
    return float(stats.chi2_contingency(pd.concat(counts, axis=1).fillna(0)).pvalue)


def create_app(folder=None):
    folder = Path(folder or os.environ["MODEL_FOLDER"])
    models = {arm: gb.load(folder / f"{arm}.gpuboost") for arm in ARMS}
    reference = pd.read_parquet(folder / "reference.parquet")
    app, lock = FastAPI(), threading.Lock()
    recent, latencies, served = deque(maxlen=WINDOW), deque(maxlen=WINDOW), OrderedDict()

    @app.middleware("http")
    async def log_latency(request, call_next):
        start = time.perf_counter()
        response = await call_next(request)
        milliseconds = 1000 * (time.perf_counter() - start)
        log.info("%r %d %.2f ms", request.url.path, response.status_code, milliseconds)
        if request.url.path == "/predict" and response.status_code == 200:
            with lock:
                latencies.append(milliseconds)
        return response

    @app.exception_handler(RequestValidationError)
    def refuse(request, error):
        """The default answer repeats the input, and so fails on NaN."""
        problems = [ascii(each["loc"]) + ": " + each["msg"] for each in error.errors()]
        return JSONResponse({"detail": problems}, 422)

    @app.post("/predict")
    def predict(visit: Visit):
        arm, features = arm_of(visit.customer), visit.model_dump(exclude={"customer"})
        probability = float(models[arm].predict_proba(pd.DataFrame([features]))[0, 1])
        with lock:
            recent.append({**features, f"prediction_{arm}": probability})
            # Only a customer's first visit counts, so that the test's samples are independent.
            served.setdefault(visit.customer, {"arm": arm, "probability": probability})
            if len(served) > REMEMBERED:
                served.popitem(last=False)
        return {"arm": arm, "probability": probability}

    @app.post("/outcome", status_code=204)
    def record(outcome: Outcome):
        with lock:
            if outcome.customer not in served:
                raise HTTPException(404, "This customer has had no prediction.")
            served[outcome.customer]["bought"] = outcome.bought

    @app.get("/health")
    def health():
        with lock:
            window, times = pd.DataFrame(list(recent)), list(latencies)
        p_values = {}
        for name in window:
            column = window[name].dropna() if name.startswith("prediction") else window[name]
            if len(column) >= LEAST_ROWS:
                p_values[name] = drift(reference[name], column)
        return {
            "requests": len(times),
            "latency_ms": {f"p{p}": np.percentile(times, p) for p in (50, 99) if times},
            "p_values": p_values,
            "drifted": [name for name, p in p_values.items() if p < ALARM],
        }

    @app.get("/comparison")
    def comparison():
        """Welch's test on each customer's squared error. Fix the sample size before looking."""
        with lock:
            done = [dict(each) for each in served.values() if "bought" in each]
        errors = [
            [(x["probability"] - x["bought"]) ** 2 for x in done if x["arm"] == arm] for arm in ARMS
        ]
        if min(map(len, errors)) < LEAST_ROWS:
            raise HTTPException(409, f"Each arm needs {LEAST_ROWS} outcomes.")
        p_value = stats.ttest_ind(*errors, equal_var=False).pvalue
        return {
            "customers": dict(zip(ARMS, map(len, errors), strict=True)),
            "brier_score": dict(zip(ARMS, map(np.mean, errors), strict=True)),
            "p_value": float(np.nan_to_num(p_value, nan=1.0)),
        }

    return app
