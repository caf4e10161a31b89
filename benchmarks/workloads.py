"""The data sets: synthetic shapes, and Parquet files."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import train_test_split

SHAPE = re.compile(r"(\d+)([kM]?)x(\d+)((?:-nan|-f64|-sparse|-regression)*)")
TEST_ROWS = 200_000
MISSING_SHARE = 0.1
INFORMATIVE = 30
ROW_ENTRIES = 50


class Workload(NamedTuple):
    task: str  # regression, binary or multiclass
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def load(name, seed, whole_table=False):
    """Load a Parquet file, or make a shape such as ``100kx28`` or ``1Mx28-nan-f64``."""
    if name.endswith(".parquet"):
        return from_parquet(Path(name), seed, whole_table)
    return synthetic(name, seed)


def synthetic(name, seed):
    """Normal and log-normal features, with smooth effects and interactions among the first 30."""
    match = SHAPE.fullmatch(name)
    if match is None:
        raise ValueError(f"A shape looks like 100kx28 or 1Mx28-nan, got {name!r}.")
    rows = int(match[1]) * {"": 1, "k": 1000, "M": 1_000_000}[match[2]]
    features, options = int(match[3]), match[4]
    random = np.random.default_rng(seed)
    dtype = np.float64 if "f64" in options else np.float32
    if "sparse" in options:
        return sparse(rows, features, random)
    X = random.standard_normal((rows + min(rows * 2, TEST_ROWS), features), dtype=dtype)
    used = min(features, INFORMATIVE)
    signal = np.zeros(len(X))
    for feature in range(used):
        column, partner = X[:, feature], X[:, random.integers(used)]
        effect = np.sin(2 * column) if feature % 3 else column * np.tanh(partner)
        signal += random.normal() * effect
    y = 2.5 * signal / signal.std() + random.logistic(size=len(X))
    X[:, ::4] = np.exp(X[:, ::4])
    if "nan" in options:
        X[random.random(X.shape, dtype=np.float32) < MISSING_SHARE] = np.nan
    task = "regression" if "regression" in options else "binary"
    y = y if task == "regression" else (y > 0).astype(np.int64)
    return Workload(task, X[:rows], y[:rows], X[rows:], y[rows:])


def sparse(rows, features, random):
    """CSR with 50 entries in a row, and two classes that depend on a fiftieth of the features."""
    shape, density = (rows + rows // 2, features), min(ROW_ENTRIES / features, 1)
    X = scipy.sparse.csr_matrix(
        scipy.sparse.random_array(shape, density=density, dtype="f4", rng=random)
    )
    signal = X @ (random.normal(size=features) * (np.arange(features) % 50 == 0))
    y = (2.5 * signal / signal.std() + random.logistic(size=len(signal)) > 0).astype(np.int64)
    return Workload("binary", X[:rows], y[:rows], X[rows:], y[rows:])


def parquet_task(path):
    """Read the task from ``datasets.json`` beside the file, or else infer it from the target."""
    index = path.with_name("datasets.json")
    for entry in json.loads(index.read_text()) if index.exists() else []:
        if entry["file"] == path.name:
            return "regression" if entry["task"] == "count" else entry["task"]
    target = pd.read_parquet(path, columns=["target"])["target"]
    if target.nunique() == 2:
        return "binary"
    return "regression" if pd.api.types.is_numeric_dtype(target) else "multiclass"


def from_parquet(path, seed, whole_table=False):
    """Split the table, or an array of its numeric columns, 75/25. The label is ``target``."""
    frame, task = pd.read_parquet(path), parquet_task(path)
    y = frame.pop("target").to_numpy()
    y = y.astype(float) if task == "regression" else np.unique(y, return_inverse=True)[1]
    numeric = frame.select_dtypes(["number", "bool"])
    X = numeric.to_numpy(np.float64, na_value=np.nan)
    if whole_table:
        X = frame.astype(dict.fromkeys(frame.columns.difference(numeric.columns), "category"))
    strata = None if task == "regression" else y
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed, stratify=strata)
    return Workload(task, X, y, X_test, y_test)
