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
    """Sort rows into two lists without a branch, then claim room for each in its child."""
    lefts = scratch(np.int32, _TILE_ROWS)
    rights = scratch(np.int32, _TILE_ROWS)
    bins = advance(columns.bins, tree.feature[node] * columns.stride)
    last_left_bin = tree.last_left_bin[node]
    missing_left = tree.missing_left[node]
    right_count = 0
    for index in range(count):
        row = rows[index]
        lefts[index - right_count] = row
        rights[right_count] = row
        right_count += goes_right(np.int64(bins[row]), last_left_bin, missing_left)
    place = atomic_add(growth.stop, tree.left[node], count - right_count)
    for index in range(count - right_count):
        out[place + index] = lefts[index]
    place = atomic_add(growth.start, tree.left[node] + 1, -right_count) - right_count
    for index in range(right_count):
        out[place + index] = rights[index]
