"""The fitted members of AdaBoost, bagging or a forest, whether our trees or any estimators.

A member's *answer* is float64 [class, row] of probabilities, or [1, row] of values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gpuboost._backend import Array, to_host
from gpuboost._data.targets import class_numbers, one_hot
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest


class Committee(Protocol):
    def __len__(self) -> int: ...

    def answers(self, kernels: Kernels, X: Array) -> Iterator[Array]: ...

    def total(self, kernels: Kernels, X: Array) -> Array:
        """Add the answers in order."""

    def table(self, kernels: Kernels, X: Array) -> Array:
        """Return the values of regressors as [member, row]."""

    def voting(self, weights: np.ndarray) -> Self:
        """Return classifiers that answer with their weight for their best class, and 0 for others.

        One of negative weight gives its magnitude to the other of two classes.
        """

    def joined(self, later: Self) -> Self: ...

    def prepare(self, kernels: Kernels | None) -> None:
        """Do now what would otherwise slow the first prediction."""


def _votes(best: np.ndarray, weights: Any, classes: int) -> np.ndarray:
    return one_hot((best ^ (weights < 0))[None, :], classes) * np.abs(weights)


@dataclass(frozen=True)
class TreeCommittee:
    """Answers through the fused traversal."""

    forest: Forest

    def __len__(self) -> int:
        return len(self.forest)

    def answers(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        return self.forest.each_tree(kernels, X)

    def total(self, kernels: Kernels, X: Array) -> Array:
        return self.forest.margins(kernels, X)

    def table(self, kernels: Kernels, X: Array) -> Array:
        return self.forest.with_values(self.forest.value, len(self)).margins(kernels, X)

    def voting(self, weights: np.ndarray) -> "TreeCommittee":
        forest, classes = self.forest, len(self.forest.intercept)
        best = forest.value.reshape(-1, classes).argmax(axis=1)
        votes = _votes(best, forest.per_node(weights), classes)
        return TreeCommittee(forest.with_values(np.ascontiguousarray(votes.T), classes))

    def joined(self, later: "TreeCommittee") -> "TreeCommittee":
        return TreeCommittee(self.forest.joined(later.forest))

    def prepare(self, kernels: Kernels | None) -> None:
        self.forest.prepare(kernels)


class Member(NamedTuple):
    estimator: Any
    features: np.ndarray | None  # the columns that it takes, unless all


@dataclass(frozen=True, eq=False)
class EstimatorCommittee:
    """Asks scikit-learn estimators, on the host."""

    members: tuple[Member, ...]
    classes: np.ndarray | None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.members)

    def answers(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        X = to_host(X)
        return (kernels.backend.asarray(self._answer(place, X)) for place in range(len(self)))

    def total(self, kernels: Kernels, X: Array) -> Array:
        return reduce(add, self.answers(kernels, X))

    def table(self, kernels: Kernels, X: Array) -> Array:
        return kernels.backend.xp.concat(list(self.answers(kernels, X)))

    def voting(self, weights: np.ndarray) -> "EstimatorCommittee":
        return replace(self, weights=weights)

    def joined(self, later: "EstimatorCommittee") -> "EstimatorCommittee":
        return replace(self, members=self.members + later.members)

    def prepare(self, kernels: Kernels | None) -> None:
        """Estimators come prepared."""

    def _answer(self, place: int, X: np.ndarray) -> np.ndarray:
        estimator = self.members[place].estimator
        if self.classes is None or self.weights is not None:
            decided = decisions(self.members[place], self.classes, X)
            if self.classes is None or self.weights is None:
                return decided
            return _votes(decided[0].astype(np.int64), self.weights[place], len(self.classes))
        # The member's sample may have lacked a class.
        known = class_numbers(estimator.classes_, self.classes, "estimator.classes_")[0]
        probabilities = np.zeros((len(self.classes), X.shape[0]))
        own = estimator.predict_proba(_columns(self.members[place], X))
        probabilities[known.astype(np.int64)] = own.T
        return probabilities


def _columns(member: Member, X: np.ndarray) -> np.ndarray:
    return X if member.features is None else X[:, member.features]


def decisions(member: Member, classes: np.ndarray | None, X: np.ndarray) -> np.ndarray:
    """Return predicted values, or numbers of classes, as float64 [1, row]."""
    predicted = np.asarray(member.estimator.predict(_columns(member, X))).reshape(X.shape[0])
    if classes is not None:
        return class_numbers(predicted, classes, "estimator's prediction")
    if not np.isfinite(predicted).all():
        raise ValueError(f"{member.estimator!r} predicted NaN or infinity.")
    return predicted.astype(np.float64)[None, :]
