"""Watch training: record metrics, show progress and decide when to stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpuboost._ensembles.metrics import METRICS, Scored
from gpuboost._ensembles.progress import ProgressBar


class Best(NamedTuple):
    round: int
    score: float


class Monitor:
    """Early stopping follows the last metric on the last validation set, as in xgboost."""

    def __init__(
        self, metrics: Sequence[str], rounds: int, patience: int | None, verbose: bool
    ) -> None:
        self.history: dict[str, dict[str, list[float]]] = {}
        self.best = Best(0, math.nan)
        self._metrics = list(dict.fromkeys(reversed(metrics)))[::-1]
        self._patience = patience
        self._rounds_done = 0
        self._bar = ProgressBar(total=rounds, unit="round") if verbose else None

    def record(self, training: Scored, *validation: Scored) -> None:
        """Note the end of a round. With no validation set, the bar shows the training score."""
        for index, data in enumerate(validation):
            curves = self.history.setdefault(f"validation_{index}", {})
            for name in self._metrics:
                score = METRICS[name].compute(data)
                curves.setdefault(name, []).append(score)
        followed = METRICS[self._metrics[-1]]
        if validation:
            sign = -1.0 if followed.higher_is_better else 1.0
            if self._rounds_done == 0 or sign * score < sign * self.best.score:
                self.best = Best(self._rounds_done, score)
        if self._bar is not None:
            source, score = ("eval", score) if validation else ("train", followed.compute(training))
            self._bar.set_postfix_str(f"{source} {self._metrics[-1]}={score:.5g}", refresh=False)
            self._bar.update()
        self._rounds_done += 1

    @property
    def should_stop(self) -> bool:
        return self._patience is not None and self._rounds_done > self.best.round + self._patience

    @property
    def rounds_to_keep(self) -> int:
        return self._rounds_done if self._patience is None else self.best.round + 1

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
