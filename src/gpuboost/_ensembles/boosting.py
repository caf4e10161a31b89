"""The loop of gradient boosting, and the search for how many rounds it should run."""

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import Any

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.booster import Binned, Booster, BoostingSettings
from gpuboost._ensembles.metrics import Metric, Scored
from gpuboost._ensembles.monitor import Monitor
from gpuboost._trees.forest import Forest, GrownTree
from gpuboost._trees.pruning import without_orphans

# The search counts in rounds times the learning rate, which is how far boosting has gone.
_CHECK_EVERY, _LEAST_PATIENCE = 0.25, 1.5
_PATIENCE_SHARE = 0.15
# A gain counts against the patience if it is this share of the score, or of all gains so far.
_LEAST_GAIN = 5e-4


class Training:
    """A fit in progress, as callbacks see it.

    Attributes
    ----------
    learning_rate : float
        That of the next round. A callback may set it.
    """

    def __init__(
        self,
        train: Binned,
        validation: Sequence[Dataset],
        held: np.ndarray | None,
        settings: BoostingSettings,
        earlier: Forest | None,
        finish: Callable[[Forest, Monitor], Any],
    ) -> None:
        self.learning_rate = settings.learning_rate
        self._train, self._earlier, self._finish = train, earlier, finish
        search = train.search(settings, holds_out=held is not None)
        intercept = None if earlier is None else earlier.intercept
        self._booster = Booster(train, search, settings, validation, held, intercept)
        self._held = None if held is None else _HeldOut(train, settings, [self._booster], [held])
        self._trees: list[GrownTree] = []

    def run(self, rounds: int, monitor: Monitor, callbacks: Sequence[Any]) -> None:
        self._monitor = monitor
        for _ in () if self._earlier is None else self._booster.replay(self._earlier):
            self._record()
        for callback in callbacks:
            callback.before_training(self)
        for index in range(monitor.rounds_done, monitor.rounds_done + rounds):
            if self._ask(callbacks, "before_iteration", index):
                break
            self._trees += map(
                without_orphans, self._booster.add_round(index, self._checked_rate())
            )
            self._record()
            if self._ask(callbacks, "after_iteration", index) or monitor.should_stop:
                break
        for callback in callbacks:
            callback.after_training(self)

    def model(self) -> Any:
        """Return a fitted estimator of all the rounds so far."""
        return self._finish(self.forest(self._monitor.rounds_done), self._monitor)

    def forest(self, rounds: int) -> Forest:
        intercept, forest = self._booster.intercept, self._earlier
        if self._trees:
            added = Forest.of(self._train.kernels, intercept, self._trees, self._train.edges)
            forest = added if forest is None else forest.joined(added)
        if forest is None:
            raise ValueError("There is no model before the first round has ended.")
        return forest.part(0, rounds * len(intercept))

    def _record(self) -> None:
        training, *validation = self._booster.scored
        self._monitor.record(
            training, validation if self._held is None else [*validation, self._held.scored()]
        )

    def _ask(self, callbacks: Sequence[Any], event: str, index: int) -> bool:
        """Call every callback, and say whether any wants to stop."""
        answers = [getattr(each, event)(self, index, self._monitor.history) for each in callbacks]
        if not callbacks:
            return False
        # Only the first worker has the user's callbacks.
        peers = self._train.data.peers
        own = [(any(answers), self.learning_rate)] if peers.rank == 0 else []
        ((stops, self.learning_rate),) = peers.combine(own, add)
        return stops

    def _checked_rate(self) -> float:
        if not 0 <= self.learning_rate < math.inf:
            raise ValueError(f"A callback set learning_rate to {self.learning_rate!r}.")
        return float(self.learning_rate)


class _HeldOut:
    """The rows that some boosters hold out, as one validation set."""

    def __init__(
        self,
        train: Binned,
        settings: BoostingSettings,
        boosters: Sequence[Booster],
        folds: Sequence[np.ndarray],
    ) -> None:
        kernels, answers = train.kernels, train.data.answers_at(np.concatenate(folds))
        self._xp, self._margins = kernels.backend.xp, [each.margins[0] for each in boosters]
        self._folds: list[Array] = [kernels.backend.asarray(rows) for rows in folds]
        self._scored = Scored.of(kernels, settings.objective, answers, None)

    def scored(self) -> Scored:
        pairs = zip(self._margins, self._folds, strict=True)
        return self._scored._replace(
            margins=self._xp.concat([self._xp.take(*each, axis=1) for each in pairs], axis=1)
        )


def choose_rounds(
    train: Binned,
    settings: BoostingSettings,
    folds: Sequence[np.ndarray],
    metric: Metric,
    most: int,
) -> int:
    """Boost once without each fold, in step, until the score of all the folds stops improving."""
    search, rate = train.search(settings, holds_out=True), settings.learning_rate
    boosters = [Booster(train, search, settings, held=rows) for rows in folds]
    held, sign = _HeldOut(train, settings, boosters, folds), -1 if metric.higher_is_better else 1
    every = min(math.ceil(_CHECK_EVERY / rate), most)
    first = best_score = to_beat = sign * metric.compute(held.scored())
    best, last_gain = 1, 0
    for rounds in range(1, most + 1):
        for booster in boosters:
            booster.add_round(rounds - 1, rate)
        if rounds % every > 0:
            continue
        score = sign * metric.compute(held.scored())
        if score < best_score:
            best, best_score = rounds, score
        if score < to_beat:
            last_gain, to_beat = rounds, score - _LEAST_GAIN * min(first - score, abs(score))
        if rounds - last_gain >= max(_LEAST_PATIENCE / rate, _PATIENCE_SHARE * last_gain):
            break
    return best
