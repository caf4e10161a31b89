"""Choose the rows that a fit holds out for validation."""

import math
from operator import add, or_

import numpy as np

from gpuboost._backend import backend_of, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._formulas.random import DRAWS, FOR_FOLDS, draw

_MOST_FOLDS = 4
# Steps of the golden ratio spread most evenly round a circle, and keep time with no pattern.
_GOLDEN_STEP = 0x9E3779B9


def hold_out(data: Dataset, fraction: float, seed: int, wanted_rows: int = 1) -> list[np.ndarray]:
    """Return folds of about a ``fraction`` each, as many as fit and are needed for ``wanted_rows``.

    A fold takes its share of each class, or else of the queries, but never the first of them.
    """
    count = min(math.ceil(wanted_rows / (fraction * data.all_rows)), int(1 / fraction), _MOST_FOLDS)
    places = _places(data)
    turns = (places * _GOLDEN_STEP + draw(seed, FOR_FOLDS)) % DRAWS
    numbers = np.where(places > 0, turns // int(fraction * DRAWS), -1)
    folds = [np.flatnonzero(numbers == fold) for fold in range(count)]
    return [rows for rows in folds if data.peers.combine(len(rows), add) > 0]


def _places(data: Dataset) -> np.ndarray:
    """Return the number of each row's query, or its place among all rows of its class."""
    xp, targets, ids = backend_of(data.targets).xp, data.targets, data.ids
    if data.query is not None:
        return np.unique(data.query, return_inverse=True)[1]
    if targets.dtype != xp.uint8:
        return ids
    labels = to_host(xp.argmax(targets, axis=0) if targets.shape[0] > 1 else targets[0, :])
    starts, classes = np.flatnonzero(np.diff(ids, prepend=-2) > 1), max(targets.shape[0], 2)
    # Other workers' rows lie between these runs.
    runs = dict(zip(ids[starts].tolist(), np.split(labels, starts[1:]), strict=True))
    own_counts = {first: np.bincount(run, minlength=classes) for first, run in runs.items()}
    places, before = [], np.zeros(classes, np.int64)
    for first, counts in sorted(data.peers.combine(own_counts, or_).items()):
        if first in runs:
            ranks = np.argsort(np.argsort(runs[first], kind="stable"))
            places.append(ranks + (before - np.cumsum(counts) + counts)[runs[first]])
        before = before + counts
    return np.concatenate(places)
