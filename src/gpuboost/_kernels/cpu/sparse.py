"""Search sparse columns for a Newton step's splits, without storing histograms.

Most nodes have no entry in most features. So a task deals one feature's entries out to their nodes,
and rates a histogram only for the nodes that got any.
"""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.cpu.gains import (
    CANDIDATES,
    TWO_FEATURES,
    Histogram,
    best_feature,
    may_reach,
    rate_thresholds,
    record_first_split,
)
from gpuboost._kernels.cpu.histograms import clear_feature
from gpuboost._kernels.cpu.intrinsics import CACHE_LINE, accumulate, add_two, advance, scratch
from gpuboost._kernels.cpu.occupied import LIST_CELLS, list_bins
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import first_node, is_searched, node_count
from gpuboost._kernels.nodes import row_count
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    Batch,
    Columns,
    Gradients,
    Growth,
    Rules,
    Trees,
)

# Tasks take turns at this many features, which evens out data whose first features are fullest.
_TURN_FEATURES = 8


def place_rows(
    task: int, tasks: int, rows: int, growth: Growth, batch: Batch, place_of: Array, spare: int
) -> None:
    """Runs as one task. Give each row its node's place in the batch, or else a spare place."""
    for row in range(rows):
        place_of[row] = spare
    order = advance(growth.row_order, (batch.depth & 1) * rows)
    for place in range(node_count(growth, batch)):
        node = first_node(growth, batch) + place
        for index in range(growth.start[node], growth.stop[node]):
            place_of[order[index]] = place


class Tables(NamedTuple):
    """For each task, a feature's histogram for each place. They are empty between features.

    The spare place takes the rows of no node, and is never read.
    """

    cells: Array  # int64 [task, place, sums | counts, FEATURE_CELLS]
    seen: Array  # uint8 [task, place, BINS]
    has_entries: Array  # uint8 [task, place]
    best: Array  # float64 [task, place]: the highest gain so far
    width: int  # is also the spare place
    places: int

    @classmethod
    def of(cls, tasks: int, width: int) -> "Tables":
        # The unused places keep the tasks' flags out of each other's cache lines.
        size = tasks * (places := width + 2 * CACHE_LINE)
        seen, flags = np.zeros(size * BINS, np.uint8), np.zeros(size, np.uint8)
        return cls(
            np.zeros(size * TWO_FEATURES, np.int64), seen, flags, np.zeros(size), width, places
        )


def _own_tables(tables: Tables, task: int) -> Tables:
    first = task * tables.places
    cells, seen = advance(tables.cells, first * TWO_FEATURES), advance(tables.seen, first * BINS)
    return Tables(
        cells, seen, advance(tables.has_entries, first), advance(tables.best, first), 0, 0
    )


def _deal_entries(
    columns: Columns, gradients: Gradients, rules: Rules, feature: int, place_of: Array, own: Tables
) -> None:
    entries = range(columns.entry_starts[feature], columns.entry_starts[feature + 1])
    for entry in entries:
        row, bin = columns.entry_rows[entry], to_integer(columns.bins[entry])
        place, pair = to_integer(place_of[row]), gradients.pairs[row]
        add_two(
            advance(own.cells, place * TWO_FEATURES + 2 * bin), gradient_of(pair), hessian_of(pair)
        )
        own.seen[place * BINS + bin] = 1
        own.has_entries[place] = 1
    if rules.least_rows > 1:
        for entry in entries:
            cell = place_of[columns.entry_rows[entry]] * TWO_FEATURES + 2 * columns.bins[entry]
            own.cells[cell + FEATURE_CELLS + HESSIAN] += 1


def _squeeze(
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    node: int,
    feature: int,
    cells: Array,
    seen: Array,
    out: Array,
) -> Histogram:
    """Empty a histogram into running sums over just the bins seen, which have the same gains."""
    bins, zero_bin = scratch(np.int64, LIST_CELLS), columns.zero_bins[feature]
    seen[zero_bin] = 1
    count, zero = list_bins(seen, bins), 0
    count -= bins[count - 1] == MISSING_BIN
    while bins[zero] < zero_bin:
        zero += 1
    _take_bins(cells, bins, count, out)
    _add_zeros(out, count, zero, gradients.gradient[node], gradients.hessian[node])
    counts = advance(out, FEATURE_CELLS)
    if rules.least_rows > 1:
        _take_bins(advance(cells, FEATURE_CELLS), bins, count, counts)
        _add_zeros(counts, count, zero, 0, row_count(growth, node))
    return Histogram(node, feature, count, out, counts)


