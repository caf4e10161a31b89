"""The data sets: synthetic shapes, and Parquet files."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from benchmarks.variants import VARIANTS

SHAPE = re.compile(r"(\d+)([kM]?)x(\d+)")
FORMS = ("nan", "f64", "sparse", "onehot", "categories", "frame", "onerow")
TASKS = ("regression", "ranking", "7classes", "26classes", "3outputs")
TEST_ROWS = 200_000
MISSING_SHARE = 0.1
INFORMATIVE = 30
ROW_ENTRIES = 50
QUERY_ROWS = 100
LEVELS = 20


class Workload(NamedTuple):
    task: str  # regression, binary, multiclass or ranking
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    qid: np.ndarray | None = None
    qid_test: np.ndarray | None = None
    options: tuple[str, ...] = ()

    def head(self, rows):
        qid = None if self.qid is None else self.qid[:rows]
        return self._replace(X=self.X[:rows], y=self.y[:rows], qid=qid)


def options_of(name):
    return () if name.endswith(".parquet") else tuple(name.split("-")[1:])


def load(name, seed, whole_table=False):
    """Load a Parquet file, or make a shape such as ``100kx28`` or ``1Mx28-nan-f64``."""
    if name.endswith(".parquet"):
        return from_parquet(Path(name), seed, whole_table)
    return synthetic(name, seed)


def synthetic(name, seed):
    match, options = SHAPE.fullmatch(name.split("-")[0]), options_of(name)
    if match is None or set(options) - {*FORMS, *TASKS, *VARIANTS}:
        known = [*FORMS, *TASKS, *VARIANTS]
        raise ValueError(f"A shape looks like 1Mx28-nan, with any of {known}, got {name!r}.")
    rows = int(match[1]) * {"": 1, "k": 1000, "M": 1_000_000}[match[2]]
    random = np.random.default_rng(seed)
    make = (
        sparse
        if "sparse" in options
        else levelled
        if {"onehot", "categories"} & {*options}
        else dense
    )
    X, signal = make((rows + min(max(rows, 10_000), TEST_ROWS), int(match[3])), options, random)
    task, y = target(2.5 * signal / signal.std(), options, random)
    if "frame" in options:
        X = pd.DataFrame(X).add_prefix("x")
    qid = np.split(np.arange(len(y)) // QUERY_ROWS, [rows]) if task == "ranking" else (None, None)
    return Workload(task, X[:rows], y[:rows], X[rows:], y[rows:], *qid, options)


def dense(shape, options, random):
    """Normal and log-normal features, with smooth effects and interactions among the first 30."""
    X = random.standard_normal(shape, dtype=np.float64 if "f64" in options else np.float32)
    used = min(shape[1], INFORMATIVE)
    signal = np.zeros(len(X))
    for feature in range(used):
        column, partner = X[:, feature], X[:, random.integers(used)]
        effect = np.sin(2 * column) if feature % 3 else column * np.tanh(partner)
        signal += random.normal() * effect
    X[:, ::4] = np.exp(X[:, ::4])
    if "nan" in options:
        X[random.random(X.shape, dtype=np.float32) < MISSING_SHARE] = np.nan
    return X, signal


def sparse(shape, options, random):
    """CSR with 50 entries in a row, and a signal in a fiftieth of the features."""
    density, features = min(ROW_ENTRIES / shape[1], 1), shape[1]
    X = scipy.sparse.random_array(shape, density=density, dtype="f4", rng=random)
    X = scipy.sparse.csr_matrix(X)
    return X, X @ (random.normal(size=features) * (np.arange(features) % 50 == 0))


def levelled(shape, options, random):
    """Categories of 20 uneven levels: half of a table's columns, or nine tenths once one-hot."""
    rows, features = shape
    count = features // 2 if "categories" in options else features * 9 // 10 // LEVELS
    width = 1 if "categories" in options else LEVELS
    numbers, signal = dense((rows, features - count * width), options, random)
    codes = (random.random((count, rows)) ** 2 * LEVELS).astype(int)
    signal += sum(random.normal(size=LEVELS)[each] for each in codes[:INFORMATIVE]) / 2
    if "categories" in options:
        columns = {f"c{at}": pd.Categorical(each) for at, each in enumerate(codes)}
        return pd.DataFrame(numbers).add_prefix("x").assign(**columns), signal
    return np.hstack([numbers, *np.eye(LEVELS, dtype=numbers.dtype)[codes]]), signal


def target(signal, options, random):
    y = signal + random.logistic(size=len(signal))
    if "poisson" in options:
        return "regression", random.poisson(np.exp(signal / 3)) * 1.0
    if {"gamma", "tweedie"} & {*options}:
        shapes = random.poisson(1.0, len(y)) if "tweedie" in options else 2.0
        return "regression", random.gamma(shapes, np.exp(signal / 3))
    if "3outputs" in options:
        return "regression", np.column_stack([y, np.abs(y), np.sin(signal)])
    if {"regression", "quantile", "absolute", "huber", "custom"} & {*options}:
        return "regression", y
    if "ranking" in options:
        return "ranking", np.digitize(y, np.quantile(y, [0.5, 0.8, 0.93, 0.98]))
    for classes in (int(each.removesuffix("classes")) for each in options if "classes" in each):
        return "multiclass", np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return "binary", (y > (6 if "negatives" in options else 0)).astype(np.int64)


def listed_task(path):
    """Read the task from ``datasets.json`` beside the file, or else infer it from the target."""
    index = path.with_name("datasets.json")
    for entry in json.loads(index.read_text()) if index.exists() else []:
        if entry["file"] == path.name:
            return entry["task"]
    target = pd.read_parquet(path, columns=["target"])["target"]
    if target.nunique() == 2:
        return "binary"
    return "regression" if pd.api.types.is_numeric_dtype(target) else "multiclass"


def parquet_task(path):
    return listed_task(path).replace("count", "regression")


def from_parquet(path, seed, whole_table=False):
    """Split the table, or an array of its numeric columns, 75/25. The label is ``target``."""
    frame, task = pd.read_parquet(path), parquet_task(path)
    y = frame.pop("target").to_numpy()
    y = y.astype(float) if task == "regression" else np.unique(y, return_inverse=True)[1]
    qid = frame.pop("qid").to_numpy() if task == "ranking" else None
    numeric = frame.select_dtypes(["number", "bool"])
    X = numeric.to_numpy(np.float64, na_value=np.nan)
    if task == "ranking":
        ((train, test),) = GroupShuffleSplit(1, test_size=0.25, random_state=seed).split(X, y, qid)
        return Workload(task, X[train], y[train], X[test], y[test], qid[train], qid[test])
    if whole_table:
        X = frame.astype(dict.fromkeys(frame.columns.difference(numeric.columns), "category"))
    strata = None if task == "regression" else y
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed, stratify=strata)
    return Workload(task, X, y, X_test, y_test)
