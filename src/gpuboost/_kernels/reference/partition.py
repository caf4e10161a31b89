"""Add child nodes, and hand rows down to them."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._kernels.nodes import close_level, is_split, level_start, settle_node
from gpuboost._kernels.records import Columns, Growth, Trees
from gpuboost._kernels.reference.traversal import sent_right


def level_nodes(growth: Growth, offset: int) -> range:
    """Return the newest level at offset 0, and its parents' level at -1."""
    return range(int(level_start(growth, offset)), int(level_start(growth, offset + 1)))


def rows_of(growth: Growth, depth: int, node: int) -> Array:
    """Return a view of the node's part of ``row_order``."""
    half = (depth & 1) * growth.row_order.shape[0] // 2
    return growth.row_order[half + int(growth.start[node]) : half + int(growth.stop[node])]


def add_children(tree: Trees, growth: Growth) -> None:
    level = level_nodes(growth, 0)
    count = level.stop
    for node in level:
        settle_node(tree, growth, node, count)
        count += 2 * bool(is_split(tree, node))
    close_level(tree, growth, count)


def partition(columns: Columns, tree: Trees, growth: Growth) -> None:
    xp = backend_of(growth.row_order).xp
    depth = int(growth.depth[0]) - 1
    for node in level_nodes(growth, -1):
        if not is_split(tree, node):
            continue
        rows = rows_of(growth, depth, node)
        bins = to_integer(xp.take(columns.column(int(tree.feature[node])), rows))
        right = sent_right(tree, xp.full_like(bins, node), bins)
        left = int(tree.left[node])
        boundary = int(growth.stop[node]) - int(xp.count_nonzero(right))
        growth.stop[left] = growth.start[left + 1] = boundary
        rows_of(growth, depth + 1, left)[...] = rows[~right]
        rows_of(growth, depth + 1, left + 1)[...] = rows[right]
