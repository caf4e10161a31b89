"""AdaBoost: SAMME for classes, and AdaBoost.R2 for values.

Both give each row a loss between 0 and 1, and shrink its weight by exp(-say * (1 - loss)), where
*say* is the member's weight in the ensemble.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.dataset import Dataset
from gpuboost._data.features import row_chunks
from gpuboost._data.sums import to_masses, weight_sum
from gpuboost._ensembles.committees import Committee
from gpuboost._ensembles.learners import Learner, Lesson
from gpuboost._ensembles.sampling import draw_by_weight, member_key
from gpuboost._formulas.elementary import exp, log
from gpuboost._formulas.primitives import to_float
from gpuboost._kernels.contract import Kernels

# Weights sum to 1. This floor, which is scikit-learn's, keeps every row in play.
_LEAST_WEIGHT = 2.0**-52
# An error this close to chance is rounding: a repeat of the last member has exactly that error.
_CHANCE_MARGIN = 2.0**-32

LOSSES: dict[str, Callable[[Kernels, Array], Array]] = {
    "linear": lambda _, share: share,
    "square": lambda _, share: share * share,
    "exponential": lambda kernels, share: 1.0 - kernels.apply(exp, -share),
}


@dataclass(frozen=True)
class AdaBoostSettings:
    classes: int  # 0 for regression
    rounds: int
    learning_rate: float
    loss: str  # for regression, a name in `LOSSES`
    seed: int


class Boosted(NamedTuple):
    committee: Committee
    says: np.ndarray  # negative for a member that is flipped
    errors: np.ndarray
    stop_reason: str


def adaboost(
    kernels: Kernels, learner: Learner, train: Dataset, settings: AdaBoostSettings
) -> Boosted:
    weight = first_weights(kernels, train)
    members: list[Any] = []
    says: list[float] = []
    errors, stop_reason = [], "n_estimators"
    for round_index in range(settings.rounds):
        lesson = _lesson(kernels, member_key(settings.seed, round_index), weight, settings)
        member = learner.fit(kernels, lesson)
        loss = _losses(kernels, learner.decisions(kernels, member), train, settings)
        wrong, right = weight_sum(weight * loss), weight_sum(weight * (1.0 - loss))
        say = _say(wrong, right, settings)
        if say is None:
            stop_reason = "no_better_than_chance"
            if members:
                break
            say = _say_of_a_useless_first_member(settings)
        elif wrong == 0 or right == 0:
            stop_reason = "perfect_learner"
            say = math.copysign(math.fsum(map(abs, says)) - _log(_LEAST_WEIGHT), say)
        members.append(member)
        says.append(say)
        errors.append(wrong / (wrong + right))
        if stop_reason != "n_estimators":
            break
        weight = _reweigh(kernels, weight, loss, say)
    return Boosted(
        learner.committee(kernels, members), np.array(says), np.array(errors), stop_reason
    )


def replay_weights(
    kernels: Kernels,
    train: Dataset,
    decisions: Iterable[Array],
    says: np.ndarray,
    settings: AdaBoostSettings,
) -> Iterator[Array]:
    """Yield the weights that each member was fitted to, given their decisions [row]."""
    weight = first_weights(kernels, train)
    for decided, say in zip(decisions, says.tolist(), strict=True):
        yield weight
        weight = _reweigh(kernels, weight, _losses(kernels, decided, train, settings), say)


def first_weights(kernels: Kernels, train: Dataset) -> Array:
    ones = kernels.backend.xp.ones_like(train.targets[0, :])
    return _normalised(kernels, ones if train.weight is None else train.weight)


def _lesson(kernels: Kernels, key: int, weight: Array, settings: AdaBoostSettings) -> Lesson:
    if settings.classes:
        return Lesson(key, None, weight)
    return Lesson(key, draw_by_weight(kernels, key, weight.shape[0], weight), None)


def _losses(kernels: Kernels, decided: Array, train: Dataset, settings: AdaBoostSettings) -> Array:
    if settings.classes:
        return to_float(decided != train.targets[0, :])
    misses = abs(decided - train.targets[0, :])
    return LOSSES[settings.loss](kernels, misses / (float(kernels.backend.xp.max(misses)) or 1.0))


def _log(value: float) -> float:
    return log(float(value))


def _say(wrong: float, right: float, settings: AdaBoostSettings) -> float | None:
    """Return None for a member that is no better than chance, and cannot be flipped."""
    tiny = np.finfo(np.float64).tiny
    odds = _log(max(right * max(settings.classes - 1, 1), tiny)) - _log(max(wrong, tiny))
    is_useful = (abs(odds) if settings.classes == 2 else odds) > _CHANCE_MARGIN
    return settings.learning_rate * odds if is_useful else None


def _say_of_a_useless_first_member(settings: AdaBoostSettings) -> float:
    """AdaBoost.R2 keeps it, as in scikit-learn: its error is relative to its largest miss."""
    if settings.classes:
        raise ValueError(
            "The first estimator is no better than chance, so boosting cannot start. "
            "Pass a stronger estimator, such as DecisionTreeClassifier(max_depth=3)."
        )
    return 1.0


def _reweigh(kernels: Kernels, weight: Array, loss: Array, say: float) -> Array:
    """The largest factor is 1, so nothing overflows."""
    exponents = loss * say
    exponents -= kernels.backend.xp.max(exponents)
    return _normalised(kernels, weight * kernels.apply(exp, exponents))


def _normalised(kernels: Kernels, weight: Array) -> Array:
    return kernels.backend.xp.maximum(weight / weight_sum(weight), _LEAST_WEIGHT)


def weighted_median(kernels: Kernels, table: Array, says: np.ndarray) -> Array:
    """Of each row's values [member, row], return the lowest with half the say at or below it."""
    backend = kernels.backend
    xp, masses = backend.xp, to_masses(says)[0]
    half, masses = (int(masses.sum()) + 1) // 2, backend.asarray(masses)

    def median(chunk: tuple[int, Array]) -> Array:
        values = xp.reshape(xp.reshape(chunk[1], (-1,)), chunk[1].shape)
        order = xp.argsort(values, axis=1, stable=False)
        ranked = xp.reshape(xp.take(masses, xp.reshape(order, (-1,))), order.shape)
        places = xp.count_nonzero(xp.cumulative_sum(ranked, axis=1) < half, axis=1, keepdims=True)
        return xp.take_along_axis(values, xp.take_along_axis(order, places, axis=1), axis=1)[:, 0]

    chunks = list(row_chunks(table.T, kernels.chunk_cells // len(says)))
    return xp.concat(kernels.map(median, chunks))
