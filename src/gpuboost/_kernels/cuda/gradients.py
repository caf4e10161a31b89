"""Formulas over rows, and the fixed-point gradients that start a tree."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.elementary import absolute, exp, maximum
from gpuboost._formulas.fixed_point import (
    coarsen,
    gradient_of,
    hessian_of,
    peak_exponent,
    round_pair,
    scale_for,
)
from gpuboost._kernels.cuda.collectives import (
    add_block_sum,
    block,
    block_threads,
    claim_places,
    grid_thread,
    grid_threads,
    lane,
    thread,
    warp_max,
)
from gpuboost._kernels.newton_nodes import dropped_bits, reset_tree, row_weight, store_scales
from gpuboost._kernels.records import (
    GRADIENT,
    HESSIAN,
    SAMPLED_ROWS,
    Gradients,
    Growth,
    Rules,
    Targets,
    Trees,
)


@cache
def apply(formula: Any) -> Callable[..., None]:
    def apply(values: Array, size: int, results: Array) -> None:
        for index in range(grid_thread(), size, grid_threads()):
            results[index] = formula(values[index])

    return apply


@cache
def for_each(step: Any) -> Callable[..., None]:
    def for_each(first: Any, second: Any, items: int) -> None:
        for item in range(grid_thread(), items, grid_threads()):
            step(first, second, item)

    return for_each


def softmax(margins: Array, classes: int, rows: int, out: Array) -> None:
    for row in range(grid_thread(), rows, grid_threads()):
        highest = margins[row]
        for cell in range(row, classes * rows, rows):
            highest = maximum(highest, margins[cell])
        total = 0.0
        for cell in range(row, classes * rows, rows):
            odds = exp(margins[cell] - highest)
            out[cell] = odds
            total += odds
        for cell in range(row, classes * rows, rows):
            out[cell] /= total


def start_tree(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth) -> None:
    if grid_thread() == 0:
        reset_tree(gradients, rules, tree, growth)


def _raise_peak(gradients: Gradients, channel: int, peak: float) -> None:
    highest = warp_max(peak)
    if lane() == 0:
        jit.atomic_max(gradients.peaks, channel, peak_exponent(highest))


@cache
def measure_gradients(gradient: Any, hessian: Any) -> Callable[..., None]:
    def measure_gradients(targets: Targets, gradients: Gradients) -> None:
        gradient_peak = 0.0
        hessian_peak = 0.0
        for row in range(grid_thread(), gradients.rows, grid_threads()):
            margin = targets.margin[row]
            target = float(targets.target[row])
            weight = row_weight(targets, row)
            gradient_peak = maximum(
                gradient_peak, absolute(gradient(margin, target, targets.parameter) * weight)
            )
            hessian_peak = maximum(
                hessian_peak, hessian(margin, target, targets.parameter) * weight
            )
        _raise_peak(gradients, GRADIENT, gradient_peak)
        _raise_peak(gradients, HESSIAN, hessian_peak)

    return measure_gradients


@cache
def round_gradients(gradient: Any, hessian: Any) -> Callable[..., None]:
    def round_gradients(targets: Targets, gradients: Gradients, sums: Array) -> None:
        """``sums`` is the unsigned view of the gradients' ``totals``."""
        gradient_scale = scale_for(gradients.peaks[GRADIENT], 0)
        hessian_scale = scale_for(gradients.peaks[HESSIAN], 0)
        gradient_total = 0
        hessian_total = 0
        for row in range(grid_thread(), gradients.rows, grid_threads()):
            pair = round_pair(
                gradient(targets.margin[row], float(targets.target[row]), targets.parameter),
                hessian(targets.margin[row], float(targets.target[row]), targets.parameter),
                row_weight(targets, row),
                gradient_scale,
                hessian_scale,
            )
            gradients.pairs[row] = pair
            gradient_total += absolute(gradient_of(pair))
            hessian_total += hessian_of(pair)
        add_block_sum(sums, GRADIENT, gradient_total)
        add_block_sum(sums, HESSIAN, hessian_total)
        if grid_thread() == 0:
            gradients.totals[SAMPLED_ROWS] = gradients.rows

    return round_gradients


def fill_root(
    gradients: Gradients, rules: Rules, growth: Growth, gradient_sums: Array, hessian_sums: Array
) -> None:
    """The last two arguments are the unsigned views of the nodes' sums."""
    gradient_bits = dropped_bits(gradients, rules, GRADIENT)
    hessian_bits = dropped_bits(gradients, rules, HESSIAN)
    gradient_sum = 0
    hessian_sum = 0
    for tile in range(block() * block_threads(), gradients.rows, grid_threads()):
        row = tile + thread()
        pair = 0
        if row < gradients.rows:
            pair = coarsen(gradients.pairs[row], gradient_bits, hessian_bits)
            gradients.pairs[row] = pair
            gradient_sum += gradient_of(pair)
            hessian_sum += hessian_of(pair)
        place = row
        if not rules.keeps_all_rows:
            place = claim_places(growth.stop, 0, int(pair != 0), 1)
        if pair != 0:
            growth.row_order[place] = row
    add_block_sum(gradient_sums, 0, gradient_sum)
    add_block_sum(hessian_sums, 0, hessian_sum)
    if grid_thread() == 0:
        store_scales(gradients, rules)
        if rules.keeps_all_rows:
            growth.stop[0] = gradients.rows
