"""Turn a category with many levels into a number, from the targets of each level's rows.

Choosing freely among the sets of thousands of levels would fit noise. A score that is shrunk to the
overall mean does less so. And since a training row's score leaves out the fold with its own target,
the trees learn how far scores can be trusted on new rows.
"""

import numpy as np

from gpuboost._backend import to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.sums import exact_mean, scale_to_bits
from gpuboost._formulas.random import FOR_FOLDS, draw, draw_below

_FOLDS = 5
# A level counts as if it had this many more rows, at the overall mean.
_PRIOR_ROWS = 10.0


class LevelTarget:
    """One column's codes beside the targets, on the host, where sums run in the order of rows."""

    def __init__(self, data: Dataset, column: int, levels: int, classes: int) -> None:
        self._levels, self._classes = levels, classes
        # Missing values get the code after the last level.
        self._codes = np.nan_to_num(to_host(data.X[:, column]), nan=levels).astype(np.int64)
        self._target = to_host(data.targets)[0]
        weight = np.ones(len(self._codes)) if data.weight is None else to_host(data.weight)
        self._weight = weight / exact_mean(weight, None)

    def scores(self) -> np.ndarray:
        """Return float32 [level], from all rows."""
        return self._scores(self._weight)[:-1]

    def cross_fitted(self) -> np.ndarray:
        """Return float32 [row], each from the rows of the other folds."""
        folds = draw_below(draw(0, FOR_FOLDS), np.arange(len(self._codes)), _FOLDS)
        by_fold = np.stack([self._scores(self._weight * (folds != fold)) for fold in range(_FOLDS)])
        return by_fold[folds, self._codes]

    def _scores(self, weight: np.ndarray) -> np.ndarray:
        """With many classes, a score is the number of the class that gains most, plus its gain."""
        if self._classes <= 2:
            scores = self._excess(self._target, weight)
        else:
            scores, most = np.zeros((2, self._levels + 1))
            for number in range(self._classes):
                excess = self._excess((self._target == number) * 1.0, weight)
                scores, most = (
                    np.where(excess > most, number + excess, scores),
                    np.maximum(most, excess),
                )
        scores[-1] = np.nan
        return scores.astype(np.float32)

    def _excess(self, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return each level's shrunk mean less the overall mean, in units that float32 can hold."""
        centred = target - exact_mean(target, self._weight)
        if not self._classes:
            centred *= scale_to_bits(centred, 0)
        size = self._levels + 1
        totals = np.bincount(self._codes, centred * weight, size)
        return totals / (np.bincount(self._codes, weight, size) + _PRIOR_ROWS)
