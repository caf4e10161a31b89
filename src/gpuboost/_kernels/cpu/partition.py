"""Hand rows down to child nodes."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.splits import goes_right
from gpuboost._kernels.cpu.intrinsics import advance, atomic_add, scratch
from gpuboost._kernels.cpu.shares import overlap, share
from gpuboost._kernels.nodes import is_split, row_count
from gpuboost._kernels.records import Columns, Growth, Trees

_TILE_ROWS = 4096


def partition(
    task: int, tasks: int, columns: Columns, tree: Trees, growth: Growth, depth: int
) -> None:
    """Tasks take even shares of the rows of all split nodes."""
    level = range(growth.level_starts[depth], growth.level_starts[depth + 1])
    total = 0
    for node in level:
        total += row_count(growth, node) * is_split(growth, node)
    begin, end = share(task, tasks, total)
    offset = 0
    for node in level:
        size = row_count(growth, node) * is_split(growth, node)
        first, last = overlap(begin, end, offset, size, 1)
        offset += size
        source = advance(growth.row_order, (depth & 1) * columns.rows + growth.start[node])
        target = advance(growth.row_order, (1 - (depth & 1)) * columns.rows)
        for tile in range(first, last, _TILE_ROWS):
            count = min(_TILE_ROWS, last - tile)
            _partition_tile(columns, tree, growth, node, advance(source, tile), count, target)


def _partition_tile(
    columns: Columns, tree: Trees, growth: Growth, node: int, rows: Array, count: int, out: Array
) -> None:
    """Find each row's side, claim room in both children, and move the rows without a branch."""
    sides = scratch(np.uint8, _TILE_ROWS)
    bins = advance(columns.bins, tree.feature[node] * columns.stride)
    for index in range(count):
        sides[index] = bins[rows[index]]
    last_left_bin = np.uint8(tree.last_left_bin[node])
    missing_left = np.uint8(tree.missing_left[node])
    for index in range(count):
        sides[index] = goes_right(sides[index], last_left_bin, missing_left)
    rights = 0
    for index in range(count):
        rights += sides[index]
    left_place = np.int64(atomic_add(growth.stop, tree.left[node], count - rights))
    right_place = atomic_add(growth.start, tree.left[node] + 1, -rights) - rights
    for index in range(count):
        side = np.int64(sides[index])
        out[left_place + ((right_place - left_place) & -side)] = rows[index]
        left_place += 1 - side
        right_place += side
