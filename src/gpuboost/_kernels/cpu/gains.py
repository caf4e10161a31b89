"""Rate the splits of one feature's histogram, for a Newton step.

The histogram is first turned into running sums over the bins in use, in place. Those subtract just
as the plain sums do, and every bin's gain can then be computed independently, in vectors.
"""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, where
from gpuboost._formulas.splits import (
    BINS,
    LAST_BIN,
    MISSING_BIN,
    TIE_FACTOR,
    category_key,
    has_enough_rows,
    is_threshold,
    split_gain,
)
from gpuboost._kernels.cpu.categories import record_set, sort_by_key
from gpuboost._kernels.cpu.intrinsics import advance, bits_float, float_bits, scratch
from gpuboost._kernels.newton_nodes import (
    gain_within_bounds,
    least_hessian,
    record_gain,
    record_split,
)
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    Columns,
    Gradients,
    Growth,
    Rules,
    Trees,
)

CANDIDATES = 2 * BINS
TWO_FEATURES = 2 * FEATURE_CELLS
# Loops run on to a multiple of this, so that no bins are left to scalar code.
_VECTOR_BINS = 8
_FILTERED_BINS = 128
# Far more than the rounding errors in a score.
_SAFETY = 1.0 - 2.0**-30


class Histogram(NamedTuple):
    """One feature of one node, as running sums."""

    node: int
    feature: int
    bins: int
    cells: Array
    counts: Array  # read only if a child needs more than one row


