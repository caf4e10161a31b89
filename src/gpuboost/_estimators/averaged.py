"""What bagging and forests share: samples, warm starts and out-of-bag estimates."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import HOST, Array, to_host
from gpuboost._data.dataset import Dataset, with_dropped_rows
from gpuboost._ensembles.averaging import fit_members, out_of_bag
from gpuboost._ensembles.sampling import Bag, Sampling, member_key
from gpuboost._estimators.ensemble import Ensemble
from gpuboost._estimators.parameters import seed_of
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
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
_FINGERPRINT_ROWS = 64


@dataclass(kw_only=True, repr=False, eq=False)
class Averaged(Ensemble):
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    verbose: bool = False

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

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        done = self._members_to_keep(train)
        seed, (rows, features) = seed_of(self.random_state), train.X.shape
        size = count_of("max_samples", self.max_samples or 1.0, rows, "rows")
        samplings = (Sampling(size, rows, bool(self.bootstrap)), self._feature_sampling(features))
        if self.oob_score and samplings[0].takes_all:
            raise ValueError("oob_score needs bootstrap=True, so that members leave rows out.")
        bags = [
            Bag(member_key(seed, place), *samplings) for place in range(done, self.n_estimators)
        ]
        if bags:
            self._add_members(kernels, train, seed, bags, done)
        self._seat(self._says() if self._votes else None)
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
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

    def _members_to_keep(self, train: Dataset) -> int:
        """Check a warm start against the last fit, and remember this one for the next."""
        done = len(self._committee) if self.warm_start and hasattr(self, "_committee") else 0
        names, classes = (
            list(getattr(self, name, [])) for name in ("feature_names_in_", "classes_")
        )
        layout, fingerprint = (self.n_features_in_, names, classes), _fingerprint(train)
        if done > self.n_estimators:
            raise ValueError(
                f"warm_start cannot go from {done} members to n_estimators={self.n_estimators}."
            )
        last_layout, last_fingerprint = vars(self)["_last_fit"] if done else (layout, fingerprint)
        if layout != last_layout:
            raise ValueError("warm_start needs the columns and the classes of the last fit.")
        same_rows = fingerprint == last_fingerprint
        if self.oob_score and not same_rows:
            raise ValueError("oob_score with warm_start needs the same rows in every fit.")
        self._last_fit: tuple[Any, int | None] = (layout, fingerprint if same_rows else None)
        return done

    def _score_out_of_bag(self, kernels: Kernels, train: Dataset) -> None:
        answers = out_of_bag(kernels, self._speakers, self._bags, train.X)
        everyone = with_dropped_rows(answers, train, np.nan)
        answers, y = to_host(answers), to_host(train.targets)[0]
        is_scored = ~np.isnan(answers[0])
        if not is_scored.any():
            raise ValueError("No member left a row out, so there is no oob_score. Add members.")
        y, answers = y[is_scored], answers[:, is_scored]
        if self._class_count:
            self.oob_decision_function_ = everyone.T
            y, predicted = self.classes_[y.astype(np.int64)], self.classes_[answers.argmax(axis=0)]
        else:
            self.oob_prediction_, predicted = everyone[0], answers[0]
        is_custom = callable(self.oob_score)
        self.oob_score_ = float(
            self.oob_score(y, predicted) if is_custom else self._score(y, predicted, None)
        )


def _fingerprint(train: Dataset) -> int:
    """Hash all targets and some rows, which tells one training set from another."""
    some_rows = train.X[:: train.X.shape[0] // _FINGERPRINT_ROWS + 1, :]
    return zlib.crc32(to_host(train.targets).tobytes() + to_host(some_rows).astype(float).tobytes())
