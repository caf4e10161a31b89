"""From floats to bins."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.compiled import Matrix
from gpuboost._kernels.cpu.intrinsics import COMPARED, advance, count_below, prefetch, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Edges

# One cache line of each column, from rows that stay in the cache meanwhile.
_TILE_ROWS = 64
_PREFETCH_ROWS = 16


def gather_columns(
    task: int,
    tasks: int,
    X: Matrix,
    rows: Array,
    size: int,
    features: Array,
    count: int,
    out: Array,
) -> None:
    """``out`` is [count, size]."""
    begin, end = share(task, tasks, size)
    for index in range(begin, end):
        upcoming = rows[min(index + _PREFETCH_ROWS, end - 1)]
        prefetch(X.values, upcoming * X.row_step + features[0] * X.column_step)
        row = advance(X.values, rows[index] * X.row_step)
        for feature in range(count):
            out[feature * size + index] = row[features[feature] * X.column_step]


def bin_columns(task: int, tasks: int, X: Matrix, edges: Edges, columns: Columns) -> None:
    """Search by two vector comparisons: with every 16th edge, then with the 16 before the hit."""
    begin, end = share(task, tasks, X.rows)
    sparse_edges = scratch(np.float64, COMPARED)
    for first in range(begin, end, _TILE_ROWS):
        size = min(_TILE_ROWS, end - first)
        for feature in range(edges.features):
            values = advance(X.values, first * X.row_step + edges.sources[feature] * X.column_step)
            bins = advance(columns.bins, feature * columns.stride + first)
            own_edges = advance(edges.values, feature * BINS)
            if own_edges[COMPARED] == np.inf:
                for row in range(size):
                    prefetch(values, (row + _TILE_ROWS) * X.row_step)
                    value = values[row * X.row_step]
                    bins[row] = count_below(own_edges, value) if value == value else MISSING_BIN
                continue
            for group in range(COMPARED):
                sparse_edges[group] = own_edges[(group + 1) * COMPARED - 1]
            for row in range(size):
                prefetch(values, (row + _TILE_ROWS) * X.row_step)
                value = values[row * X.row_step]
                bin = count_below(sparse_edges, value) * COMPARED
                bin += count_below(advance(own_edges, bin), value)
                bins[row] = bin if value == value else MISSING_BIN


def interleave(task: int, tasks: int, columns: Columns, blocks: Array) -> None:
    begin, end = share(task, tasks, columns.rows)
    for first in range(begin, end, _TILE_ROWS):
        size = min(_TILE_ROWS, end - first)
        for feature in range(columns.features):
            block, lane = divmod(feature, BLOCK_FEATURES)
            source = advance(columns.bins, feature * columns.stride + first)
            target = advance(blocks, (block * columns.rows + first) * BLOCK_FEATURES + lane)
            for row in range(size):
                target[row * BLOCK_FEATURES] = source[row]
