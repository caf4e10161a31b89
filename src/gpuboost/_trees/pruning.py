"""Drop the nodes that a limit on a tree's leaves has cut off."""

import numpy as np

from gpuboost._trees.forest import GrownTree


def without_orphans(tree: GrownTree) -> GrownTree:
    """Orphans are leaves, because the limit clears all splits below one that it undoes."""
    lefts = tree.left[tree.left != 0]
    if 2 * len(lefts) + 1 == len(tree.left):
        return tree
    is_kept = np.zeros(len(tree.left), bool)
    is_kept[0] = is_kept[lefts] = is_kept[lefts + 1] = True
    tree = tree._replace(left=(np.cumsum(is_kept, dtype=np.int32) - 1)[tree.left])
    return GrownTree._make(field[is_kept] for field in tree)
