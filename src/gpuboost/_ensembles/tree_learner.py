"""Fit gpuboost's trees, one after another, to rows that are binned once."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.binning import bin_for_search, blocks_of
from gpuboost._data.class_weights import balancing, by_class
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._ensembles.committees import (
    TreeCommittee,
)
from gpuboost._ensembles.learners import LazyLesson, Lesson
from gpuboost._formulas.primitives import to_float
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Trees, upload
from gpuboost._trees.forest import Forest, GrownTree, leaf_values
from gpuboost._trees.impurity import ImpuritySearch, ImpuritySettings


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

    def fit_many(self, kernels: Kernels, lessons: Sequence[LazyLesson]) -> list[GrownTree]:
        def fit(draw_lesson: LazyLesson) -> GrownTree:
            own = kernels.for_one_piece()
            return self.fit(own, draw_lesson(own))

        return kernels.map(fit, lessons)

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
