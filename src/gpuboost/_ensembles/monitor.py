"""Watch training: record metrics, show progress and decide when to stop."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuboost._ensembles.metrics import Metric, Scored
from gpuboost._ensembles.progress import ProgressBar


class Best(NamedTuple):
    round: int
    score: float


class Stopping(NamedTuple):
    """None stands for the last metric, the last validation set, and the metric's own direction."""

    rounds: int
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    min_delta: float = 0.0


class Monitor:
    def __init__(
        self,
        metrics: Mapping[str, Metric],
        sets: int,
        stopping: Stopping | None,
        bar_rounds: int | None,
    ) -> None:
        self.history: dict[str, dict[str, list[float]]] = {
            f"validation_{index}": {name: [] for name in metrics} for index in range(sets)
        }
        self.best: Best | None = None
        self.rounds_done = 0
        self._metrics, self._stopping = metrics, stopping
        rule = stopping or Stopping(0)
        self._name = _choose(rule.metric_name, list(metrics), "metric_name")
        self._curve: list[float] = []
        if sets > 0:
            self._curve = self.history[_choose(rule.data_name, list(self.history), "data_name")][
                self._name
            ]
        maximize = metrics[self._name].higher_is_better if rule.maximize is None else rule.maximize
        self._sign = -1.0 if maximize else 1.0
        self._bar = None if bar_rounds is None else ProgressBar(total=bar_rounds, unit="round")

    def record(self, training: Scored, validation: Sequence[Scored]) -> None:
        """Note the end of a round. With no validation set, the bar shows the training score."""
        for curves, data in zip(self.history.values(), validation, strict=True):
            for name, metric in self._metrics.items():
                curves[name].append(metric.compute(data))
        if self._stopping is not None:
            to_beat = math.inf if self.best is None else self._sign * self.best.score
            if self._sign * self._curve[-1] < to_beat - self._stopping.min_delta:
                self.best = Best(self.rounds_done, self._curve[-1])
        if self._bar is not None:
            score = self._curve[-1] if validation else self._metrics[self._name].compute(training)
            source = "eval" if validation else "train"
            self._bar.set_postfix_str(f"{source} {self._name}={score:.5g}", refresh=False)
            self._bar.update()
        self.rounds_done += 1

    @property
    def should_stop(self) -> bool:
        if self._stopping is None or self.best is None:
            return False
        return self.rounds_done > self.best.round + self._stopping.rounds

    @property
    def rounds_to_keep(self) -> int:
        return self.rounds_done if self.best is None else self.best.round + 1

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _choose(name: str | None, names: list[str], subject: str) -> str:
    if name is not None and name not in names:
        raise ValueError(f"EarlyStopping's {subject} must be among {names}, got {name!r}.")
    return names[-1] if name is None else name
