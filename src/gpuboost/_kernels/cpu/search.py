"""Search nodes for the splits that lower impurity most.

The sampled features of all nodes form one line of work, cut evenly among the tasks. So one large
node spreads over the threads as well as many small ones do.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.impurity import NO_SPLIT
from gpuboost._formulas.random import SHUFFLE_ROUNDS, draw, swap_or_not
from gpuboost._formulas.splits import BINS, TIE_FACTOR
from gpuboost._kernels.cpu.intrinsics import advance, atomic_max, scratch
from gpuboost._kernels.cpu.scan import (
    BOTH_SIDES,
    STRIDE,
    VECTOR,
    NodeRows,
    Scan,
    accumulate,
    count_sides,
    cut_rater,
    fill,
    first_best,
)
from gpuboost._kernels.cpu.shares import overlap, share
from gpuboost._kernels.impurity_nodes import (
    features_key,
    least_mass,
    random_bin,
    record_best,
)
from gpuboost._kernels.nodes import level_start, row_count
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Growth, Limits, Sample, Trees

# Scanning a feature costs about as much as summing this many rows.
_SETUP_ROWS = 64
# A node with more than one row in this many reads its bins by column.
_SPARSE = 16
# Features are drawn this many at a time.
_DRAWN = 32


def _histogram_cells(limits: Limits) -> int:
    return max(limits.classes, 2) * STRIDE


def scratch_cells(limits: Limits) -> int:
    return 2 * _histogram_cells(limits) + 2 * STRIDE


def _cost(sample: Sample, growth: Growth, node: int) -> int:
    return row_count(growth, node) + _SETUP_ROWS if sample.channels[node] > 0 else 0


@cache
def search_nodes(fold: Any, combine: Any) -> Callable[..., None]:
    rate_node = _node_rater(cut_rater(fold, combine))

    def search_nodes(
        task: int,
        tasks: int,
        columns: Columns,
        blocks: Array,
        sample: Sample,
        limits: Limits,
        tree: Trees,
        growth: Growth,
        cells: Array,
        is_choosing: bool,
    ) -> None:
        """Runs twice: to rate the sampled features, and then to choose for whole nodes."""
        seen, scores = scratch(np.uint8, BINS), scratch(np.float64, BOTH_SIDES)
        for bin in range(BINS):
            seen[bin] = 0
        for cell in range(BOTH_SIDES):
            scores[cell] = 0.0
        counts = advance(cells, task * scratch_cells(limits))
        rows, histogram = advance(counts, STRIDE), advance(counts, 2 * STRIDE)
        sums = advance(histogram, _histogram_cells(limits))
        bins, masses = scratch(np.int64, STRIDE), scratch(np.int64, STRIDE)
        gains = scratch(np.float64, BOTH_SIDES)
        scan = Scan(histogram, counts, seen, scores, bins, sums, masses, rows, gains)

        level = range(level_start(growth, 0), level_start(growth, 1))
        total = 0
        for node in level:
            total += _cost(sample, growth, node) * limits.node_features
        begin, end = share(task, tasks, len(level) if is_choosing else total)
        offset = 0
        for node in range(level.start + begin, level.start + end) if is_choosing else level:
            cost = _cost(sample, growth, node)
            first, stop = overlap(begin, end, offset, limits.node_features, max(cost, 1))
            offset += cost * limits.node_features
            if is_choosing:
                first = limits.node_features
                stop = limits.tree_features if sample.best[node] == 0 else first
            if cost > 0 and first < stop:
                best = rate_node(scan, columns, blocks, sample, limits, growth, node, first, stop)
                atomic_max(sample.best, node, best)
            if is_choosing:
                record_best(sample, limits, tree, growth, node)

    return search_nodes


def _rows_of(
    columns: Columns, sample: Sample, limits: Limits, growth: Growth, node: int
) -> NodeRows:
    start = growth.start[node]
    return NodeRows(
        advance(growth.row_order, (growth.depth[0] & 1) * columns.rows + start),
        advance(sample.masses, start),
        advance(sample.amounts, start),
        np.int64(row_count(growth, node)),
        np.int64(sample.channels[node]),
        least_mass(sample, limits, growth, node),
    )


def _bins_of(columns: Columns, blocks: Array, feature: int, rows: int) -> tuple[Array, int]:
    """Return the bins and their step. A few rows cost fewer cache lines in the blocks."""
    if rows * _SPARSE >= columns.rows:
        return advance(columns.bins, feature * columns.stride), 1
    lane = feature & (BLOCK_FEATURES - 1)
    return advance(blocks, (feature - lane) * columns.rows + lane), BLOCK_FEATURES


def _draw_places(limits: Limits, key: int, first: int, count: int, places: Array) -> None:
    """Do `feature_place` for several turns in step, so that their hashes overlap."""
    count = (count + VECTOR - 1) & -VECTOR
    for lane in range(count):
        places[lane] = first + lane
    for turn in range(SHUFFLE_ROUNDS if limits.node_features < limits.tree_features else 0):
        turn_key = draw(key, turn)
        for lane in range(count):
            places[lane] = swap_or_not(turn_key, places[lane], limits.tree_features)


def _node_rater(rate_cuts: Any) -> Callable[..., int]:
    def rate_node(
        scan: Scan,
        columns: Columns,
        blocks: Array,
        sample: Sample,
        limits: Limits,
        growth: Growth,
        node: int,
        first_turn: int,
        stop_turn: int,
    ) -> int:
        """Return the code of the best split among the features of these turns, or 0."""
        places, key = scratch(np.int64, _DRAWN), features_key(sample, node)
        rows = _rows_of(columns, sample, limits, growth, node)
        # Past the sample, the first split counts. Two rows part alike on every feature.
        is_in_order = limits.node_features == limits.tree_features
        takes_first = first_turn >= limits.node_features or (is_in_order and rows.size == 2)
        best, cutoff = 0, 0.0
        for turn in range(first_turn, stop_turn):
            if (turn - first_turn) % _DRAWN == 0:
                _draw_places(limits, key, turn, min(_DRAWN, stop_turn - turn), places)
            feature = sample.features[places[(turn - first_turn) % _DRAWN]]
            bins, step = _bins_of(columns, blocks, feature, rows.size)
            fill(scan, limits, rows, bins, step)
            cuts = accumulate(scan, limits, rows.channels)
            if cuts == 1:
                continue
            sides, first, stop, drawn = count_sides(scan, cuts), 0, cuts - 1, -1
            if limits.random_thresholds:
                drawn = random_bin(sample, node, feature, scan.bins[0], scan.bins[cuts - sides])
                for cut in range(1, cuts):
                    first += scan.bins[cut] <= drawn
                stop = first + 1
            gain = NO_SPLIT
            for side in range(sides):
                gain = max(gain, rate_cuts(scan, limits, rows, cuts, side, first, stop))
            if gain >= cutoff:
                best = max(best, first_best(scan, cuts, first, gain, feature, drawn))
                cutoff = max(cutoff, gain * TIE_FACTOR * TIE_FACTOR)
                if takes_first:
                    break
        return best

    return rate_node
