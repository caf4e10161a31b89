"""Cut a tree that grew level by level down to the one that best-first growth gives."""

import heapq

import numpy as np

from gpuboost._trees.forest import GrownTree


def best_splits(left: np.ndarray, gain: np.ndarray, leaves: int) -> np.ndarray:
    """Return the nodes that are split, highest gain first, until there are this many leaves."""
    chosen: list[int] = []
    frontier = [(0.0, 0)] if left[0] else []
    while frontier and len(chosen) + 1 < leaves:
        _, node = heapq.heappop(frontier)
        chosen.append(node)
        first = left.item(node)
        for child in (first, first + 1):
            if left.item(child):
                heapq.heappush(frontier, (-gain.item(child), child))
    return np.array(chosen, np.int64)


def keep_splits(tree: GrownTree, splits: np.ndarray) -> GrownTree:
    """Make leaves of all other nodes, and drop those below them."""
    is_split, is_kept = np.zeros((2, len(tree.left)), bool)
    is_split[splits] = True
    is_kept[0] = is_kept[tree.left[splits]] = is_kept[tree.left[splits] + 1] = True
    left = (np.cumsum(is_kept, dtype=np.int32) - 1)[tree.left]
    tree = tree._replace(left=left, sets=tree.sets * is_split[:, None])
    cleared = {
        name: getattr(tree, name) * is_split
        for name in ("feature", "last_left_bin", "missing_left", "left", "gain")
    }
    return GrownTree._make(field[is_kept] for field in tree._replace(**cleared))
