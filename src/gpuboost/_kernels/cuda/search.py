"""Search nodes for the splits that lower impurity most, with histograms in shared memory only.

A block rates one feature of one node, with a thread for each bin. It sums one channel at a time,
so any number of classes fits.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.impurity import (
    CLOSE_FACTOR,
    NO_SPLIT,
    coded_feature,
    is_allowed,
    split_code,
)
from gpuboost._formulas.splits import BINS, LAST_BIN, MISSING_BIN, category_key, missing_goes_left
from gpuboost._kernels.cuda.categories import rank_of, record_set
from gpuboost._kernels.cuda.collectives import (
    WARP,
    block,
    block_max,
    block_prefix,
    block_sum,
    grid_blocks,
    quotient,
    thread,
)
from gpuboost._kernels.impurity_nodes import (
    feature_place,
    features_key,
    least_mass,
    middle_bin,
    random_bin,
    random_category_key,
    record_best,
)
from gpuboost._kernels.nodes import level_start
from gpuboost._kernels.records import Columns, Growth, Limits, Sample, Trees
from gpuboost._kernels.routing import bin_at, first_above

# What is summed, besides the channels.
_MASSES, _ROWS = -1, -2


@cache
def rate_nodes(fold: Any, combine: Any) -> Callable[..., None]:
    rate_feature = _feature_rater(fold, combine)

    def rate_nodes(
        columns: Columns, sample: Sample, limits: Limits, growth: Growth, codes: Array
    ) -> None:
        """Rate the sampled features. ``codes`` is the unsigned view of the sample's ``best``."""
        first = level_start(growth, 0)
        items = (level_start(growth, 1) - first) * limits.node_features
        for item in range(block(), items, grid_blocks()):
            place = quotient(item, limits.node_features)
            if sample.channels[first + place] > 0:
                turn = item - place * limits.node_features
                code = rate_feature(columns, sample, limits, growth, first + place, turn)
                if code > 0:
                    jit.atomic_max(codes, first + place, np.uint64(code))

    return rate_nodes


@cache
def choose_nodes(fold: Any, combine: Any) -> Callable[..., None]:
    rate_feature = _feature_rater(fold, combine)

    def choose_nodes(
        columns: Columns, sample: Sample, limits: Limits, growth: Growth, tree: Trees
    ) -> None:
        ranks = jit.shared_memory(np.uint8, BINS)
        for node in range(level_start(growth, 0) + block(), level_start(growth, 1), grid_blocks()):
            code = sample.best[node]
            turn = limits.node_features
            while code == 0 and turn < limits.tree_features and sample.channels[node] > 0:
                code = block_sum(rate_feature(columns, sample, limits, growth, node, turn))
                turn += 1
            jit.syncthreads()
            if thread() == 0:
                sample.best[node] = code
                record_best(sample, limits, tree, growth, node)
            if code > 0 and columns.is_category[coded_feature(code)] == 1:
                present = _rank_bins(
                    columns, sample, limits, growth, node, coded_feature(code), ranks
                )
                if thread() < WARP:
                    record_set(tree, node, ranks, present)

    return choose_nodes


def _term(sample: Sample, limits: Limits, place: int, channel: int) -> int:
    if channel == _ROWS:
        return 1
    if channel == _MASSES:
        return sample.masses[place]
    if limits.classes == 0:
        return sample.amounts[place]
    return sample.masses[place] if sample.amounts[place] == channel else 0


def _sum_through(
    columns: Columns,
    sample: Sample,
    limits: Limits,
    growth: Growth,
    node: int,
    feature: int,
    ranks: Array,
    channel: int,
    through: Array,
) -> None:
    """Fill ``through`` [rank of bin] with running sums. Shared atomics are fast only in 32 bits."""
    low = jit.shared_memory(np.uint32, BINS)
    high = jit.shared_memory(np.uint32, BINS)
    low[thread()] = np.uint32(0)
    high[thread()] = np.uint32(0)
    jit.syncthreads()
    order = growth.row_order + (growth.depth[0] & 1) * columns.rows
    for place in range(growth.start[node] + thread(), growth.stop[node], BINS):
        term = _term(sample, limits, place, channel)
        if term > 0:
            bin = int(ranks[bin_at(columns, feature, order[place])])
            after = jit.atomic_add(low, bin, np.uint32(term)) + np.uint32(term)
            jit.atomic_add(high, bin, np.uint32((term >> 32) + int(after < np.uint32(term))))
    jit.syncthreads()
    through[thread()] = block_prefix((int(high[thread()]) << 32) + int(low[thread()]))
    jit.syncthreads()


def _own(through: Array) -> int:
    return through[thread()] - (through[thread() - 1] if thread() > 0 else 0)


