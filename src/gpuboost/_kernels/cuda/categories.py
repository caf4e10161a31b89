"""Put categories in order, and record which of them a split sends right."""

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.splits import (
    BY_CATEGORY,
    SET_BYTES,
    category_goes_right,
    comes_before,
)
from gpuboost._kernels.cuda.collectives import lane
from gpuboost._kernels.records import Trees


def rank_of(keys: Array, count: int, bin: int) -> int:
    """Return a bin's place among the first ``count``. Later bins keep theirs."""
    if bin >= count:
        return bin
    rank = 0
    for other in range(count):
        rank += int(comes_before(keys[other], other, keys[bin], bin))
    return rank


def record_set(tree: Trees, node: int, ranks: Array, present: int) -> None:
    """Turn a split whose last left bin is a rank into a set. A warp does this, a lane a byte.

    The node has rows in ``present`` categories, which have the lowest ranks.
    """
    jit.syncwarp()
    bits = 0
    for bit in range(8):
        rank = ranks[lane() * 8 + bit]
        right = category_goes_right(
            rank < present, rank, tree.last_left_bin[node], tree.missing_left[node]
        )
        bits |= int(right) << bit
    tree.sets[node * SET_BYTES + lane()] = np.uint8(bits)
    jit.syncwarp()
    if lane() == 0:
        tree.last_left_bin[node] = BY_CATEGORY
