"""The data that kernels share.

A record holds only flat arrays, ints, floats and other records, so that it can be handed to
compiled code as a struct of pointers and numbers. All kernel sets use these layouts.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, backend_of
from gpuboost._formulas.splits import BINS, MISSING_BIN

BLOCK_FEATURES = 32
"""Features whose bins lie side by side: a GPU memory sector, or half a CPU cache line."""
FEATURE_CELLS = 2 * BINS + 8
"""Cells in one feature's histogram: a gradient sum and a hessian sum for each bin, then a cache
line of padding, without which the same bin of every feature would fall in one cache set."""
GRADIENT, HESSIAN, SAMPLED_ROWS = 0, 1, 2
"""Positions in a histogram bin and in the short arrays of `Gradients`."""


STEP_ROWS = 256
"""The CPU's traversal reads rows in multiples of this, so that vector loops have no remainder."""


def padded_rows(rows: int) -> int:
    """Return a stride that suits all kernels. An odd cache line spreads columns over the cache."""
    return -(-rows // STEP_ROWS) * STEP_ROWS + 64


def upload(backend: Backend, record: Any) -> Any:
    """Return a host record with its arrays on the backend."""
    return record._make(backend.asarray(x) if isinstance(x, np.ndarray) else x for x in record)


class Edges(NamedTuple):
    """How to bin. A value's bin is the number of its feature's edges that lie below it."""

    values: Array  # float64 [feature, BINS], ascending and padded with infinity
    sources: Array  # int32 [feature]: the input column
    bin_counts: Array  # int32 [feature]: present values fall in the bins below this
    features: int

    @classmethod
    def of(cls, values: np.ndarray, sources: np.ndarray) -> "Edges":
        """Make a record on the host from arrays [feature, BINS] and [feature]."""
        counts = np.minimum(np.argmax(values == np.inf, axis=1) + 1, MISSING_BIN)
        return cls(values.ravel(), sources.astype(np.int32), counts.astype(np.int32), len(values))


class Columns(NamedTuple):
    """Binned data, feature by feature. Where ``is_sparse``, only stored entries have a bin."""

    bins: Array  # uint8 [feature, stride], where cells past ``rows`` hold any value; or [entry]
    bin_counts: Array  # as in `Edges`
    stride: int
    rows: int
    features: int
    is_category: Array  # int32 [feature]: 1 if its bins have no order; read only by searches
    is_sparse: bool
    entry_starts: Array  # int32 [feature + 1]
    entry_rows: Array  # int32 [entry], ascending within a feature
    zero_bins: Array  # int32 [feature]: the bin of the rows that have no entry

    @classmethod
    def dense(cls, bins: Array, edges: Edges, stride: int, rows: int) -> "Columns":
        unread = edges.sources
        shape = (stride, rows, edges.features)
        return cls(bins, edges.bin_counts, *shape, unread, False, unread, unread, unread)

    def column(self, feature: int) -> Array:
        """Return one feature's bins as uint8 [row]."""
        if not self.is_sparse:
            return self.bins[feature * self.stride : feature * self.stride + self.rows]
        backend = backend_of(self.bins)
        xp, first, stop = backend.xp, *(int(self.entry_starts[feature + at]) for at in (0, 1))
        zeros = backend.zeros(self.rows, xp.uint8) + int(self.zero_bins[feature])
        if first == stop:
            return zeros
        rows = xp.astype(backend.arange(self.rows), xp.int32)
        entries = xp.minimum(first + xp.searchsorted(self.entry_rows[first:stop], rows), stop - 1)
        return xp.where(
            xp.take(self.entry_rows, entries) == rows, xp.take(self.bins, entries), zeros
        )

    def matrix(self) -> Array:
        """Return all the bins as [feature, row]."""
        xp = backend_of(self.bins).xp
        if self.is_sparse:
            return xp.stack([self.column(feature) for feature in range(self.features)])
        return xp.reshape(self.bins, (self.features, self.stride))[:, : self.rows]


class Targets(NamedTuple):
    """What one tree is fitted to."""

    margin: Array  # float64 [row]
    target: Array  # float64 or uint8 [row]
    weight: Array  # float64 [row], read only if ``weighted``
    weighted: bool
    parameter: float = 0.0  # of the loss


class Gradients(NamedTuple):
    """One tree's derivatives by row, node and bin. See `gpuboost._formulas.fixed_point`."""

    key: Array  # int64 [1]: the tree's random key
    rate: Array  # float64 [1]: the factor on the tree's values
    pairs: Array  # int64 [row], zero for a row that is not sampled
    peaks: Array  # int32 [2]: the exponents of the largest magnitudes
    totals: Array  # int64 [3]: the sums of magnitudes at full precision; the sampled rows
    scales: Array  # float64 [2]: from real units to those of ``pairs``
    gradient: Array  # int64 [node]: sums over its rows
    hessian: Array
    left_gradient: Array  # int64 [node]: sums over the rows that its split sends left
    left_hessian: Array
    slot: Array  # int32 [node]: its histogram's place; its parent's until it is searched
    histograms: Array  # int64 [slot, feature, FEATURE_CELLS]; unused bins may hold any value
    row_counts: Array  # the same, with rows for hessians; used only if ``least_rows`` exceeds 1
    feature_gains: Array  # float64 [node in batch, feature]: scratch for the search
    lowest: Array  # float64 [node]: the bounds on its step, before the rate, if ``is_bounded``
    highest: Array
    open_groups: Array  # int64 [node, word]: a bit for each group that holds all splits above it
    parent_feature: Array  # int32 [node], if there are groups
    rows: int


class Rules(NamedTuple):
    """The parameters of a Newton step's tree."""

    reg_alpha: float
    reg_lambda: float
    gamma: float
    min_child_weight: float
    mean_bits: int
    keeps_all_rows: bool  # false if any step zeroes some pairs
    features: int
    tree_features: int
    level_features: int
    node_features: int
    least_rows: int  # in a child
    is_bounded: bool  # whether the next two apply
    largest_step: float
    directions: Array  # int32 [feature]: 1 if values may only rise with it, -1 if only fall, or 0
    group_words: int  # 0 if any features may interact
    groups: Array  # int64 [feature, word]: a bit for each group that it is in


class Trees(NamedTuple):
    """Trees over bins, each with its nodes in breadth-first order."""

    roots: Array  # int32 [tree + 1]: each tree's first node, and the end of the last tree
    feature: Array  # int32 [node]
    last_left_bin: Array  # int32 [node], or `BY_CATEGORY`
    missing_left: Array  # int32 [node]: 0 or 1
    left: Array  # int32 [node]: counted from the root, and 0 at a leaf; right is left + 1
    value: Array  # float64 [node, width]
    total: int
    width: int = 1
    sets: Array = np.zeros(0, np.uint8)  # [node, SET_BYTES], read only at splits `BY_CATEGORY`


class Growth(NamedTuple):
    """The state of the tree being grown, beside its `Trees` record."""

    depth: Array  # int32 [1]: of the newest level
    level_starts: Array  # int32 [depth + 2]: the first node of each level, and the end of the last
    row_order: Array  # int32 [2, row]: rows grouped by node, for even and for odd depths
    start: Array  # int32 [node]: the node's range in ``row_order``
    stop: Array
    gain: Array  # float64 [node], in real units; 0 at a leaf
    cover: Array  # float64 [node]: the sum of its rows' hessians or weights
    max_leaves: int  # 0 for no limit
    best_first: bool  # whether the limit keeps the splits of highest gain, or the earliest
    frontier: Array  # int32: scratch for the limit
    # float64 [2]: the limit drops splits of less gain than the first. It sets the second to the
    # least gain that it keeps, or to 0 if the tree has leaves to spare.
    least_gains: Array


class Batch(NamedTuple):
    """Nodes of one level whose histograms are held at the same time.

    The work is a list of *jobs*, each of which sums one node's rows. With ``subtract``, the batch
    is the whole level and has a job for each pair of siblings: the one with fewer rows is built
    in a fresh slot, and the other becomes the difference in their parent's slot. Without, every
    node is a job, and its slot is its place in the batch.
    """

    depth: int
    offset: int  # of its first node within the level
    width: int  # the most nodes that it can hold
    subtract: int  # 0 or 1
    counts_rows: bool = False  # says that all pairs are 1, and the histograms are ``row_counts``
    by_cover: bool = False  # build the lighter sibling, on which workers with other rows agree


class Workspace(NamedTuple):
    """Everything that the search for a Newton step reads and writes."""

    columns: Columns
    blocks: Array  # uint8 [feature block, row, BLOCK_FEATURES]: the same bins, if dense, row by row
    rules: Rules
    gradients: Gradients
    tree: Trees
    growth: Growth


class Draws(NamedTuple):
    """A random sample of rows. Where ``weighted``, it is always drawn with replacement."""

    key: int
    size: int
    rows: int
    replace: bool
    weighted: bool
    mass_through: Array  # int64 [row]: the running sum of weights, read only if ``weighted``


class Limits(NamedTuple):
    """The parameters of a tree that lowers impurity."""

    classes: int  # 0 for regression
    split_rows: int  # the fewest rows in a node that is split
    leaf_rows: int
    leaf_share: float  # the least weight of a leaf, over that of the root
    least_decrease: float  # the least gain, over the weight of the root
    tree_features: int
    node_features: int
    random_thresholds: bool


class Sample(NamedTuple):
    """The rows of one such tree, and their fixed-point form. See `gpuboost._formulas.impurity`."""

    key: Array  # int64 [1]: the tree's random key
    features: Array  # int32 [tree feature]
    target: Array  # float64 [row]: a value, or the number of a class
    weight: Array  # float64 [row]
    masses: Array  # int64 [row], in the order of the newest level's ``row_order``
    amounts: Array  # int64, likewise; for classes, any numbers that keep them apart and in order
    mass_scale: Array  # float64 [node]: from its weights to its masses
    target_scale: Array  # float64 [node]
    channels: Array  # int32 [node]: 0 if it may not be split; else 1, or a bound on its classes
    best: Array  # int64 [node]: the `split_code` of its best split, or 0


class ImpurityWork(NamedTuple):
    """Everything that the search for purer nodes reads and writes."""

    columns: Columns
    blocks: Array  # as in `Workspace`
    limits: Limits
    sample: Sample
    tree: Trees
    growth: Growth
