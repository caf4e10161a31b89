"""Impurity criteria, and the fixed point in which their sums are taken.

A tree of this kind has no later round to repair a coarse scale, so every node has scales of its
own. A row's weight becomes an integer *mass*. Its *amount* is its mass times its target, shifted
and scaled to lie between 0 and 1 within the node. A *channel* is the sum of those amounts, or of
the masses of one class.
"""

from collections.abc import Callable
from dataclasses import dataclass

from gpuboost._formulas.elementary import LOG2_E, floor_log2, log, maximum, minimum, nearest_whole
from gpuboost._formulas.fixed_point import LOWEST_PEAK_EXPONENT
from gpuboost._formulas.primitives import (
    LOWEST_EXPONENT,
    Value,
    power_of_two,
    to_float,
    to_integer,
    to_wide_integer,
    where,
)

NO_SPLIT = -1.0
"""The gain of a split that is not allowed. One of 0 is, because it may open the way to others."""
CLOSE_FACTOR = 1.0 - 2.0**-32
"""Gains this close to a feature's best are ties."""
# `nearest_whole` takes up to 51 bits.
_MASS_BITS = 50.0
_SUM_BITS = 61.0
_LOWEST_EXPONENT = float(LOWEST_PEAK_EXPONENT)

# A split's code is its gain as a short float, then its feature counted down, then its threshold.
_GAIN_BITS = 20
_FEATURE_BITS = 23
_THRESHOLD_BITS = 9
CODED_FEATURES = (1 << _FEATURE_BITS) - 1


@dataclass(frozen=True)
class Criterion:
    """A measure of splits, in which more is better.

    Attributes
    ----------
    fold : formula of (score, own, other, own_mass, other_mass)
        Takes one channel into the score of a side, which starts at 0. Channels come in order.
    combine : formula of (left_score, right_score, left_mass, right_mass)
        The gain: by how much the sum of mass times impurity falls.
    """

    fold: Callable[[Value, Value, Value, Value, Value], Value]
    combine: Callable[[Value, Value, Value, Value], Value]


def fold_squares(
    score: Value, own: Value, other: Value, own_mass: Value, other_mass: Value
) -> Value:
    """Square the difference of the means, since a difference of squares would cancel."""
    excess = own * other_mass - other * own_mass
    return score + excess * excess


def combine_squares(left: Value, right: Value, left_mass: Value, right_mass: Value) -> Value:
    """The two scores are equal."""
    return left / maximum(left_mass * right_mass * (left_mass + right_mass), 1.0)


def fold_entropy(
    score: Value, own: Value, other: Value, own_mass: Value, other_mass: Value
) -> Value:
    ratio = maximum(own, 1.0) * (own_mass + other_mass) / maximum(own_mass * (own + other), 1.0)
    return score + own * log(ratio) * LOG2_E


def fold_majority(
    score: Value, own: Value, other: Value, own_mass: Value, other_mass: Value
) -> Value:
    return maximum(score, own)


def add_scores(left: Value, right: Value, left_mass: Value, right_mass: Value) -> Value:
    return maximum(left + right, 0.0)


SQUARES = Criterion(fold_squares, combine_squares)
"""Squared error. Over the channels of classes, it is the Gini impurity."""
ENTROPY = Criterion(fold_entropy, add_scores)
ERROR = Criterion(fold_majority, add_scores)
"""Its gain is the mass that is classified correctly, which differs by a constant from the fall."""


def _exponent_above(value: Value) -> Value:
    return maximum(floor_log2(value), _LOWEST_EXPONENT) + 1.0


def mass_scale(heaviest: Value, rows: Value) -> Value:
    """Return the largest power of two that surely keeps the node's sums within an int64."""
    bits = minimum(_SUM_BITS - floor_log2(to_float(rows)), _MASS_BITS)
    return power_of_two(bits - _exponent_above(heaviest))


def target_scale(lowest: Value, highest: Value) -> Value:
    return power_of_two(-_exponent_above(highest - lowest))


def mass_of(weight: Value, scale: Value) -> Value:
    """A mass is at least 1, so a sum of zero means no rows."""
    return to_wide_integer(nearest_whole(maximum(weight * scale, 1.0)))


def amount_of(target: Value, mass: Value, lowest: Value, scale: Value) -> Value:
    return to_wide_integer(nearest_whole((target - lowest) * scale * to_float(mass)))


def share_of(part: Value, mass: Value) -> Value:
    return to_float(part) / to_float(mass)


def mean_of(amount: Value, mass: Value, lowest: Value, scale: Value) -> Value:
    """Adding zero turns -0.0 into 0.0, either of which a search for the lowest may find."""
    return (lowest + 0.0) + share_of(amount, mass) / scale


def real_decrease(gain: Value, mass_scale: Value, target_scale: Value) -> Value:
    return gain / mass_scale / target_scale / target_scale


def is_allowed(left: Value, right: Value, least: Value) -> Value:
    """Say whether both sides have enough of mass, or of rows."""
    return (left >= least) & (right >= least)


def split_code(gain: Value, feature: Value, last_left_bin: Value, missing_left: Value) -> Value:
    """Return a positive int64 that is greater for a better split, so a maximum finds the best.

    Gains that round to the same 21 bits are ties, and go to the lowest feature.
    """
    exponent = maximum(floor_log2(gain), _LOWEST_EXPONENT)
    digits = to_integer(nearest_whole(gain * power_of_two(_GAIN_BITS - exponent)))
    rank = ((to_integer(exponent) - LOWEST_EXPONENT) << _GAIN_BITS) + digits
    place = (rank << _FEATURE_BITS) + (CODED_FEATURES - feature)
    return (place << _THRESHOLD_BITS) + 2 * last_left_bin + missing_left


def coded_gain(code: Value) -> Value:
    rank = (code >> (_FEATURE_BITS + _THRESHOLD_BITS)) - (1 << _GAIN_BITS)
    digits = to_float((rank & ((1 << _GAIN_BITS) - 1)) + (1 << _GAIN_BITS))
    exponent = to_float((rank >> _GAIN_BITS) + LOWEST_EXPONENT)
    return where(exponent < _LOWEST_EXPONENT, 0.0, digits * power_of_two(exponent - _GAIN_BITS))


def coded_feature(code: Value) -> Value:
    return CODED_FEATURES - ((code >> _THRESHOLD_BITS) & CODED_FEATURES)


def coded_threshold(code: Value) -> Value:
    """Return twice the last left bin, plus 1 if missing values go left."""
    return code & ((1 << _THRESHOLD_BITS) - 1)
