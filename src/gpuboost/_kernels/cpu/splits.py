"""Search stored histograms for the best splits."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import (
    BINS,
    MISSING_BIN,
)
from gpuboost._kernels.cpu.gains import (
    CANDIDATES,
    TWO_FEATURES,
    Histogram,
    accumulate,
    best_feature,
    order_categories,
    rate_thresholds,
    record_first_split,
)
from gpuboost._kernels.cpu.intrinsics import advance, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import (
    first_cell,
    first_node,
    is_searched,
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
    """Fill ``feature_gains``."""
    gains, order = scratch(np.float64, CANDIDATES), scratch(np.int64, BINS)
    ordered = scratch(np.int64, TWO_FEATURES)
    begin, end = share(task, tasks, job_count(growth, batch) * rules.features)
    for item in range(begin, end):
        job, feature = divmod(item, rules.features)
        node = job_node(growth, batch, job)
        own = built = _stored(
            columns, gradients, rules, node, job_slot(growth, batch, job), feature
        )
        accumulate(built.cells, built.bins)
        if rules.least_rows > 1:
            accumulate(built.counts, built.bins)
        for is_sibling in range(1 + batch.subtract):
            if is_sibling:
                node = sibling(node)
                own = _stored(columns, gradients, rules, node, gradients.slot[node], feature)
                _subtract(own.cells, built.cells, built.bins)
                if rules.least_rows > 1:
                    _subtract(own.counts, built.counts, built.bins)
            gain = 0.0
            if is_searched(gradients, rules, batch.depth, node, feature):
                if columns.is_category[feature]:
                    own, _ = order_categories(own, gradients, rules, order, ordered)
                gain = rate_thresholds(own, gradients, rules, gains)
            place = node - first_node(growth, batch)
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
