"""Bookkeeping on single nodes of any tree, shared by all kernel sets."""

from gpuboost._formulas.primitives import to_integer
from gpuboost._kernels.records import Growth, Trees


def plant_root(tree: Trees, growth: Growth, rows: int) -> None:
    clear_split(tree, growth, 0)
    growth.depth[0] = 0
    growth.level_starts[0] = 0
    growth.level_starts[1] = 1
    growth.start[0] = 0
    growth.stop[0] = rows


def row_count(growth: Growth, node: int) -> int:
    return growth.stop[node] - growth.start[node]


def level_start(growth: Growth, offset: int) -> int:
    """Return the first node of the newest level at offset 0, its end at 1, its parents' at -1."""
    return to_integer(growth.level_starts[int(growth.depth[0]) + offset])


def mark_split(tree: Trees, node: int, splits: bool) -> None:
    """``left`` holds the mark until `settle_node` numbers the children."""
    tree.left[node] = 1 if splits else 0


def is_split(tree: Trees, node: int) -> bool:
    return tree.left[node] != 0


def clear_split(tree: Trees, growth: Growth, node: int) -> None:
    tree.feature[node] = 0
    tree.last_left_bin[node] = 0
    tree.missing_left[node] = 0
    tree.left[node] = 0
    growth.gain[node] = 0.0


def settle_node(tree: Trees, growth: Growth, node: int, left: int) -> None:
    """Finish a searched node. If it is split, its children are ``left`` and ``left + 1``."""
    if not is_split(tree, node):
        clear_split(tree, growth, node)
        return
    tree.left[node] = left
    for child in range(left, left + 2):
        # Both ranges start empty at the parent's ends, and the partition grows them inward.
        end = growth.start[node] if child == left else growth.stop[node]
        growth.start[child] = end
        growth.stop[child] = end
        clear_split(tree, growth, child)


def close_level(tree: Trees, growth: Growth, nodes: int) -> None:
    growth.depth[0] += 1
    growth.level_starts[int(growth.depth[0]) + 1] = nodes
    tree.roots[1] = nodes
