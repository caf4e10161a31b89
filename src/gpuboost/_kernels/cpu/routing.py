"""Read bins and route rows, many at a time."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import SET_BYTES
from gpuboost._kernels.cpu.intrinsics import MARKED, advance, mark_members
from gpuboost._kernels.records import Columns, Trees
from gpuboost._kernels.routing import first_entry


def next_entry(columns: Columns, feature: int, row: int) -> tuple[int, int]:
    """Return `first_entry` and its row, which is past the last if there is none."""
    entry = first_entry(columns, feature, row)
    is_own = entry < columns.entry_starts[feature + 1]
    return entry, columns.entry_rows[entry] if is_own else columns.rows


def gather_sparse(columns: Columns, feature: int, rows: Array, count: int, out: Array) -> None:
    """Rows mostly ascend, so one search serves all those before the next entry."""
    zero_bin = columns.zero_bins[feature]
    entry, searched_row, entry_row = 0, 0, -1
    for index in range(count):
        row = to_integer(rows[index])
        if not searched_row <= row <= entry_row:
            entry, entry_row = next_entry(columns, feature, row)
            searched_row = row
        out[index] = columns.bins[entry] if row == entry_row else zero_bin


def bins_from(columns: Columns, feature: int, first: int, count: int, spare: Array) -> Array:
    """Return the bins of consecutive rows. Those of a sparse feature are put in ``spare``."""
    if not columns.is_sparse:
        return advance(columns.bins, feature * columns.stride + first)
    zero_bin = np.uint8(columns.zero_bins[feature])
    for row in range(count):
        spare[row] = zero_bin
    for entry in range(first_entry(columns, feature, first), columns.entry_starts[feature + 1]):
        if columns.entry_rows[entry] >= first + count:
            break
        spare[columns.entry_rows[entry] - first] = columns.bins[entry]
    return spare


def mark_set(trees: Trees, node: int, bins: Array, count: int, out: Array) -> None:
    """Write 1 for each bin in the node's set. This runs on to a multiple of `MARKED`."""
    own_set = advance(trees.sets, node * SET_BYTES)
    for first in range(0, count, MARKED):
        mark_members(own_set, advance(bins, first), advance(out, first))
