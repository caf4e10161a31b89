"""Search histograms for the best splits.

The search turns each histogram into running sums over the bins in use, in place. Those subtract
just as the plain sums do, and every bin's gain can then be computed independently, in vectors.
"""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, where
from gpuboost._formulas.splits import (
    BINS,
    LAST_BIN,
    MISSING_BIN,
    TIE_FACTOR,
    is_threshold,
    split_gain,
)
from gpuboost._kernels.cpu.intrinsics import advance, bits_float, float_bits, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import (
    first_cell,
    first_node,
    is_searched,
    job_count,
    job_node,
    job_slot,
    least_hessian,
    node_count,
    pass_sums,
    record_gain,
    record_split,
    searched_slot,
    sibling,
)
from gpuboost._kernels.nodes import level_start
from gpuboost._kernels.records import (
    GRADIENT,
    HESSIAN,
    Batch,
    Gradients,
    Growth,
    Rules,
    Trees,
)

_CANDIDATES = 2 * BINS
# Loops run on to a multiple of this, so that no bins are left to scalar code.
_VECTOR_BINS = 8


def _accumulate(cells: Array, bins: int) -> None:
    gradient = 0
    hessian = 0
    for bin in range(bins):
        gradient += cells[2 * bin]
        hessian += cells[2 * bin + 1]
        cells[2 * bin] = gradient
        cells[2 * bin + 1] = hessian


def _subtract(cells: Array, built: Array, bins: int) -> None:
    for cell in range(2 * bins):
        cells[cell] -= built[cell]
    for cell in range(2 * MISSING_BIN, 2 * BINS):
        cells[cell] -= built[cell]


def _rate_thresholds(
    cells: Array, bins: int, gradients: Gradients, rules: Rules, gains: Array
) -> float:
    """Fill ``gains`` [side of missing values, bin] and return the highest.

    The feature's last bin stands for `LAST_BIN`. With no missing values, one side is enough.
    """
    last, missing = advance(cells, 2 * (bins - 1)), advance(cells, 2 * MISSING_BIN)
    gradient = to_float(last[GRADIENT] + missing[GRADIENT])
    hessian = to_float(last[HESSIAN] + missing[HESSIAN])
    present = to_float(last[HESSIAN])
    l1 = rules.reg_alpha * gradients.scales[GRADIENT]
    l2 = rules.reg_lambda * gradients.scales[HESSIAN]
    least = least_hessian(gradients, rules)
    highest = 0
    for side in range(2 if missing[HESSIAN] > 0 else 1):
        moved_gradient = to_float(side * missing[GRADIENT])
        moved_hessian = to_float(side * missing[HESSIAN])
        for bin in range((bins + _VECTOR_BINS - 1) // _VECTOR_BINS * _VECTOR_BINS):
            below = to_float(cells[2 * bin + HESSIAN])
            left_gradient = to_float(cells[2 * bin + GRADIENT]) + moved_gradient
            gain = split_gain(
                left_gradient, below + moved_hessian, gradient, hessian, l1, l2, least
            )
            allowed = is_threshold(bin == bins - 1, below, present) & (bin < bins)
            gains[side * BINS + bin] = where(allowed, gain, 0.0)
            highest = max(highest, float_bits(where(allowed, gain, 0.0)))
    return bits_float(highest)


def rate_features(
    task: int,
    tasks: int,
    bin_counts: Array,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
) -> None:
    """Fill ``feature_gains``."""
    gains = scratch(np.float64, _CANDIDATES)
    begin, end = share(task, tasks, job_count(growth, batch) * rules.features)
    for item in range(begin, end):
        job, feature = divmod(item, rules.features)
        bins = bin_counts[feature]
        node = job_node(growth, batch, job)
        built = advance(
            gradients.histograms, first_cell(rules, job_slot(growth, batch, job), feature)
        )
        _accumulate(built, bins)
        cells = built
        for is_sibling in range(1 + batch.subtract):
            if is_sibling:
                node = sibling(node)
                cells = advance(
                    gradients.histograms, first_cell(rules, gradients.slot[node], feature)
                )
                _subtract(cells, built, bins)
            gain = 0.0
            if is_searched(gradients, rules, batch.depth, node, feature):
                gain = _rate_thresholds(cells, bins, gradients, rules, gains)
            place = node - first_node(growth, batch)
            gradients.feature_gains[place * rules.features + feature] = gain


def choose_splits(
    task: int,
    tasks: int,
    bin_counts: Array,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    batch: Batch,
) -> None:
    """Take each node's first feature that ties with the best, and rate it again to find the bin."""
    gains = scratch(np.float64, _CANDIDATES)
    begin, end = share(task, tasks, node_count(growth, batch))
    for place in range(begin, end):
        node = first_node(growth, batch) + place
        gradients.slot[node] = searched_slot(gradients, growth, batch, node)
        feature_gains = advance(gradients.feature_gains, place * rules.features)
        best = 0.0
        for feature in range(rules.features):
            best = max(best, feature_gains[feature])
        if best == 0.0:
            record_gain(gradients, rules, tree, growth, node, best)
            continue
        feature = 0
        while feature_gains[feature] < best * TIE_FACTOR:
            feature += 1
        cells = advance(gradients.histograms, first_cell(rules, gradients.slot[node], feature))
        missing = advance(cells, 2 * MISSING_BIN)
        _rate_thresholds(cells, bin_counts[feature], gradients, rules, gains)
        bin, side = _first_to_reach(gains, best * TIE_FACTOR, missing[HESSIAN] > 0)
        candidate = 2 * (LAST_BIN if bin == bin_counts[feature] - 1 else bin) + side
        gradient, hessian = cells[2 * bin + GRADIENT], cells[2 * bin + HESSIAN]
        record_split(tree, gradients, node, feature, candidate, gradient, hessian, missing)
        record_gain(gradients, rules, tree, growth, node, gains[side * BINS + bin])


def _first_to_reach(gains: Array, cutoff: float, both_sides: bool) -> tuple[int, int]:
    bin = 0
    while gains[bin] < cutoff and not (both_sides and gains[BINS + bin] >= cutoff):
        bin += 1
    return bin, int(gains[bin] < cutoff)


def value_children(
    task: int, tasks: int, gradients: Gradients, rules: Rules, tree: Trees, growth: Growth
) -> None:
    """Runs as one task."""
    for node in range(level_start(growth, -1), level_start(growth, 0)):
        pass_sums(gradients, rules, tree, growth, node)
