"""Send binned rows through trees.

A tile of rows visits every node at the top of a tree, with each row's place labelled by a byte.
That is far more comparisons than walking each row, but they run 64 to an instruction and never
mispredict. Rows walk alone only below those nodes, or when they are too few to fill a vector.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import goes_right
from gpuboost._kernels.cpu.intrinsics import advance, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.nodes import find_leaf
from gpuboost._kernels.records import Columns, Trees

_TILE_ROWS = 4096
STEP_ROWS = 256
"""Columns are padded to a multiple of this, so that vector loops have no remainder."""
# The first 255 splits of a tree leave 256 nodes in which a row can be.
_LABELS = 256
_TOP_NODES = 2 * _LABELS - 1
_LEAST__TILE_ROWS = 32


def add_trees(
    task: int,
    tasks: int,
    columns: Columns,
    trees: Trees,
    margins: Array,
    outputs: int,
    first_output: int,
) -> None:
    labels = scratch(np.uint8, _TILE_ROWS)
    node_of = scratch(np.int64, _LABELS)
    value_of = scratch(np.float64, _LABELS)
    begin, end = share(task, tasks, (columns.rows + STEP_ROWS - 1) // STEP_ROWS)
    for first in range(begin * STEP_ROWS, end * STEP_ROWS, _TILE_ROWS):
        padded = min(_TILE_ROWS, end * STEP_ROWS - first)
        size = min(padded, columns.rows - first)
        for tree in range(trees.total):
            root = to_integer(trees.roots[tree])
            nodes = trees.roots[tree + 1] - root
            sums = advance(margins, (first_output + tree) % outputs * columns.rows + first)
            if size < _LEAST__TILE_ROWS:
                for row in range(size):
                    sums[row] += trees.value[find_leaf(columns, trees, root, root, first + row)]
                continue
            _descend_top(
                columns, trees, root, min(nodes, _TOP_NODES), first, padded, labels, node_of
            )
            if nodes > _TOP_NODES:
                for row in range(size):
                    node = node_of[labels[row]]
                    sums[row] += trees.value[find_leaf(columns, trees, root, node, first + row)]
                continue
            for label in range((nodes + 1) // 2):
                value_of[label] = trees.value[node_of[label]]
            for row in range(size):
                sums[row] += value_of[labels[row]]


def _descend_top(
    columns: Columns,
    trees: Trees,
    root: int,
    nodes: int,
    first: int,
    size: int,
    labels: Array,
    node_of: Array,
) -> None:
    """Label each row, and fill ``node_of`` [label]. A left child keeps its parent's label."""
    label_of = scratch(np.uint8, _TOP_NODES)
    label_of[0] = 0
    node_of[0] = root
    for row in range(size):
        labels[row] = 0
    for node in range(nodes):
        left = trees.left[root + node]
        if not 0 < left < nodes:
            continue
        label = label_of[node]
        new_label = np.uint8((left + 1) // 2)
        label_of[left] = label
        label_of[left + 1] = new_label
        node_of[label] = root + left
        node_of[new_label] = root + left + 1
        bins = advance(columns.bins, trees.feature[root + node] * columns.stride + first)
        last_left_bin = np.uint8(trees.last_left_bin[root + node])
        missing_left = np.uint8(trees.missing_left[root + node])
        for row in range(size):
            moves = (labels[row] == label) & goes_right(bins[row], last_left_bin, missing_left)
            # A product, because a conditional store would stall the next node's load.
            labels[row] += np.uint8(new_label - label) * moves
