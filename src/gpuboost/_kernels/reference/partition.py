"""Hand rows down to child nodes."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import goes_right
from gpuboost._kernels.nodes import is_split
from gpuboost._kernels.records import Workspace


def rows_of(work: Workspace, depth: int, node: int) -> Array:
    """Return a view of the node's part of ``row_order``."""
    half = (depth & 1) * work.columns.rows
    start, stop = int(work.growth.start[node]), int(work.growth.stop[node])
    return work.growth.row_order[half + start : half + stop]


def partition(work: Workspace, depth: int) -> None:
    tree, growth = work.tree, work.growth
    xp = backend_of(growth.row_order).xp
    for node in range(int(growth.level_starts[depth]), int(growth.level_starts[depth + 1])):
        if not is_split(growth, node):
            continue
        rows = rows_of(work, depth, node)
        bins = xp.take(work.columns.matrix()[int(tree.feature[node]), :], rows)
        right = goes_right(to_integer(bins), tree.last_left_bin[node], tree.missing_left[node])
        left = int(tree.left[node])
        boundary = int(growth.stop[node]) - int(xp.count_nonzero(right))
        growth.stop[left] = growth.start[left + 1] = boundary
        rows_of(work, depth + 1, left)[...] = rows[~right]
        rows_of(work, depth + 1, left + 1)[...] = rows[right]
