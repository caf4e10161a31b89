"""Send binned rows through trees.

A tile of rows visits every node at the top of a tree, with each row's place labelled by a byte.
That is far more comparisons than walking each row, but they run 64 to an instruction and never
mispredict. Below those nodes, rows step down in turn. They walk alone only if they are few.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BY_CATEGORY, goes_right
from gpuboost._kernels.cpu.descent import MOST_ROWS, descend
from gpuboost._kernels.cpu.intrinsics import advance, scratch
from gpuboost._kernels.cpu.routing import bins_from, mark_set
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.nodes import is_split
from gpuboost._kernels.records import STEP_ROWS, Columns, Trees
from gpuboost._kernels.routing import step_down

_TILE_ROWS = 4096
# Large trees do not stay in the cache from one tile to the next, so they get fewer tiles.
_DEEP_TILE_ROWS = MOST_ROWS
# The first 255 splits of a tree leave 256 nodes in which a row can be.
_LABELS = 256
_TOP_NODES = 2 * _LABELS - 1
_LEAST_TILE_ROWS = 32
_TREES_AT_ONCE = 16


def add_trees(
    task: int,
    tasks: int,
    columns: Columns,
    trees: Trees,
    margins: Array,
    outputs: int,
    first_output: int,
) -> None:
    labels = scratch(np.uint8, _DEEP_TILE_ROWS)
    node_of = scratch(np.int64, _LABELS)
    for label in range(_LABELS):
        # A tree that is still in the grower may have orphans, whose labels no split sets.
        node_of[label] = 0
    leaves = scratch(np.int32, _DEEP_TILE_ROWS)
    begin, end = share(task, tasks, (columns.rows + STEP_ROWS - 1) // STEP_ROWS)
    is_deep = trees.roots[trees.total] - trees.roots[0] > _TILE_ROWS * trees.total
    tile_rows = _DEEP_TILE_ROWS if is_deep else _TILE_ROWS
    if columns.rows < _LEAST_TILE_ROWS:
        for row in range(begin * STEP_ROWS, min(end * STEP_ROWS, columns.rows)):
            _add_to_row(columns, trees, advance(margins, row), outputs, first_output, row)
        return
    for first in range(begin * STEP_ROWS, end * STEP_ROWS, tile_rows):
        padded = min(tile_rows, end * STEP_ROWS - first)
        size = min(padded, columns.rows - first)
        for tree in range(trees.total):
            root = to_integer(trees.roots[tree])
            nodes = trees.roots[tree + 1] - root
            output = (first_output + tree * trees.width) % outputs
            sums = advance(margins, output * columns.rows + first)
            top = min(nodes, _TOP_NODES)
            _descend_top(columns, trees, root, top, first, padded, labels, node_of)
            if nodes == top:
                _add_by_label(trees, (nodes + 1) // 2, node_of, labels, size, sums, columns.rows)
                continue
            for row in range(size):
                leaves[row] = node_of[labels[row]]
            descend(columns, trees, root, nodes, first, size, leaves)
            for place in range(trees.width):
                for row in range(size):
                    sums[place * columns.rows + row] += trees.value[
                        leaves[row] * trees.width + place
                    ]


def _add_to_row(
    columns: Columns, trees: Trees, sums: Array, outputs: int, output: int, row: int
) -> None:
    """Several trees step down in turn, so that no load waits for another."""
    nodes = scratch(np.int64, _TREES_AT_ONCE)
    for first in range(0, trees.total, _TREES_AT_ONCE):
        count, roots = min(_TREES_AT_ONCE, trees.total - first), advance(trees.roots, first)
        for tree in range(count):
            nodes[tree] = roots[tree]
        is_walking = True
        while is_walking:
            is_walking = False
            for tree in range(count):
                if is_split(trees, nodes[tree]):
                    nodes[tree] = step_down(columns, trees, roots[tree], nodes[tree], row)
                    is_walking = True
        for tree in range(count):
            for place in range(trees.width):
                sums[output * columns.rows] += trees.value[nodes[tree] * trees.width + place]
                output = output + 1 if output + 1 < outputs else 0


def _add_by_label(
    trees: Trees, count: int, node_of: Array, labels: Array, size: int, sums: Array, rows: int
) -> None:
    value_of = scratch(np.float64, _LABELS)
    for place in range(trees.width):
        for label in range(count):
            value_of[label] = trees.value[node_of[label] * trees.width + place]
        for row in range(size):
            sums[place * rows + row] += value_of[labels[row]]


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
    spare = scratch(np.uint8, _DEEP_TILE_ROWS)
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
        bins = bins_from(columns, trees.feature[root + node], first, size, spare)
        last_left_bin = np.uint8(trees.last_left_bin[root + node])
        missing_left = np.uint8(trees.missing_left[root + node])
        if trees.last_left_bin[root + node] == BY_CATEGORY:
            mark_set(trees, root + node, bins, size, spare)
            bins, last_left_bin, missing_left = spare, np.uint8(0), np.uint8(0)
        for row in range(size):
            moves = (labels[row] == label) & goes_right(bins[row], last_left_bin, missing_left)
            # A product, because a conditional store would stall the next node's load.
            labels[row] += np.uint8(new_label - label) * moves
