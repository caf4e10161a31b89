"""Choose bin edges, on the device, for many features at once.

A feature with no more distinct values than bins gets a bin for each. Otherwise bins hold equal
weight, except that no single value counts for more than one bin, so a column that is mostly
zeros still spends its bins on the other values.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, backend_of, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.samples import (
    SAMPLE_ROWS,
    UNIT_MASS,
    Chunk,
    chunks_of,
    rows_with_other_values,
    sample_rows,
)
from gpuboost._data.sums import scale_to_bits
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.contract import Kernels

_MASS_BITS = 30
_NO_CAP = 1 << 62


class _Runs(NamedTuple):
    """The runs of equal values in sorted columns that are laid end to end."""

    values: Array  # float64 [feature * row]
    ends: Array  # [run]: the position of its last value
    mass_before: Array  # [run + 1]
    first: Array  # [feature]: its range of runs, without those of NaN
    stop: Array


def find_edges(kernels: Kernels, data: Dataset, max_bin: int, seed: int) -> np.ndarray:
    """Return the ``values`` of an `Edges` record as a host array [feature, BINS]."""
    X, backend, sample = data.X, kernels.backend, sample_rows(data.X.shape[0], seed)
    weight = None if data.weight is None else backend.xp.take(data.weight, backend.asarray(sample))
    edges, few, levels = sample_edges(kernels, data._replace(weight=weight), sample, max_bin)
    if X.shape[0] > SAMPLE_ROWS and len(few) > 0:
        missed = rows_with_other_values(kernels, X, levels, few)
        if len(missed) > 0:
            edges[few] = unweighted_edges(kernels, X, np.union1d(sample, missed), max_bin, few)
    return edges


def sample_edges(
    kernels: Kernels, data: Dataset, sample: np.ndarray, max_bin: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return edges from some rows, whose weights alone ``data`` holds.

    Where every value can have its own bin, the sample may have missed a rare one. So also return
    those features, and their values [feature, BINS].
    """
    mass = None if data.weight is None else _masses(kernels.backend, data.weight)
    edges, levels = _in_chunks(kernels, data.X, sample, mass, max_bin, np.arange(data.X.shape[1]))
    for feature, count in data.level_counts.items():
        edges[feature], levels[feature] = level_edges(count), np.nan
    few = np.flatnonzero(~np.isnan(levels[:, 0]))
    return edges, few, levels[few]


def unweighted_edges(
    kernels: Kernels, X: Array, rows: np.ndarray, max_bin: int, features: np.ndarray
) -> np.ndarray:
    return _in_chunks(kernels, X, rows, None, max_bin, features)[0]


def level_edges(count: int) -> np.ndarray:
    """Return the edges that make each of a category's codes its own bin."""
    return np.where(np.arange(BINS) < count - 1, np.arange(BINS) + 0.5, np.inf)


def _masses(backend: Backend, weight: Array) -> Array:
    xp = backend.xp
    scale = min(float(UNIT_MASS), scale_to_bits(weight, _MASS_BITS))
    return xp.astype(xp.ceil(weight * scale), xp.int64)


