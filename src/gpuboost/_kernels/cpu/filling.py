"""Sum one node's rows into the histogram of a `Scan`, for one feature."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._kernels.cpu.intrinsics import add_two, advance, scratch
from gpuboost._kernels.cpu.routing import gather_sparse
from gpuboost._kernels.cpu.scan import NodeRows, Scan
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Limits

_TILE_ROWS = 1024
# A node with more than one row in this many reads dense bins by column.
_BY_COLUMN = 16
# Looking a row up in a sparse feature costs about as much as visiting this many entries.
_LOOKUP_ENTRIES = 8


def _add(cells: Array, limits: Limits, rows: NodeRows, index: int, sign: int) -> None:
    """Add a row to the cells of one bin, or take it away."""
    if limits.classes > 0:
        cells[rows.amounts[index]] += sign * rows.masses[index]
    else:
        add_two(cells, sign * rows.amounts[index], sign * rows.masses[index])


def sum_all(limits: Limits, rows: NodeRows, totals: Array) -> None:
    """Put the whole node in one bin, which `fill` needs for sparse columns."""
    for channel in range(max(rows.channels, 2)):
        totals[channel] = 0
    for index in range(rows.size):
        _add(totals, limits, rows, index, 1)


def fill(
    scan: Scan, columns: Columns, blocks: Array, limits: Limits, rows: NodeRows, feature: int
) -> None:
    if columns.is_sparse:
        entries = columns.entry_starts[feature + 1] - columns.entry_starts[feature]
        if entries < _LOOKUP_ENTRIES * rows.size:
            _fill_from_entries(scan, columns, limits, rows, feature)
            return
    tile, width = scratch(np.uint8, _TILE_ROWS), max(rows.channels, 2)
    for first in range(0, rows.size, _TILE_ROWS):
        size = min(_TILE_ROWS, rows.size - first)
        # In a loop of their own, these loads miss the cache side by side.
        if columns.is_sparse:
            gather_sparse(columns, feature, advance(rows.order, first), size, tile)
        else:
            bins, step = _dense_bins(columns, blocks, feature, rows.size)
            for index in range(size):
                tile[index] = bins[rows.order[first + index] * step]
        for index in range(size):
            bin = np.int64(tile[index])
            _add(advance(scan.cells, bin * width), limits, rows, first + index, 1)
            scan.seen[bin] = 1
        if limits.leaf_rows > 1:
            for index in range(size):
                scan.counts[tile[index]] += 1


def _dense_bins(columns: Columns, blocks: Array, feature: int, rows: int) -> tuple[Array, int]:
    """Return the bins and their step. A few rows cost fewer cache lines in the blocks."""
    if rows * _BY_COLUMN >= columns.rows:
        return advance(columns.bins, feature * columns.stride), 1
    lane = feature & (BLOCK_FEATURES - 1)
    return advance(blocks, (feature - lane) * columns.rows + lane), BLOCK_FEATURES


def _fill_from_entries(
    scan: Scan, columns: Columns, limits: Limits, rows: NodeRows, feature: int
) -> None:
    """Start with every row in the zero bin, and move those that have an entry."""
    width, zero_bin, zeros = max(rows.channels, 2), columns.zero_bins[feature], rows.size
    at_zero = advance(scan.cells, zero_bin * width)
    for channel in range(width):
        at_zero[channel] = scan.totals[channel]
    for entry in range(columns.entry_starts[feature], columns.entry_starts[feature + 1]):
        row, bin = columns.entry_rows[entry], np.int64(columns.bins[entry])
        index = scan.place_of[row] - rows.start
        if 0 <= index < rows.size and rows.order[index] == row:
            _add(at_zero, limits, rows, index, -1)
            _add(advance(scan.cells, bin * width), limits, rows, index, 1)
            scan.seen[bin] = 1
            scan.counts[bin] += limits.leaf_rows > 1
            zeros -= 1
    scan.seen[zero_bin] |= zeros > 0
    scan.counts[zero_bin] += zeros * (limits.leaf_rows > 1)
