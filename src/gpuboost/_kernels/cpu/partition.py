"""Add child nodes, and hand rows down to them."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.splits import BY_CATEGORY, goes_right
from gpuboost._kernels.cpu.intrinsics import PICKED, advance, atomic_add, pick, scratch
from gpuboost._kernels.cpu.routing import gather_sparse, mark_set
from gpuboost._kernels.cpu.shares import overlap, share
from gpuboost._kernels.nodes import close_level, is_split, level_start, row_count, settle_node
from gpuboost._kernels.records import Columns, Growth, Trees

_TILE_ROWS = 16384


def add_children(task: int, tasks: int, tree: Trees, growth: Growth) -> None:
    """Runs as one task."""
    nodes = level_start(growth, 1)
    for node in range(level_start(growth, 0), level_start(growth, 1)):
        settle_node(tree, growth, node, nodes)
        nodes += 2 * is_split(tree, node)
    close_level(tree, growth, nodes)


def partition(task: int, tasks: int, columns: Columns, tree: Trees, growth: Growth) -> None:
    """Tasks take even shares of the rows of all split nodes."""
    depth = growth.depth[0] - 1
    level = range(level_start(growth, -1), level_start(growth, 0))
    total = 0
    for node in level:
        total += row_count(growth, node) * is_split(tree, node)
    begin, end = share(task, tasks, total)
    offset = 0
    for node in level:
        size = row_count(growth, node) * is_split(tree, node)
        first, last = overlap(begin, end, offset, size, 1)
        offset += size
        source = advance(growth.row_order, (depth & 1) * columns.rows + growth.start[node])
        target = advance(growth.row_order, (1 - (depth & 1)) * columns.rows)
        for tile in range(first, last, _TILE_ROWS):
            count = min(_TILE_ROWS, last - tile)
            _partition_tile(columns, tree, growth, node, advance(source, tile), count, target)


def _find_sides(
    columns: Columns, tree: Trees, node: int, rows: Array, count: int, sides: Array
) -> None:
    if columns.is_sparse:
        gather_sparse(columns, tree.feature[node], rows, count, sides)
    else:
        bins = advance(columns.bins, tree.feature[node] * columns.stride)
        for index in range(count):
            sides[index] = bins[rows[index]]
    if tree.last_left_bin[node] == BY_CATEGORY:
        mark_set(tree, node, sides, count, sides)
        return
    last_left_bin = np.uint8(tree.last_left_bin[node])
    missing_left = np.uint8(tree.missing_left[node])
    for index in range(count):
        sides[index] = goes_right(sides[index], last_left_bin, missing_left)


def _partition_tile(
    columns: Columns, tree: Trees, growth: Growth, node: int, rows: Array, count: int, out: Array
) -> None:
    """Sort rows into two lists, eight at a time, then claim room for each list in its child."""
    sides = scratch(np.uint8, _TILE_ROWS)
    _find_sides(columns, tree, node, rows, count, sides)
    lefts = scratch(np.int32, _TILE_ROWS)
    rights = scratch(np.int32, _TILE_ROWS)
    right_count = 0
    whole = count - count % PICKED
    for index in range(0, whole, PICKED):
        group, flags = advance(rows, index), advance(sides, index)
        pick(group, flags, 0, advance(lefts, index - right_count))
        right_count += pick(group, flags, 1, advance(rights, right_count))
    for index in range(whole, count):
        lefts[index - right_count] = rows[index]
        rights[right_count] = rows[index]
        right_count += sides[index]
    place = atomic_add(growth.stop, tree.left[node], count - right_count)
    for index in range(count - right_count):
        out[place + index] = lefts[index]
    place = atomic_add(growth.start, tree.left[node] + 1, -right_count) - right_count
    for index in range(right_count):
        out[place + index] = rights[index]
