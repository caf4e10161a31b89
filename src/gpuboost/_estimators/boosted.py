"""What the GBDT estimators share: parameters, fitting, and the way to the margins."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Array, Backend, backend_of
from gpuboost._data.dataset import Dataset
from gpuboost._data.limits import MAX_DEPTH
from gpuboost._ensembles.boosting import BoostingSettings, boost
from gpuboost._ensembles.metrics import METRICS
from gpuboost._ensembles.monitor import Monitor
from gpuboost._ensembles.objectives import OBJECTIVES, Objective
from gpuboost._estimators.base import Estimator
from gpuboost._estimators.parameters import Rule, integer
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.to_xgboost import to_xgboost
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest, constant_margins
from gpuboost._trees.newton import NewtonSettings


def _is_set(estimator: Any, name: str) -> bool:
    return not np.array_equal(getattr(estimator, name), getattr(type(estimator), name))


@dataclass(kw_only=True, repr=False, eq=False)
class BoostedTrees(Estimator):
    n_estimators: int = 100
    learning_rate: float = 0.3
    max_depth: int = 6
    max_bin: int = 256
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_weight: float = 1.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    base_score: float | None = None
    objective: str | None = None
    eval_metric: str | Sequence[str] | None = None
    early_stopping_rounds: int | None = None
    use_hessian: bool = True
    verbose: bool = False

    _objective_name = cast("str | None", None)
    _loss_parameters = cast("tuple[float, ...]", ())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        verbose: bool | None = None,
    ) -> Self:
        """Train. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 are dropped. Weights whose mean is below 0.25 are scaled to mean 1.
        eval_set : list of (X, y), optional
            Sets to score after each round. Early stopping follows the last.
        sample_weight_eval_set : list of arrays, optional
            Weights, or None, for each entry of ``eval_set``.
        verbose : bool, optional
            Overrides the estimator's ``verbose``.
        """
        with self._fitting(X, y, sample_weight) as (draft, kernels, train):
            draft._choose_objective()
            train = draft._for_objective(draft._prepare_training(train))
            validation = draft._validation_sets(kernels.backend, eval_set, sample_weight_eval_set)
            draft._boost(kernels, train, validation, self.verbose if verbose is None else verbose)
        return self

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree, of shape (n_samples, n_trees)."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(self.forest_.leaves(kernels, features).T)

    def to_xgboost(self) -> Any:
        """Return an ``xgboost.Booster`` with the same trees, in float32."""
        check_is_fitted(self)
        return to_xgboost(self._blueprint())

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return each round's scores, as ``{"validation_0": {metric: scores}, ...}``."""
        check_is_fitted(self)
        return copy.deepcopy(self._history)

    @property
    def best_iteration(self) -> int:
        """The last round, counted from 0, that early stopping kept."""
        return self._early_stopping()[0]

    @property
    def best_score(self) -> float:
        """The score in round ``best_iteration``."""
        return self._early_stopping()[1]

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {"max_depth": integer(0, MAX_DEPTH)}

    @property
    def _target_kind(self) -> str:
        return {0: "regression", 2: "binary"}.get(self._class_count, "multiclass")

    @property
    def _objective(self) -> Objective:
        """The one that the model was fitted for, whatever its parameters are now."""
        choices = OBJECTIVES[self._target_kind]
        objective = choices[self._objective_name or next(iter(choices))]
        if len(self._loss_parameters) > 1:
            # Metrics of one prediction do not suit several quantiles.
            objective = replace(objective, kinds=objective.kinds[1:])
        return replace(objective, parameters=self._loss_parameters or objective.parameters)

    def _choose_objective(self) -> None:
        kind = self._target_kind
        if self.objective not in (None, *OBJECTIVES[kind]):
            raise ValueError(
                f"objective must be None or among {tuple(OBJECTIVES[kind])} for a {kind} target, "
                f"got {self.objective!r}."
            )
        self._objective_name, self._loss_parameters = self.objective, ()
        own = self._objective.taken_from
        for name, other in OBJECTIVES[kind].items():
            if other.taken_from not in (None, own) and _is_set(self, other.taken_from):
                raise ValueError(f"{other.taken_from} needs objective={name!r}.")
        if own is not None:
            if getattr(self, own) is None:
                raise ValueError(f"objective={self.objective!r} needs {own}.")
            self._loss_parameters = tuple(np.ravel(getattr(self, own)).astype(float).tolist())

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        return self.forest_.margins(kernels, X)

    def _rounds(self, iteration_range: Any) -> Self:
        """Return this model with only some rounds. As in xgboost, an end of 0 is the last."""
        if iteration_range is None:
            return self
        check_is_fitted(self)
        outputs = len(self.forest_.intercept)
        rounds, ends = len(self.forest_) // outputs, np.asarray(iteration_range)
        is_pair = ends.shape == (2,) and ends.dtype.kind in "iu"
        if not (is_pair and 0 <= ends[0] < (ends[1] or rounds) <= rounds):
            raise ValueError(
                f"iteration_range must be (first, stop) within the {rounds} rounds of the model, "
                f"got {iteration_range!r}."
            )
        part = copy.copy(self)
        part.forest_ = self.forest_.part(int(ends[0]) * outputs, int(ends[1] or rounds) * outputs)
        return part

    def _by_round(self, X: Any, finish: Callable[[Kernels, Array], Array]) -> Iterator[Array]:
        def stages(kernels: Kernels, features: Array) -> Iterator[Array]:
            forest, xp = self.forest_, kernels.backend.xp
            margins = constant_margins(kernels.backend, forest.intercept, features.shape[0])
            trees = forest.each_tree(kernels, features)
            while added := list(islice(trees, len(forest.intercept))):
                margins = margins + xp.concat(added)
                yield finish(kernels, xp.asarray(margins, copy=True))

        return self._staged(X, stages)

    def _blueprint(self) -> Blueprint:
        return super()._blueprint()._replace(finish=self._objective.finish)

    def _state(self) -> dict[str, Any]:
        objective = {"name": self._objective_name, "parameters": self._loss_parameters}
        return {
            **super()._state(),
            "objective": objective,
            "history": self._history,
            "best": self._best,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._objective_name = state["objective"]["name"]
        self._loss_parameters = tuple(map(float, state["objective"]["parameters"]))
        super()._restore(state)

    @property
    def _leaf_shape(self) -> tuple[int, bool]:
        if self._objective.finish == "softmax":
            return self._class_count, False
        return len(self._objective.parameters), False

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        self.forest_, self._history, best = forest, dict(state["history"]), state["best"]
        self._best = None if best is None else (int(best[0]), float(best[1]))

    def _for_objective(self, data: Dataset) -> Dataset:
        """Check the targets against the objective, and put them in the form that its loss takes."""
        return data

    def _prepare_training(self, train: Dataset) -> Dataset:
        return train

    def _early_stopping(self) -> tuple[int, float]:
        check_is_fitted(self)
        if self._best is None:
            raise AttributeError("best_iteration and best_score need early_stopping_rounds.")
        return self._best

    def _validation_sets(self, backend: Backend, eval_set: Any, weights: Any) -> list[Dataset]:
        pairs = [] if eval_set is None else eval_set
        if not isinstance(pairs, list | tuple) or not all(
            isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
        ):
            raise ValueError("eval_set must be a list of (X, y) pairs.")
        if self.early_stopping_rounds is not None and not pairs:
            raise ValueError("early_stopping_rounds needs an eval_set to be passed to fit.")
        weights = [None] * len(pairs) if weights is None else weights
        if len(weights) != len(pairs):
            raise ValueError(
                f"sample_weight_eval_set has {len(weights)} entries and eval_set has {len(pairs)}."
            )
        return [
            self._for_objective(
                self._held_out(backend, X, y, weights[entry], f" of eval_set[{entry}]")
            )
            for entry, (X, y) in enumerate(pairs)
        ]

    def _metric_names(self) -> Sequence[str]:
        names = self.eval_metric or self._objective.metric
        names = [names] if isinstance(names, str) else names
        kinds = set(self._objective.kinds)
        allowed = [name for name, metric in METRICS.items() if kinds.intersection(metric.kinds)]
        for name in names:
            if name not in allowed:
                raise ValueError(
                    f"eval_metric must be among {allowed} for this objective, got {name!r}."
                )
        return names

    def _boost(
        self, kernels: Kernels, train: Dataset, validation: list[Dataset], verbose: bool
    ) -> None:
        settings = BoostingSettings(
            objective=self._objective if self.use_hessian else self._objective.first_order(),
            rounds=int(self.n_estimators),
            max_bin=int(self.max_bin),
            base_score=self.base_score,
            seed=self._seed,
            tree=NewtonSettings(*(getattr(self, field.name) for field in fields(NewtonSettings))),
        )
        patience = self.early_stopping_rounds
        with closing(Monitor(self._metric_names(), settings.rounds, patience, verbose)) as monitor:
            self.forest_ = boost(kernels, train, validation, settings, monitor)
        self._history = monitor.history
        self._best = None if patience is None else monitor.best
