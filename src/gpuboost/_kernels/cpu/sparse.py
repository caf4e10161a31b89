"""Search sparse columns for a Newton step's splits, without storing histograms.

Most nodes have no entry in most features. So a task deals one feature's entries out to their nodes,
and sums and rates a histogram only for the nodes that got any.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.cpu.gains import (
    CANDIDATES,
    TWO_FEATURES,
    Histogram,
    accumulate,
    best_feature,
    rate_thresholds,
    record_first_split,
)
from gpuboost._kernels.cpu.histograms import clear_feature
from gpuboost._kernels.cpu.intrinsics import add_two, advance, scratch
from gpuboost._kernels.cpu.occupied import LIST_CELLS, list_bins
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import first_node, is_searched, least_hessian, node_count
from gpuboost._kernels.nodes import row_count
from gpuboost._kernels.records import (
    FEATURE_CELLS,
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
_END = -1


def place_rows(
    task: int, tasks: int, rows: int, growth: Growth, batch: Batch, place_of: Array
) -> None:
    """Runs as one task. Give each row its node's place in the batch, or else the batch's width."""
    for row in range(rows):
        place_of[row] = batch.width
    order = advance(growth.row_order, (batch.depth & 1) * rows)
    for place in range(node_count(growth, batch)):
        node = first_node(growth, batch) + place
        for index in range(growth.start[node], growth.stop[node]):
            place_of[order[index]] = place


def _sum_entries(
    columns: Columns,
    gradients: Gradients,
    node: int,
    feature: int,
    entry: int,
    links: Array,
    cells: Array,
    seen: Array,
) -> int:
    """Add the chain from ``entry``, and the node's other rows at zero. Return its hessian."""
    first, gradient, hessian = columns.entry_starts[feature], 0, 0
    while entry != _END:
        pair, bin = gradients.pairs[columns.entry_rows[first + entry]], columns.bins[first + entry]
        add_two(advance(cells, 2 * bin), gradient_of(pair), hessian_of(pair))
        seen[bin] = 1
        gradient += gradient_of(pair)
        hessian += hessian_of(pair)
        entry = links[entry]
    zero_bin = columns.zero_bins[feature]
    add_two(
        advance(cells, 2 * zero_bin),
        gradients.gradient[node] - gradient,
        gradients.hessian[node] - hessian,
    )
    seen[zero_bin] = 1
    return hessian


def _count_entries(
    columns: Columns, rows: int, feature: int, entry: int, links: Array, counts: Array
) -> None:
    while entry != _END:
        counts[2 * columns.bins[columns.entry_starts[feature] + entry] + HESSIAN] += 1
        rows -= 1
        entry = links[entry]
    counts[2 * columns.zero_bins[feature] + HESSIAN] += rows


def _squeeze(rules: Rules, cells: Array, seen: Array, out: Array) -> int:
    """Empty a histogram and any counts into running sums over the bins seen, and return how many.

    They have the same splits, and so the same best gain.
    """
    bins = scratch(np.int64, LIST_CELLS)
    count = list_bins(seen, bins)
    count -= bins[count - 1] == MISSING_BIN
    _take_bins(cells, bins, count, out)
    if rules.least_rows > 1:
        _take_bins(advance(cells, FEATURE_CELLS), bins, count, advance(out, FEATURE_CELLS))
    return count


def _take_bins(cells: Array, bins: Array, count: int, out: Array) -> None:
    for channel in range(2):
        total = 0
        for place in range(count):
            total += cells[2 * bins[place] + channel]
            cells[2 * bins[place] + channel] = 0
            out[2 * place + channel] = total
        out[2 * MISSING_BIN + channel] = cells[2 * MISSING_BIN + channel]
        cells[2 * MISSING_BIN + channel] = 0


def scratch_cells(rows: int, batch: Batch) -> int:
    return rows + 2 * (batch.width + 2)


def rate_features(
    task: int,
    tasks: int,
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    place_of: Array,
    memory: Array,
) -> None:
    """Fill ``feature_gains``. A node's entries form a chain from its head through ``links``."""
    gains, cells = scratch(np.float64, CANDIDATES), scratch(np.int64, TWO_FEATURES)
    seen, squeezed = scratch(np.uint8, BINS), scratch(np.int64, TWO_FEATURES)
    counts, squeezed_counts = advance(cells, FEATURE_CELLS), advance(squeezed, FEATURE_CELLS)
    clear_feature(cells, BINS)
    clear_feature(counts, BINS)
    for bin in range(BINS):
        seen[bin] = 0
    heads = advance(memory, task * scratch_cells(columns.rows, batch))
    touched, links = advance(heads, batch.width + 2), advance(heads, 2 * (batch.width + 2))
    for place in range(batch.width + 1):
        heads[place] = _END
    for turn in range(task * _TURN_FEATURES, rules.features, tasks * _TURN_FEATURES):
        for feature in range(turn, min(turn + _TURN_FEATURES, rules.features)):
            for place in range(node_count(growth, batch)):
                gradients.feature_gains[place * rules.features + feature] = 0.0
            first, count = columns.entry_starts[feature], 0
            for entry in range(columns.entry_starts[feature + 1] - first):
                place = place_of[columns.entry_rows[first + entry]]
                touched[count] = place
                count += heads[place] == _END
                links[entry] = heads[place]
                heads[place] = entry
            for index in range(count):
                place = touched[index]
                node, head = first_node(growth, batch) + place, to_integer(heads[place])
                heads[place] = _END
                if place < batch.width and is_searched(
                    gradients, rules, batch.depth, node, feature
                ):
                    hessian = _sum_entries(
                        columns, gradients, node, feature, head, links, cells, seen
                    )
                    if rules.least_rows > 1:
                        _count_entries(
                            columns, row_count(growth, node), feature, head, links, counts
                        )
                    bins = _squeeze(rules, cells, seen, squeezed)
                    # One side of any split holds nothing but entries.
                    if hessian >= least_hessian(gradients, rules):
                        histogram = Histogram(node, feature, bins, squeezed, squeezed_counts)
                        gain = rate_thresholds(histogram, gradients, rules, gains)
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
    memory: Array,
) -> None:
    cells, counts = scratch(np.int64, FEATURE_CELLS), scratch(np.int64, FEATURE_CELLS)
    links = advance(memory, task * scratch_cells(columns.rows, batch))
    begin, end = share(task, tasks, node_count(growth, batch))
    for place in range(begin, end):
        node = first_node(growth, batch) + place
        gains = advance(gradients.feature_gains, place * rules.features)
        feature, cutoff = best_feature(gains, rules.features)
        if cutoff == 0.0:
            continue
        first, head = columns.entry_starts[feature], _END
        for entry in range(columns.entry_starts[feature + 1] - first):
            if place_of[columns.entry_rows[first + entry]] == place:
                links[entry] = head
                head = entry
        clear_feature(cells, BINS)
        _sum_entries(columns, gradients, node, feature, head, links, cells, scratch(np.uint8, BINS))
        histogram = Histogram(node, feature, to_integer(columns.bin_counts[feature]), cells, counts)
        accumulate(cells, histogram.bins)
        if rules.least_rows > 1:
            clear_feature(counts, BINS)
            _count_entries(columns, row_count(growth, node), feature, head, links, counts)
            accumulate(counts, histogram.bins)
        record_first_split(columns, gradients, rules, tree, growth, histogram, cutoff)
