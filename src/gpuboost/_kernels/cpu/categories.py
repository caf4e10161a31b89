"""Put categories in order, and record which of them a split sends right."""

from gpuboost._backend import Array
from gpuboost._formulas.splits import BY_CATEGORY, SET_BYTES, category_goes_right, comes_before
from gpuboost._kernels.records import Trees


def sort_by_key(keys: Array, bins: Array, count: int, out: Array) -> None:
    """Counting the keys before each takes more comparisons than sorting, but in vectors."""
    for place in range(count):
        rank = 0
        for other in range(count):
            rank += comes_before(keys[other], other, keys[place], place)
        out[rank] = bins[place]


def record_set(tree: Trees, node: int, order: Array, present: int) -> None:
    """Turn a split whose last left bin is a place in ``order`` into a set.

    ``order`` lists the ``present`` categories that have rows in the node.
    """
    last_left, missing_left = tree.last_left_bin[node], tree.missing_left[node]
    absent_go_right = category_goes_right(False, 0, last_left, missing_left)
    for byte in range(SET_BYTES):
        tree.sets[node * SET_BYTES + byte] = 255 * absent_go_right
    for rank in range(present):
        differs = category_goes_right(True, rank, last_left, missing_left) != absent_go_right
        tree.sets[node * SET_BYTES + (order[rank] >> 3)] ^= differs << (order[rank] & 7)
    tree.last_left_bin[node] = BY_CATEGORY
