"""The rows from which bin edges are chosen, as sortable columns, from dense or sparse input."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, is_sparse, to_host
from gpuboost._data.binning import bin_matrix, bin_sparse
from gpuboost._data.features import row_chunks
from gpuboost._formulas.random import FOR_BIN_EDGES, draw, draw_below
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Edges

SAMPLE_ROWS = 1 << 15
UNIT_MASS = 256
"""Weights become integer masses. A weight of 1 is this mass, unless the largest would overflow."""


class Chunk(NamedTuple):
    """Some features, and a call that gives their float64 values [feature, row] and their masses.

    The masses are int64 [row] or [feature, row], or None if all are `UNIT_MASS`. NaN is ignored.
    """

    places: np.ndarray  # among the features asked for
    load: Callable[[], tuple[Array, Array | None]]


def sample_rows(rows: int, seed: int) -> np.ndarray:
    """Draw one row from each of up to `SAMPLE_ROWS` equal stretches."""
    count = min(rows, SAMPLE_ROWS)
    bounds = np.arange(count + 1) * rows // count
    return bounds[:-1] + draw_below(draw(seed, FOR_BIN_EDGES), np.arange(count), np.diff(bounds))


def chunks_of(
    kernels: Kernels, X: Array, rows: np.ndarray, mass: Array | None, features: np.ndarray
) -> list[Chunk]:
    if is_sparse(X):
        host_mass = np.full(len(rows), UNIT_MASS) if mass is None else to_host(mass)
        sample = X[rows][:, features].tocsc()
        groups = like_lengths(np.maximum(np.diff(sample.indptr), BINS), kernels.chunk_cells)
        return [Chunk(places, partial(_padded, sample, places, host_mass)) for places in groups]
    backend = kernels.backend
    device_rows, size = backend.asarray(rows), max(kernels.chunk_cells // max(len(rows), BINS), 1)

    def load(places: np.ndarray) -> tuple[Array, Array | None]:
        return kernels.gather_columns(X, device_rows, backend.asarray(features[places])), mass

    parts = np.split(np.arange(len(features)), range(size, len(features), size))
    return [Chunk(places, partial(load, places)) for places in parts]


def like_lengths(lengths: np.ndarray, cells: int) -> list[np.ndarray]:
    """Group places of like length, so that a group padded to its longest has about ``cells``."""
    order, groups = np.argsort(-lengths, kind="stable"), []
    while len(order) > 0:
        places, order = np.split(order, [max(cells // int(lengths[order[0]]), 1)])
        groups.append(places)
    return groups


def _padded(sample: Any, places: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All of a feature's absent entries become one zero, with their mass."""
    part = sample[:, places]
    lengths = np.diff(part.indptr)
    is_entry = np.arange(lengths.max() + 1) < lengths[:, None]
    values, masses = np.full(is_entry.shape, np.nan), np.zeros(is_entry.shape, np.int64)
    values[is_entry], masses[is_entry] = part.data, mass[part.indices]
    values[lengths < len(mass), -1] = 0.0
    masses[:, -1] = mass.sum() - masses.sum(axis=1)
    return values, masses


def rows_with_other_values(
    kernels: Kernels, X: Array, levels: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """A value is one of the levels if nudging them all down changes how many lie below it."""
    nudged = np.nextafter(levels, -np.inf, out=levels.copy(), where=levels < np.inf)
    both = [Edges.of(values, features) for values in (levels, nudged)]
    if is_sparse(X):
        own, other = (bin_sparse(kernels, X, edges) for edges in both)
        found = [own.entry_rows[(own.bins == other.bins) & (own.bins != MISSING_BIN)]]
        for feature in np.flatnonzero(own.zero_bins == other.zero_bins):
            stored = own.entry_rows[own.entry_starts[feature] : own.entry_starts[feature + 1]]
            found.append(np.delete(np.arange(own.rows), stored))
        return np.concatenate(found)
    xp, found = kernels.backend.xp, []
    for start, chunk in row_chunks(X, kernels.binning_cells // len(features)):
        bins, nudged_bins = (bin_matrix(kernels, chunk, edges).matrix() for edges in both)
        is_other = xp.any((bins == nudged_bins) & (bins != MISSING_BIN), axis=0)
        found.append(start + to_host(xp.nonzero(is_other)[0]))
    return np.concatenate(found)
