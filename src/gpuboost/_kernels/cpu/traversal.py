"""Send binned rows through trees.

A tile of rows visits every node at the top of a tree, with each row's position held in a byte.
That is far more comparisons than walking each row, but they run 64 to an instruction and never
mispredict. Rows walk alone only below those nodes, or when they are too few to fill a vector.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.splits import goes_right
from gpuboost._kernels.cpu.intrinsics import advance, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.nodes import find_leaf
from gpuboost._kernels.records import Columns, Trees

TILE_ROWS = 512
"""Columns are padded to whole tiles."""
_BYTE_NODES = 255
_LEAST_TILE_ROWS = 32


def add_trees(
    task: int,
    tasks: int,
    columns: Columns,
    trees: Trees,
    margins: Array,
    outputs: int,
    first_output: int,
) -> None:
    positions = scratch(np.uint8, TILE_ROWS)
    begin, end = share(task, tasks, (columns.rows + TILE_ROWS - 1) // TILE_ROWS)
    for first in range(begin * TILE_ROWS, end * TILE_ROWS, TILE_ROWS):
        size = min(TILE_ROWS, columns.rows - first)
        for tree in range(trees.total):
            root = np.int64(trees.roots[tree])
            nodes = trees.roots[tree + 1] - root
            sums = advance(margins, (first_output + tree) % outputs * columns.rows + first)
            if size < _LEAST_TILE_ROWS:
                for row in range(size):
                    sums[row] += trees.value[find_leaf(columns, trees, root, root, first + row)]
                continue
            _descend_top(columns, trees, root, min(nodes, _BYTE_NODES), first, positions)
            if nodes <= _BYTE_NODES:
                for row in range(size):
                    sums[row] += trees.value[root + np.int64(positions[row])]
                continue
            for row in range(size):
                node = root + np.int64(positions[row])
                sums[row] += trees.value[find_leaf(columns, trees, root, node, first + row)]


def _descend_top(
    columns: Columns, trees: Trees, root: int, nodes: int, first: int, positions: Array
) -> None:
    for row in range(TILE_ROWS):
        positions[row] = 0
    for node in range(nodes):
        if not 0 < trees.left[root + node] < _BYTE_NODES:
            continue
        bins = advance(columns.bins, trees.feature[root + node] * columns.stride + first)
        here = np.uint8(node)
        left = np.uint8(trees.left[root + node])
        last_left_bin = np.uint8(trees.last_left_bin[root + node])
        missing_left = np.uint8(trees.missing_left[root + node])
        for row in range(TILE_ROWS):
            child = np.uint8(left + goes_right(bins[row], last_left_bin, missing_left))
            positions[row] = child if positions[row] == here else positions[row]
