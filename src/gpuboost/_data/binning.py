"""Bin a dense or a sparse matrix by given edges."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, is_sparse, to_host
from gpuboost._kernels.bisection import Entries, bin_entry
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Columns, Edges, upload

_CHUNK_ENTRIES = 1 << 18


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
    backend, numbers = kernels.backend, np.arange(edges.features, dtype=np.int32)
    uploaded = upload(backend, edges)

    def bins_of(values: np.ndarray, features: np.ndarray) -> np.ndarray:
        out = np.empty(len(values), np.int64)
        entries = upload(backend, Entries(values.astype(np.float64), features, out))
        kernels.for_all(bin_entry, entries, uploaded, len(values))
        return to_host(entries.bins)

    bins = np.empty(by_column.nnz, np.uint8)
    for first in range(0, len(bins), _CHUNK_ENTRIES):
        stop = min(first + _CHUNK_ENTRIES, len(bins))
        features = np.repeat(numbers, np.diff(starts.clip(first, stop)))
        bins[first:stop] = bins_of(by_column.data[first:stop], features)
    zero_bins = bins_of(np.zeros(edges.features), numbers)
    columns = Columns.dense(bins, edges, 0, X.shape[0])
    return columns._replace(
        is_sparse=True,
        entry_starts=starts,
        entry_rows=by_column.indices.astype(np.int32, copy=False),
        zero_bins=zero_bins.astype(np.int32),
    )


def blocks_of(kernels: Kernels, columns: Columns) -> Array:
    """Return the ``blocks`` of a workspace, which sparse columns leave unread."""
    return columns.bins if columns.is_sparse else kernels.interleave(columns)
