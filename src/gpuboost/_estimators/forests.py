"""Random forests and extremely randomised trees."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gpuboost._backend import Array, backend_of
from gpuboost._data.class_weights import balancing
from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.tree_learner import TreePlan
from gpuboost._estimators.averaged import AVERAGED_ATTRIBUTES, AVERAGED_PARAMETERS, Averaged
from gpuboost._estimators.base import documented
from gpuboost._estimators.grown import TREE_PARAMETERS, TreeParameters
from gpuboost._estimators.parameters import CLASS_WEIGHTS, Rule, one_of
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

_CLASSIFIER = """n_estimators : int, default=100
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many features to try at each node. A float is a share, and None is all.
    class_weight : dict, "balanced" or "balanced_subsample", optional
        Factors on the weights of each label's rows. "balanced" gives all classes equal weight in
        the data, and "balanced_subsample" in each tree's sample.
    {tree}
    {averaged}

    Attributes
    ----------
    classes_ : ndarray
    {attributes}
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With ``oob_score``: probabilities, or NaN for a row that no tree left out."""
_REGRESSOR = """n_estimators : int, default=100
    criterion : {"squared_error"}, default="squared_error"
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many features to try at each node. A float is a share, and None is all.
    {tree}
    {averaged}

    Attributes
    ----------
    {attributes}
    oob_prediction_ : ndarray of shape (n_samples,)
        With ``oob_score``: predictions, or NaN for a row that no tree left out."""
_documented = documented(
    classifier=_CLASSIFIER,
    regressor=_REGRESSOR,
    tree=TREE_PARAMETERS,
    averaged=AVERAGED_PARAMETERS,
    attributes=AVERAGED_ATTRIBUTES,
)


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(Averaged, TreeParameters):
    n_estimators: int = field(default=100, kw_only=False)

    _splitter = "best"

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree, of shape (n_samples, n_estimators)."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(self.forest_.leaves(kernels, features).T)

    def _tree_parameters(self) -> dict[str, Any]:
        shared = {each.name: getattr(self, each.name) for each in fields(TreeParameters)}
        return shared | {
            "splitter": self._splitter,
            "random_state": None,
            "categorical_features": None,
        }


@dataclass(kw_only=True, repr=False, eq=False)
class _ForestClassifier(Classifier, _Forest):
    criterion: str = "gini"
    max_features: str | float | None = "sqrt"
    class_weight: Any = None

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {
            "class_weight": (CLASS_WEIGHTS | one_of("balanced", "balanced_subsample")).or_none()
        }

    def _template(self) -> Any:
        by_sample = self.class_weight == "balanced_subsample"
        class_weight = "balanced" if by_sample else self.class_weight
        return DecisionTreeClassifier(**self._tree_parameters(), class_weight=class_weight)

    def _member_plan(self, train: Dataset) -> TreePlan:
        plan = super()._member_plan(train)
        if self.class_weight != "balanced":
            return plan
        factors = balancing(train.targets, train.weight, self.n_classes_)
        return plan._replace(class_factors=factors, balanced=False)


@dataclass(kw_only=True, repr=False, eq=False)
class _ForestRegressor(Regressor, _Forest):
    criterion: str = "squared_error"
    max_features: str | float | None = 1.0

    def _template(self) -> Any:
        return DecisionTreeRegressor(**self._tree_parameters())


@_documented
class RandomForestClassifier(_ForestClassifier):
    """The mean probabilities of trees grown on bootstrap samples, with random features at a node.

    Parameters
    ----------
    bootstrap : bool, default=True
    {classifier}

    Examples
    --------
    >>> from gpuboost import RandomForestClassifier
    >>> model = RandomForestClassifier().fit([[0], [1]] * 20, ["no", "yes"] * 20)
    >>> model.predict_proba([[0.9]]).tolist()
    [[0.0, 1.0]]
    """


@_documented
class RandomForestRegressor(_ForestRegressor):
    """The mean of trees grown on bootstrap samples.

    Parameters
    ----------
    bootstrap : bool, default=True
    {regressor}

    Examples
    --------
    >>> from gpuboost import RandomForestRegressor
    >>> RandomForestRegressor().fit([[0], [1]] * 20, [10, 30] * 20).predict([[0.9]]).tolist()
    [30.0]
    """


@_documented
@dataclass(kw_only=True, repr=False, eq=False)
class ExtraTreesClassifier(_ForestClassifier):
    """The mean probabilities of trees that try one random threshold for each sampled feature.

    Parameters
    ----------
    bootstrap : bool, default=False
    {classifier}

    Examples
    --------
    >>> from gpuboost import ExtraTreesClassifier
    >>> ExtraTreesClassifier().fit([[0], [1], [2]], ["a", "b", "c"]).predict([[1]]).tolist()
    ['b']
    """

    bootstrap: bool = False

    _splitter = "random"


@_documented
@dataclass(kw_only=True, repr=False, eq=False)
class ExtraTreesRegressor(_ForestRegressor):
    """The mean of trees that try one random threshold for each sampled feature.

    Parameters
    ----------
    bootstrap : bool, default=False
    {regressor}

    Examples
    --------
    >>> from gpuboost import ExtraTreesRegressor
    >>> ExtraTreesRegressor().fit([[0], [1], [2]], [10, 30, 20]).predict([[1]]).tolist()
    [30.0]
    """

    bootstrap: bool = False

    _splitter = "random"
