"""Search sparse columns for a Newton step's splits, without storing histograms.

Most nodes have no entry in most features. So a task deals one feature's entries out to their nodes,
and sums and rates a histogram only for the nodes that got any.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.primitives import to_integer
from gpuboost._kernels.cpu.gains import (
    CANDIDATES,
    accumulate,
    best_feature,
    rate_thresholds,
    record_first_split,
)
from gpuboost._kernels.cpu.histograms import clear_feature
from gpuboost._kernels.cpu.intrinsics import add_two, advance, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import first_node, is_searched, node_count
from gpuboost._kernels.records import FEATURE_CELLS, Batch, Columns, Gradients, Growth, Rules, Trees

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
) -> None:
    """Take running sums of the chain from ``entry``. The node's other rows are in the zero bin."""
    first, bins = columns.entry_starts[feature], columns.bin_counts[feature]
    clear_feature(cells, bins)
    gradient, hessian = gradients.gradient[node], gradients.hessian[node]
    while entry != _END:
        pair = gradients.pairs[columns.entry_rows[first + entry]]
        add_two(
            advance(cells, 2 * columns.bins[first + entry]), gradient_of(pair), hessian_of(pair)
        )
        gradient -= gradient_of(pair)
        hessian -= hessian_of(pair)
        entry = links[entry]
    add_two(advance(cells, 2 * columns.zero_bins[feature]), gradient, hessian)
    accumulate(cells, bins)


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
    gains, cells = scratch(np.float64, CANDIDATES), scratch(np.int64, FEATURE_CELLS)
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
                    _sum_entries(columns, gradients, node, feature, head, links, cells)
                    gain = rate_thresholds(
                        cells, columns.bin_counts[feature], gradients, rules, gains
                    )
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
    cells, links = (
        scratch(np.int64, FEATURE_CELLS),
        advance(memory, task * scratch_cells(columns.rows, batch)),
    )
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
        _sum_entries(columns, gradients, node, feature, head, links, cells)
        record_first_split(columns, gradients, rules, tree, growth, node, feature, cells, cutoff)
