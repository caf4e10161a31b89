"""What the GBDT estimators share once they are fitted: the way to the margins, and their files."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Array, backend_of, get_config, has_settings
from gpuboost._data.limits import MAX_CLASSES
from gpuboost._data.targets import check_outputs
from gpuboost._ensembles.objectives import OBJECTIVES, Objective
from gpuboost._estimators.explained import Explained
from gpuboost._estimators.one_row import RowServer, is_plain_row
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.parts import require
from gpuboost._io.to_xgboost import to_xgboost
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest, first_margins


class BoostedModel(Explained):
    _objective_name = cast("str | None", None)
    _loss_parameters = cast("tuple[float, ...]", ())
    _needs_base_margin = False
    _base_margin = cast("Any", None)  # of one call, on a copy
    _chosen = cast("dict[str, Any]", {})

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf in each tree, of shape (n_samples, n_trees)."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(self.forest_.leaves(kernels, features).T)

    def predict_contributions(
        self, X: Any, *, iteration_range: Any = None, base_margin: Any = None
    ) -> Array:
        return Explained.predict_contributions(self._for_call(iteration_range, base_margin), X)

    predict_contributions.__doc__ = Explained.predict_contributions.__doc__

    def to_xgboost(self) -> Any:
        """Return an ``xgboost.Booster`` with the same trees, in float32."""
        check_is_fitted(self)
        return to_xgboost(self._blueprint())

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return each round's scores, as ``{"validation_0": {metric: scores}, ...}``."""
        check_is_fitted(self)
        return copy.deepcopy(self._history)

    @property
    def n_estimators_(self) -> int:
        """The rounds in the model."""
        check_is_fitted(self)
        return len(self.forest_) // len(self.forest_.intercept)

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """The values that the fit gave to parameters that were None. They repeat the fit."""
        check_is_fitted(self)
        return dict(self._chosen)

    @property
    def best_iteration(self) -> int:
        """The last round, counted from 0, that early stopping kept."""
        return self._early_stopping()[0]

    @property
    def best_score(self) -> float:
        """The score in round ``best_iteration``."""
        return self._early_stopping()[1]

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

    def _early_stopping(self) -> tuple[int, float]:
        check_is_fitted(self)
        if self._best is None:
            raise AttributeError("best_iteration and best_score need early_stopping_rounds.")
        return self._best

    def _one_row(self, X: Any, iteration_range: Any, base_margin: Any, responds: bool) -> Any:
        """Return margins or responses [1, output] by the quick way, or None if it does not apply.

        The CPU serves a host row whatever ``backend`` says, since the bits are the same.
        """
        forest = self.__dict__.get("forest_")
        if forest is None or iteration_range is not None or base_margin is not None:
            return None
        schema = self._schema
        is_plain = not (schema.columns or self._needs_base_margin or len(self._loss_parameters) > 1)
        if not (is_plain and is_plain_row(X, schema.width)) or (
            has_settings() and get_config()["kernels"] != "auto"
        ):
            return None
        # A forest pickles only its fields.
        idle = forest.__dict__.setdefault("idle_servers", [])
        try:
            server = idle.pop()
        except IndexError:
            server = RowServer(forest, schema.width, self._objective.loss, self._class_count == 2)
        server.serve(X)
        result = np.concatenate(server.responses, 1) if responds else server.margins.copy()
        idle.append(server)
        return result

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        return self.forest_.margins(kernels, X, self._checked_base_margin(X.shape[0]))

    def _checked_base_margin(self, rows: int) -> Array | None:
        if self._needs_base_margin and self._base_margin is None:
            raise ValueError(
                "This model was fitted with a base_margin, so it needs one to predict."
            )
        return check_margins(self._base_margin, "base_margin", rows, len(self.forest_.intercept))

    def _for_call(self, iteration_range: Any, base_margin: Any) -> Self:
        """Return this model with a call's options. As in xgboost, an end of 0 is the last round."""
        if iteration_range is None and base_margin is None:
            return self
        rounds, part = self.n_estimators_, copy.copy(self)
        part._base_margin = base_margin
        if iteration_range is None:
            return part
        outputs, ends = len(self.forest_.intercept), np.asarray(iteration_range)
        is_pair = ends.shape == (2,) and ends.dtype.kind in "iu"
        if not (is_pair and 0 <= ends[0] < (ends[1] or rounds) <= rounds):
            raise ValueError(
                f"iteration_range must be (first, stop) within the {rounds} rounds of the model, "
                f"got {iteration_range!r}."
            )
        part.forest_ = self.forest_.part(int(ends[0]) * outputs, int(ends[1] or rounds) * outputs)
        return part

    def _by_round(
        self, X: Any, base_margin: Any, finish: Callable[[Kernels, Array], Array]
    ) -> Iterator[Array]:
        def stages(kernels: Kernels, features: Array) -> Iterator[Array]:
            forest, xp, rows = self.forest_, kernels.backend.xp, features.shape[0]
            base = self._for_call(None, base_margin)._checked_base_margin(rows)
            margins = first_margins(kernels.backend, forest.intercept, rows, base)
            trees = forest.each_tree(kernels, features)
            while added := list(islice(trees, len(forest.intercept))):
                margins = margins + xp.concat(added)
                yield finish(kernels, xp.asarray(margins, copy=True))

        return self._staged(X, stages)

    def _blueprint(self) -> Blueprint:
        if self._needs_base_margin:
            raise ValueError("An export would leave out the base_margin that this model needs.")
        if len(self._loss_parameters) > 1:
            raise ValueError("Exports take one quantile, since several are sorted after the trees.")
        return super()._blueprint()._replace(finish=self._objective.finish)

    def _state(self) -> dict[str, Any]:
        objective = {
            "name": self._objective_name,
            "parameters": self._loss_parameters,
            "needs_base_margin": self._needs_base_margin,
        }
        fit = {"history": self._history, "best": self._best, "chosen": self._chosen}
        return {**super()._state(), "objective": objective, **fit}

    def _restore(self, state: dict[str, Any]) -> None:
        self._objective_name = state["objective"]["name"]
        self._loss_parameters = tuple(map(float, state["objective"]["parameters"]))
        self._needs_base_margin = bool(state["objective"]["needs_base_margin"])
        super()._restore(state)

    def _leaf_shape(self, saved_outputs: int) -> tuple[int, bool]:
        objective = self._objective
        if objective.finish == "softmax":
            return self._class_count, False
        if self._target_kind != "regression" or len(objective.parameters) > 1:
            return len(objective.parameters), False
        require(0 < saved_outputs <= MAX_CLASSES, "a number of outputs")
        return saved_outputs, False

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        self.forest_, self._history, best = forest, dict(state["history"]), state["best"]
        self._best = None if best is None else (int(best[0]), float(best[1]))
        self._chosen = dict(state["chosen"])


def check_margins(given: Any, name: str, rows: int, outputs: int) -> Array | None:
    """One vector serves every output."""
    if given is None:
        return None
    with backend_of(given).activated():
        margins = check_outputs(given, name, rows)
    if margins.shape[0] not in (1, outputs):
        raise ValueError(f"{name} has {margins.shape[0]} columns, and the model {outputs} outputs.")
    return margins
