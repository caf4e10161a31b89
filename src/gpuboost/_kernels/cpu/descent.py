"""Move a tile of rows from inner nodes down to leaves.

All rows take one step a round, so that no load waits for another.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BY_CATEGORY, MISSING_BIN, goes_right
from gpuboost._kernels.cpu.intrinsics import advance, scratch
from gpuboost._kernels.cpu.routing import next_entry
from gpuboost._kernels.nodes import is_split
from gpuboost._kernels.records import Columns, Trees
from gpuboost._kernels.routing import step_down

MOST_ROWS = 1 << 14
_MOST_PACKED = 1 << 16
# Packing a node takes a small part of the time of walking a row.
_NODES_PER_ROW = 8
# Where the parts of a packed node begin, after its last left bin.
_MISSING_LEFT, _FEATURE, _LEFT = 8, 16, 40
_FEATURE_MASK = (1 << (_LEFT - _FEATURE)) - 1


def descend(
    columns: Columns, trees: Trees, root: int, total: int, first: int, size: int, nodes: Array
) -> None:
    """Replace the ``nodes`` of ``size`` rows from ``first`` on, in a tree of ``total`` nodes."""
    walking, packed = scratch(np.int32, MOST_ROWS), scratch(np.int64, _MOST_PACKED)
    count = 0
    for row in range(size):
        walking[count] = row
        count += is_split(trees, nodes[row])
    pays = not columns.is_sparse and total <= min(_MOST_PACKED, _NODES_PER_ROW * count)
    if pays and _pack(trees, root, total, packed):
        _walk_packed(columns, packed, root, first, walking, count, nodes)
        return
    while count > 0:
        if columns.is_sparse:
            _step_sparse(columns, trees, root, first, walking, count, nodes)
        else:
            for index in range(count):
                row = walking[index]
                nodes[row] = step_down(columns, trees, root, nodes[row], first + row)
        walked, count = count, 0
        for index in range(walked):
            row = walking[index]
            walking[count] = row
            count += is_split(trees, nodes[row])


def _pack(trees: Trees, root: int, total: int, packed: Array) -> bool:
    """Put all that a step reads in one word. Return False if a split by a set is in the way."""
    has_sets = False
    for node in range(root, root + total):
        packed[node - root] = (
            (to_integer(trees.left[node]) << _LEFT)
            + (to_integer(trees.feature[node]) << _FEATURE)
            + (trees.missing_left[node] << _MISSING_LEFT)
            + trees.last_left_bin[node]
        )
        has_sets |= trees.last_left_bin[node] == BY_CATEGORY
    return not has_sets


def _walk_packed(
    columns: Columns, packed: Array, root: int, first: int, walking: Array, count: int, nodes: Array
) -> None:
    bins, by_node = advance(columns.bins, first), advance(packed, -root)
    while count > 0:
        for index in range(count):
            row = walking[index]
            split = by_node[nodes[row]]
            bin = to_integer(bins[((split >> _FEATURE) & _FEATURE_MASK) * columns.stride + row])
            right = goes_right(bin, split & MISSING_BIN, (split >> _MISSING_LEFT) & 1)
            nodes[row] = root + (split >> _LEFT) + to_integer(right)
        walked, count = count, 0
        for index in range(walked):
            row = walking[index]
            walking[count] = row
            count += by_node[nodes[row]] >> _LEFT != 0


def _step_sparse(
    columns: Columns, trees: Trees, root: int, first: int, rows: Array, count: int, nodes: Array
) -> None:
    """Most rows are in one node, and all before its next entry take the same step."""
    node, child, entry_row = -1, 0, 0
    for index in range(count):
        row = rows[index]
        if nodes[row] != node or first + row >= entry_row:
            node = nodes[row]
            entry_row = next_entry(columns, trees.feature[node], first + row)[1]
            child = step_down(columns, trees, root, node, first + row)
        nodes[row] = child
