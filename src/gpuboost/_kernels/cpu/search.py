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
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.random import SHUFFLE_ROUNDS, draw, swap_or_not
from gpuboost._formulas.splits import BINS, TIE_FACTOR
from gpuboost._kernels.cpu.categories import record_set
from gpuboost._kernels.cpu.filling import fill, sum_all, sum_two_sides
from gpuboost._kernels.cpu.intrinsics import CACHE_LINE, advance, atomic_max, scratch
from gpuboost._kernels.cpu.occupied import list_bins
from gpuboost._kernels.cpu.scan import (
    BOTH_SIDES,
    STRIDE,
    VECTOR,
    NodeRows,
    Scan,
    accumulate,
    count_sides,
    cut_rater,
    first_best,
    order_categories,
)
from gpuboost._kernels.cpu.shares import overlap, share
from gpuboost._kernels.impurity_nodes import (
    features_key,
    least_mass,
    random_bin,
    record_best,
)
from gpuboost._kernels.nodes import is_split, level_start, row_count
from gpuboost._kernels.records import Columns, Growth, Limits, Sample, Trees

# Scanning a feature costs about as much as summing this many rows.
_SETUP_ROWS = 64
# Features are drawn this many at a time.
_DRAWN = 32


def _histogram_cells(limits: Limits) -> int:
    return max(limits.classes, 2) * STRIDE


def scratch_cells(limits: Limits) -> int:
    return 2 * _histogram_cells(limits) + 2 * STRIDE + max(limits.classes, 2) + CACHE_LINE


def _cost(sample: Sample, growth: Growth, node: int) -> int:
    return row_count(growth, node) + _SETUP_ROWS if sample.channels[node] > 0 else 0


def locate_rows(task: int, tasks: int, rows: int, growth: Growth, place_of: Array) -> None:
    """Runs as one task. Give the newest level's rows their places in ``row_order``."""
    order = advance(growth.row_order, (growth.depth[0] & 1) * rows)
    for node in range(level_start(growth, 0), level_start(growth, 1)):
        for place in range(growth.start[node], growth.stop[node]):
            place_of[order[place]] = place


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
        place_of: Array,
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
        gains, categories = scratch(np.float64, BOTH_SIDES), scratch(np.int64, BINS)
        by_cut = (bins, categories, sums, masses, rows, gains)
        scan = Scan(
            histogram,
            counts,
            seen,
            scores,
            *by_cut,
            advance(sums, _histogram_cells(limits)),
            place_of,
        )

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
                _record(scan, columns, blocks, sample, limits, tree, growth, node)

    return search_nodes


def _record(
    scan: Scan,
    columns: Columns,
    blocks: Array,
    sample: Sample,
    limits: Limits,
    tree: Trees,
    growth: Growth,
    node: int,
) -> None:
    """A code holds only the rank of a category, so a set takes summing the feature again."""
    record_best(sample, limits, tree, growth, node)
    feature = tree.feature[node]
    if is_split(tree, node) and columns.is_category[feature]:
        rows = _rows_of(columns, sample, limits, growth, node)
        _, present = _sum_feature(scan, columns, blocks, sample, limits, rows, node, feature)
        record_set(tree, node, scan.categories, present)


def _rows_of(
    columns: Columns, sample: Sample, limits: Limits, growth: Growth, node: int
) -> NodeRows:
    start = growth.start[node]
    return NodeRows(
        advance(growth.row_order, (growth.depth[0] & 1) * columns.rows + start),
        advance(sample.masses, start),
        advance(sample.amounts, start),
        to_integer(start),
        to_integer(row_count(growth, node)),
        to_integer(sample.channels[node]),
        least_mass(sample, limits, growth, node),
    )


def _sum_feature(
    scan: Scan,
    columns: Columns,
    blocks: Array,
    sample: Sample,
    limits: Limits,
    rows: NodeRows,
    node: int,
    feature: int,
) -> tuple[int, int]:
    """Take the running sums, and return how many cuts and how many categories there are."""
    fill(scan, columns, blocks, limits, rows, feature)
    cuts, present = list_bins(scan.seen, scan.bins), 0
    if columns.is_category[feature]:
        present = order_categories(scan, sample, limits, node, feature, cuts)
    accumulate(scan, limits, rows.channels, cuts)
    for rank in range(present):
        scan.bins[rank] = rank
    return cuts, present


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
        if columns.is_sparse:
            sum_all(limits, rows, scan.totals)
        # Past the sample, the first split counts. Two rows part alike on every feature.
        is_in_order = limits.node_features == limits.tree_features
        takes_first = first_turn >= limits.node_features or (is_in_order and rows.size == 2)
        best, cutoff = 0, 0.0
        for turn in range(first_turn, stop_turn):
            if (turn - first_turn) % _DRAWN == 0:
                _draw_places(limits, key, turn, min(_DRAWN, stop_turn - turn), places)
            feature = sample.features[places[(turn - first_turn) % _DRAWN]]
            source, cuts = (scan, columns, blocks, sample, limits, rows, node, feature), 0
            if limits.random_thresholds:
                cuts = sum_two_sides(*source)
            if cuts == 0:
                cuts, _ = _sum_feature(*source)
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
