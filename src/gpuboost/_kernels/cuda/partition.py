"""Add child nodes, and hand rows down to them."""

from cupyx import jit

from gpuboost._backend import Array
from gpuboost._kernels.cuda.collectives import (
    block,
    block_prefix,
    block_threads,
    claim_places,
    from_last_thread,
    grid_blocks,
    thread,
)
from gpuboost._kernels.nodes import close_level, is_split, level_start, settle_node
from gpuboost._kernels.records import Columns, Growth, Trees
from gpuboost._kernels.routing import bin_at, first_above, sends_right

THREADS = 256
# A thread takes adjacent rows, which keeps a tile in order and the later gathers local.
_THREAD_ROWS = 8
TILE_ROWS = THREADS * _THREAD_ROWS


def add_children(tree: Trees, growth: Growth) -> None:
    """Runs as one block."""
    stop = level_start(growth, 1)
    nodes = stop
    for tile in range(level_start(growth, 0), stop, block_threads()):
        node = tile + thread()
        children = 0
        if node < stop:
            children = 2 * int(is_split(tree, node))
        end = nodes + block_prefix(children)
        if node < stop:
            settle_node(tree, growth, node, end - children)
        nodes = from_last_thread(end)
    # Every thread has read the depth before it moves on.
    jit.syncthreads()
    if thread() == 0:
        close_level(tree, growth, nodes)


def partition(columns: Columns, tree: Trees, growth: Growth) -> None:
    """A block takes a tile of ``row_order``, and each node in it. A level's ranges ascend."""
    depth = growth.depth[0] - 1
    source = growth.row_order + (depth & 1) * columns.rows
    target = growth.row_order + (1 - (depth & 1)) * columns.rows
    first_node = level_start(growth, -1)
    level_stop = level_start(growth, 0)
    for tile in range(block() * TILE_ROWS, columns.rows, grid_blocks() * TILE_ROWS):
        for node in range(first_above(growth.stop, first_node, level_stop, tile), level_stop):
            if growth.start[node] >= tile + TILE_ROWS:
                break
            if is_split(tree, node):
                first = max(growth.start[node], tile) + thread() * _THREAD_ROWS
                count = min(min(growth.stop[node], tile + TILE_ROWS) - first, _THREAD_ROWS)
                _move_rows(columns, tree, growth, node, source + first, max(count, 0), target)


def _move_rows(
    columns: Columns, tree: Trees, growth: Growth, node: int, rows: Array, count: int, out: Array
) -> None:
    sides = 0
    right_count = 0
    for index in jit.range(_THREAD_ROWS, unroll=True):
        if index < count:
            right = sends_right(tree, node, bin_at(columns, tree.feature[node], rows[index]))
            sides |= int(right) << index
            right_count += int(right)
    left_place = claim_places(growth.stop, tree.left[node], count - right_count, 1)
    right_place = claim_places(growth.start, tree.left[node] + 1, right_count, -1)
    for index in range(count):
        side = (sides >> index) & 1
        out[right_place if side == 1 else left_place] = rows[index]
        right_place += side
        left_place += 1 - side
