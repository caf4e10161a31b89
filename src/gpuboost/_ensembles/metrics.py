"""Validation metrics. They run on the device, and every sum in them is an integer sum."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.dataset import Dataset
from gpuboost._data.shards import Peers
from gpuboost._data.sums import exact_mean, exact_sum, scale_to_bits, to_masses
from gpuboost._ensembles.custom import as_given, labels_of, name_of, takes_weight
from gpuboost._ensembles.objectives import Objective
from gpuboost._ensembles.ranking import Ranking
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
    ranking: Ranking | None
    peers: Peers

    @classmethod
    def of(cls, kernels: Kernels, objective: Objective, data: Dataset, margins: Array) -> "Scored":
        ranking = None if objective.aim is None else Ranking(kernels, data, objective.aim)
        answers = (data.targets, data.weight, objective.parameters, ranking, data.peers)
        return cls(kernels, objective.loss, margins, *answers)

    def mean(self, values: Array) -> float:
        """Average [output, row]."""
        means = [
            exact_mean(values[at, :], self.weight, self.peers) for at in range(values.shape[0])
        ]
        return math.fsum(means) / len(means)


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


def in_order_of(levels: Sequence[float], margins: Array) -> Array:
    """Sorting keeps quantiles from crossing, and never raises their total loss."""
    backend = backend_of(margins)
    ranks = backend.asarray(np.argsort(np.argsort(levels)))
    return backend.xp.take(backend.xp.sort(margins + 0.0, axis=0), ranks, axis=0)


def best_class(kernels: Kernels, margins: Array) -> Array:
    """Return the index of each row's predicted class. Ties go to the first."""
    xp = kernels.backend.xp
    if margins.shape[0] == 1:
        return xp.astype(margins[0, :] > 0.0, xp.int64)
    return xp.argmax(margins, axis=0)


def _residuals(data: Scored) -> Array:
    return respond(data.kernels, data.loss, data.margins) - to_float(data.targets)


def _rmse(data: Scored) -> float:
    residuals = _residuals(data)
    return math.sqrt(data.mean(residuals * residuals))


def _mae(data: Scored) -> float:
    return data.mean(abs(_residuals(data)))


def _pinball(data: Scored) -> float:
    """Average over the levels, whose predictions are sorted as in `predict`."""
    xp = data.kernels.backend.xp
    if len(data.parameters) == 1:
        miss, level = data.targets - data.margins, data.parameters[0]
        return data.mean(xp.maximum(level * miss, (level - 1.0) * miss))
    misses = data.targets - xp.sort(data.margins, axis=0)
    scores = [
        exact_mean(xp.maximum(level * miss, (level - 1.0) * miss), data.weight, data.peers)
        for level, miss in zip(sorted(data.parameters), xp.unstack(misses), strict=True)
    ]
    return math.fsum(scores) / len(scores)


def _pseudo_huber(data: Scored) -> float:
    return data.mean(huber_loss(_residuals(data), data.parameters[0]))


def _power(data: Scored, exponent: float) -> Array:
    """Raise the predictions of a log link to a power."""
    return data.kernels.apply(exp, data.margins * exponent)


def _poisson(data: Scored) -> float:
    constant = data.kernels.apply(log_factorial, data.targets)
    return data.mean(_power(data, 1.0) - data.targets * data.margins + constant)


def _gamma(data: Scored) -> float:
    return data.mean(data.targets * _power(data, -1.0) + data.margins)


def _gamma_deviance(data: Scored) -> float:
    ratios = data.targets * _power(data, -1.0)
    return 2.0 * data.mean(ratios - data.kernels.apply(log, ratios) - 1.0)


def _tweedie(data: Scored) -> float:
    low, high = 1.0 - data.parameters[0], 2.0 - data.parameters[0]
    return data.mean(_power(data, high) / high - data.targets * _power(data, low) / low)


def _logloss(data: Scored) -> float:
    xp = data.kernels.backend.xp
    if data.loss.response is not None:
        wrong_way = xp.where(data.targets == 1, -data.margins, data.margins)
        return exact_mean(data.kernels.apply(softplus, wrong_way)[0, :], data.weight, data.peers)
    probabilities = respond(data.kernels, data.loss, data.margins)
    of_label = xp.max(xp.where(data.targets == 1, probabilities, 0.0), axis=0)
    return -exact_mean(data.kernels.apply(log, of_label), data.weight, data.peers)


def _error(data: Scored) -> float:
    xp = data.kernels.backend.xp
    labels = best_class(data.kernels, to_float(data.targets))
    wrong = best_class(data.kernels, data.margins) != labels
    return exact_mean(xp.astype(wrong, xp.float64), data.weight, data.peers)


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


def _ranked(data: Scored, metric: str, top: int | None = None) -> float:
    assert data.ranking is not None
    return data.ranking.score(data.margins, metric, top)


def _custom(data: Scored, function: Callable[..., Any], takes_margins: bool) -> float:
    predicted = data.margins if takes_margins else respond(data.kernels, data.loss, data.margins)
    if len(data.parameters) > 1:
        predicted = in_order_of(data.parameters, predicted)
    if data.weight is not None and not takes_weight(function):
        raise ValueError(
            f"eval_metric {name_of(function)} must take sample_weight, as rows have weights."
        )
    options = {} if data.weight is None else {"sample_weight": to_float(data.weight)}
    score = function(labels_of(data.targets), as_given(predicted), **options)
    if not (
        hasattr(score, "__float__") and getattr(score, "ndim", 0) == 0 and math.isfinite(score)
    ):
        raise ValueError(
            f"eval_metric {name_of(function)} must give a finite number, got {score!r}."
        )
    return float(score)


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
    "ndcg": Metric(partial(_ranked, metric="ndcg"), ("ranking",), higher_is_better=True),
    "map": Metric(partial(_ranked, metric="map"), ("ranking",), higher_is_better=True),
}


def find_metrics(wanted: Any, objective: Objective) -> dict[str, Metric]:
    """Resolve ``eval_metric``. A name that is given twice takes its later place."""
    wanted = wanted or objective.metric
    allowed = [name for name, each in METRICS.items() if set(objective.kinds) & set(each.kinds)]
    found: dict[str, Metric] = {}
    for entry in wanted if isinstance(wanted, list | tuple) else [wanted]:
        name = name_of(entry) if callable(entry) else entry
        if callable(entry) and objective.aim is None:
            if name in found:
                name = f"{name}_{len(found)}"
            compute = partial(_custom, function=entry, takes_margins=objective.function is not None)
            # scikit-learn's convention.
            metric = Metric(compute, (), higher_is_better=name_of(entry).endswith("_score"))
        elif objective.aim is not None and (cut := re.fullmatch(r"(ndcg|map)@([1-9]\d*)", name)):
            metric = METRICS[cut[1]]._replace(
                compute=partial(_ranked, metric=cut[1], top=int(cut[2]))
            )
        elif entry in allowed:
            metric = METRICS[entry]
        else:
            raise ValueError(
                f"eval_metric must be among {allowed} for this objective, got {entry!r}."
            )
        found.pop(name, None)
        found[name] = metric
    return found
