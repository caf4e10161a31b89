"""What bagging and forests share: samples, warm starts and out-of-bag estimates."""

import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import HOST, Array, Backend, to_host
from gpuboost._data.dataset import Dataset, with_dropped_rows
from gpuboost._data.limits import MAX_ROWS
from gpuboost._ensembles.averaging import fit_members, out_of_bag
from gpuboost._ensembles.sampling import Bag, Sampling, member_key
from gpuboost._estimators.base import stepwise
from gpuboost._estimators.ensemble import Ensemble
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.parts import checked_array, require
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest
from gpuboost._trees.impurity import count_of

AVERAGED_PARAMETERS = """max_samples : int or float, optional
        How many rows to draw for a member. A float is a share. The default is as many as there are.
    oob_score : bool or function of (y_true, y_pred), default=False
        Score each row by the members that left it out.
    warm_start : bool, default=False
        Keep the members of the last fit, and add more up to ``n_estimators``.
    verbose : bool, default=False
        Show a progress bar.
    {shared}"""
AVERAGED_ATTRIBUTES = """estimators_ : list
    estimators_samples_ : list of ndarray
        The rows that each member drew, in ascending order and with repeats.
    oob_score_ : float
        With ``oob_score``: the score of the rows that some member left out."""
_OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_")
_FINGERPRINT_ROWS = 64


@dataclass(kw_only=True, repr=False, eq=False)
class Averaged(Ensemble):
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    verbose: bool = False

    _rows_seen = cast("int | None", None)

    def staged_oob_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Given the arguments of `fit`, yield the out-of-bag score after each member."""
        kernels, train = self._training_again(X, y, sample_weight)
        if _fingerprint(train) != self._rows_seen or self._bags[0].rows.takes_all:
            raise ValueError(
                "Out-of-bag scores need the rows of fit, and members that left some out."
            )
        for answers in stepwise(kernels, out_of_bag(kernels, self._speakers, self._bags, train.X)):
            yield self._score_answers(answers, train)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        check_is_fitted(self)
        with open_kernels(HOST, self.n_jobs) as kernels:
            return [
                np.repeat(
                    np.arange(bag.rows.total) if kept is None else kept,
                    bag.rows.row_counts(kernels, bag.key),
                )
                for bag, kept in zip(self._bags, self._kept_rows, strict=True)
            ]

    @property
    def _votes(self) -> bool:
        """Whether members vote for a class. Otherwise their answers are averaged."""
        return False

    def _feature_sampling(self, features: int) -> Sampling:
        return Sampling(features, features, False)

    def _features(self, place: int) -> np.ndarray:
        return self._bags[place].features.features(self._bags[place].key)

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        return self._speakers.total(kernels, X) / len(self._committee)

    def _additive(self) -> Forest:
        forest = super()._additive()
        return forest.with_values(forest.value / len(forest), len(forest.intercept))

    def _blueprint(self) -> Blueprint:
        return super()._blueprint()._replace(finish="mean")

    def _state(self) -> dict[str, Any]:
        # The members of one fit share their rows.
        fits = [list(group) for _, group in groupby(self._kept_rows, id)]
        return {
            **super()._state(),
            "bags": np.array([[bag.key, *bag.rows, *bag.features] for bag in self._bags], np.int64),
            "kept_rows": [{"members": len(group), "rows": group[0]} for group in fits],
            "rows_seen": self._rows_seen,
            "out_of_bag": {
                name: getattr(self, name) for name in _OUT_OF_BAG if hasattr(self, name)
            },
        }

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        super()._restore_fit(forest, state)
        table = checked_array(state["bags"], "bags", np.int64, len(forest), 7)
        sizes, totals = table[:, [1, 4]], table[:, [2, 5]]
        is_sound = (
            (sizes > 0) & (sizes <= totals) & (totals <= MAX_ROWS) & (table[:, :1] >> 32 == 0)
        )
        require(is_sound.all() and (totals[:, 1] == self.n_features_in_).all(), "samples in range")
        self._bags = [
            Bag(row[0], Sampling(*row[1:4]), Sampling(*row[4:])) for row in table.tolist()
        ]
        counts = [entry["members"] for entry in state["kept_rows"]]
        require(sum(counts) == len(forest) and min(counts) > 0, "rows for each member")
        self._kept_rows = [
            entry["rows"] for entry in state["kept_rows"] for _ in range(entry["members"])
        ]
        self._rows_seen = state["rows_seen"]
        for name in state["out_of_bag"].keys() & _OUT_OF_BAG:
            setattr(self, name, state["out_of_bag"][name])

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        done = self._members_to_keep(train)
        seed, (rows, features) = self._seed, train.X.shape
        size = count_of("max_samples", self.max_samples or 1.0, rows, "rows")
        samplings = (Sampling(size, rows, bool(self.bootstrap)), self._feature_sampling(features))
        if self.oob_score and samplings[0].takes_all:
            raise ValueError("oob_score needs bootstrap=True, so that members leave rows out.")
        bags = [
            Bag(member_key(seed, place), *samplings) for place in range(done, self.n_estimators)
        ]
        if bags:
            self._add_members(kernels, train, seed, bags, done)
        self._seat(self._says() if self._votes else None, kernels)
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(kernels, train)

    def _add_members(
        self, kernels: Kernels, train: Dataset, seed: int, bags: list[Bag], done: int
    ) -> None:
        learner = self._learner(kernels, train, seed)
        added = fit_members(kernels, learner, bags, train.weight, bool(self.verbose))
        kept = [None if train.kept is None else to_host(train.kept)] * len(bags)
        if done == 0:
            self._committee, self._bags, self._kept_rows = added, bags, kept
            return
        if type(added) is not type(self._committee):
            raise ValueError("warm_start cannot mix gpuboost's trees with other estimators.")
        self._committee = self._committee.joined(added)
        self._bags, self._kept_rows = self._bags + bags, self._kept_rows + kept

    @property
    def _is_warm(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "_committee")

    def _training_set(self, backend: Backend, X: Any, y: Any, weight: Any) -> Dataset:
        """A warm start keeps the columns, levels and classes of the first fit."""
        if self._is_warm:
            return self._training_set_again(backend, X, y, weight)
        return super()._training_set(backend, X, y, weight)

    def _members_to_keep(self, train: Dataset) -> int:
        """Check a warm start against the last fit, and remember this one for the next."""
        done = len(self._committee) if self._is_warm else 0
        if done > self.n_estimators:
            raise ValueError(
                f"warm_start cannot go from {done} members to n_estimators={self.n_estimators}."
            )
        fingerprint = _fingerprint(train)
        same_rows = done == 0 or fingerprint == self._rows_seen
        if self.oob_score and not same_rows:
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        self._rows_seen = fingerprint if same_rows else None
        return done

    def _score_out_of_bag(self, kernels: Kernels, train: Dataset) -> None:
        (answers,) = deque(out_of_bag(kernels, self._speakers, self._bags, train.X), maxlen=1)
        if np.isnan(to_host(answers[0, :])).all():
            raise ValueError("No member left a row out, so there is no oob_score. Add members.")
        everyone = with_dropped_rows(answers, train, np.nan)
        if self._class_count:
            self.oob_decision_function_ = everyone.T
        else:
            self.oob_prediction_ = everyone[0]
        self.oob_score_ = self._score_answers(answers, train)

    def _score_answers(self, answers: Array, train: Dataset) -> float:
        answers, y = to_host(answers), to_host(train.targets)[0]
        is_scored = ~np.isnan(answers[0])
        if not is_scored.any():
            return np.nan
        y, predicted = y[is_scored], answers[0, is_scored]
        if self._class_count:
            best = answers[:, is_scored].argmax(axis=0)
            y, predicted = self.classes_[y.astype(np.int64)], self.classes_[best]
        is_custom = callable(self.oob_score)
        return float(self.oob_score(y, predicted) if is_custom else self._score(y, predicted, None))


def _fingerprint(train: Dataset) -> int:
    """Hash all targets and some rows, which tells one training set from another."""
    some_rows = to_host(train.X[:: train.X.shape[0] // _FINGERPRINT_ROWS + 1, :])
    entries = scipy.sparse.csr_array(some_rows).data
    # NaN has many bit patterns.
    values = np.nan_to_num(entries[entries != 0].astype(np.float64))
    return zlib.crc32(to_host(train.targets).tobytes() + values.tobytes())
