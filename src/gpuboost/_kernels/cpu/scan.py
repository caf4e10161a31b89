"""Rate one feature of one node, in a histogram that lasts only as long as that.

Only the bins that hold rows are scanned, and the scan leaves the histogram empty for the next
feature. So a node of three rows costs three bins. A *cut* lies after a bin that holds rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.impurity import CLOSE_FACTOR, NO_SPLIT, is_allowed, split_code
from gpuboost._formulas.primitives import to_float, where
from gpuboost._formulas.splits import BINS, MISSING_BIN, category_key, missing_goes_left
from gpuboost._kernels.cpu.categories import sort_by_key
from gpuboost._kernels.cpu.intrinsics import (
    advance,
    bits_float,
    float_bits,
    scratch,
)
from gpuboost._kernels.impurity_nodes import middle_bin, random_category_key
from gpuboost._kernels.records import Limits, Sample

# Loops run on to a multiple of this, so that no cuts are left to scalar code.
VECTOR = 8
STRIDE = BINS + VECTOR
BOTH_SIDES = 2 * STRIDE


class Scan(NamedTuple):
    """One task's memory. The first four are zero between features."""

    cells: Array  # int64 [bin, channel]; for regression, [bin, amount | mass]
    counts: Array  # int64 [bin]
    seen: Array  # uint8 [bin]
    scores: Array  # float64 [left | right, STRIDE]
    bins: Array  # int64 [cut]; for a categorical feature, its rank
    categories: Array  # int64 [rank]
    sums: Array  # int64 [channel, STRIDE]: running sums by cut, as are the next two
    masses: Array
    rows: Array
    gains: Array  # float64 [whether missing values go left, STRIDE]
    totals: Array  # int64 [channel]: for sparse columns, the node's sums
    place_of: Array  # int32 [row]: for sparse columns, its place in ``row_order`` if it has one


class NodeRows(NamedTuple):
    """A node's parts of the arrays in `Growth` and `Sample`."""

    order: Array
    masses: Array
    amounts: Array
    start: int
    size: int
    channels: int
    least_mass: float


def _take(cells: Array, cell: int) -> int:
    value = cells[cell]
    cells[cell] = 0
    return value


def order_categories(
    scan: Scan, sample: Sample, limits: Limits, node: int, feature: int, cuts: int
) -> int:
    """Sort the listed bins by their keys, and return how many of them are categories."""
    keys, width = scratch(np.float64, BINS), max(sample.channels[node], 2)
    heaviest, most = 0, 0
    for channel in range(sample.channels[node]):
        total = 0
        for cut in range(cuts):
            total += scan.cells[scan.bins[cut] * width + channel]
        if total > most:
            heaviest, most = channel, total
    present = cuts + 1 - count_sides(scan, cuts)
    for cut in range(present):
        cells = advance(scan.cells, scan.bins[cut] * width)
        mass = 0
        for channel in range(0 if limits.classes > 0 else 1, width):
            mass += cells[channel]
        keys[cut] = category_key(to_float(cells[heaviest]), to_float(mass), 0.0)
        if limits.random_thresholds:
            keys[cut] = random_category_key(sample, node, feature, scan.bins[cut])
    sort_by_key(keys, scan.bins, present, scan.categories)
    for cut in range(present):
        scan.bins[cut] = scan.categories[cut]
    return present


def accumulate(scan: Scan, limits: Limits, channels: int, cuts: int) -> None:
    """Empty the histogram into running sums over the listed bins."""
    if limits.leaf_rows > 1:
        rows = 0
        for cut in range(cuts):
            rows += _take(scan.counts, scan.bins[cut])
            scan.rows[cut] = rows
    width = max(channels, 2)
    first = 0
    second = 0
    for cut in range(cuts):
        first += _take(scan.cells, scan.bins[cut] * width)
        second += _take(scan.cells, scan.bins[cut] * width + 1)
        scan.sums[cut] = first
        scan.sums[STRIDE + cut] = second
        scan.masses[cut] = second + where(limits.classes > 0, first, 0)
    for channel in range(2, channels):
        total = 0
        for cut in range(cuts):
            total += _take(scan.cells, scan.bins[cut] * width + channel)
            scan.sums[channel * STRIDE + cut] = total
            scan.masses[cut] += total