def _in_chunks(
    kernels: Kernels,
    X: Array,
    rows: np.ndarray,
    mass: Array | None,
    max_bin: int,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    edges, levels = np.empty((len(features), BINS)), np.empty((len(features), BINS))

    def fill(chunk: Chunk) -> None:
        edges[chunk.places], levels[chunk.places] = _chunk_edges(
            *chunk.load(), min(max_bin, MISSING_BIN)
        )

    kernels.map(fill, chunks_of(kernels, X, rows, mass, features))
    return edges, levels


def _chunk_edges(columns: Array, mass: Array | None, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges, and the lowest distinct values or NaN if there are more than bins."""
    backend = backend_of(columns)
    xp = backend.xp
    runs, bins = _find_runs(backend, columns, mass), min(bins, columns.shape[1] + 1)
    cuts = _choose_cuts(backend, runs, bins)
    positions = xp.take(runs.ends, xp.reshape(xp.minimum(cuts, runs.ends.shape[0] - 1), (-1,)))
    following = xp.minimum(positions + 1, runs.values.shape[0] - 1)
    low, high = (
        to_host(xp.take(runs.values, at)).reshape(cuts.shape) for at in (positions, following)
    )
    runs_left = to_host(runs.stop[:, None] - cuts)
    middles = np.where(runs_left > 1, midpoints(low, high), np.inf)
    middles[:, 1:][middles[:, 1:] == middles[:, :-1]] = np.inf
    edges, levels = np.full((2, columns.shape[0], BINS), np.inf)
    edges[:, : bins - 1] = np.sort(middles)
    levels[:, : bins - 1] = np.where(runs_left > 0, low, np.inf)
    levels[to_host(runs.stop - runs.first) > bins] = np.nan
    return edges, levels


def _find_runs(backend: Backend, columns: Array, mass: Array | None) -> _Runs:
    xp = backend.xp
    features, rows = columns.shape
    if mass is None:
        columns = xp.sort(columns, axis=1, stable=False)
    else:
        order = xp.argsort(columns, axis=1, stable=False)
        columns = xp.take_along_axis(columns, order, axis=1)
    is_end = xp.ones((features, rows), dtype=xp.bool, device=backend.device)
    is_end[:, :-1] = columns[:, :-1] != columns[:, 1:]
    (ends,) = xp.nonzero(xp.reshape(is_end, (-1,)))
    mass_before = backend.zeros(ends.shape[0] + 1, xp.int64)
    if mass is None:
        mass_before[1:] = (ends + 1) * UNIT_MASS
    else:
        ranked = xp.take_along_axis(xp.broadcast_to(mass, order.shape), order, axis=1)
        mass_before[1:] = xp.take(xp.cumulative_sum(xp.reshape(ranked, (-1,))), ends)
    starts = backend.arange(features) * rows
    # NaN sorts last.
    stops = starts + rows - xp.count_nonzero(xp.isnan(columns), axis=1)
    first, stop = xp.searchsorted(ends, starts), xp.searchsorted(ends, stops)
    return _Runs(xp.reshape(columns, (-1,)), ends, mass_before, first, stop)


def _choose_cuts(backend: Backend, runs: _Runs, bins: int) -> Array:
    """Return the runs [feature, bins - 1] that end a bin. Some repeat or lie past the feature."""
    xp = backend.xp
    mass_before = _capped_mass_before(backend, runs, bins)
    steps = backend.arange(bins)[None, 1:]
    offset = xp.take(mass_before, runs.first)[:, None]
    targets = offset + _per_feature(backend, runs, mass_before)[:, None] * steps // bins
    by_mass = xp.searchsorted(mass_before, targets) - 1
    each_run = runs.first[:, None] + steps - 1
    return xp.where((runs.stop - runs.first > bins)[:, None], by_mass, each_run)


def _per_feature(backend: Backend, runs: _Runs, running_sum: Array) -> Array:
    return backend.xp.take(running_sum, runs.stop) - backend.xp.take(running_sum, runs.first)


def _capped_mass_before(backend: Backend, runs: _Runs, bins: int) -> Array:
    """Cap each run at one bin's mass. Capping lowers that mass, so repeat until it settles."""
    xp = backend.xp
    running_sum = partial(xp.cumulative_sum, include_initial=True)
    mass = runs.mass_before[1:] - runs.mass_before[:-1]
    crowded = runs.stop - runs.first > bins
    cap = xp.where(crowded, _per_feature(backend, runs, runs.mass_before) // bins, _NO_CAP)
    if bool(xp.max(mass) <= xp.min(cap)):
        return runs.mass_before
    feature_of_run = xp.searchsorted(runs.first, backend.arange(mass.shape[0]), side="right") - 1
    while True:
        run_cap = xp.take(cap, feature_of_run)
        is_heavy = mass > run_cap
        heavy_runs = _per_feature(backend, runs, running_sum(xp.astype(is_heavy, xp.int64)))
        light_mass = _per_feature(backend, runs, running_sum(xp.where(is_heavy, 0, mass)))
        new_cap = xp.where(crowded, light_mass // (bins - heavy_runs), _NO_CAP)
        if bool(xp.all(new_cap >= cap)):
            return running_sum(xp.minimum(mass, run_cap))
        cap = xp.minimum(cap, new_cap)


def midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return thresholds with low <= threshold < high, also for neighbours and infinities."""
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    # Adding zero turns -0.0 into 0.0, which sorts may put in either order.
    return np.where((low <= middle) & (middle < high), middle, low) + 0.0
