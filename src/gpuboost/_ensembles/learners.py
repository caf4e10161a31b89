"""Fit one member after another to the same rows, whether our trees or any estimators."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import has_fit_parameter

from gpuboost._backend import Array, backend_of, to_host
from gpuboost._data.binning import bin_for_search, blocks_of
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._data.targets import class_totals
from gpuboost._ensembles.committees import (
    Committee,
    EstimatorCommittee,
    Member,
    TreeCommittee,
    decisions,
)
from gpuboost._ensembles.sampling import draw_by_weight
from gpuboost._formulas.primitives import to_float, to_integer
from gpuboost._formulas.random import FOR_MEMBERS, draw
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Trees, upload
from gpuboost._trees.forest import Forest, GrownTree, leaf_values
from gpuboost._trees.impurity import ImpuritySearch, ImpuritySettings


class Lesson(NamedTuple):
    """What one member is fitted to."""

    key: int
    counts: Array | None  # int32 [row]: how often each row was drawn, unless all once
    weight: Array | None
    features: np.ndarray | None = None  # ascending, unless all


class Learner(Protocol):
    def fit(self, kernels: Kernels, lesson: Lesson) -> Any:
        """Return a member. A thread must pass kernels that no other thread is using."""

    def decisions(self, kernels: Kernels, member: Any) -> Array:
        """Return its values or numbers of classes for the training rows, as float64 [row]."""

    def committee(self, kernels: Kernels, members: Sequence[Any]) -> Committee: ...


def by_class(factors: np.ndarray, numbers: Array, weight: Array | None) -> Array:
    """Multiply weights by a factor for each class."""
    backend = backend_of(numbers)
    factor = backend.xp.take(backend.asarray(factors), to_integer(numbers[0, :]))
    return factor if weight is None else factor * weight


def balancing(numbers: Array, weight: Array | None, classes: int) -> np.ndarray:
    """Return factors that give every class present the same weight, and keep the total."""
    totals = class_totals(numbers, weight, classes)
    even = math.fsum(totals) / np.count_nonzero(totals)
    return np.divide(even, totals, out=np.zeros(classes), where=totals > 0)


class TreePlan(NamedTuple):
    settings: ImpuritySettings
    max_bin: int
    class_factors: np.ndarray | None = None
    balanced: bool = False  # within each member's lesson


class TreeLearner:
    """Bins the rows once. Each thread keeps a grower of its own."""

    def __init__(
        self, kernels: Kernels, train: Dataset, classes: int, plan: TreePlan, seed: int
    ) -> None:
        self._train, self._classes, self._plan = train, classes, plan
        self._edges = find_edges(kernels, train, plan.max_bin, seed)
        self._columns = bin_for_search(kernels, train.X, self._edges, train.level_counts)
        self._blocks = blocks_of(kernels, self._columns)
        self._own = threading.local()

    def fit(self, kernels: Kernels, lesson: Lesson) -> GrownTree:
        if not hasattr(self._own, "search"):
            columns, settings = self._columns, self._plan.settings
            features = columns.features if lesson.features is None else len(lesson.features)
            limits = settings.limits(columns.rows, features, self._classes)
            target = self._train.targets[0, :]
            self._own.search = ImpuritySearch(
                kernels, columns, self._blocks, target, settings, limits
            )
        return self._own.search.grow(lesson.key, self._weight(lesson), lesson.features)

    def decisions(self, kernels: Kernels, member: GrownTree) -> Array:
        value = member.value.argmax(axis=1) * 1.0 if self._classes else member.value[:, 0]
        tree = Trees(
            np.array([0, len(value)], np.int32), *member[:4], value, 1, 1, member.sets.ravel()
        )
        return leaf_values(kernels, upload(kernels.backend, tree), self._columns)[0, :]

    def committee(self, kernels: Kernels, members: Sequence[GrownTree]) -> TreeCommittee:
        return TreeCommittee(
            Forest.of(kernels, np.zeros(max(self._classes, 1)), members, self._edges)
        )

    def _weight(self, lesson: Lesson) -> Array:
        targets, weight = self._train.targets, lesson.weight
        if lesson.counts is not None:
            weight = to_float(lesson.counts) if weight is None else to_float(lesson.counts) * weight
        if self._plan.balanced:
            return by_class(balancing(targets, weight, self._classes), targets, weight)
        if self._plan.class_factors is not None:
            return by_class(self._plan.class_factors, targets, weight)
        return backend_of(targets).xp.ones_like(targets[0, :]) if weight is None else weight


class EstimatorLearner:
    """Fits clones of a scikit-learn estimator, on the host."""

    def __init__(self, estimator: Any, train: Dataset, classes: np.ndarray | None) -> None:
        self._estimator, self._classes = estimator, classes
        self._coded = list(train.level_counts)
        self._X, target = to_host(train.X), to_host(train.targets)[0]
        self._y = target if classes is None else classes[target.astype(np.int64)]

    def fit(self, kernels: Kernels, lesson: Lesson) -> Member:
        """An estimator that takes no weights gets rows drawn in proportion to them."""
        counts, weight = lesson.counts, lesson.weight
        if weight is not None and not has_fit_parameter(self._estimator, "sample_weight"):
            size = len(self._y) if counts is None else int(kernels.backend.xp.sum(counts))
            mass = weight if counts is None else weight * to_float(counts)
            counts, weight = (
                draw_by_weight(kernels, draw(lesson.key, FOR_MEMBERS), size, mass),
                None,
            )
        rows = (
            slice(None) if counts is None else np.repeat(np.arange(len(self._y)), to_host(counts))
        )
        X, y = self._X[rows], self._y[rows]
        # Most classifiers refuse a sample that has only one class.
        is_settled = self._classes is not None and (y == y[0]).all()
        estimator = DummyClassifier() if is_settled else self._clone(lesson)
        options = {} if weight is None else {"sample_weight": to_host(weight)[rows]}
        estimator.fit(X if lesson.features is None else X[:, lesson.features], y, **options)
        return Member(estimator, lesson.features)

    def decisions(self, kernels: Kernels, member: Member) -> Array:
        return kernels.backend.asarray(decisions(member, self._classes, self._X)[0])

    def committee(self, kernels: Kernels, members: Sequence[Member]) -> EstimatorCommittee:
        return EstimatorCommittee(tuple(members), self._classes)

    def _clone(self, lesson: Lesson) -> Any:
        """Seed it, and tell it which of its columns are codes if it can be told."""
        estimator, key = clone(self._estimator), lesson.key
        if self._coded and "categorical_features" in estimator.get_params(deep=False):
            features = np.arange(self._X.shape[1]) if lesson.features is None else lesson.features
            estimator.set_params(categorical_features=np.isin(features, self._coded))
        names = sorted(name for name in estimator.get_params() if name.endswith("random_state"))
        # Some estimators take only seeds that fit an int32.
        return estimator.set_params(**{name: draw(key, at) >> 1 for at, name in enumerate(names)})
