"""Choose bin edges, on the device, for many features at once.

A feature with no more distinct values than bins gets a bin for each. Otherwise bins hold equal
weight, except that no single value counts for more than one bin, so a column that is mostly
zeros still spends its bins on the other values.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, to_host
from gpuboost._data.features import row_chunks
from gpuboost._data.sums import scale_to_bits
from gpuboost._formulas.random import FOR_BIN_EDGES, draw, draw_below
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Edges, upload

SAMPLE_ROWS = 1 << 15
# Weights become integer masses. A weight of 1 is this mass, unless the largest would overflow.
_UNIT_MASS = 256
_MASS_BITS = 30
_NO_CAP = 1 << 62


class _Runs(NamedTuple):
    """The runs of equal values in sorted columns that are laid end to end."""

    values: Array  # float64 [feature * row]
    ends: Array  # [run]: the position of its last value
    mass_before: Array  # [run + 1]
    first: Array  # [feature]: its range of runs, without those of NaN
    stop: Array


def find_edges(
    kernels: Kernels, X: Array, weight: Array | None, max_bin: int, seed: int
) -> np.ndarray:
    """Return the ``values`` of an `Edges` record as a host array [feature, BINS]."""
    backend = kernels.backend
    rows, features = X.shape
    bins = min(max_bin, MISSING_BIN)
    sample = _sample_rows(rows, seed)
    mass = None
    if weight is not None:
        mass = _masses(backend, backend.xp.take(weight, backend.asarray(sample)))
    edges, levels = _in_chunks(kernels, X, sample, mass, bins, np.arange(features))
    # Where every value can have its own bin, the sample may have missed a rare one.
    few = np.flatnonzero(~np.isnan(levels[:, 0]))
    if rows > SAMPLE_ROWS and len(few) > 0:
        missed = _rows_with_other_values(kernels, X, levels[few], few)
        if len(missed) > 0:
            edges[few], _ = _in_chunks(kernels, X, np.union1d(sample, missed), None, bins, few)
    return edges


def _rows_with_other_values(
    kernels: Kernels, X: Array, levels: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """A value is one of the levels if nudging them all down changes how many lie below it."""
    backend = kernels.backend
    nudged = np.nextafter(levels, -np.inf, out=levels.copy(), where=levels < np.inf)
    both = [upload(backend, Edges.of(values, features)) for values in (levels, nudged)]
    found = []
    for start, chunk in row_chunks(X, kernels.binning_cells // len(features)):
        bins, nudged_bins = (kernels.bin_columns(chunk, edges).matrix() for edges in both)
        is_other = backend.xp.any((bins == nudged_bins) & (bins != MISSING_BIN), axis=0)
        found.append(start + to_host(backend.xp.nonzero(is_other)[0]))
    return np.concatenate(found)


def _sample_rows(rows: int, seed: int) -> np.ndarray:
    """Draw one row from each of up to `SAMPLE_ROWS` equal stretches."""
    count = min(rows, SAMPLE_ROWS)
    bounds = np.arange(count + 1) * rows // count
    return bounds[:-1] + draw_below(draw(seed, FOR_BIN_EDGES), np.arange(count), np.diff(bounds))


def _masses(backend: Backend, weight: Array) -> Array:
    xp = backend.xp
    scale = min(float(_UNIT_MASS), scale_to_bits(weight, _MASS_BITS))
    return xp.astype(xp.ceil(weight * scale), xp.int64)


def _in_chunks(
    kernels: Kernels,
    X: Array,
    rows: np.ndarray,
    mass: Array | None,
    bins: int,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    size = max(kernels.chunk_cells // len(rows), 1)
    chunks = [features[start : start + size] for start in range(0, len(features), size)]
    work = partial(_chunk_edges, kernels, X, kernels.backend.asarray(rows), mass, bins)
    edges, levels = zip(*kernels.map(work, chunks), strict=True)
    return np.concatenate(edges), np.concatenate(levels)


def _chunk_edges(
    kernels: Kernels, X: Array, rows: Array, mass: Array | None, bins: int, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges, and the lowest distinct values or NaN if there are more than bins."""
    backend = kernels.backend
    xp = backend.xp
    runs = _find_runs(backend, kernels.gather_columns(X, rows, backend.asarray(features)), mass)
    cuts = _choose_cuts(backend, runs, bins)
    positions = xp.take(runs.ends, xp.reshape(xp.minimum(cuts, runs.ends.shape[0] - 1), (-1,)))
    following = xp.minimum(positions + 1, runs.values.shape[0] - 1)
    low, high = (
        to_host(xp.take(runs.values, at)).reshape(cuts.shape) for at in (positions, following)
    )
    runs_left = to_host(runs.stop[:, None] - cuts)
    middles = np.where(runs_left > 1, midpoints(low, high), np.inf)
    middles[:, 1:][middles[:, 1:] == middles[:, :-1]] = np.inf
    edges, levels = np.full((2, len(features), BINS), np.inf)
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
        mass_before[1:] = (ends + 1) * _UNIT_MASS
    else:
        mass_before[1:] = xp.take(xp.cumulative_sum(xp.take(mass, xp.reshape(order, (-1,)))), ends)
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
