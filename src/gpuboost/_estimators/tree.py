"""Decision trees."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Array, backend_of
from gpuboost._data.class_weights import class_factors
from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.learners import Lesson
from gpuboost._ensembles.sampling import member_key
from gpuboost._ensembles.tree_learner import TreeLearner, TreePlan
from gpuboost._estimators.base import documented
from gpuboost._estimators.explained import Explained
from gpuboost._estimators.grown import CRITERIA, TREE_PARAMETERS, TreeParameters
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._explain.importances import importances
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest
from gpuboost._trees.impurity import ImpuritySettings

_PARAMETERS = """max_features : int, float, "sqrt" or "log2", optional
        How many features to try at each node. A float is a share. The default is all.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold for each feature.
    {tree}
    {shared}"""


class SingleTree(Explained):
    forest_: Forest

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf, which indexes the arrays of ``forest_``."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(self.forest_.leaves(kernels, features)[0, :])

    def get_depth(self) -> int:
        """Return the most splits on the way to a leaf."""
        check_is_fitted(self)
        return len(list(self.forest_.levels()))

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return int(np.count_nonzero(self.forest_.left == 0))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity."""
        check_is_fitted(self)
        return importances(self.forest_, self.n_features_in_)

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        return self.forest_.margins(kernels, X)


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTree(SingleTree, TreeParameters):
    splitter: str = "best"

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        seed, plan = self._seed, self._plan(getattr(self, "classes_", None))
        learner = TreeLearner(kernels, train, self._class_count, plan, seed)
        tree = learner.fit(kernels, Lesson(member_key(seed, 0), None, train.weight))
        self.forest_ = learner.committee(kernels, [tree]).forest

    def _plan(self, classes: np.ndarray | None) -> TreePlan:
        shape = {field.name: getattr(self, field.name) for field in fields(ImpuritySettings)}
        shape["criterion"] = CRITERIA[self.criterion]
        settings = ImpuritySettings(**shape)
        class_weight = getattr(self, "class_weight", None)
        if classes is None or not isinstance(class_weight, Mapping):
            return TreePlan(settings, int(self.max_bin), balanced=class_weight is not None)
        return TreePlan(settings, int(self.max_bin), class_factors(class_weight, classes))


@documented(parameters=_PARAMETERS, tree=TREE_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeClassifier(Classifier, DecisionTree):
    """A classification tree on binned features, with scikit-learn's parameters.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    class_weight : dict or "balanced", optional
        Factors on the weights of each label's rows. "balanced" gives all classes equal weight.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
    forest_ : Forest
        The tree, as NumPy arrays.

    Examples
    --------
    >>> from gpuboost import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> tree.predict([[1, 0]]).tolist(), tree.get_depth()
    ([1], 2)
    """

    criterion: str = "gini"
    class_weight: Any = None


@documented(parameters=_PARAMETERS, tree=TREE_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTreeRegressor(Regressor, DecisionTree):
    """A regression tree on binned features, with scikit-learn's parameters.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
    {parameters}

    Attributes
    ----------
    forest_ : Forest
        The tree, as NumPy arrays.

    Examples
    --------
    >>> from gpuboost import DecisionTreeRegressor
    >>> DecisionTreeRegressor().fit([[0], [1], [2]], [0.1, 0.7, 5]).predict([[0.9]]).tolist()
    [0.7]
    """

    criterion: str = "squared_error"
