"""Decision stumps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.tree_learner import TreePlan
from gpuboost._estimators.base import documented
from gpuboost._estimators.grown import CRITERIA
from gpuboost._estimators.parameters import Rule, one_of
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._estimators.tree import SingleTree
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.impurity import ImpuritySettings
from gpuboost._trees.stump import exact_stump

_ATTRIBUTES = """feature_ : int
    threshold_ : float
        A row goes left if its value is at most this. It is infinite if the split parts present
        from missing values, or if there is no split.
    left_categories_ : list or None
        In place of a threshold, if the feature is categorical: the levels that go left.
    missing_left_ : bool
    left_value_, right_value_
        What each side predicts.
    forest_ : Forest
        The stump, as NumPy arrays."""


class Stump(SingleTree):
    criterion: str

    @property
    def feature_(self) -> int:
        return int(self.forest_.feature[0])

    @property
    def threshold_(self) -> float:
        return float(self.forest_.threshold[0])

    @property
    def left_categories_(self) -> list[Any] | None:
        column = self._schema.columns.get(self.feature_)
        if column is None or not column.levels or not self.forest_.left[0]:
            return None
        return self._nodes().left_levels(0)

    @property
    def missing_left_(self) -> bool:
        return bool(self.forest_.missing_left[0])

    @property
    def left_value_(self) -> Any:
        return self._prediction(self.forest_.value[self.forest_.left[0]])

    @property
    def right_value_(self) -> Any:
        return self._prediction(self.forest_.value[-1])

    def _prediction(self, value: np.ndarray) -> Any:
        return self.classes_.tolist()[value.argmax()] if self._class_count else float(value)

    def _plan(self, classes: np.ndarray | None) -> TreePlan:
        return TreePlan(ImpuritySettings(CRITERIA[self.criterion], max_depth=1), BINS)

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        criterion = CRITERIA[self.criterion]
        self.forest_ = exact_stump(kernels, train, self._class_count, criterion)


@documented(attributes=_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionStumpClassifier(Classifier, Stump):
    """The best single split. Alone it tries every midpoint, and in an ensemble every bin edge.

    Parameters
    ----------
    criterion : {"error", "gini", "entropy"}, default="error"
        "error" is the weight of the rows that are classified wrongly.
    {shared}

    Attributes
    ----------
    classes_ : ndarray
    {attributes}

    Examples
    --------
    >>> from gpuboost import DecisionStumpClassifier
    >>> stump = DecisionStumpClassifier().fit([[1], [2], [4], [5]], ["no", "no", "yes", "yes"])
    >>> stump.feature_, stump.threshold_, stump.left_value_, stump.right_value_
    (0, 3.0, 'no', 'yes')
    """

    criterion: str = "error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {"criterion": one_of("error", "gini", "entropy")}


@documented(attributes=_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionStumpRegressor(Regressor, Stump):
    """The best single split. Alone it tries every midpoint, and in an ensemble every bin edge.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
    {shared}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gpuboost import DecisionStumpRegressor
    >>> stump = DecisionStumpRegressor().fit([[1], [2], [4], [5]], [1, 2, 3, 20])
    >>> stump.threshold_, stump.left_value_, stump.right_value_
    (4.5, 2.0, 20.0)
    """

    criterion: str = "squared_error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags
