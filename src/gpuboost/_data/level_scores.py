"""Turn a category with many levels into a number, from the targets of each level's rows.

Choosing freely among the sets of thousands of levels would fit noise. A score that is shrunk to the
overall mean does less so. And since a training row's score leaves out the fold with its own target,
the trees learn how far scores can be trusted on new rows.
"""

from operator import add

import numpy as np

from gpuboost._backend import Array, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.sums import exact_mean, scale_to_bits
from gpuboost._formulas.random import FOR_FOLDS, draw, draw_below

_FOLDS = 5
# A level counts as if it had this many more rows, at the overall mean.
_PRIOR_ROWS = 10.0
_SUM_BITS = 62


def _codes(column: Array, levels: int) -> np.ndarray:
    """Missing values get the code after the last level."""
    return np.nan_to_num(to_host(column), nan=levels).astype(np.int64)


def _folds(ids: np.ndarray) -> np.ndarray:
    return draw_below(draw(0, FOR_FOLDS), ids, _FOLDS)


def level_scores(data: Dataset, column: int, levels: int, classes: int) -> np.ndarray:
    """Return float32 [fold + 1, level + 1]: scores without each fold, and last from all rows.

    With many classes, a score is the number of the class that gains most, plus its gain.
    """
    peers, target = data.peers, to_host(data.targets)[0]
    weight = np.ones(len(target)) if data.weight is None else to_host(data.weight)
    weight = weight / exact_mean(weight, None, peers)
    cells = _folds(data.ids) * (levels + 1) + _codes(data.X[:, column], levels)

    def sums(values: np.ndarray) -> np.ndarray:
        scale = scale_to_bits(values, _SUM_BITS - data.all_rows.bit_length(), peers)
        by_fold = np.zeros((_FOLDS + 1, levels + 1), np.int64)
        np.add.at(by_fold.ravel(), cells, np.rint(values * scale).astype(np.int64))
        by_fold = peers.combine(by_fold, add)
        return (by_fold.sum(axis=0) - by_fold) / scale

    rows = sums(weight) + _PRIOR_ROWS

    def excess(values: np.ndarray) -> np.ndarray:
        """Return each level's shrunk mean less the overall mean, in units that float32 can hold."""
        centred = values - exact_mean(values, weight, peers)
        return (
            sums(centred * weight * (1.0 if classes else scale_to_bits(centred, 0, peers))) / rows
        )

    if classes <= 2:
        scores = excess(target)
    else:
        scores, most = np.zeros((2, *rows.shape))
        for number in range(classes):
            gain = excess((target == number) * 1.0)
            scores, most = np.where(gain > most, number + gain, scores), np.maximum(most, gain)
    scores[:, -1] = np.nan
    return scores.astype(np.float32)


def cross_fitted(scores: np.ndarray, column: Array, ids: np.ndarray) -> np.ndarray:
    """Give each row its level's score from the other folds."""
    return scores[_folds(ids), _codes(column, scores.shape[1] - 1)]
