"""What the GBDT estimators share for fitting: their parameters, and the checks on their data."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Backend
from gpuboost._data.dataset import Dataset
from gpuboost._data.limits import MAX_DEPTH
from gpuboost._ensembles.monitor import Monitor
from gpuboost._ensembles.objectives import OBJECTIVES, Objective
from gpuboost._estimators.boosted import BoostedModel, check_margins
from gpuboost._estimators.boosting_plan import XGBOOST_DEFAULTS, Task, run_task
from gpuboost._estimators.parameters import Rule, integer, optional
from gpuboost._estimators.saving import read_model
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.constraints import Constraints
from gpuboost._trees.forest import Forest

BOOSTING_PARAMETERS = """n_estimators : int, optional
        Rounds of boosting, each of which adds a tree for every output. The default is chosen on
        held-out rows, and then the next six are chosen too: see docs/gbdt.md. Otherwise they have
        xgboost's defaults.
    learning_rate : float, optional
        The factor on every leaf value.
    max_depth : int, optional
        0 sets no limit.
    reg_lambda : float, optional
        The L2 penalty on leaf values.
    min_child_weight : float, optional
        The least sum of hessians in a child.
    subsample : float, optional
        The probability that a row takes part in a tree.
    colsample_bynode : float, optional
        The share of a level's features that a node tries.
    colsample_bytree, colsample_bylevel : float, default=1
        The share of features for a tree, and of those for a level.
    max_leaves : int, default=0
        0 sets no limit.
    grow_policy : {"depthwise", "lossguide"}, default="depthwise"
        Whether ``max_leaves`` goes to the splits nearest the root, or to those of highest gain.
    max_bin : int, default=256
        Bins for each feature, from 2 to 256. At 256, one of them is kept for missing values.
    reg_alpha : float, default=0
        The L1 penalty on leaf values.
    gamma : float, default=0
        The least gain for which a node is split.
    min_child_samples : int, default=1
        The fewest of a tree's rows in a child.
    max_delta_step : float, default=0
        The largest leaf value, before ``learning_rate``. 0 sets no limit.
    monotone_constraints : list or dict, optional
        1 for a column with which margins may only rise, -1 for one with which they may only fall.
    interaction_constraints : list of lists of columns, optional
        The splits on a path all come from one list. A column that is in none stands alone.
    sampling_method : {"uniform", "goss"}, default="uniform"
        "goss" keeps the largest gradients, and reweights a sample of the others.
    top_rate, other_rate : float, default=0.2 and 0.1
        The shares of all rows in those two parts.
    base_score : float, optional
        The prediction before the first tree. The default is the best constant.
    use_hessian : bool, default=True
        False gives first-order gradient boosting, in which every hessian is 1.
    eval_metric : str, function or list of them, optional
        Names from docs/gbdt.md, or functions of (y_true, y_pred). The default suits the objective.
    early_stopping_rounds : int, optional
        Stop when the last metric on the last validation set has not improved for this many rounds,
        and keep only the rounds up to the best.
    validation_fraction : float, optional
        The share of rows to hold out: 0.15 for choosing ``n_estimators``, and for early stopping
        without an ``eval_set``.
    callbacks : list of `gpuboost.callbacks.TrainingCallback`, optional
    importance_type : str, default="gain"
        What ``feature_importances_`` shows. See `get_score`.
    verbose : bool, default=False
        Show a progress bar with the current metric.
    {shared}"""
BOOSTING_ATTRIBUTES = """n_estimators_ : int
    chosen_params_ : dict
    forest_ : Forest
        The trees, as NumPy arrays."""


class Given(NamedTuple):
    """One data set as the caller gave it."""

    X: Any
    y: Any
    weight: Any
    base_margin: Any = None
    query: np.ndarray | None = None


def for_each_set(eval_set: Any, **lists: Any) -> list[tuple[Any, ...]]:
    """Return X, y and the entry of each list, for each entry of ``eval_set``."""
    pairs = [] if eval_set is None else eval_set
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    columns = [[None] * len(pairs) if each is None else each for each in lists.values()]
    for name, column in zip(lists, columns, strict=True):
        if len(column) != len(pairs):
            raise ValueError(f"{name} has {len(column)} entries and eval_set has {len(pairs)}.")
    return [(*pair, *rest) for pair, *rest in zip(pairs, *columns, strict=True)]


def require_same_outputs(data: Dataset, train: Dataset, suffix: str) -> None:
    if data.targets.shape[0] != train.targets.shape[0]:
        raise ValueError(f"y{suffix} must have the {train.targets.shape[0]} columns of y.")


def _is_set(estimator: Any, name: str) -> bool:
    return not np.array_equal(getattr(estimator, name), getattr(type(estimator), name))


@dataclass(kw_only=True, repr=False, eq=False)
class BoostedTrees(BoostedModel):
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    reg_lambda: float | None = None
    min_child_weight: float | None = None
    subsample: float | None = None
    colsample_bynode: float | None = None
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    max_bin: int = 256
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_samples: int = 1
    max_delta_step: float = 0.0
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    sampling_method: str = "uniform"
    top_rate: float = 0.2
    other_rate: float = 0.1
    base_score: float | None = None
    objective: Any = None
    use_hessian: bool = True
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    validation_fraction: float | None = None
    callbacks: Sequence[Any] | None = None
    importance_type: str = "gain"
    verbose: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        xgb_model: Any = None,
        verbose: bool | None = None,
    ) -> Self:
        """Train. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (n_samples, n_features)
        y : array of shape (n_samples,), or for a regressor (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 are dropped. Weights whose mean is below 0.25 are scaled to mean 1.
        base_margin : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Margins to start from, in place of the intercept. Predictions then need theirs.
        eval_set : list of (X, y), optional
            Sets to score after each round. Early stopping follows the last.
        sample_weight_eval_set, base_margin_eval_set : list of arrays, optional
            An array, or None, for each entry of ``eval_set``.
        xgb_model : estimator of this class, or the path of its file, optional
            Add ``n_estimators`` rounds to a copy of its trees.
        verbose : bool, optional
            Overrides the estimator's ``verbose``.
        """
        sets = for_each_set(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        validation = [Given(*entry) for entry in sets]
        return self._fit(Given(X, y, sample_weight, base_margin), validation, xgb_model, verbose)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of `get_score` for ``importance_type``."""
        scores = np.array([*self.get_score(self.importance_type).values()])
        return scores / (scores.sum() or 1.0)

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {**optional(*XGBOOST_DEFAULTS), "max_depth": integer(0, MAX_DEPTH).or_none()}

    def _fit(self, train: Given, validation: list[Given], earlier: Any, verbose: Any) -> Self:
        with self._fitting(train.X) as (draft, kernels):
            backend, earlier = kernels.backend, draft._take_over(earlier)
            read = draft._training_set if earlier is None else draft._training_set_again
            data = draft._for_boosting(read(backend, *train[:3]), train, earlier)
            sets = [
                draft._checked_validation(backend, *each, data) for each in enumerate(validation)
            ]
            draft._boost(kernels, data, sets, earlier, verbose)
        return self

    def _boost(
        self,
        kernels: Kernels,
        train: Dataset,
        validation: list[Dataset],
        earlier: BoostedModel | None,
        verbose: Any,
        edges: np.ndarray | None = None,
    ) -> None:
        constraints = Constraints.read(
            self.monotone_constraints, self.interaction_constraints, self._schema
        )
        data = (train, validation, None if earlier is None else earlier.forest_, edges)
        task = Task(kernels, self._training_objective(), constraints, self._seed, *data)
        parameters = self.get_params(deep=False)
        parameters["verbose"] = self.verbose if verbose is None else verbose
        run_task(task, parameters, self._take_result)

    def _take_result(self, chosen: dict[str, Any], forest: Forest, monitor: Monitor) -> Self:
        self.forest_, self._chosen = forest, dict(chosen)
        self._history = copy.deepcopy(monitor.history)
        ends_at_best = monitor.best is not None and monitor.best.round + 1 == self.n_estimators_
        self._best = monitor.best if ends_at_best else None
        return copy.copy(self)

    def _take_over(self, earlier: Any) -> BoostedModel | None:
        """Read ``xgb_model``, whose columns, levels and classes a continued fit keeps."""
        if earlier is None:
            return None
        kind: Any = next(x for x in type(self).__mro__ if x.__module__.startswith("gpuboost."))
        if isinstance(earlier, str | os.PathLike):
            earlier = read_model(earlier, {kind.__name__: kind})
        if not isinstance(earlier, kind):
            raise ValueError(
                f"xgb_model must be a fitted {kind.__name__} or a path, got {earlier!r}."
            )
        check_is_fitted(earlier)
        self._adopt(earlier._schema)
        if hasattr(earlier, "classes_"):
            self.classes_ = earlier.classes_
        return earlier

    def _for_boosting(self, data: Dataset, given: Given, earlier: BoostedModel | None) -> Dataset:
        self._choose_objective()
        self._needs_base_margin = given.base_margin is not None
        if self._needs_base_margin and self.base_score is not None:
            raise ValueError("base_margin takes the place of base_score, so pass only one of them.")
        data = self._with_extras(self._for_objective(self._prepare_training(data)), given, "")
        if earlier is not None:
            outputs = (self._output_count(data), len(earlier.forest_.intercept))
            for subject, (ours, theirs) in {
                "outputs": outputs,
                "link": (self._objective.finish, earlier._objective.finish),
                "use of base_margin": (self._needs_base_margin, earlier._needs_base_margin),
            }.items():
                if ours != theirs:
                    raise ValueError(
                        f"xgb_model differs in its {subject}: {theirs}, against {ours}."
                    )
        return data

    def _checked_validation(
        self, backend: Backend, entry: int, given: Given, train: Dataset
    ) -> Dataset:
        suffix = f" of eval_set[{entry}]"
        data = self._for_objective(self._held_out(backend, *given[:3], suffix))
        require_same_outputs(data, train, suffix)
        if self._needs_base_margin and given.base_margin is None:
            raise ValueError(f"With a base_margin, base_margin_eval_set needs its entry {entry}.")
        return self._with_extras(data, given, suffix)

    def _with_extras(self, data: Dataset, given: Given, suffix: str) -> Dataset:
        shape = (data.X.shape[0] + data.dropped, self._output_count(data))
        margins = check_margins(given.base_margin, f"base_margin{suffix}", *shape)
        return data.with_extras(margins, given.query)

    def _output_count(self, data: Dataset) -> int:
        return max(data.targets.shape[0], len(self._objective.parameters))

    def _choose_objective(self) -> None:
        kind = self._target_kind
        name = None if callable(self.objective) and kind != "ranking" else self.objective
        if name not in (None, *OBJECTIVES[kind]):
            raise ValueError(
                f"objective must be None or among {tuple(OBJECTIVES[kind])} for a {kind} target, "
                f"got {self.objective!r}."
            )
        self._objective_name, self._loss_parameters = name, ()
        own = self._objective.taken_from
        for name, other in OBJECTIVES[kind].items():
            if other.taken_from not in (None, own) and _is_set(self, other.taken_from):
                raise ValueError(f"{other.taken_from} needs objective={name!r}.")
        if own is not None:
            if getattr(self, own) is None:
                raise ValueError(f"objective={self.objective!r} needs {own}.")
            self._loss_parameters = tuple(np.ravel(getattr(self, own)).astype(float).tolist())

    def _training_objective(self) -> Objective:
        return replace(
            self._objective, function=self.objective if callable(self.objective) else None
        )

    def _for_objective(self, data: Dataset) -> Dataset:
        """Check the targets against the objective, and put them in the form that its loss takes."""
        return data

    def _prepare_training(self, train: Dataset) -> Dataset:
        return train
