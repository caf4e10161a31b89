"""The GBDT classifier and regressor."""

from dataclasses import dataclass
from typing import Any

from gpuboost._backend import Array, backend_of
from gpuboost._data.dataset import Dataset
from gpuboost._data.targets import one_hot
from gpuboost._ensembles.metrics import best_class, respond
from gpuboost._estimators.base import documented
from gpuboost._estimators.boosted import BoostedTrees, Task
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._formulas.losses import LOGISTIC, SOFTMAX, SQUARED_ERROR
from gpuboost._formulas.primitives import where
from gpuboost._kernels.contract import Kernels

_REGRESSION = Task("regression", SQUARED_ERROR, ("reg:squarederror",), "rmse", "sum")
_BINARY = Task("binary", LOGISTIC, ("binary:logistic",), "logloss", "sigmoid")
# xgboost's classifier also takes its default, binary:logistic, to mean softmax for many classes.
_MULTICLASS = Task(
    "multiclass",
    SOFTMAX,
    ("multi:softprob", "multi:softmax", "binary:logistic"),
    "mlogloss",
    "softmax",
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
    verbose : bool, default=False
        Show a progress bar with the current metric.
    {shared}"""


@documented(parameters=_PARAMETERS)
class GBDTRegressor(Regressor, BoostedTrees):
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

    @property
    def _task(self) -> Task:
        return _REGRESSION


@documented(parameters=_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(Classifier, BoostedTrees):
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

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of the second of two classes, or else a margin for each class."""
        return self._from_outputs(X, lambda _, m: m[0, :] if m.shape[0] == 1 else m.T)

    @property
    def _task(self) -> Task:
        return _BINARY if len(self.classes_) == 2 else _MULTICLASS

    def _probabilities(self, kernels: Kernels, outputs: Array) -> Array:
        if self._task is _BINARY:
            outputs = kernels.backend.xp.concat([-outputs, outputs])
        return respond(kernels, self._task.loss, outputs)

    def _best_class(self, kernels: Kernels, outputs: Array) -> Array:
        return best_class(kernels, outputs)

    def _with_marks(self, data: Dataset) -> Dataset:
        marks = data.targets if self._task is _BINARY else one_hot(data.targets, self.n_classes_)
        xp = backend_of(marks).xp
        return data._replace(targets=xp.astype(marks, xp.uint8))

    def _prepare_training(self, train: Dataset) -> Dataset:
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}.")
        if self.base_score is not None and not 0 < self.base_score < 1:
            raise ValueError(f"base_score must lie between 0 and 1, got {self.base_score!r}.")
        if self.scale_pos_weight == 1:
            return train
        if self._task is not _BINARY:
            raise ValueError(
                f"scale_pos_weight needs two classes, and y has {len(self.classes_)}. "
                "Use sample_weight."
            )
        factor = where(train.targets[0, :] == 1, float(self.scale_pos_weight), 1.0)
        return train._replace(weight=factor if train.weight is None else factor * train.weight)
