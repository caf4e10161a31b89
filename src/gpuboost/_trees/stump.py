"""The exact search for one split, among all midpoints between distinct values."""

import math
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of, is_sparse, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import midpoints
from gpuboost._data.samples import like_lengths
from gpuboost._formulas.impurity import CLOSE_FACTOR, Criterion, real_decrease
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import MISSING_BIN, SET_BYTES
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.reference.categories import category_set
from gpuboost._kernels.reference.search import (
    NodeRows,
    as_values,
    best_cut,
    category_order,
    rate_cuts,
)
from gpuboost._kernels.reference.weighing import Weighed, weigh
from gpuboost._trees.forest import Forest

# Rating takes many temporary arrays, so its chunks are this many times smaller than others.
_ARRAYS_IN_CACHE = 8


def exact_stump(kernels: Kernels, train: Dataset, classes: int, criterion: Criterion) -> Forest:
    """Return a tree of three nodes, or of one if the targets are equal or no split exists."""
    xp, target = kernels.backend.xp, train.targets[0, :]
    weight = xp.ones_like(target) if train.weight is None else train.weight
    root = weigh(target, weight, classes)
    rows = NodeRows(root.masses, root.amounts, classes)
    if root.is_pure:
        return _leaves([root], train)
    gains = _best_gains(kernels, train, rows, criterion)
    feature = int(np.argmax(gains >= gains.max() * CLOSE_FACTOR))
    values, ordering = _column(kernels, train, rows, feature)
    cut = best_cut(values, rows, criterion)
    if cut is None:
        return _leaves([root], train)
    goes_left = (values <= cut.last_left) | (xp.isnan(values) & cut.missing_left)
    children = [weigh(target[side], weight[side], classes) for side in (goes_left, ~goes_left)]
    stump = _leaves([root, *children], train)
    stump.feature[0], stump.missing_left[0], stump.left[0] = feature, cut.missing_left, 1
    stump.gain[0] = real_decrease(cut.gain, root.mass_scale, root.target_scale)
    if ordering is not None:
        stump.threshold[0] = np.nan
        stump.sets[0] = to_host(category_set(*ordering, int(cut.last_left), int(cut.missing_left)))
    elif cut.first_right is not None:
        stump.threshold[0] = midpoints(np.array(cut.last_left), np.array(cut.first_right))
    return stump


def _column(
    kernels: Kernels, train: Dataset, rows: NodeRows, feature: int
) -> tuple[Array, tuple[Array, Array] | None]:
    """Return float64 values; for a category they are ranks, and come with its `category_order`."""
    backend = kernels.backend
    xp = backend.xp
    if is_sparse(train.X):
        return backend.asarray(train.X[:, [feature]].toarray()[:, 0].astype(np.float64)), None
    places = (backend.arange(train.X.shape[0]), backend.asarray(np.array([feature])))
    values = kernels.gather_columns(train.X, *places)[0, :]
    if feature not in train.level_counts:
        return values, None
    bins = to_integer(xp.where(xp.isnan(values), float(MISSING_BIN), values))
    ordering = category_order(bins, rows)
    return as_values(xp.take(xp.argsort(ordering[0]), bins)), ordering


def _best_gains(
    kernels: Kernels, train: Dataset, rows: NodeRows, criterion: Criterion
) -> np.ndarray:
    """Return the gain of each feature's best split. Numbers are rated many features at a time."""
    backend, (count, width) = kernels.backend, train.X.shape
    gains, cells = np.empty(width), kernels.chunk_cells // _ARRAYS_IN_CACHE

    def rate(places: Any, values: Array, own: NodeRows) -> None:
        rated = rate_cuts(values, own, criterion).gains
        gains[places] = to_host(backend_of(rated).xp.max(rated, axis=(0, 2)))

    def rate_dense(places: np.ndarray) -> None:
        values = kernels.gather_columns(train.X, backend.arange(count), backend.asarray(places))
        rate(places, values, rows)

    if is_sparse(train.X):
        X, host = (
            train.X.tocsc(),
            NodeRows(to_host(rows.masses), to_host(rows.amounts), rows.classes),
        )
        totals = _sums(host, slice(None), np.zeros(count, np.int64), 1)
        groups = like_lengths(np.diff(X.indptr) + rows.classes + 1, cells)
        kernels.map(lambda places: rate(places, *_padded(X[:, places], host, totals)), groups)
        return gains
    kernels.map(rate_dense, like_lengths(np.full(width, count), cells))
    for feature in train.level_counts:
        rate([feature], _column(kernels, train, rows, feature)[0][None, :], rows)
    return gains


def _sums(rows: NodeRows, chosen: Any, features: np.ndarray, count: int) -> np.ndarray:
    """Return [mass | amount, feature, class]. Regression has one class, and classes no amount."""
    sums = np.zeros((2, count, max(rows.classes, 1)), np.int64)
    cells = features * rows.classes + rows.amounts[chosen] if rows.classes else features
    np.add.at(sums[0].reshape(-1), cells, rows.masses[chosen])
    if not rows.classes:
        np.add.at(sums[1].reshape(-1), cells, rows.amounts[chosen])
    return sums


def _padded(part: Any, rows: NodeRows, totals: np.ndarray) -> tuple[np.ndarray, NodeRows]:
    """Lay sparse columns out in rows. Their absent entries act as one zero for each class."""
    lengths, width = np.diff(part.indptr), totals.shape[2]
    is_entry = np.arange(lengths.max() + width) < lengths[:, None]
    values, (masses, amounts) = (
        np.full(is_entry.shape, np.nan),
        np.zeros((2, *is_entry.shape), np.int64),
    )
    values[is_entry] = part.data
    masses[is_entry], amounts[is_entry] = rows.masses[part.indices], rows.amounts[part.indices]
    absent = totals - _sums(rows, part.indices, np.nonzero(is_entry)[0], len(lengths))
    masses[:, -width:], amounts[:, -width:] = absent[0], absent[1] + np.arange(width)
    values[:, -width:] = np.where(absent[0] > 0, 0.0, np.nan)
    return values, NodeRows(masses, amounts, rows.classes)


def _leaves(nodes: list[Weighed], train: Dataset) -> Forest:
    value = np.stack([to_host(node.value) for node in nodes])
    return Forest(
        intercept=np.zeros(value.shape[1]),
        roots=np.array([0, len(nodes)], np.int32),
        feature=np.zeros(len(nodes), np.int32),
        threshold=np.full(len(nodes), math.inf),
        missing_left=np.zeros(len(nodes), np.int32),
        left=np.zeros(len(nodes), np.int32),
        value=value[:, 0] if value.shape[1] == 1 else value,
        gain=np.zeros(len(nodes)),
        cover=np.array([node.mass / node.mass_scale for node in nodes]),
        sets=np.zeros((len(nodes), SET_BYTES if train.level_counts else 0), np.uint8),
    )
