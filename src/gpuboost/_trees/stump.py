"""The exact search for one split, among all midpoints between distinct values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost._backend import Array, is_sparse, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import midpoints
from gpuboost._formulas.impurity import CLOSE_FACTOR, Criterion, real_decrease
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import MISSING_BIN, SET_BYTES
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.reference.categories import category_set
from gpuboost._kernels.reference.search import Cut, NodeRows, as_values, best_cut, category_order
from gpuboost._kernels.reference.weighing import Weighed, weigh
from gpuboost._trees.forest import Forest


def exact_stump(kernels: Kernels, train: Dataset, classes: int, criterion: Criterion) -> Forest:
    """Return a tree of three nodes, or of one if the targets are equal or no split exists."""
    xp, target = kernels.backend.xp, train.targets[0, :]
    weight = xp.ones_like(target) if train.weight is None else train.weight
    root = weigh(target, weight, classes)
    rows = NodeRows(root.masses, root.amounts, classes)

    def dense_search(feature: int) -> Cut | None:
        return best_cut(_column(kernels, train, rows, feature)[0], rows, criterion)

    search = (
        _sparse_search(train.X.tocsc(), rows, criterion) if is_sparse(train.X) else dense_search
    )
    found = kernels.map(search, range(0 if root.is_pure else train.X.shape[1]))
    cuts = {feature: cut for feature, cut in enumerate(found) if cut is not None}
    if not cuts:
        return _leaves([root], train)
    cutoff = max(cut.gain for cut in cuts.values()) * CLOSE_FACTOR
    feature = min(feature for feature, cut in cuts.items() if cut.gain >= cutoff)
    (values, ordering), cut = _column(kernels, train, rows, feature), cuts[feature]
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


def _sparse_search(X: Any, rows: NodeRows, criterion: Criterion) -> Callable[[int], Cut | None]:
    """All the rows without an entry act as one row at zero, or as one for each class."""
    masses, amounts = to_host(rows.masses), to_host(rows.amounts)

    def merged(chosen: Any) -> np.ndarray:
        if not rows.classes:
            return np.array([[masses[chosen].sum()], [amounts[chosen].sum()]])
        sums = np.zeros((2, rows.classes), np.int64)
        np.add.at(sums[0], amounts[chosen], masses[chosen])
        return sums

    totals = merged(slice(None))
    totals[1] += np.arange(max(rows.classes, 1))

    def search(feature: int) -> Cut | None:
        entries = slice(X.indptr[feature], X.indptr[feature + 1])
        stored = X.indices[entries]
        if len(stored) == 0:
            return None
        zeros = totals - merged(stored)
        zeros = zeros[:, zeros[0] > 0]
        values = np.append(X.data[entries], np.zeros(zeros.shape[1]))
        own = (np.append(masses[stored], zeros[0]), np.append(amounts[stored], zeros[1]))
        return best_cut(values, NodeRows(*own, rows.classes), criterion)

    return search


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
