"""The GBDT classifier and regressor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.class_weights import balancing, by_class, class_factors
from gpuboost._data.dataset import Dataset, in_units_of_rows
from gpuboost._data.targets import one_hot
from gpuboost._ensembles.metrics import best_class, respond
from gpuboost._estimators.base import documented
from gpuboost._estimators.boosted import BoostedTrees
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._formulas.primitives import where
from gpuboost._io.blueprint import Blueprint
from gpuboost._kernels.contract import Kernels

_LEAST_MEAN = 1e-90

_PARAMETERS = """n_estimators : int, default=100
        Rounds of boosting. A round adds one tree, or one for each of three or more classes.
    learning_rate : float, default=0.3
        The factor on every leaf value.
    max_depth : int, default=6
        0 sets no limit.
    max_bin : int, default=256
        Bins for each feature, from 2 to 256. At 256, one of them is kept for missing values.
    reg_lambda, reg_alpha : float, default=1 and 0
        L2 and L1 penalties on leaf values.
    gamma : float, default=0
        The least gain for which a node is split.
    min_child_weight : float, default=1
        The least sum of hessians in a child.
    subsample : float, default=1
        The probability that a row takes part in a tree.
    colsample_bytree, colsample_bylevel, colsample_bynode : float, default=1
        The share of features for a tree, of those for a level, and of those for a node.
    base_score : float, optional
        The prediction before the first tree. The default is the best constant.
    eval_metric : str or list of str, optional
        Names from docs/gbdt.md. The default follows the objective.
    use_hessian : bool, default=True
        False gives first-order gradient boosting, in which every hessian is 1.
    early_stopping_rounds : int, optional
        Stop when the last metric on the last ``eval_set`` entry has not improved for this many
        rounds, and keep only the rounds up to the best.
    verbose : bool, default=False
        Show a progress bar with the current metric.
    {shared}"""


@documented(parameters=_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRegressor(Regressor, BoostedTrees):
    """Histogram gradient boosting for values, with xgboost's parameters.

    Parameters
    ----------
    objective : str, default="reg:squarederror"
        Or "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror", "count:poisson",
        "reg:gamma" or "reg:tweedie".
    huber_slope : float, default=1
        The miss at which the pseudo-Huber loss turns from square to linear.
    quantile_alpha : float or list of float
        The levels of the quantile loss.
    tweedie_variance_power : float, default=1.5
    {parameters}

    Attributes
    ----------
    forest_ : Forest
        The trees, as NumPy arrays.

    Examples
    --------
    >>> from gpuboost import GBDTRegressor
    >>> model = GBDTRegressor().fit([[0], [1], [2], [3]], [10, 10, 30, 30])
    >>> model.predict([[0.5], [2.5]]).round(2)
    array([10., 30.])
    """

    huber_slope: float = 1.0
    quantile_alpha: Any = None
    tweedie_variance_power: float = 1.5

    def predict(self, X: Any, *, iteration_range: Any = None) -> Array:
        """Return float64 predictions in the array type of ``X``. Each quantile has a column.

        ``iteration_range=(first, stop)`` takes the intercept and only those rounds.
        """
        return self._rounds(iteration_range)._from_outputs(X, self._predictions)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return self._by_round(X, self._predictions)

    def _predictions(self, kernels: Kernels, margins: Array) -> Array:
        objective, xp = self._objective, kernels.backend.xp
        if margins.shape[0] > 1:
            # Sorting keeps quantiles from crossing, and never raises their total loss.
            ranks = kernels.backend.asarray(np.argsort(np.argsort(objective.parameters)))
            return xp.take(xp.sort(margins + 0.0, axis=0), ranks, axis=0).T
        return (
            respond(kernels, objective.loss, margins) if objective.finish == "exp" else margins
        )[0, :]

    def _blueprint(self) -> Blueprint:
        if len(self._loss_parameters) > 1:
            raise ValueError("Exports take one quantile, since several are sorted after the trees.")
        return super()._blueprint()

    def _for_objective(self, data: Dataset) -> Dataset:
        kinds, lowest = self._objective.kinds, float(backend_of(data.targets).xp.min(data.targets))
        if ("positive" in kinds and lowest < 0) or ("gamma" in kinds and lowest == 0):
            wanted = "above 0" if "gamma" in kinds else "of at least 0"
            raise ValueError(
                f"objective={self.objective!r} needs y {wanted}, and y has {lowest:g}."
            )
        return data

    def _prepare_training(self, train: Dataset) -> Dataset:
        if "positive" in self._objective.kinds:
            if not float(backend_of(train.targets).xp.max(train.targets)) > _LEAST_MEAN:
                raise ValueError(
                    f"objective={self.objective!r} needs some y above {_LEAST_MEAN:g}."
                )
            if self.base_score is not None and not self.base_score > _LEAST_MEAN:
                raise ValueError(
                    f"base_score must be positive for a log link, got {self.base_score!r}."
                )
        return train


@documented(parameters=_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(Classifier, BoostedTrees):
    """Histogram gradient boosting for classes, with xgboost's parameters.

    Parameters
    ----------
    objective : str, optional
        "binary:logistic", the default, or "binary:exponential". More classes take softmax, which
        is "multi:softprob".
    {parameters}
    scale_pos_weight : float, default=1
        The factor on the training weights of the second of two classes.
    class_weight : dict or "balanced", optional
        Factors on the training weights of each label. "balanced" gives all classes equal weight.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    forest_ : Forest
        The trees, as NumPy arrays.

    Examples
    --------
    >>> from gpuboost import GBDTClassifier
    >>> X = [[0.0], [1.0], [float("nan")]] * 10
    >>> model = GBDTClassifier().fit(X, ["low", "high", "unknown"] * 10)
    >>> model.predict([[7.0], [float("nan")]]).tolist()
    ['high', 'unknown']
    """

    scale_pos_weight: float = 1.0
    class_weight: Any = None

    def predict(self, X: Any, *, iteration_range: Any = None) -> Array:
        """Return labels: in the array type of ``X`` if they are numbers, and otherwise as NumPy.

        ``iteration_range=(first, stop)`` takes the intercept and only those rounds.
        """
        return Classifier.predict(self._rounds(iteration_range), X)

    def predict_proba(self, X: Any, *, iteration_range: Any = None) -> Array:
        """Return float64 probabilities of shape (n_samples, n_classes)."""
        return Classifier.predict_proba(self._rounds(iteration_range), X)

    def decision_function(self, X: Any, *, iteration_range: Any = None) -> Array:
        """Return the log odds of the second of two classes, or else a margin for each class."""
        return self._rounds(iteration_range)._from_outputs(X, _decisions)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._by_round(X, self._best_class))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return self._by_round(X, lambda *both: self._probabilities(*both).T)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return self._by_round(X, _decisions)

    def _probabilities(self, kernels: Kernels, outputs: Array) -> Array:
        if self.n_classes_ == 2:
            outputs = kernels.backend.xp.concat([-outputs, outputs])
        return respond(kernels, self._objective.loss, outputs)

    def _best_class(self, kernels: Kernels, outputs: Array) -> Array:
        return best_class(kernels, outputs)

    def _check_training(self, train: Dataset) -> None:
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}.")
        super()._check_training(train)

    def _for_objective(self, data: Dataset) -> Dataset:
        marks = data.targets if self.n_classes_ == 2 else one_hot(data.targets, self.n_classes_)
        xp = backend_of(marks).xp
        return data._replace(targets=xp.astype(marks, xp.uint8))

    def _prepare_training(self, train: Dataset) -> Dataset:
        if self.base_score is not None and not 0 < self.base_score < 1:
            raise ValueError(f"base_score must lie between 0 and 1, got {self.base_score!r}.")
        if self.class_weight is not None:
            if isinstance(self.class_weight, Mapping):
                factors = class_factors(self.class_weight, self.classes_)
            else:
                factors = balancing(train.targets, train.weight, self.n_classes_)
            train = train._replace(
                weight=in_units_of_rows(by_class(factors, train.targets, train.weight))
            )
        if self.scale_pos_weight == 1:
            return train
        if self.n_classes_ != 2:
            raise ValueError(
                f"scale_pos_weight needs two classes, and y has {len(self.classes_)}. "
                "Use sample_weight."
            )
        factor = where(train.targets[0, :] == 1, float(self.scale_pos_weight), 1.0)
        return train._replace(weight=factor if train.weight is None else factor * train.weight)


def _decisions(kernels: Kernels, margins: Array) -> Array:
    return margins[0, :] if margins.shape[0] == 1 else margins.T