def _moved(sums: Array, cuts: int, side: int) -> int:
    """Return what the missing values, which are the last cut, add to the left on this side."""
    return (sums[cuts - 1] - sums[cuts - 2]) * side


def cut_rater(fold: Any, combine: Any) -> Callable[..., float]:
    def rate_cuts(
        scan: Scan, limits: Limits, rows: NodeRows, cuts: int, side: int, first: int, stop: int
    ) -> float:
        """Fill one side's ``gains`` from cut ``first`` to ``stop``, and return the highest."""
        size = 1 if stop == first + 1 else (stop - first + VECTOR - 1) & -VECTOR
        masses, scores = advance(scan.masses, first), advance(scan.scores, first)
        mass, moved_mass = scan.masses[cuts - 1], _moved(scan.masses, cuts, side)
        for channel in range(rows.channels - 1):
            sums = advance(scan.sums, channel * STRIDE)
            total, moved = sums[cuts - 1], _moved(sums, cuts, side)
            for cut in range(size):
                left_mass = to_float(masses[cut] + moved_mass)
                right_mass = to_float(mass - moved_mass - masses[cut])
                left = to_float(sums[first + cut] + moved)
                right = to_float(total - moved - sums[first + cut])
                scores[cut] = fold(scores[cut], left, right, left_mass, right_mass)
                scores[STRIDE + cut] = fold(
                    scores[STRIDE + cut], right, left, right_mass, left_mass
                )
        sums = advance(scan.sums, (rows.channels - 1) * STRIDE)
        total, moved = sums[cuts - 1], _moved(sums, cuts, side)
        if limits.leaf_rows > 1:
            first_allowed, stop = _cuts_with_enough_rows(scan, limits, cuts, side, first, stop)
        else:
            first_allowed = first
        gains = advance(scan.gains, side * STRIDE + first)
        best = float_bits(NO_SPLIT)
        for cut in range(size):
            left_mass = to_float(masses[cut] + moved_mass)
            right_mass = to_float(mass - moved_mass - masses[cut])
            left = to_float(sums[first + cut] + moved)
            right = to_float(total - moved - sums[first + cut])
            left_score = fold(scores[cut], left, right, left_mass, right_mass)
            right_score = fold(scores[STRIDE + cut], right, left, right_mass, left_mass)
            scores[cut] = 0.0
            scores[STRIDE + cut] = 0.0
            allowed = (first_allowed <= first + cut) & (first + cut < stop)
            allowed &= is_allowed(left_mass, right_mass, rows.least_mass)
            gain = where(allowed, combine(left_score, right_score, left_mass, right_mass), NO_SPLIT)
            gains[cut] = gain
            best = max(best, float_bits(gain))
        return bits_float(best)

    return rate_cuts


def _cuts_with_enough_rows(
    scan: Scan, limits: Limits, cuts: int, side: int, first: int, stop: int
) -> tuple[int, int]:
    moved = _moved(scan.rows, cuts, side)
    while first < stop and scan.rows[first] + moved < limits.leaf_rows:
        first += 1
    while first < stop and scan.rows[cuts - 1] - scan.rows[stop - 1] - moved < limits.leaf_rows:
        stop -= 1
    return first, stop


def count_sides(scan: Scan, cuts: int) -> int:
    """With no missing values, one side is enough."""
    return 2 if scan.bins[cuts - 1] == MISSING_BIN else 1


def first_best(scan: Scan, cuts: int, cut: int, best: float, feature: int, drawn: int) -> int:
    """Return the code of the first split, from ``cut`` on, that ties with the best.

    ``drawn`` is its bin if that is random, and otherwise negative.
    """
    last_side, cutoff = count_sides(scan, cuts) - 1, best * CLOSE_FACTOR
    while max(scan.gains[cut], scan.gains[last_side * STRIDE + cut]) < cutoff:
        cut += 1
    missing_mass, mass = _moved(scan.masses, cuts, last_side), scan.masses[cuts - 1]
    goes_left = missing_goes_left(scan.gains[cut] < cutoff, missing_mass, scan.masses[cut], mass)
    bin = drawn if drawn >= 0 else middle_bin(scan.bins[cut], scan.bins[cut + 1])
    return split_code(best, feature, bin, int(goes_left))
