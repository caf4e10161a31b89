"""Search stored histograms for the best splits."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, to_integer
from gpuboost._formulas.random import feature_is_sampled
from gpuboost._formulas.splits import (
    BINS,
    MISSING_BIN,
)
from gpuboost._kernels.cpu.gains import (
    CANDIDATES,
    TWO_FEATURES,
    Histogram,
    best_feature,
    may_reach,
    order_categories,
    rate_thresholds,
    record_first_split,
)
from gpuboost._kernels.cpu.intrinsics import accumulate, advance, scratch
from gpuboost._kernels.cpu.shares import has_features_for, share
from gpuboost._kernels.newton_nodes import (
    first_cell,
    first_node,
    is_allowed,
    job_count,
    job_node,
    job_slot,
    node_count,
    pass_sums,
    searched_slot,
    sibling,
)
from gpuboost._kernels.nodes import level_start
from gpuboost._kernels.records import (
    Batch,
    Columns,
    Gradients,
    Growth,
    Rules,
    Trees,
)

_AT_ONCE = 512
_BOTH_NODES = 2 * _AT_ONCE


def _subtract(cells: Array, built: Array, bins: int) -> None:
    for cell in range(2 * bins):
        cells[cell] -= built[cell]
    for cell in range(2 * MISSING_BIN, 2 * BINS):
        cells[cell] -= built[cell]


def _stored(
    columns: Columns, gradients: Gradients, rules: Rules, node: int, slot: int, feature: int
) -> Histogram:
    cell = first_cell(rules, slot, feature)
    cells, counts = advance(gradients.histograms, cell), advance(gradients.row_counts, cell)
    return Histogram(node, feature, to_integer(columns.bin_counts[feature]), cells, counts)


def rate_features(
    task: int,
    tasks: int,
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
) -> None:
    """Fill ``feature_gains``, with 0 for a sure loser. A task keeps to features that it summed."""
    jobs = job_count(growth, batch)
    (first_job, last_job), (begin, end) = share(task, tasks, jobs), (0, rules.features)
    if has_features_for(tasks, rules.features) or jobs < tasks:
        (first_job, last_job), (begin, end) = (0, jobs), share(task, tasks, rules.features)
    for job in range(first_job, last_job):
        for first in range(begin, end, _AT_ONCE):
            _rate_job(
                columns, gradients, rules, growth, batch, job, first, min(_AT_ONCE, end - first)
            )


def _rate_job(
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    job: int,
    first: int,
    count: int,
) -> None:
    """Results wait in ``rated``, since another task writes to the same cache lines."""
    gains, order = scratch(np.float64, CANDIDATES), scratch(np.int64, BINS)
    ordered, best = scratch(np.int64, TWO_FEATURES), scratch(np.float64, 2)
    rated, nodes, key = scratch(np.float64, _BOTH_NODES), scratch(np.int64, 2), gradients.key[0]
    nodes[0] = job_node(growth, batch, job)
    nodes[1] = sibling(nodes[0])
    for turn in range(1 + batch.subtract):
        best[turn], node = 0.0, nodes[turn]
        # In a loop of their own, these hashes run in vectors.
        for place in range(count):
            is_sampled = feature_is_sampled(key, batch.depth, node, first + place, rules)
            rated[turn * _AT_ONCE + place] = to_float(is_sampled)
    for feature in range(first, first + count):
        own = built = _stored(
            columns, gradients, rules, nodes[0], job_slot(growth, batch, job), feature
        )
        accumulate(built.cells, built.bins)
        if rules.least_rows > 1:
            accumulate(built.counts, built.bins)
        for turn in range(1 + batch.subtract):
            if turn == 1:
                own = _stored(
                    columns, gradients, rules, nodes[1], gradients.slot[nodes[1]], feature
                )
                _subtract(own.cells, built.cells, built.bins)
                if rules.least_rows > 1:
                    _subtract(own.counts, built.counts, built.bins)
            place, gain = turn * _AT_ONCE + feature - first, 0.0
            if rated[place] > 0.0 and is_allowed(gradients, rules, own.node, feature):
                if columns.is_category[feature]:
                    own, _ = order_categories(own, gradients, rules, order, ordered)
                if may_reach(own, gradients, rules, best[turn]):
                    gain = rate_thresholds(own, gradients, rules, gains)
            rated[place], best[turn] = gain, max(best[turn], gain)
    for turn in range(1 + batch.subtract):
        cell = (nodes[turn] - first_node(growth, batch)) * rules.features + first
        for place in range(count):
            gradients.feature_gains[cell + place] = rated[turn * _AT_ONCE + place]


def choose_splits(
    task: int,
    tasks: int,
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    batch: Batch,
) -> None:
    begin, end = share(task, tasks, node_count(growth, batch))
    for place in range(begin, end):
        node = first_node(growth, batch) + place
        gradients.slot[node] = searched_slot(gradients, growth, batch, node)
        gains = advance(gradients.feature_gains, place * rules.features)
        feature, cutoff = best_feature(gains, rules.features)
        if cutoff > 0.0:
            histogram = _stored(columns, gradients, rules, node, gradients.slot[node], feature)
            record_first_split(columns, gradients, rules, tree, growth, histogram, cutoff)


def value_children(
    task: int, tasks: int, gradients: Gradients, rules: Rules, tree: Trees, growth: Growth
) -> None:
    """Runs as one task."""
    for node in range(level_start(growth, -1), level_start(growth, 0)):
        pass_sums(gradients, rules, tree, growth, node)
