"""A fitted model as flat host arrays, and prediction from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, backend_of
from gpuboost._data.features import row_chunks
from gpuboost._formulas.splits import BINS, LAST_BIN
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Edges, Trees, upload


class GrownTree(NamedTuple):
    """One tree as it leaves the grower."""

    integers: np.ndarray  # int32 [(feature, bin, missing_left, left), node]
    floats: np.ndarray  # float64 [(value, gain, cover), node]


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees laid end to end, each with its nodes in breadth-first order.

    Tree ``t`` adds to output ``t % len(intercept)``. A row goes left if its value is at most the
    threshold, and a missing value goes left if ``missing_left`` is 1.
    """

    intercept: np.ndarray  # float64 [output]
    roots: np.ndarray  # int32 [tree + 1]: each tree's first node, and the end of the last tree
    feature: np.ndarray  # int32 [node]
    threshold: np.ndarray  # float64 [node]; infinite at a leaf
    missing_left: np.ndarray  # int32 [node]
    left: np.ndarray  # int32 [node]: counted from the root, and 0 at a leaf; right is left + 1
    value: np.ndarray  # float64 [node]: what the node adds if it is a leaf
    gain: np.ndarray  # float64 [node]
    cover: np.ndarray  # float64 [node]: the sum of its rows' hessians

    @classmethod
    def of(cls, intercept: np.ndarray, trees: Sequence[GrownTree], edges: np.ndarray) -> "Forest":
        integers = np.concatenate([tree.integers for tree in trees], axis=1)
        feature, last_left_bin, missing_left, left = integers
        value, gain, cover = np.concatenate([tree.floats for tree in trees], axis=1)
        roots = np.cumsum([0, *(tree.floats.shape[1] for tree in trees)], dtype=np.int32)
        threshold = np.where(left > 0, edges[feature, last_left_bin], np.inf)
        return cls(intercept, roots, feature, threshold, missing_left, left, value, gain, cover)

    @cached_property
    def _binned(self) -> tuple[Edges, Trees]:
        """The trees over bins whose edges are just the thresholds in use, which are often few."""
        sources, feature = np.unique(self.feature, return_inverse=True)
        edges = np.full((len(sources), BINS), np.inf)
        bins = np.empty(len(feature), np.int32)
        by_feature = np.split(np.argsort(feature), np.cumsum(np.bincount(feature))[:-1])
        for own_edges, nodes in zip(edges, by_feature, strict=True):
            thresholds, bins[nodes] = np.unique(self.threshold[nodes], return_inverse=True)
            own_edges[: len(thresholds)] = thresholds
        bins[self.threshold == np.inf] = LAST_BIN
        splits = (feature.astype(np.int32), bins, self.missing_left, self.left)
        trees = Trees(self.roots, *splits, self.value, len(self.roots) - 1)
        return Edges.of(edges, sources), trees

    def margins(self, kernels: Kernels, X: Array) -> Array:
        """Return float64 [output, row] on the kernels' backend, for ``X`` on any backend."""
        backend = kernels.backend
        edges, trees = (upload(backend, record) for record in self._binned)
        # Only the features in use are binned, but all of them are moved.
        width = edges.features if backend_of(X).name == backend.name else X.shape[1]
        chunks = []
        for _, rows in row_chunks(X, kernels.binning_cells // width):
            margins = constant_margins(backend, self.intercept, rows.shape[0])
            kernels.add_trees(kernels.bin_columns(backend.asarray(rows), edges), trees, margins, 0)
            chunks.append(margins)
        return chunks[0] if len(chunks) == 1 else backend.xp.concat(chunks, axis=1)


def constant_margins(backend: Backend, intercept: np.ndarray, rows: int) -> Array:
    margins = backend.empty((len(intercept), rows), backend.xp.float64)
    margins[...] = backend.asarray(intercept)[:, None]
    return margins