def _rank_bins(
    columns: Columns,
    sample: Sample,
    limits: Limits,
    growth: Growth,
    node: int,
    feature: int,
    ranks: Array,
) -> int:
    """Fill ``ranks`` [bin], and return how many categories have rows. Numbers keep their order."""
    sums = jit.shared_memory(np.int64, BINS)
    keys = jit.shared_memory(np.float64, BINS)
    jit.syncthreads()
    ranks[thread()] = np.uint8(thread())
    if columns.is_category[feature] == 0:
        return 0
    mass = 0
    part = 0
    heaviest = -1
    for channel in range(_MASSES, sample.channels[node]):
        _sum_through(columns, sample, limits, growth, node, feature, ranks, channel, sums)
        if channel == _MASSES:
            mass = _own(sums)
        elif sums[MISSING_BIN] > heaviest:
            heaviest = sums[MISSING_BIN]
            part = _own(sums)
    keys[thread()] = category_key(float(part), float(mass), 0.0)
    if limits.random_thresholds and mass > 0:
        keys[thread()] = random_category_key(sample, node, feature, thread())
    jit.syncthreads()
    ranks[thread()] = np.uint8(rank_of(keys, int(columns.bin_counts[feature]), thread()))
    return block_sum(int(mass > 0 and thread() < MISSING_BIN))


def _missing(through: Array) -> int:
    return through[MISSING_BIN] - through[LAST_BIN]


def _left(through: Array, side: int) -> float:
    """Return the sum that this thread's split sends left, with the missing values at side 1."""
    return float(through[thread()] + side * _missing(through))


def _right(through: Array, side: int) -> float:
    return float(through[MISSING_BIN] - through[thread()] - side * _missing(through))


def _last_left_bin(sample: Sample, limits: Limits, node: int, feature: int, masses: Array) -> int:
    """Return the bin that this thread's split would be recorded with, or -1 if it has none."""
    own = masses[thread()]
    if thread() == MISSING_BIN or own == 0:
        return -1
    if limits.random_thresholds:
        lowest = first_above(masses, 0, BINS, 0)
        highest = first_above(masses, 0, BINS, masses[LAST_BIN] - 1)
        return thread() if thread() == random_bin(sample, node, feature, lowest, highest) else -1
    # Of the threads in a gap, which all tie, the first wins.
    return middle_bin(thread(), first_above(masses, thread(), MISSING_BIN, own))


def _feature_rater(fold: Any, combine: Any) -> Callable[..., int]:
    def score(total: float, sums: Array, masses: Array, side: int, is_left: bool) -> float:
        left = _left(sums, side)
        right = _right(sums, side)
        if is_left:
            return fold(total, left, right, _left(masses, side), _right(masses, side))
        return fold(total, right, left, _right(masses, side), _left(masses, side))

    def gain(left: float, right: float, masses: Array, side: int, least: float) -> float:
        if not is_allowed(_left(masses, side), _right(masses, side), least):
            return NO_SPLIT
        return combine(left, right, _left(masses, side), _right(masses, side))

    def rate_feature(
        columns: Columns, sample: Sample, limits: Limits, growth: Growth, node: int, turn: int
    ) -> int:
        """Return the best split's code in the thread that found it, and 0 in the others."""
        masses = jit.shared_memory(np.int64, BINS)
        sums = jit.shared_memory(np.int64, BINS)
        ranks = jit.shared_memory(np.uint8, BINS)
        feature = int(sample.features[feature_place(limits, features_key(sample, node), turn)])
        _rank_bins(columns, sample, limits, growth, node, feature, ranks)
        _sum_through(columns, sample, limits, growth, node, feature, ranks, _MASSES, masses)
        has_missing = _missing(masses) > 0
        # The two scores with missing values on the right, and then with them moved to the left.
        left = 0.0
        right = 0.0
        moved_left = 0.0
        moved_right = 0.0
        for channel in range(sample.channels[node]):
            _sum_through(columns, sample, limits, growth, node, feature, ranks, channel, sums)
            left = score(left, sums, masses, 0, True)
            right = score(right, sums, masses, 0, False)
            if has_missing:
                moved_left = score(moved_left, sums, masses, 1, True)
                moved_right = score(moved_right, sums, masses, 1, False)
        least = least_mass(sample, limits, growth, node)
        plain = gain(left, right, masses, 0, least)
        moved = gain(moved_left, moved_right, masses, 1, least) if has_missing else NO_SPLIT
        if limits.leaf_rows > 1:
            _sum_through(columns, sample, limits, growth, node, feature, ranks, _ROWS, sums)
            plain = _if_enough(plain, sums, 0, limits.leaf_rows)
            moved = _if_enough(moved, sums, 1, limits.leaf_rows)
        bin = _last_left_bin(sample, limits, node, feature, masses)
        return _first_best(plain, moved, masses, feature, bin)

    return rate_feature


def _if_enough(gain: float, rows: Array, side: int, least: int) -> float:
    return gain if is_allowed(_left(rows, side), _right(rows, side), least) else NO_SPLIT


def _first_best(plain: float, moved: float, masses: Array, feature: int, bin: int) -> int:
    own = maximum(plain, moved) if bin >= 0 else NO_SPLIT
    best = block_max(own)
    cutoff = best * CLOSE_FACTOR
    ties = best >= 0.0 and own >= cutoff
    if block_prefix(int(ties)) > 1 or not ties:
        return 0
    goes_left = missing_goes_left(
        plain < cutoff, _missing(masses), masses[thread()], masses[MISSING_BIN]
    )
    return split_code(best, feature, bin, int(goes_left))
