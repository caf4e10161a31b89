"""Send binned rows through trees, all rows one level at a time."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BY_CATEGORY, SET_BYTES, goes_right, is_in_set
from gpuboost._kernels.records import Columns, Trees


def add_trees(columns: Columns, trees: Trees, margins: Array, first_output: int) -> None:
    xp, all_bins = backend_of(margins).xp, columns.matrix()
    for tree in range(trees.total):
        leaves = _find_leaves(all_bins, trees, int(trees.roots[tree]))
        for place in range(trees.width):
            output = (first_output + tree * trees.width + place) % margins.shape[0]
            margins[output, :] += xp.take(trees.value, leaves * trees.width + place)


def sent_right(trees: Trees, nodes: Array, bins: Array) -> Array:
    """Say, for each of some int64 bins, whether its node sends it right."""
    xp = backend_of(bins).xp
    last_left_bin = xp.take(trees.last_left_bin, nodes)
    right = goes_right(bins, last_left_bin, xp.take(trees.missing_left, nodes))
    if trees.sets.shape[0] == 0:
        return right
    set_bytes = to_integer(xp.take(trees.sets, nodes * SET_BYTES + (bins >> 3)))
    return xp.where(last_left_bin == BY_CATEGORY, is_in_set(set_bytes, bins), right)


def _find_leaves(all_bins: Array, trees: Trees, root: int) -> Array:
    xp = backend_of(all_bins).xp
    nodes = xp.full_like(all_bins[0, :], root, dtype=xp.int64)
    while True:
        feature, left = (to_integer(xp.take(field, nodes)) for field in (trees.feature, trees.left))
        if not bool(xp.any(left > 0)):
            return nodes
        bins = to_integer(xp.take_along_axis(all_bins, feature[None, :], axis=0)[0, :])
        nodes = xp.where(left > 0, root + left + to_integer(sent_right(trees, nodes, bins)), nodes)
