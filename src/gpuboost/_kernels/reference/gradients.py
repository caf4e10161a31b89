"""Formulas over rows, and the fixed-point gradients that start a tree."""

from collections.abc import Callable

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.elementary import exp
from gpuboost._formulas.fixed_point import (
    coarsen,
    gradient_of,
    hessian_of,
    peak_exponent,
    round_pair,
    scale_for,
)
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.primitives import to_float, to_integer
from gpuboost._kernels.newton_nodes import dropped_bits, reset_tree, store_scales
from gpuboost._kernels.records import GRADIENT, HESSIAN, SAMPLED_ROWS, Targets, Workspace


def apply(formula: Callable[[Array], Array], values: Array) -> Array:
    return formula(values)


def softmax(margins: Array, probabilities: Array) -> None:
    xp = backend_of(margins).xp
    odds = exp(margins - xp.max(margins, axis=0))
    # Class by class, because a library's sum may add in any order.
    probabilities[...] = odds / sum(xp.unstack(odds))


def _derivatives(loss: Loss, targets: Targets) -> tuple[Array, Array, Array]:
    target = to_float(targets.target)
    weight = targets.weight if targets.weighted else backend_of(target).xp.ones_like(target)
    arguments = (targets.margin, target, targets.parameter)
    return loss.gradient(*arguments), loss.hessian(*arguments), weight


def measure_gradients(work: Workspace, loss: Loss, targets: Targets) -> None:
    xp = backend_of(targets.margin).xp
    reset_tree(work.gradients, work.rules, work.tree, work.growth)
    *derivatives, weight = _derivatives(loss, targets)
    for channel, values in enumerate(derivatives):
        work.gradients.peaks[channel] = int(peak_exponent(xp.max(xp.abs(values * weight))))


def round_gradients(work: Workspace, loss: Loss, targets: Targets) -> None:
    gradients = work.gradients
    xp = backend_of(gradients.pairs).xp
    scales = scale_for(to_integer(gradients.peaks), 0)
    gradients.pairs[...] = round_pair(
        *_derivatives(loss, targets), scales[GRADIENT], scales[HESSIAN]
    )
    gradients.totals[GRADIENT] = xp.sum(xp.abs(gradient_of(gradients.pairs)))
    gradients.totals[HESSIAN] = xp.sum(hessian_of(gradients.pairs))
    gradients.totals[SAMPLED_ROWS] = gradients.rows


def fill_root(work: Workspace) -> None:
    gradients, growth = work.gradients, work.growth
    xp = backend_of(gradients.pairs).xp
    bits = [dropped_bits(gradients, work.rules, channel) for channel in (GRADIENT, HESSIAN)]
    gradients.pairs[...] = coarsen(gradients.pairs, *bits)
    store_scales(gradients, work.rules)
    (rows,) = xp.nonzero(gradients.pairs)
    growth.row_order[: rows.shape[0]] = xp.astype(rows, xp.int32)
    growth.stop[0] = rows.shape[0]
    gradients.gradient[0] = xp.sum(gradient_of(gradients.pairs))
    gradients.hessian[0] = xp.sum(hessian_of(gradients.pairs))
