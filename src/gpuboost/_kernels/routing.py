"""Read single bins and route single rows, in both the CPU and the CUDA kernels."""

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BY_CATEGORY, SET_BYTES, goes_right, is_in_set
from gpuboost._kernels.records import Columns, Trees


def first_above(ascending: Array, low: int, high: int, limit: int) -> int:
    """Return the first index in [low, high) whose item exceeds ``limit``, or ``high``."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] > limit:
            high = middle
        else:
            low = middle + 1
    return low


def first_entry(columns: Columns, feature: int, row: int) -> int:
    """Return a sparse feature's first entry at or after a row, or the end of its entries."""
    first = to_integer(columns.entry_starts[feature])
    stop = to_integer(columns.entry_starts[feature + 1])
    return first_above(columns.entry_rows, first, stop, row - 1)


def bin_at(columns: Columns, feature: int, row: int) -> int:
    if not columns.is_sparse:
        return to_integer(columns.bins[feature * columns.stride + row])
    entry = first_entry(columns, feature, row)
    if entry < columns.entry_starts[feature + 1] and columns.entry_rows[entry] == row:
        return to_integer(columns.bins[entry])
    return to_integer(columns.zero_bins[feature])


def sends_right(trees: Trees, node: int, bin: int) -> bool:
    if trees.last_left_bin[node] == BY_CATEGORY:
        return is_in_set(to_integer(trees.sets[node * SET_BYTES + (bin >> 3)]), bin)
    return goes_right(bin, trees.last_left_bin[node], trees.missing_left[node])


def step_down(columns: Columns, trees: Trees, root: int, node: int, row: int) -> int:
    """Return the row's child of a split node. Nodes are counted from the start of ``trees``."""
    right = sends_right(trees, node, bin_at(columns, trees.feature[node], row))
    return root + trees.left[node] + to_integer(right)


def find_leaf(columns: Columns, trees: Trees, root: int, row: int) -> int:
    node = root
    while trees.left[node] != 0:
        node = step_down(columns, trees, root, node, row)
    return node
