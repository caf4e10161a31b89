"""The bagging classifier and regressor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._ensembles.sampling import Sampling
from gpuboost._estimators.averaged import AVERAGED_ATTRIBUTES, AVERAGED_PARAMETERS, Averaged
from gpuboost._estimators.base import documented
from gpuboost._estimators.parameters import Rule, count_or_share
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuboost._trees.impurity import count_of

_PARAMETERS = """n_estimators : int, default=10
    bootstrap, bootstrap_features : bool, default=True and False
        Whether rows, and features, are drawn with replacement.
    max_features : int or float, default=1.0
        How many features to draw for a member. A float is a share.
    max_bin : int, default=256
        The most bins for each feature, if the members are gpuboost's stumps or trees.
    {averaged}"""
_ATTRIBUTES = """{more}
    estimators_features_ : list of ndarray
        The columns that each of ``estimators_`` takes."""
_documented = documented(
    parameters=_PARAMETERS,
    averaged=AVERAGED_PARAMETERS,
    attributes=_ATTRIBUTES,
    more=AVERAGED_ATTRIBUTES,
)


@dataclass(kw_only=True, repr=False, eq=False)
class Bagging(Averaged):
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_features: float = 1.0
    bootstrap_features: bool = False
    max_bin: int = 256

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        check_is_fitted(self)
        return [self._features(place) for place in range(len(self._committee))]

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {"max_features": count_or_share(1)}

    def _feature_sampling(self, features: int) -> Sampling:
        size = count_of("max_features", self.max_features, features, "features")
        return Sampling(size, features, bool(self.bootstrap_features))


@_documented
@dataclass(kw_only=True, repr=False, eq=False)
class BaggingClassifier(Classifier, Bagging):
    """Classifiers fitted to random samples, which vote.

    Parameters
    ----------
    estimator : classifier, optional
        The default is ``DecisionTreeClassifier()``.
    voting : {"hard", "soft"}, default="hard"
        "hard" is a majority vote, and its probabilities are shares of the votes. "soft" averages
        the members' probabilities, as scikit-learn does where it can.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
    {attributes}
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With ``oob_score``: probabilities, or NaN for a row that no member left out.

    Examples
    --------
    >>> from gpuboost import BaggingClassifier
    >>> model = BaggingClassifier(oob_score=True).fit([[0], [1]] * 20, ["no", "yes"] * 20)
    >>> model.predict([[0.9]]).tolist(), model.oob_score_
    (['yes'], 1.0)
    """

    voting: str = "hard"

    @property
    def _votes(self) -> bool:
        return self.voting == "hard"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not (self._votes or hasattr(self._template(), "predict_proba")):
            raise ValueError('voting="soft" needs an estimator that has predict_proba.')

    def _template(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator


@_documented
class BaggingRegressor(Regressor, Bagging):
    """The mean of regressors fitted to random samples.

    Parameters
    ----------
    estimator : regressor, optional
        The default is ``DecisionTreeRegressor()``.
    {parameters}

    Attributes
    ----------
    {attributes}
    oob_prediction_ : ndarray of shape (n_samples,)
        With ``oob_score``: predictions, or NaN for a row that no member left out.

    Examples
    --------
    >>> from gpuboost import BaggingRegressor
    >>> BaggingRegressor().fit([[0], [1]] * 20, [10, 30] * 20).predict([[0.9]]).tolist()
    [30.0]
    """

    def _template(self) -> Any:
        return DecisionTreeRegressor() if self.estimator is None else self.estimator
