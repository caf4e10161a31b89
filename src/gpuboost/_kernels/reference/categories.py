"""Put categories in order, and record which of them a split sends right."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.splits import BINS, BY_CATEGORY, MISSING_BIN, SET_BYTES, category_goes_right
from gpuboost._kernels.records import Trees


def order_of(keys: Array) -> Array:
    """Return the bins in the order of their keys [BINS]. The missing bin stays last."""
    backend = backend_of(keys)
    order = backend.arange(BINS)
    order[:MISSING_BIN] = backend.xp.argsort(keys[:MISSING_BIN], stable=True)
    return order


def category_set(order: Array, weights: Array, last_left: int, missing_left: int) -> Array:
    """Return uint8 [SET_BYTES], given the node's weight in each bin."""
    backend = backend_of(order)
    xp = backend.xp
    is_present = (weights > 0) & (backend.arange(BINS) != MISSING_BIN)
    right = category_goes_right(is_present, xp.argsort(order), last_left, missing_left)
    bits = xp.reshape(xp.astype(right, xp.int64), (SET_BYTES, 8)) << backend.arange(8)
    return xp.astype(xp.sum(bits, axis=1), xp.uint8)


def record_set(tree: Trees, node: int, order: Array, weights: Array) -> None:
    """Turn a recorded split, whose last left bin is a rank in ``order``, into a set."""
    split = (int(tree.last_left_bin[node]), int(tree.missing_left[node]))
    tree.sets[node * SET_BYTES : (node + 1) * SET_BYTES] = category_set(order, weights, *split)
    tree.last_left_bin[node] = BY_CATEGORY
