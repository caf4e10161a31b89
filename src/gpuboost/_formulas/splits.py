"""Split gain, leaf value and routing.

Sums here are whole numbers held in float64, in the tree's fixed-point units. ``l1``, ``l2`` and
``least_hessian`` are the regularisers in those units.
"""

from gpuboost._formulas.elementary import absolute, maximum, minimum
from gpuboost._formulas.primitives import Value, where

BINS = 256
MISSING_BIN = BINS - 1
LAST_BIN = MISSING_BIN - 1
"""A split after this bin parts the present values from the missing ones."""

BY_CATEGORY = -1
"""In place of a last left bin, this says that the split has a set of the bins that go right."""
SET_BYTES = BINS // 8

TIE_FACTOR = 1.0 - 2.0**-20
"""Gains this close to the best are ties, so that rounding does not decide between equal splits."""
# A gain is a difference of scores. One this small beside the parent's score is cancellation.
_NOISE = 2.0**-44
_ABOVE_ANY_KEY = 1e300


def _shrunk(gradient: Value, l1: Value) -> Value:
    return maximum(absolute(gradient) - l1, 0.0)


def split_gain(
    left_gradient: Value,
    left_hessian: Value,
    gradient: Value,
    hessian: Value,
    l1: Value,
    l2: Value,
    least_hessian: Value,
) -> Value:
    """Return score(left) + score(right) - score(parent), or 0 for a split that is not allowed."""
    right_hessian = hessian - left_hessian
    left = _shrunk(left_gradient, l1)
    right = _shrunk(gradient - left_gradient, l1)
    parent = _shrunk(gradient, l1)
    left_weight = left_hessian + l2
    right_weight = right_hessian + l2
    # One division serves both children: it is the slowest step of the split search.
    numerator = left * left * right_weight + right * right * left_weight
    parent_score = parent * parent / maximum(hessian + l2, 1.0)
    gain = numerator / maximum(left_weight * right_weight, 1.0) - parent_score
    heavy_enough = (left_hessian >= least_hessian) & (right_hessian >= least_hessian)
    return where(heavy_enough & (gain > parent_score * _NOISE), gain, 0.0)


def clip(value: Value, lowest: Value, highest: Value) -> Value:
    return maximum(minimum(value, highest), lowest)


def _free_step(gradient: Value, weight: Value, l1: Value) -> Value:
    size = _shrunk(gradient, l1) / maximum(weight, 1.0)
    return where(gradient > 0.0, -size, size)


def _score_of_step(step: Value, gradient: Value, weight: Value, l1: Value) -> Value:
    return -(2.0 * (gradient * step + l1 * absolute(step)) + weight * step * step)


def bounded_gain(
    left_gradient: Value,
    left_hessian: Value,
    gradient: Value,
    hessian: Value,
    l1: Value,
    l2: Value,
    lowest: Value,
    highest: Value,
    direction: Value,
) -> Value:
    """Return the gain of steps that keep within bounds, or 0 if they go against the direction."""
    right_gradient = gradient - left_gradient
    left_weight = left_hessian + l2
    right_weight = hessian - left_hessian + l2
    left = clip(_free_step(left_gradient, left_weight, l1), lowest, highest)
    right = clip(_free_step(right_gradient, right_weight, l1), lowest, highest)
    parent = clip(_free_step(gradient, hessian + l2, l1), lowest, highest)
    parent_score = _score_of_step(parent, gradient, hessian + l2, l1)
    gain = _score_of_step(left, left_gradient, left_weight, l1) - parent_score
    gain = gain + _score_of_step(right, right_gradient, right_weight, l1)
    is_allowed = (left != right) & ((right - left) * direction >= 0.0)
    return where(is_allowed & (gain > absolute(parent_score) * _NOISE), gain, 0.0)


def has_enough_rows(left_rows: Value, rows: Value, least_rows: Value) -> Value:
    return (left_rows >= least_rows) & (rows - left_rows >= least_rows)


def is_threshold(is_last_bin: Value, hessian_below: Value, hessian_present: Value) -> Value:
    """Say whether a node may split after a bin.

    A threshold needs present values on both sides. Otherwise a value beyond those seen in
    training would take the branch that was learnt for missing values.
    """
    return (hessian_below > 0.0) & ((hessian_below < hessian_present) | is_last_bin)


def missing_goes_left(
    searched_left: Value, missing_hessian: Value, left_hessian: Value, hessian: Value
) -> Value:
    """Keep the direction that the search found. With no missing rows, take the heavier child."""
    return where(missing_hessian > 0, searched_left, 2 * left_hessian >= hessian)


def real_gain(gain: Value, gradient_scale: Value, hessian_scale: Value) -> Value:
    return gain * hessian_scale / gradient_scale / gradient_scale


def newton_step(
    gradient: Value, hessian: Value, gradient_scale: Value, hessian_scale: Value, rules: Value
) -> Value:
    """Return the step in real units."""
    size = _shrunk(gradient, rules.reg_alpha * gradient_scale) / gradient_scale
    weight = maximum(hessian, 1.0) / hessian_scale + rules.reg_lambda
    return where(gradient > 0.0, -size, size) / weight


def goes_right(bin: Value, last_left_bin: Value, missing_left: Value) -> Value:
    """Route a row. Adding ``missing_left`` wraps the missing bin round to below all others."""
    return ((bin + missing_left) & MISSING_BIN) > ((last_left_bin + missing_left) & MISSING_BIN)


def category_key(total: Value, weight: Value, l2: Value) -> Value:
    """Categories are cut in the order of this mean, with the absent ones last."""
    return where(weight > 0.0, total / maximum(weight + l2, 1.0), _ABOVE_ANY_KEY)


def comes_before(key: Value, bin: Value, other_key: Value, other_bin: Value) -> Value:
    return (key < other_key) | ((key == other_key) & (bin < other_bin))


def category_goes_right(
    is_present: Value, rank: Value, last_left: Value, missing_left: Value
) -> Value:
    """A category that the node has not seen goes with the missing values."""
    return where(is_present, rank > last_left, missing_left == 0)


def is_in_set(set_byte: Value, bin: Value) -> Value:
    """``set_byte`` is the set's byte number ``bin >> 3``."""
    return ((set_byte >> (bin & 7)) & 1) == 1
