"""Choose the rows that a fit holds out for validation."""

import math

import numpy as np

from gpuboost._backend import backend_of, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._formulas.random import FOR_FOLDS, draw

_MOST_FOLDS = 4


def hold_out(data: Dataset, fraction: float, seed: int, wanted_rows: int = 1) -> list[np.ndarray]:
    """Return folds of a ``fraction`` each, as many as fit and are needed for ``wanted_rows``.

    Folds take rows at even steps through the sorted targets, or else whole queries. With a
    fraction of at most a half, no fold takes two neighbours, so every class stays in training.
    """
    count = min(
        math.ceil(wanted_rows / (fraction * data.targets.shape[1])), int(1 / fraction), _MOST_FOLDS
    )
    order = _shuffled_queries(data, seed) if data.query is not None else _by_target(data, seed)
    steps = np.arange(len(order) + 1)
    folds = [order[np.diff(np.floor((steps + fold) * fraction)) > 0] for fold in range(count)]
    if data.query is not None:
        folds = [np.flatnonzero(np.isin(data.query, queries)) for queries in folds]
    return [np.sort(rows) for rows in folds if 0 < len(rows) < data.targets.shape[1]]


def _shuffled_queries(data: Dataset, seed: int) -> np.ndarray:
    queries = np.unique(np.asarray(data.query))
    return queries[np.argsort(draw(draw(seed, FOR_FOLDS), np.arange(len(queries))))]


def _by_target(data: Dataset, seed: int) -> np.ndarray:
    """Leave out any row that is the only one of its class."""
    xp, targets = backend_of(data.targets).xp, data.targets
    has_classes = targets.dtype == xp.uint8
    is_one_hot = has_classes and targets.shape[0] > 1
    keys = to_host(xp.argmax(targets, axis=0) if is_one_hot else targets[0, :])
    order = np.lexsort((draw(draw(seed, FOR_FOLDS), np.arange(len(keys))), keys))
    return order[np.bincount(keys)[keys[order]] > 1] if has_classes else order
