"""Search histograms for the best splits.

The search turns each histogram into running sums over its bins, in place. Those subtract just as
the plain sums do, and every bin's gain can then be computed independently, in vectors.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, to_integer, where
from gpuboost._formulas.splits import BINS, LAST_BIN, TIE_FACTOR, is_threshold, split_gain
from gpuboost._kernels.cpu.intrinsics import advance, bits_float, float_bits, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.nodes import (
    close_level,
    first_cell,
    first_node,
    is_searched,
    is_split,
    job_count,
    job_node,
    job_slot,
    least_hessian,
    node_count,
    record_gain,
    record_split,
    searched_slot,
    settle_node,
    sibling,
)
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    Batch,
    Gradients,
    Growth,
    Rules,
    Trees,
)

_CANDIDATES = 2 * BINS


def _accumulate(cells: Array) -> None:
    gradient = 0
    hessian = 0
    for bin in range(BINS):
        gradient += cells[2 * bin]
        hessian += cells[2 * bin + 1]
        cells[2 * bin] = gradient
        cells[2 * bin + 1] = hessian


def _missing_sum(cells: Array, channel: int) -> int:
    return cells[2 * (BINS - 1) + channel] - cells[2 * LAST_BIN + channel]


def _rate_thresholds(cells: Array, gradients: Gradients, rules: Rules, gains: Array) -> float:
    """Fill ``gains`` [side of missing values, bin] and return the highest.

    The second side is skipped if the node has no missing values.
    """
    gradient = to_float(cells[2 * (BINS - 1) + GRADIENT])
    hessian = to_float(cells[2 * (BINS - 1) + HESSIAN])
    present = to_float(cells[2 * LAST_BIN + HESSIAN])
    l1 = rules.reg_alpha * gradients.scales[GRADIENT]
    l2 = rules.reg_lambda * gradients.scales[HESSIAN]
    least = least_hessian(gradients, rules)
    highest = 0
    for side in range(2 if present < hessian else 1):
        moved_gradient = to_float(side * _missing_sum(cells, GRADIENT))
        moved_hessian = to_float(side * _missing_sum(cells, HESSIAN))
        for bin in range(BINS):
            below = to_float(cells[2 * bin + HESSIAN])
            left_gradient = to_float(cells[2 * bin + GRADIENT]) + moved_gradient
            gain = split_gain(
                left_gradient, below + moved_hessian, gradient, hessian, l1, l2, least
            )
            gain = where(is_threshold(bin, below, present), gain, 0.0)
            gains[side * BINS + bin] = gain
            highest = max(highest, float_bits(gain))
    return bits_float(highest)


def rate_features(
    task: int, tasks: int, gradients: Gradients, rules: Rules, growth: Growth, batch: Batch
) -> None:
    """Fill ``feature_gains``."""
    gains = scratch(np.float64, _CANDIDATES)
    begin, end = share(task, tasks, job_count(growth, batch) * rules.features)
    for item in range(begin, end):
        job, feature = divmod(item, rules.features)
        node = job_node(growth, batch, job)
        built = advance(growth.histograms, first_cell(rules, job_slot(growth, batch, job), feature))
        _accumulate(built)
        cells = built
        for is_sibling in range(1 + batch.subtract):
            if is_sibling:
                node = sibling(node)
                cells = advance(growth.histograms, first_cell(rules, growth.slot[node], feature))
                for cell in range(FEATURE_CELLS):
                    cells[cell] -= built[cell]
            gain = 0.0
            if is_searched(gradients, rules, growth, batch.depth, node, feature):
                gain = _rate_thresholds(cells, gradients, rules, gains)
            place = node - first_node(growth, batch)
            growth.feature_gains[place * rules.features + feature] = gain


def choose_splits(
    task: int,
    tasks: int,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    batch: Batch,
) -> None:
    """Take each node's first feature that ties with the best, and rate it again to find the bin."""
    gains = scratch(np.float64, _CANDIDATES)
    missing = scratch(np.int64, 2)
    begin, end = share(task, tasks, node_count(growth, batch))
    for place in range(begin, end):
        node = first_node(growth, batch) + place
        growth.slot[node] = searched_slot(growth, batch, node)
        feature_gains = advance(growth.feature_gains, place * rules.features)
        best = 0.0
        for feature in range(rules.features):
            best = max(best, feature_gains[feature])
        if best == 0.0:
            record_gain(gradients, rules, growth, node, best)
            continue
        feature = 0
        while feature_gains[feature] < best * TIE_FACTOR:
            feature += 1
        cells = advance(growth.histograms, first_cell(rules, growth.slot[node], feature))
        _rate_thresholds(cells, gradients, rules, gains)
        missing[GRADIENT] = _missing_sum(cells, GRADIENT)
        missing[HESSIAN] = _missing_sum(cells, HESSIAN)
        candidate = 0
        while _candidate_gain(gains, candidate) < best * TIE_FACTOR:
            candidate += 1 if missing[HESSIAN] > 0 else 2
        below = advance(cells, 2 * (candidate >> 1))
        record_split(
            tree, growth, node, feature, candidate, below[GRADIENT], below[HESSIAN], missing
        )
        record_gain(gradients, rules, growth, node, _candidate_gain(gains, candidate))


def _candidate_gain(gains: Array, candidate: int) -> float:
    return gains[(candidate & 1) * BINS + (candidate >> 1)]


def add_children(
    task: int,
    tasks: int,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    depth: int,
) -> None:
    """Runs as one task."""
    nodes = to_integer(growth.level_starts[depth + 1])
    for node in range(growth.level_starts[depth], growth.level_starts[depth + 1]):
        settle_node(gradients, rules, tree, growth, node, nodes)
        nodes += 2 * is_split(growth, node)
    close_level(tree, growth, depth, nodes)
