"""Bin a dense or a sparse matrix by given edges."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, is_sparse
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Columns, Edges, upload

_CHUNK_ENTRIES = 1 << 16


class Prebinned(NamedTuple):
    """A matrix whose floats are gone. It has bins for all the edges that a fit will ask for."""

    shape: tuple[int, int]
    columns: Mapping[bytes, Columns]  # by `name_of_edges`


def name_of_edges(edges: Edges) -> bytes:
    return edges.values.tobytes() + edges.sources.tobytes()


def search_edges(edges: np.ndarray) -> Edges:
    return Edges.of(edges, np.arange(len(edges)))


def bin_matrix(kernels: Kernels, X: Array, edges: Edges) -> Columns:
    """``X`` may be on any backend, and ``edges`` are on the host."""
    backend = kernels.backend
    if isinstance(X, Prebinned):
        return X.columns[name_of_edges(edges)]
    if is_sparse(X):
        return upload(backend, bin_sparse(kernels, X, edges))
    return kernels.bin_columns(backend.asarray(X), upload(backend, edges))


def bin_for_search(
    kernels: Kernels, X: Array, edges: np.ndarray, level_counts: Mapping[int, int]
) -> Columns:
    is_category = np.zeros(len(edges), np.int32)
    is_category[list(level_counts)] = 1
    columns = bin_matrix(kernels, X, search_edges(edges))
    return columns._replace(is_category=kernels.backend.asarray(is_category))


def bin_sparse(kernels: Kernels, X: Any, edges: Edges) -> Columns:
    """Return host columns that have a bin for each stored entry."""
    by_column = (X if edges.features == X.shape[1] else X[:, edges.sources]).tocsc()
    starts = by_column.indptr.astype(np.int32)
    bins = np.empty(by_column.nnz, np.uint8)

    def bin_chunk(first: int) -> None:
        values = by_column.data[first : first + _CHUNK_ENTRIES].astype(np.float64)
        features = np.repeat(
            np.arange(edges.features), np.diff(starts.clip(first, first + len(values)))
        )
        bins[first : first + len(values)] = _bisect(edges.values, features, values)

    kernels.map(bin_chunk, range(0, len(bins), _CHUNK_ENTRIES))
    zero_bins = _bisect(edges.values, np.arange(edges.features), np.zeros(edges.features))
    columns = Columns.dense(bins, edges, 0, X.shape[0])
    return columns._replace(
        is_sparse=True,
        entry_starts=starts,
        entry_rows=by_column.indices.astype(np.int32, copy=False),
        zero_bins=zero_bins.astype(np.int32),
    )


def _bisect(edges: np.ndarray, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    places, step = features * BINS, BINS // 2
    while step > 0:
        places += (edges.take(places + (step - 1)) < values) * step
        step //= 2
    return np.where(np.isnan(values), MISSING_BIN, places % BINS)


def blocks_of(kernels: Kernels, columns: Columns) -> Array:
    """Return the ``blocks`` of a workspace, which sparse columns leave unread."""
    return columns.bins if columns.is_sparse else kernels.interleave(columns)
