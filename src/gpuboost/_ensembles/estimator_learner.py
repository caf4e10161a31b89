"""Fit clones of any scikit-learn estimator to the same rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from gpuboost._backend import Array, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.committees import (
    EstimatorCommittee,
    Member,
    decisions,
)
from gpuboost._ensembles.learners import LazyLesson, Lesson
from gpuboost._ensembles.sampling import draw_by_weight
from gpuboost._formulas.primitives import to_float
from gpuboost._formulas.random import FOR_MEMBERS, draw
from gpuboost._kernels.contract import Kernels


def _fit_member(member: Member, X: Any, y: np.ndarray, **options: Any) -> Member:
    member.estimator.fit(X, y, **options)
    return member


class EstimatorLearner:
    """Fits clones of a scikit-learn estimator, on the host."""

    def __init__(
        self, estimator: Any, train: Dataset, classes: np.ndarray | None, n_jobs: int | None
    ) -> None:
        self._estimator, self._classes, self._n_jobs = estimator, classes, n_jobs
        self._coded = list(train.level_counts)
        self._X, target = to_host(train.X), to_host(train.targets)[0]
        self._y = target if classes is None else classes[target.astype(np.int64)]

    def fit(self, kernels: Kernels, lesson: Lesson) -> Member:
        return self._job(kernels, lesson)()

    def fit_many(self, kernels: Kernels, lessons: Sequence[LazyLesson]) -> Iterable[Member]:
        """Use processes, because some estimators share one random stream among threads."""
        own = kernels.for_one_piece()

        def job(draw_lesson: LazyLesson) -> Any:
            with own.backend.activated():
                return delayed(self._job(own, draw_lesson(own)))()

        return Parallel(self._n_jobs)(map(job, lessons))

    def _job(self, kernels: Kernels, lesson: Lesson) -> Callable[[], Member]:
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
        X = X if lesson.features is None else X[:, lesson.features]
        return partial(_fit_member, Member(estimator, lesson.features), X, y, **options)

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