def _take_bins(cells: Array, bins: Array, count: int, out: Array) -> None:
    gradient, hessian = 0, 0
    for place in range(count):
        own = advance(cells, 2 * bins[place])
        gradient, hessian = gradient + own[GRADIENT], hessian + own[HESSIAN]
        own[GRADIENT], own[HESSIAN] = 0, 0
        out[2 * place + GRADIENT], out[2 * place + HESSIAN] = gradient, hessian
    for cell in range(2 * MISSING_BIN, 2 * BINS):
        out[cell], cells[cell] = cells[cell], 0


def _add_zeros(sums: Array, bins: int, zero: int, gradient: int, hessian: int) -> None:
    """Give what the entries leave of a node's totals to the running sums from bin ``zero`` on."""
    last, missing = advance(sums, 2 * (bins - 1)), advance(sums, 2 * MISSING_BIN)
    gradient -= last[GRADIENT] + missing[GRADIENT]
    hessian -= last[HESSIAN] + missing[HESSIAN]
    for bin in range(zero, bins):
        sums[2 * bin + GRADIENT] += gradient
        sums[2 * bin + HESSIAN] += hessian


def rate_features(
    task: int,
    tasks: int,
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    place_of: Array,
    tables: Tables,
) -> None:
    """Fill ``feature_gains``, with 0 for a sure loser."""
    gains, squeezed = scratch(np.float64, CANDIDATES), scratch(np.int64, TWO_FEATURES)
    own, nodes = _own_tables(tables, task), node_count(growth, batch)
    for place in range(nodes):
        own.best[place] = 0.0
    for turn in range(task * _TURN_FEATURES, rules.features, tasks * _TURN_FEATURES):
        for feature in range(turn, min(turn + _TURN_FEATURES, rules.features)):
            _deal_entries(columns, gradients, rules, feature, place_of, own)
            for place in range(nodes):
                node, gain = first_node(growth, batch) + place, 0.0
                if own.has_entries[place]:
                    own.has_entries[place] = 0
                    cells, seen = (
                        advance(own.cells, place * TWO_FEATURES),
                        advance(own.seen, place * BINS),
                    )
                    histogram = _squeeze(
                        columns, gradients, rules, growth, node, feature, cells, seen, squeezed
                    )
                    if may_reach(histogram, gradients, rules, own.best[place]) and is_searched(
                        gradients, rules, batch.depth, node, feature
                    ):
                        gain = rate_thresholds(histogram, gradients, rules, gains)
                        own.best[place] = max(own.best[place], gain)
                gradients.feature_gains[place * rules.features + feature] = gain


def choose_splits(
    task: int,
    tasks: int,
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    batch: Batch,
    place_of: Array,
) -> None:
    cells, counts = scratch(np.int64, FEATURE_CELLS), scratch(np.int64, FEATURE_CELLS)
    begin, end = share(task, tasks, node_count(growth, batch))
    for place in range(begin, end):
        node = first_node(growth, batch) + place
        gains = advance(gradients.feature_gains, place * rules.features)
        feature, cutoff = best_feature(gains, rules.features)
        if cutoff == 0.0:
            continue
        clear_feature(cells, BINS)
        clear_feature(counts, BINS)
        for entry in range(columns.entry_starts[feature], columns.entry_starts[feature + 1]):
            row, cell = columns.entry_rows[entry], 2 * columns.bins[entry]
            if place_of[row] == place:
                pair = gradients.pairs[row]
                add_two(advance(cells, cell), gradient_of(pair), hessian_of(pair))
                counts[cell + HESSIAN] += 1
        bins, zero = to_integer(columns.bin_counts[feature]), columns.zero_bins[feature]
        accumulate(cells, bins)
        accumulate(counts, bins)
        _add_zeros(cells, bins, zero, gradients.gradient[node], gradients.hessian[node])
        _add_zeros(counts, bins, zero, 0, row_count(growth, node))
        histogram = Histogram(node, feature, bins, cells, counts)
        record_first_split(columns, gradients, rules, tree, growth, histogram, cutoff)
