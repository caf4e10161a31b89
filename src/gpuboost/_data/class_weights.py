"""Weights that depend on a row's class."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.shards import ALONE, Peers
from gpuboost._data.sums import exact_sum
from gpuboost._formulas.primitives import to_float, to_integer


def class_factors(class_weight: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    """A fold of a cross-validation may lack a class, so a spare label alone is no error."""
    labels = classes.tolist()
    spare = [label for label in class_weight if label not in labels]
    if spare and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight has the label {spare[0]!r}, which y lacks.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def by_class(factors: np.ndarray, numbers: Array, weight: Array | None) -> Array:
    """Multiply weights by a factor for each class."""
    backend = backend_of(numbers)
    factor = backend.xp.take(backend.asarray(factors), to_integer(numbers[0, :]))
    return factor if weight is None else factor * weight


def balancing(
    numbers: Array, weight: Array | None, classes: int, peers: Peers = ALONE
) -> np.ndarray:
    """Return factors that give every class present the same weight, and keep the total."""
    totals = _class_totals(numbers, weight, classes, peers)
    even = math.fsum(totals) / np.count_nonzero(totals)
    return np.divide(even, totals, out=np.zeros(classes), where=totals > 0)


def _class_totals(numbers: Array, weight: Array | None, classes: int, peers: Peers) -> np.ndarray:
    """Return the weight of each class, for numbers of classes [1, row]."""
    marks = (to_float(numbers[0, :] == number) for number in range(classes))
    return np.array([exact_sum(mark if weight is None else mark * weight, peers) for mark in marks])
