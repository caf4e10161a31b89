"""Validation metrics. They run on the device, and every sum in them is an integer sum."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._data.sums import exact_mean, exact_sum, scale_to_bits
from gpuboost._formulas.elementary import log, softplus
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.primitives import to_float
from gpuboost._kernels.contract import Kernels

_WEIGHT_BITS = 31


class Scored(NamedTuple):
    """A data set with its current margins."""

    kernels: Kernels
    loss: Loss
    margins: Array  # float64 [output, row]
    targets: Array  # [output, row]
    weight: Array | None


class Metric(NamedTuple):
    compute: Callable[[Scored], float]
    tasks: tuple[str, ...]
    higher_is_better: bool = False


def respond(kernels: Kernels, loss: Loss, margins: Array) -> Array:
    """Turn margins [output, row] into predictions or probabilities."""
    if loss.response is not None:
        return kernels.apply(loss.response, margins)
    probabilities = kernels.backend.xp.empty_like(margins)
    kernels.softmax(margins, probabilities)
    return probabilities


def best_class(kernels: Kernels, margins: Array) -> Array:
    """Return the index of each row's predicted class. Ties go to the first."""
    xp = kernels.backend.xp
    if margins.shape[0] == 1:
        return xp.astype(margins[0, :] > 0.0, xp.int64)
    return xp.argmax(margins, axis=0)


def _residuals(data: Scored) -> Array:
    return (respond(data.kernels, data.loss, data.margins) - to_float(data.targets))[0, :]


def _rmse(data: Scored) -> float:
    residuals = _residuals(data)
    return math.sqrt(exact_mean(residuals * residuals, data.weight))


def _mae(data: Scored) -> float:
    return exact_mean(abs(_residuals(data)), data.weight)


def _logloss(data: Scored) -> float:
    xp = data.kernels.backend.xp
    if data.loss.response is not None:
        wrong_way = xp.where(data.targets == 1, -data.margins, data.margins)
        return exact_mean(data.kernels.apply(softplus, wrong_way)[0, :], data.weight)
    probabilities = respond(data.kernels, data.loss, data.margins)
    of_label = xp.max(xp.where(data.targets == 1, probabilities, 0.0), axis=0)
    return -exact_mean(data.kernels.apply(log, of_label), data.weight)


def _error(data: Scored) -> float:
    xp = data.kernels.backend.xp
    labels = best_class(data.kernels, to_float(data.targets))
    wrong = best_class(data.kernels, data.margins) != labels
    return exact_mean(xp.astype(wrong, xp.float64), data.weight)


def _auc(data: Scored) -> float:
    """With many classes, each is ranked against the rest and weighted by its prevalence."""
    xp = data.kernels.backend.xp
    scores = data.margins
    if data.loss.response is None:
        scores = respond(data.kernels, data.loss, data.margins)
    weight = xp.ones_like(scores[0, :]) if data.weight is None else data.weight
    mass = xp.astype(xp.ceil(weight * scale_to_bits(weight, _WEIGHT_BITS)), xp.int64)
    area = positives = 0.0
    for output in range(scores.shape[0]):
        order = xp.argsort(scores[output, :], stable=False)
        ranked, ranked_mass = xp.take(scores[output, :], order), xp.take(mass, order)
        positive = xp.where(xp.take(data.targets[output, :], order) == 1, ranked_mass, 0)
        negatives_before = xp.cumulative_sum(ranked_mass - positive, include_initial=True)
        negatives = int(negatives_before[-1])
        if negatives == 0 or not bool(xp.any(positive > 0)):
            raise ValueError("eval_metric 'auc' needs rows of every class in each eval_set entry.")
        # A positive beats the negatives below it, and half of those that it ties with.
        below, through = (xp.searchsorted(ranked, ranked, side=side) for side in ("left", "right"))
        twice_beaten = xp.take(negatives_before, below) + xp.take(negatives_before, through)
        area += exact_sum(to_float(positive) * to_float(twice_beaten)) / (2 * negatives)
        positives += int(xp.sum(positive))
    return area / positives


_CLASSES = ("binary", "multiclass")
METRICS = {
    "rmse": Metric(_rmse, ("regression", "binary")),
    "mae": Metric(_mae, ("regression", "binary")),
    "logloss": Metric(_logloss, _CLASSES),
    "mlogloss": Metric(_logloss, _CLASSES),
    "error": Metric(_error, _CLASSES),
    "merror": Metric(_error, _CLASSES),
    "auc": Metric(_auc, _CLASSES, higher_is_better=True),
}
