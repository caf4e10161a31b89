"""Checked rows on the device that will train on them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, backend_of, to_host
from gpuboost._data.features import take_rows
from gpuboost._data.shards import ALONE, Peers, Shard
from gpuboost._data.sums import exact_mean

# Below this mean, weights are taken for shares of a whole and not for counts of rows.
_LEAST_MEAN_WEIGHT = 0.25


class Dataset(NamedTuple):
    X: Array  # float32 or float64 [row, feature]; or a SciPy CSR array, on the host
    targets: Array  # [output, row]: float64 values or numbers of classes, or uint8 marks of classes
    weight: Array | None  # float64 [row], all positive
    kept: Array | None = None  # int64 [row]: its place among the rows given, if any were dropped
    dropped: int = 0
    level_counts: Mapping[int, int] = {}  # for each feature that is split by sets of its codes
    base_margin: Array | None = None  # float64 [output, row], in place of the intercept
    query: np.ndarray | None = None  # int64 [row], on the host
    shard: Shard | None = None  # if other workers have more rows

    @property
    def peers(self) -> Peers:
        return ALONE if self.shard is None else self.shard.peers

    @property
    def ids(self) -> np.ndarray:
        return np.arange(self.targets.shape[1]) if self.shard is None else self.shard.ids

    @property
    def all_rows(self) -> int:
        return self.targets.shape[1] if self.shard is None else self.shard.all_rows

    def answers_at(self, rows: np.ndarray) -> "Dataset":
        """Return all that scoring needs of some rows."""
        backend = backend_of(self.targets)
        take, places = backend.xp.take, backend.asarray(rows)
        return Dataset(
            None,
            take(self.targets, places, axis=1),
            None if self.weight is None else take(self.weight, places),
            query=None if self.query is None else self.query[rows],
            shard=None if self.shard is None else self.shard._replace(ids=self.shard.ids[rows]),
        )

    def with_extras(self, base_margin: Array | None, query: np.ndarray | None) -> "Dataset":
        """Add what was given for all rows, the dropped ones included."""
        backend = backend_of(self.targets)
        if base_margin is not None:
            base_margin = backend.asarray(base_margin)
            if self.kept is not None:
                base_margin = backend.xp.take(base_margin, self.kept, axis=1)
        if query is not None and self.kept is not None:
            query = query[to_host(self.kept)]
        return self._replace(base_margin=base_margin, query=query)


def make_dataset(backend: Backend, X: Array, targets: Array, weight: Array | None) -> Dataset:
    data = rows_with_weight(backend, X, targets, weight)
    return data if weight is None else data._replace(weight=in_units_of_rows(data.weight))


def rows_with_weight(backend: Backend, X: Array, targets: Array, weight: Array | None) -> Dataset:
    """Move checked arrays to the backend, and drop the rows of weight zero."""
    X, targets = backend.asarray(X), backend.asarray(targets)
    if weight is None:
        return Dataset(X, targets, None)
    xp = backend.xp
    weight, kept, given = backend.asarray(weight), None, X.shape[0]
    if bool(xp.any(weight == 0)):
        (kept,) = xp.nonzero(weight)
        X, targets = take_rows(X, kept), xp.take(targets, kept, axis=1)
        weight = xp.take(weight, kept)
    return Dataset(X, targets, weight, kept, given - X.shape[0])


def in_units_of_rows(weight: Array, peers: Peers = ALONE) -> Array:
    """Scale small weights, such as 1/n, to a mean of 1.

    Otherwise ``min_child_weight`` and the regularisers would silently forbid every split.
    """
    mean = exact_mean(weight, None, peers)
    return weight / mean if mean < _LEAST_MEAN_WEIGHT else weight


def with_dropped_rows(values: Array, data: Dataset, fill: float) -> np.ndarray:
    """Spread values [..., row] over all the rows that were given, on the host."""
    if data.kept is None:
        return to_host(values)
    spread = np.full((*values.shape[:-1], values.shape[-1] + data.dropped), fill)
    spread[..., to_host(data.kept)] = to_host(values)
    return spread
