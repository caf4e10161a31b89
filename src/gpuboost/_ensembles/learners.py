"""What AdaBoost, bagging and forests ask of whatever fits their members."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuboost._backend import Array
from gpuboost._ensembles.committees import (
    Committee,
)
from gpuboost._kernels.contract import Kernels


class Lesson(NamedTuple):
    """What one member is fitted to."""

    key: int
    counts: Array | None  # int32 [row]: how often each row was drawn, unless all once
    weight: Array | None
    features: np.ndarray | None = None  # ascending, unless all


LazyLesson = Callable[[Kernels], Lesson]
"""A lesson that is drawn only when it is due, since each takes memory for every row."""


class Learner(Protocol):
    def fit(self, kernels: Kernels, lesson: Lesson) -> Any:
        """Return a member."""

    def fit_many(self, kernels: Kernels, lessons: Sequence[LazyLesson]) -> Iterable[Any]:
        """Return a member for each lesson, in order."""

    def decisions(self, kernels: Kernels, member: Any) -> Array:
        """Return its values or numbers of classes for the training rows, as float64 [row]."""

    def committee(self, kernels: Kernels, members: Sequence[Any]) -> Committee: ...
