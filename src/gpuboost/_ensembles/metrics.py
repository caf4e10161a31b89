"""Validation metrics. They run on the device, and every sum in them is an integer sum."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._data.sums import exact_mean, exact_sum, scale_to_bits, to_masses
from gpuboost._formulas.elementary import exp, log, log_factorial, softplus
from gpuboost._formulas.losses import Loss, huber_loss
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
    parameters: tuple[float, ...]  # of the loss


class Metric(NamedTuple):
    compute: Callable[[Scored], float]
    kinds: tuple[str, ...]  # of the objectives that it suits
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


def _pinball(data: Scored) -> float:
    """Average over the levels, whose predictions are sorted as in `predict`."""
    xp = data.kernels.backend.xp
    misses = data.targets - xp.sort(data.margins, axis=0)
    scores = [
        exact_mean(xp.maximum(level * miss, (level - 1.0) * miss), data.weight)
        for level, miss in zip(sorted(data.parameters), xp.unstack(misses), strict=True)
    ]
    return math.fsum(scores) / len(scores)


def _pseudo_huber(data: Scored) -> float:
    return exact_mean(huber_loss(_residuals(data), data.parameters[0]), data.weight)


def _power(data: Scored, exponent: float) -> Array:
    """Raise the predictions of a log link to a power."""
    return data.kernels.apply(exp, data.margins * exponent)[0, :]


def _poisson(data: Scored) -> float:
    y, constant = data.targets[0, :], data.kernels.apply(log_factorial, data.targets)[0, :]
    return exact_mean(_power(data, 1.0) - y * data.margins[0, :] + constant, data.weight)


def _gamma(data: Scored) -> float:
    return exact_mean(data.targets[0, :] * _power(data, -1.0) + data.margins[0, :], data.weight)


def _gamma_deviance(data: Scored) -> float:
    ratios = data.targets[0, :] * _power(data, -1.0)
    return 2.0 * exact_mean(ratios - data.kernels.apply(log, ratios) - 1.0, data.weight)


def _tweedie(data: Scored) -> float:
    low, high = 1.0 - data.parameters[0], 2.0 - data.parameters[0]
    terms = _power(data, high) / high - data.targets[0, :] * _power(data, low) / low
    return exact_mean(terms, data.weight)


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


def _average_precision(data: Scored) -> float:
    """Average, over the positives, the precision among the rows that score at least as high."""
    xp = data.kernels.backend.xp
    weight = xp.ones_like(data.margins[0, :]) if data.weight is None else data.weight
    order = xp.argsort(-data.margins[0, :], stable=False)
    ranked, mass = (
        xp.take(-data.margins[0, :], order),
        xp.take(xp.maximum(to_masses(weight)[0], 1), order),
    )
    positive = xp.where(xp.take(data.targets[0, :], order) == 1, mass, 0)
    if not bool(xp.any(positive > 0)):
        raise ValueError(
            "eval_metric 'average_precision' needs a positive row in each eval_set entry."
        )
    last = xp.searchsorted(ranked, ranked, side="right") - 1
    found, taken = (to_float(xp.take(xp.cumulative_sum(each), last)) for each in (positive, mass))
    return exact_mean(found / taken, to_float(positive))


_CLASSES = ("binary", "multiclass")
METRICS = {
    "rmse": Metric(_rmse, ("regression", "binary")),
    "mae": Metric(_mae, ("regression", "binary")),
    "mphe": Metric(_pseudo_huber, ("huber",)),
    "quantile": Metric(_pinball, ("quantile",)),
    "poisson-nloglik": Metric(_poisson, ("positive",)),
    "gamma-nloglik": Metric(_gamma, ("positive",)),
    "gamma-deviance": Metric(_gamma_deviance, ("gamma",)),
    "tweedie-nloglik": Metric(_tweedie, ("tweedie",)),
    "average_precision": Metric(_average_precision, ("binary",), higher_is_better=True),
    "logloss": Metric(_logloss, _CLASSES),
    "mlogloss": Metric(_logloss, _CLASSES),
    "error": Metric(_error, _CLASSES),
    "merror": Metric(_error, _CLASSES),
    "auc": Metric(_auc, _CLASSES, higher_is_better=True),
}
