"""Formulas over rows, and the fixed-point gradients that start a tree.

Derivatives are computed twice, to measure and to round them, which is cheaper than storing them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.elementary import exp, maximum
from gpuboost._formulas.fixed_point import (
    coarsen,
    gradient_of,
    hessian_of,
    peak_exponent,
    round_pair,
    scale_for,
)
from gpuboost._formulas.primitives import to_float
from gpuboost._kernels.cpu.intrinsics import (
    advance,
    atomic_add,
    atomic_max,
    bits_float,
    float_bits,
    scratch,
)
from gpuboost._kernels.cpu.shares import share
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

_TILE_ROWS = 256


@cache
def apply(formula: Any) -> Callable[..., None]:
    def apply(task: int, tasks: int, values: Array, size: int, results: Array) -> None:
        begin, end = share(task, tasks, size)
        for index in range(begin, end):
            results[index] = formula(values[index])

    return apply


@cache
def for_each(step: Any) -> Callable[..., None]:
    def for_each(task: int, tasks: int, first: Any, second: Any, items: int) -> None:
        begin, end = share(task, tasks, items)
        for item in range(begin, end):
            step(first, second, item)

    return for_each


def softmax(task: int, tasks: int, margins: Array, classes: int, rows: int, out: Array) -> None:
    begin, end = share(task, tasks, rows)
    highest = scratch(np.float64, _TILE_ROWS)
    total = scratch(np.float64, _TILE_ROWS)
    for first in range(begin, end, _TILE_ROWS):
        size = min(_TILE_ROWS, end - first)
        for row in range(size):
            highest[row] = margins[first + row]
            total[row] = 0.0
        for start in range(first, classes * rows, rows):
            for row in range(size):
                highest[row] = maximum(highest[row], margins[start + row])
        for start in range(first, classes * rows, rows):
            for row in range(size):
                odds = exp(margins[start + row] - highest[row])
                out[start + row] = odds
                total[row] += odds
        for start in range(first, classes * rows, rows):
            for row in range(size):
                out[start + row] /= total[row]


def start_tree(
    task: int, tasks: int, gradients: Gradients, rules: Rules, tree: Trees, growth: Growth
) -> None:
    reset_tree(gradients, rules, tree, growth)


@cache
def measure_gradients(gradient: Any, hessian: Any) -> Callable[..., None]:
    def measure_gradients(task: int, tasks: int, targets: Targets, gradients: Gradients) -> None:
        begin, end = share(task, tasks, gradients.rows)
        gradient_peak = 0
        hessian_peak = 0
        for row in range(begin, end):
            margin = targets.margin[row]
            target = to_float(targets.target[row])
            weight = row_weight(targets, row)
            gradient_peak = max(
                gradient_peak, float_bits(abs(gradient(margin, target, targets.parameter) * weight))
            )
            hessian_peak = max(
                hessian_peak, float_bits(hessian(margin, target, targets.parameter) * weight)
            )
        atomic_max(gradients.peaks, GRADIENT, peak_exponent(bits_float(gradient_peak)))
        atomic_max(gradients.peaks, HESSIAN, peak_exponent(bits_float(hessian_peak)))

    return measure_gradients


@cache
def round_gradients(gradient: Any, hessian: Any) -> Callable[..., None]:
    def round_gradients(task: int, tasks: int, targets: Targets, gradients: Gradients) -> None:
        begin, end = share(task, tasks, gradients.rows)
        gradient_scale = scale_for(gradients.peaks[GRADIENT], 0)
        hessian_scale = scale_for(gradients.peaks[HESSIAN], 0)
        for row in range(begin, end):
            margin = targets.margin[row]
            target = to_float(targets.target[row])
            weight = row_weight(targets, row)
            gradients.pairs[row] = round_pair(
                gradient(margin, target, targets.parameter),
                hessian(margin, target, targets.parameter),
                weight,
                gradient_scale,
                hessian_scale,
            )
        _add_to_totals(gradients, begin, end)

    return round_gradients


def _add_to_totals(gradients: Gradients, begin: int, end: int) -> None:
    gradient_total = 0
    hessian_total = 0
    for row in range(begin, end):
        pair = gradients.pairs[row]
        gradient_total += abs(gradient_of(pair))
        hessian_total += hessian_of(pair)
    atomic_add(gradients.totals, GRADIENT, gradient_total)
    atomic_add(gradients.totals, HESSIAN, hessian_total)
    atomic_add(gradients.totals, SAMPLED_ROWS, end - begin)


def fill_root(task: int, tasks: int, gradients: Gradients, rules: Rules, growth: Growth) -> None:
    begin, end = share(task, tasks, gradients.rows)
    gradient_bits = dropped_bits(gradients, rules, GRADIENT)
    hessian_bits = dropped_bits(gradients, rules, HESSIAN)
    gradient_sum = 0
    hessian_sum = 0
    sampled_rows = 0
    for row in range(begin, end):
        pair = coarsen(gradients.pairs[row], gradient_bits, hessian_bits)
        gradients.pairs[row] = pair
        gradient_sum += gradient_of(pair)
        hessian_sum += hessian_of(pair)
        sampled_rows += pair != 0
    atomic_add(gradients.gradient, 0, gradient_sum)
    atomic_add(gradients.hessian, 0, hessian_sum)
    place = atomic_add(growth.stop, 0, sampled_rows)
    if rules.keeps_all_rows:
        for row in range(begin, end):
            growth.row_order[row] = row
    else:
        _list_sampled_rows(gradients.pairs, begin, advance(growth.row_order, place), sampled_rows)
    if task == 0:
        store_scales(gradients, rules)


def _list_sampled_rows(pairs: Array, row: int, out: Array, count: int) -> None:
    listed = 0
    while listed < count:
        out[listed] = row
        listed += pairs[row] != 0
        row += 1
