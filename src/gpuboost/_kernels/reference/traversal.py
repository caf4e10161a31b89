"""Send binned rows through trees, all rows one level at a time."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import goes_right
from gpuboost._kernels.records import Columns, Trees


def add_trees(columns: Columns, trees: Trees, margins: Array, first_output: int) -> None:
    xp = backend_of(margins).xp
    for tree in range(trees.total):
        leaves = _find_leaves(columns, trees, int(trees.roots[tree]))
        for place in range(trees.width):
            output = (first_output + tree * trees.width + place) % margins.shape[0]
            margins[output, :] += xp.take(trees.value, leaves * trees.width + place)


def _find_leaves(columns: Columns, trees: Trees, root: int) -> Array:
    backend = backend_of(columns.bins)
    xp, rows = backend.xp, backend.arange(columns.rows)
    nodes = xp.full_like(rows, root)
    while True:
        feature, last_left_bin, missing_left, left = (
            to_integer(xp.take(field, nodes))
            for field in (trees.feature, trees.last_left_bin, trees.missing_left, trees.left)
        )
        if not bool(xp.any(left > 0)):
            return nodes
        bins = to_integer(xp.take(columns.bins, feature * columns.stride + rows))
        right = to_integer(goes_right(bins, last_left_bin, missing_left))
        nodes = xp.where(left > 0, root + left + right, nodes)
