"""The GBDT classifier and regressor."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from gpuboost._backend import HOST, Array, backend_of, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.targets import check_labels, check_target, find_classes, one_hot
from gpuboost._ensembles.metrics import best_class, respond
from gpuboost._estimators.boosted import BoostedTrees, Task
from gpuboost._formulas.losses import LOGISTIC, SOFTMAX, SQUARED_ERROR
from gpuboost._formulas.primitives import where
from gpuboost._kernels.contract import Kernels

_REGRESSION = Task("regression", SQUARED_ERROR, ("reg:squarederror",), "rmse")
_BINARY = Task("binary", LOGISTIC, ("binary:logistic",), "logloss")
# xgboost's classifier also takes its default, binary:logistic, to mean softmax for many classes.
_MULTICLASS = Task(
    "multiclass", SOFTMAX, ("multi:softprob", "multi:softmax", "binary:logistic"), "mlogloss"
)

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
        The prediction before the first tree. The default is the weighted mean of the target.
    objective : str, optional
        xgboost's name for the loss. The target decides the loss, and this must agree with it.
    eval_metric : str or list of str, optional
        From rmse, mae, logloss, mlogloss, error, merror and auc. The default follows the loss.
    early_stopping_rounds : int, optional
        Stop when the last metric on the last ``eval_set`` entry has not improved for this many
        rounds, and keep only the rounds up to the best.
    n_jobs : int, optional
        CPU threads. The default is every core available. It never changes the model.
    random_state : int or NumPy generator, optional
        Seeds all sampling. None is the same as 0.
    verbose : bool, default=False
        Show a progress bar with the current metric.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to run. "auto" follows `set_config`, then GPUBOOST_BACKEND, then the data."""


def _with_parameters(estimator: Any) -> Any:
    estimator.__doc__ = (estimator.__doc__ or "").replace("{parameters}", _PARAMETERS)
    return estimator


def _score(metric: Any, y: Any, predicted: Array, weight: Any) -> float:
    y, weight = (item if backend_of(item) is HOST else to_host(item) for item in (y, weight))
    return float(metric(y, to_host(predicted), sample_weight=weight))


@_with_parameters
class GBDTRegressor(RegressorMixin, BoostedTrees):
    """Histogram gradient boosting on squared error, with xgboost's parameters.

    Parameters
    ----------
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

    def predict(self, X: Any) -> Array:
        """Return float64 predictions, in the array type of ``X``."""
        return self._from_margins(X, lambda _, margins: margins[0, :])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²."""
        return _score(r2_score, y, self.predict(X), sample_weight)

    @property
    def _task(self) -> Task:
        return _REGRESSION

    def _encode(self, y: Any, name: str, rows: int, training: bool) -> Array:
        return check_target(y, name, rows)


@_with_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(ClassifierMixin, BoostedTrees):
    """Histogram gradient boosting on logistic or softmax loss, with xgboost's parameters.

    Parameters
    ----------
    {parameters}
    scale_pos_weight : float, default=1
        The factor on the training weights of the second of two classes.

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

    def predict(self, X: Any) -> Array:
        """Return labels: in the array type of ``X`` if they are numbers, and otherwise as NumPy."""
        indices = self._from_margins(X, best_class)
        home = backend_of(X) if self.classes_.dtype.kind in "biuf" else HOST
        with home.activated():
            return home.xp.take(home.asarray(self.classes_), home.asarray(indices))

    def predict_proba(self, X: Any) -> Array:
        """Return float64 probabilities of shape (n_samples, n_classes)."""
        return self._from_margins(X, self._probabilities)

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of the second of two classes, or else a margin for each class."""
        return self._from_margins(X, lambda _, m: m[0, :] if m.shape[0] == 1 else m.T)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        return _score(accuracy_score, y, self.predict(X), sample_weight)

    @property
    def _task(self) -> Task:
        return _BINARY if len(self.classes_) == 2 else _MULTICLASS

    def _probabilities(self, kernels: Kernels, margins: Array) -> Array:
        if self._task is _BINARY:
            margins = kernels.backend.xp.concat([-margins, margins])
        return respond(kernels, self._task.loss, margins).T

    def _encode(self, y: Any, name: str, rows: int, training: bool) -> Array:
        labels = check_labels(y, name, rows)
        if training:
            self.classes_ = find_classes(labels)
            if len(self.classes_) < 2:
                raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}.")
        targets = one_hot(labels, self.classes_, name)
        return targets[1:, :] if self._task is _BINARY else targets

    def _prepare_training(self, train: Dataset) -> Dataset:
        xp = backend_of(train.X).xp
        if self.base_score is not None and not 0 < self.base_score < 1:
            raise ValueError(f"base_score must lie between 0 and 1, got {self.base_score!r}.")
        if train.weight is not None:
            marks = train.targets
            marks = xp.concat([1 - marks, marks]) if self._task is _BINARY else marks
            weightless = self.classes_[to_host(xp.max(marks, axis=1)) == 0].tolist()
            if weightless:
                raise ValueError(f"sample_weight is zero for all rows of class {weightless[0]!r}.")
        if self.scale_pos_weight == 1:
            return train
        if self._task is not _BINARY:
            raise ValueError(
                f"scale_pos_weight needs two classes, and y has {len(self.classes_)}. "
                "Use sample_weight."
            )
        factor = where(train.targets[0, :] == 1, float(self.scale_pos_weight), 1.0)
        return train._replace(weight=factor if train.weight is None else factor * train.weight)
