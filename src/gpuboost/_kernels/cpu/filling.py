"""Sum one node's rows into the histogram of a `Scan`, for one feature."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer, where
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.cpu.intrinsics import add_two, advance, scratch
from gpuboost._kernels.cpu.routing import gather_sparse
from gpuboost._kernels.cpu.scan import STRIDE, NodeRows, Scan
from gpuboost._kernels.impurity_nodes import random_bin
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Limits, Sample

_TILE_ROWS = 1024
# With this many rows for each channel, it is quicker to find the bins in use afterwards.
_LARGE_ROWS = 2048
# In a larger node, scanning a whole histogram adds little.
_TWO_SIDED_ROWS = 4096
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
    spare, width = scratch(np.uint8, _TILE_ROWS), max(rows.channels, 2)
    is_large = rows.size > _LARGE_ROWS * width
    for first in range(0, rows.size, _TILE_ROWS):
        size, tile = min(_TILE_ROWS, rows.size - first), spare
        # In a loop of their own, these loads miss the cache side by side.
        if columns.is_sparse:
            gather_sparse(columns, feature, advance(rows.order, first), size, tile)
        elif rows.size == columns.rows:
            # Only a root has all the rows, and it has them in order.
            tile = advance(columns.bins, feature * columns.stride + first)
        else:
            bins, step = _dense_bins(columns, blocks, feature, rows.size)
            for index in range(size):
                tile[index] = bins[rows.order[first + index] * step]
        for index in range(size):
            bin = to_integer(tile[index])
            _add(advance(scan.cells, bin * width), limits, rows, first + index, 1)
            if not is_large:
                scan.seen[bin] = 1
        if limits.leaf_rows > 1:
            for index in range(size):
                scan.counts[tile[index]] += 1
    for bin in range(BINS if is_large else 0):
        for cell in range(bin * width, (bin + 1) * width):
            scan.seen[bin] |= scan.cells[cell] != 0


def sum_two_sides(
    scan: Scan,
    columns: Columns,
    blocks: Array,
    sample: Sample,
    limits: Limits,
    rows: NodeRows,
    node: int,
    feature: int,
) -> int:
    """A random threshold needs only the sums on its two sides, which take no histogram.

    Set the running sums and return the number of cuts, or return 0 where this does not apply.
    """
    is_plain = not (columns.is_sparse or columns.is_category[feature]) and limits.leaf_rows == 1
    if not (is_plain and rows.channels <= 2 and rows.size <= _TWO_SIDED_ROWS):
        return 0
    tile = scratch(np.int32, _TWO_SIDED_ROWS)
    bins, step = _dense_bins(columns, blocks, feature, rows.size)
    lowest, highest = MISSING_BIN, 0
    for index in range(rows.size):
        bin = to_integer(bins[rows.order[index] * step])
        tile[index] = bin
        lowest, highest = min(lowest, bin), max(highest, bin)
    if lowest == highest or highest == MISSING_BIN:
        return int(lowest == highest)
    drawn = random_bin(sample, node, feature, lowest, highest)
    left_mass = left_amount = mass = amount = 0
    for index in range(rows.size):
        own_mass, is_left = rows.masses[index], tile[index] <= drawn
        # With two classes, this is the mass of the second.
        own = where(limits.classes > 0, own_mass & -rows.amounts[index], rows.amounts[index])
        left_mass += where(is_left, own_mass, 0)
        left_amount += where(is_left, own, 0)
        mass += own_mass
        amount += own
    scan.bins[0], scan.bins[1] = lowest, highest
    scan.masses[0], scan.masses[1] = left_mass, mass
    scan.sums[0], scan.sums[1] = left_mass - left_amount, mass - amount
    last = advance(scan.sums, (rows.channels - 1) * STRIDE)
    last[0], last[1] = left_amount, amount
    return 2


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