def may_reach(histogram: Histogram, gradients: Gradients, rules: Rules, best: float) -> bool:
    """Rule out, in a third of the time of rating it, a feature that cannot tie with the best."""
    if best == 0.0 or rules.is_bounded or histogram.bins < _FILTERED_BINS:
        return True
    cells, bins = histogram.cells, histogram.bins
    last, missing = advance(cells, 2 * (bins - 1)), advance(cells, 2 * MISSING_BIN)
    gradient = to_float(last[GRADIENT] + missing[GRADIENT])
    l2 = rules.reg_lambda * gradients.scales[HESSIAN]
    hessian = to_float(last[HESSIAN] + missing[HESSIAN])
    parent = max(abs(gradient) - rules.reg_alpha * gradients.scales[GRADIENT], 0.0)
    # Children's scores are taken without the L1 penalty, which can only lower them.
    needed = (best * TIE_FACTOR + parent * parent / max(hessian + l2, 1.0)) * _SAFETY
    reaches = 0
    for side in range(2 if missing[HESSIAN] > 0 else 1):
        moved_gradient = to_float(side * missing[GRADIENT])
        moved_hessian = to_float(side * missing[HESSIAN])
        for bin in range((bins + _VECTOR_BINS - 1) // _VECTOR_BINS * _VECTOR_BINS):
            left = to_float(cells[2 * bin + GRADIENT]) + moved_gradient
            below = to_float(cells[2 * bin + HESSIAN]) + moved_hessian
            right, left_weight, right_weight = gradient - left, below + l2, (hessian - below) + l2
            scores = left * left * right_weight + right * right * left_weight
            reaches |= (scores > needed * left_weight * right_weight) & (bin < bins)
    return reaches != 0


def rate_thresholds(
    histogram: Histogram, gradients: Gradients, rules: Rules, gains: Array
) -> float:
    """Fill ``gains`` [side of missing values, bin] and return the highest.

    The feature's last bin stands for `LAST_BIN`. With no missing values, one side is enough.
    """
    cells, bins = histogram.cells, histogram.bins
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
    if rules.is_bounded or rules.least_rows > 1:
        return _constrain(histogram, gradients, rules, gains)
    return bits_float(highest)


def _constrain(histogram: Histogram, gradients: Gradients, rules: Rules, gains: Array) -> float:
    node, feature, bins, cells, counts = histogram
    missing = advance(cells, 2 * MISSING_BIN)
    highest = 0
    for side in range(2 if missing[HESSIAN] > 0 else 1):
        own = advance(gains, side * BINS)
        if rules.is_bounded:
            direction = to_float(rules.directions[feature])
            for bin in range(bins):
                gradient = to_float(cells[2 * bin + GRADIENT]) + to_float(side * missing[GRADIENT])
                hessian = to_float(cells[2 * bin + HESSIAN]) + to_float(side * missing[HESSIAN])
                gain = gain_within_bounds(gradients, rules, node, direction, gradient, hessian)
                own[bin] = where(own[bin] > 0.0, gain, 0.0)
        if rules.least_rows > 1:
            missing_rows = counts[2 * MISSING_BIN + HESSIAN]
            rows = counts[2 * (bins - 1) + HESSIAN] + missing_rows
            for bin in range(bins):
                left_rows = counts[2 * bin + HESSIAN] + side * missing_rows
                own[bin] = where(has_enough_rows(left_rows, rows, rules.least_rows), own[bin], 0.0)
        for bin in range(bins):
            highest = max(highest, float_bits(own[bin]))
    return bits_float(highest)


def _in_bin(cells: Array, bin: int, channel: int) -> int:
    return cells[2 * bin + channel] - (cells[2 * bin - 2 + channel] if bin > 0 else 0)


def order_categories(
    histogram: Histogram, gradients: Gradients, rules: Rules, order: Array, out: Array
) -> tuple[Histogram, int]:
    """List the categories with rows in order. Return their sums likewise, and how many they are.

    ``out`` has room for two features.
    """
    node, feature, bins, cells, counts = histogram
    keys, listed = scratch(np.float64, BINS), scratch(np.int64, BINS)
    l2 = rules.reg_lambda * gradients.scales[HESSIAN]
    present = 0
    for bin in range(bins):
        hessian = _in_bin(cells, bin, HESSIAN)
        keys[present] = category_key(to_float(_in_bin(cells, bin, GRADIENT)), to_float(hessian), l2)
        listed[present] = bin
        present += hessian > 0
    sort_by_key(keys, listed, present, order)
    _copy_in_order(cells, bins, order, present, out)
    if rules.least_rows > 1:
        _copy_in_order(counts, bins, order, present, advance(out, FEATURE_CELLS))
    return Histogram(node, feature, bins, out, advance(out, FEATURE_CELLS)), present


def _copy_in_order(cells: Array, bins: int, order: Array, present: int, out: Array) -> None:
    for channel in range(2):
        total = 0
        for rank in range(bins):
            total += _in_bin(cells, order[rank], channel) if rank < present else 0
            out[2 * rank + channel] = total
        out[2 * MISSING_BIN + channel] = cells[2 * MISSING_BIN + channel]


def best_feature(feature_gains: Array, features: int) -> tuple[int, float]:
    """Return the first feature that ties with the best, and the least gain that ties."""
    best = 0
    for feature in range(features):
        best = max(best, float_bits(feature_gains[feature]))
    feature, cutoff = 0, bits_float(best) * TIE_FACTOR
    while feature_gains[feature] < cutoff:
        feature += 1
    return feature, cutoff


def record_first_split(
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    histogram: Histogram,
    cutoff: float,
) -> None:
    """Rate the feature again, and record its first split that reaches a positive ``cutoff``."""
    gains, ordered = scratch(np.float64, CANDIDATES), scratch(np.int64, TWO_FEATURES)
    order, present = scratch(np.int64, BINS), 0
    if columns.is_category[histogram.feature]:
        histogram, present = order_categories(histogram, gradients, rules, order, ordered)
    node, feature, bins, cells, _ = histogram
    missing = advance(cells, 2 * MISSING_BIN)
    rate_thresholds(histogram, gradients, rules, gains)
    bin, side = _first_to_reach(gains, cutoff, missing[HESSIAN] > 0)
    candidate = 2 * (LAST_BIN if bin == bins - 1 else bin) + side
    gradient, hessian = cells[2 * bin + GRADIENT], cells[2 * bin + HESSIAN]
    record_split(tree, gradients, node, feature, candidate, gradient, hessian, missing)
    record_gain(gradients, rules, tree, growth, node, gains[side * BINS + bin])
    if columns.is_category[feature]:
        record_set(tree, node, order, present)


def _first_to_reach(gains: Array, cutoff: float, both_sides: bool) -> tuple[int, int]:
    bin = 0
    while gains[bin] < cutoff and not (both_sides and gains[BINS + bin] >= cutoff):
        bin += 1
    return bin, int(gains[bin] < cutoff)
