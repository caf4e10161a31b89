"""From floats to bins."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.bisection import bin_of
from gpuboost._kernels.compiled import Matrix
from gpuboost._kernels.cpu.intrinsics import (
    COMPARED,
    SQUARE,
    advance,
    count_below,
    prefetch,
    scratch,
    transpose_square,
)
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Edges

# One cache line of each column, from rows that stay in the cache meanwhile.
_TILE_ROWS = 64
_TILE_CELLS = SQUARE * _TILE_ROWS
# Up to this many edges, trying them all is faster than searching.
_FEW_EDGES = 48
_PREFETCH_ROWS = 16
_FEW_ROWS = 8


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
    """Copy a tile of rows into columns, and bin each. The edges have the dtype of ``X``."""
    if X.rows < _FEW_ROWS:
        _bin_few_rows(task, tasks, X, edges, columns)
        return
    tile = scratch(X.values, _TILE_CELLS)
    begin, end = share(task, tasks, (X.rows + _TILE_ROWS - 1) // _TILE_ROWS)
    for first in range(begin * _TILE_ROWS, end * _TILE_ROWS, _TILE_ROWS):
        transposable = X.column_step == 1 and X.columns >= SQUARE and first + _TILE_ROWS <= X.rows
        window = -SQUARE
        for feature in range(edges.features):
            source = edges.sources[feature]
            if not transposable:
                window = source
                _copy_column(X, first, source, tile)
            elif not window <= source < window + SQUARE:
                window = min(source, X.columns - SQUARE)
                _transpose_columns(X, first, window, tile)
            values = advance(tile, (source - window) * _TILE_ROWS)
            own_edges = advance(edges.values, feature * BINS)
            bins = advance(columns.bins, feature * columns.stride + first)
            prefetch(bins, _TILE_ROWS)
            _fetch_ahead(X, first + _TILE_ROWS, source)
            if own_edges[_FEW_EDGES] == np.inf:
                _count_edges(values, own_edges, bins)
            else:
                _search_edges(values, own_edges, bins)


def _bin_few_rows(task: int, tasks: int, X: Matrix, edges: Edges, columns: Columns) -> None:
    begin, end = share(task, tasks, edges.features)
    for feature in range(begin, end):
        for row in range(X.rows):
            value = X.values[row * X.row_step + edges.sources[feature] * X.column_step]
            columns.bins[feature * columns.stride + row] = bin_of(edges, feature, value)


def _fetch_ahead(X: Matrix, first: int, column: int) -> None:
    """Fetch one column's share of a tile, in the order of memory. Larger bursts would stall."""
    step = _TILE_ROWS if X.column_step == 1 else X.column_step
    values = advance(X.values, first * X.row_step + column * step)
    for cell in range(0, _TILE_ROWS, SQUARE):
        prefetch(values, cell)


def _copy_column(X: Matrix, first: int, column: int, tile: Array) -> None:
    values = advance(X.values, first * X.row_step + column * X.column_step)
    size = min(_TILE_ROWS, X.rows - first)
    for row in range(size):
        tile[row] = values[row * X.row_step]
    for row in range(size, _TILE_ROWS):
        tile[row] = 0


def _transpose_columns(X: Matrix, first: int, column: int, tile: Array) -> None:
    """Fill ``tile`` [column, row] from `SQUARE` adjacent columns."""
    for row in range(0, _TILE_ROWS, SQUARE):
        values = advance(X.values, (first + row) * X.row_step + column)
        transpose_square(values, X.row_step, advance(tile, row), _TILE_ROWS)


def _count_edges(values: Array, edges: Array, bins: Array) -> None:
    """Compare all the values with one edge after another."""
    counts = scratch(np.int32, _TILE_ROWS)
    for row in range(_TILE_ROWS):
        counts[row] = 0
    edge = 0
    while edges[edge] < np.inf:
        for row in range(_TILE_ROWS):
            counts[row] += edges[edge] < values[row]
        edge += 1
    for row in range(_TILE_ROWS):
        bins[row] = counts[row] if values[row] == values[row] else MISSING_BIN


def _search_edges(values: Array, edges: Array, bins: Array) -> None:
    """Compare each value with every 16th edge, and then with the 16 before the first above it."""
    sparse_edges = scratch(edges, COMPARED)
    for group in range(COMPARED):
        sparse_edges[group] = edges[(group + 1) * COMPARED - 1]
    for row in range(_TILE_ROWS):
        bin = min(count_below(sparse_edges, values[row]), COMPARED - 1) * COMPARED
        bin += count_below(advance(edges, bin), values[row])
        bins[row] = min(bin, MISSING_BIN)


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
