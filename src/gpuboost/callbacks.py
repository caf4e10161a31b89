"""Callbacks for GBDT, in xgboost's form. Pass a list of them as ``callbacks``."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from gpuboost._ensembles.boosting import Training

__all__ = [
    "EarlyStopping",
    "LearningRateScheduler",
    "Training",
    "TrainingCallback",
    "TrainingCheckPoint",
]

_Log: TypeAlias = dict[str, dict[str, list[float]]]


class TrainingCallback:
    """Subclass this, and override any of its methods.

    ``model`` is a `Training`, ``epoch`` counts all the model's rounds from 0, and ``evals_log`` is
    the history so far. An iteration's method stops training by returning True.

    Examples
    --------
    >>> import gpuboost as gb
    >>> class StopAtThree(gb.callbacks.TrainingCallback):
    ...     def after_iteration(self, model, epoch, evals_log):
    ...         return epoch == 2
    >>> model = gb.GBDTRegressor(n_estimators=9, callbacks=[StopAtThree()])
    >>> model.fit([[0], [1]], [10, 30]).n_estimators_
    3
    """

    def before_training(self, model: Training) -> Any:
        """Called once, after any search for the number of rounds."""

    def before_iteration(self, model: Training, epoch: int, evals_log: _Log) -> bool:
        return False

    def after_iteration(self, model: Training, epoch: int, evals_log: _Log) -> bool:
        return False

    def after_training(self, model: Training) -> Any:
        """Called once, before early stopping drops any rounds."""


def _require_count(name: str, value: Any) -> None:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{name} must be an integer of at least 1, got {value!r}.")


@dataclass(frozen=True)
class EarlyStopping(TrainingCallback):
    """``early_stopping_rounds``, with more choices.

    Parameters
    ----------
    rounds : int
        Stop after this many rounds without improvement.
    metric_name, data_name : str, optional
        Keys of ``evals_result()``. The defaults are the last of each.
    maximize : bool, optional
        The default follows the metric.
    min_delta : float, default=0
        The change that counts as an improvement.
    save_best : True
        The model always ends at its best round.
    """

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    min_delta: float = 0.0
    save_best: bool = True

    def __post_init__(self) -> None:
        _require_count("rounds", self.rounds)
        if not 0 <= self.min_delta < float("inf"):
            raise ValueError(f"min_delta must be finite and at least 0, got {self.min_delta!r}.")
        if not self.save_best:
            raise ValueError("save_best must be True, since later rounds are always dropped.")


@dataclass(frozen=True)
class LearningRateScheduler(TrainingCallback):
    """Give each round its own rate, from a list or from a function of the round."""

    learning_rates: Sequence[float] | Callable[[int], float]

    def before_iteration(self, model: Training, epoch: int, evals_log: _Log) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates has no entry for round {epoch}.")
        model.learning_rate = rates(epoch) if callable(rates) else rates[epoch]
        return False


@dataclass(frozen=True)
class TrainingCheckPoint(TrainingCallback):
    """Every ``interval`` rounds, save the model as ``{name}_{rounds done}.gpuboost``.

    To resume, pass such a file to ``fit`` as ``xgb_model``.
    """

    directory: str | os.PathLike[str]
    name: str = "model"
    interval: int = 100

    def __post_init__(self) -> None:
        _require_count("interval", self.interval)

    def before_training(self, model: Training) -> None:
        Path(self.directory).mkdir(parents=True, exist_ok=True)

    def after_iteration(self, model: Training, epoch: int, evals_log: _Log) -> bool:
        if (epoch + 1) % self.interval == 0:
            model.model().save(Path(self.directory, f"{self.name}_{epoch + 1}.gpuboost"))
        return False
