"""The GBDT classifier and regressor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of, to_host
from gpuboost._data.class_weights import balancing, by_class, class_factors
from gpuboost._data.dataset import Dataset, in_units_of_rows
from gpuboost._data.targets import check_outputs, one_hot
from gpuboost._ensembles.metrics import best_class, in_order_of, respond
from gpuboost._estimators.base import documented
from gpuboost._estimators.boosted_fit import BOOSTING_ATTRIBUTES, BOOSTING_PARAMETERS, BoostedTrees
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._formulas.primitives import where
from gpuboost._kernels.contract import Kernels

_LEAST_MEAN = 1e-90


@documented(parameters=BOOSTING_PARAMETERS, attributes=BOOSTING_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRegressor(Regressor, BoostedTrees):
    """Histogram gradient boosting for values, with xgboost's parameters.

    Parameters
    ----------
    objective : str or function, default="reg:squarederror"
        Or "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror", "count:poisson",
        "reg:gamma" or "reg:tweedie". A function of (y_true, y_pred) gives (gradient, hessian).
    huber_slope : float, default=1
        The miss at which the pseudo-Huber loss turns from square to linear.
    quantile_alpha : float or list of float
        The levels of the quantile loss.
    tweedie_variance_power : float, default=1.5
    {parameters}

    Attributes
    ----------
    {attributes}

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

    def predict(self, X: Any, *, iteration_range: Any = None, base_margin: Any = None) -> Array:
        """Return float64 predictions in the array type of ``X``. Each output has a column.

        ``iteration_range=(first, stop)`` takes the intercept and only those rounds.
        """
        if (row := self._one_row(X, iteration_range, base_margin, True)) is not None:
            return row[0] if row.size == 1 else row
        return self._for_call(iteration_range, base_margin)._from_outputs(X, self._predictions)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return self._by_round(X, base_margin, self._predictions)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _predictions(self, kernels: Kernels, margins: Array) -> Array:
        objective = self._objective
        if len(objective.parameters) > 1:
            margins = in_order_of(objective.parameters, margins)
        if objective.finish == "exp":
            margins = respond(kernels, objective.loss, margins)
        return _decisions(kernels, margins)

    def _targets(self, y: Any, name: str, rows: int, training: bool) -> Array:
        return check_outputs(y, name, rows)

    def _for_objective(self, data: Dataset) -> Dataset:
        xp, kinds = backend_of(data.targets).xp, self._objective.kinds
        lowest = float(xp.min(data.targets)) if data.targets.shape[1] else np.inf
        if ("positive" in kinds and lowest < 0) or ("gamma" in kinds and lowest == 0):
            wanted = "above 0" if "gamma" in kinds else "of at least 0"
            raise ValueError(
                f"objective={self.objective!r} needs y {wanted}, and y has {lowest:g}."
            )
        return data

    def _prepare_training(self, train: Dataset) -> Dataset:
        xp = backend_of(train.targets).xp
        if len(self._loss_parameters) > 1 and train.targets.shape[0] > 1:
            raise ValueError("quantile_alpha must be one level if y has several columns.")
        if "positive" in self._objective.kinds:
            highest = train.peers.combine(to_host(xp.max(train.targets, axis=1)), np.maximum)
            if not highest.min() > _LEAST_MEAN:
                raise ValueError(
                    f"objective={self.objective!r} needs some y above {_LEAST_MEAN:g}."
                )
            if self.base_score is not None and not self.base_score > _LEAST_MEAN:
                raise ValueError(
                    f"base_score must be positive for a log link, got {self.base_score!r}."
                )
        return train


@documented(parameters=BOOSTING_PARAMETERS, attributes=BOOSTING_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(Classifier, BoostedTrees):
    """Histogram gradient boosting for classes, with xgboost's parameters.

    Parameters
    ----------
    objective : str or function, optional
        "binary:logistic", the default, or "binary:exponential". More classes take softmax, which
        is "multi:softprob". A function of (y_true, margins) gives (gradient, hessian).
    {parameters}
    scale_pos_weight : float, default=1
        The factor on the training weights of the second of two classes.
    negative_subsample : float, default=1
        The probability that a row of the first of two classes takes part in a tree. Those that do
        are weighted up, so probabilities stay calibrated.
    class_weight : dict or "balanced", optional
        Factors on the training weights of each label. "balanced" gives all classes equal weight.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    {attributes}

    Examples
    --------
    >>> from gpuboost import GBDTClassifier
    >>> X = [[0.0], [1.0], [float("nan")]] * 10
    >>> model = GBDTClassifier().fit(X, ["low", "high", "unknown"] * 10)
    >>> model.predict([[7.0], [float("nan")]]).tolist()
    ['high', 'unknown']
    """

    scale_pos_weight: float = 1.0
    negative_subsample: float = 1.0
    class_weight: Any = None

    def predict(self, X: Any, *, iteration_range: Any = None, base_margin: Any = None) -> Array:
        """Return labels: in the array type of ``X`` if they are numbers, and otherwise as NumPy.

        ``iteration_range=(first, stop)`` takes the intercept and only those rounds.
        """
        if (row := self._one_row(X, iteration_range, base_margin, False)) is not None:
            return self.classes_.take([row.item() > 0.0] if row.size == 1 else row.argmax(1))
        return Classifier.predict(self._for_call(iteration_range, base_margin), X)

    def predict_proba(
        self, X: Any, *, iteration_range: Any = None, base_margin: Any = None
    ) -> Array:
        """Return float64 probabilities of shape (n_samples, n_classes)."""
        if (row := self._one_row(X, iteration_range, base_margin, True)) is not None:
            return row
        return Classifier.predict_proba(self._for_call(iteration_range, base_margin), X)

    def decision_function(
        self, X: Any, *, iteration_range: Any = None, base_margin: Any = None
    ) -> Array:
        """Return the log odds of the second of two classes, or else a margin for each class."""
        if (row := self._one_row(X, iteration_range, base_margin, False)) is not None:
            return row[0] if row.size == 1 else row
        return self._for_call(iteration_range, base_margin)._from_outputs(X, _decisions)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._by_round(X, base_margin, self._best_class))

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return self._by_round(X, base_margin, lambda *both: self._probabilities(*both).T)

    def staged_decision_function(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return self._by_round(X, base_margin, _decisions)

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
                factors = balancing(train.targets, train.weight, self.n_classes_, train.peers)
            train = train._replace(
                weight=in_units_of_rows(by_class(factors, train.targets, train.weight), train.peers)
            )
        for name in ("scale_pos_weight", "negative_subsample"):
            if getattr(self, name) != 1 and self.n_classes_ != 2:
                raise ValueError(f"{name} needs two classes, and y has {self.n_classes_}.")
        if self.scale_pos_weight == 1:
            return train
        factor = where(train.targets[0, :] == 1, float(self.scale_pos_weight), 1.0)
        return train._replace(weight=factor if train.weight is None else factor * train.weight)


def _decisions(kernels: Kernels, margins: Array) -> Array:
    return margins[0, :] if margins.shape[0] == 1 else margins.T
