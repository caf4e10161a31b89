"""The AdaBoost classifier and regressor."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.dataset import Dataset, with_dropped_rows
from gpuboost._data.features import row_chunks
from gpuboost._ensembles.adaboost import (
    LOSSES,
    AdaBoostSettings,
    adaboost,
    replay_weights,
    weighted_median,
)
from gpuboost._ensembles.metrics import respond
from gpuboost._estimators.base import documented, stepwise
from gpuboost._estimators.ensemble import Ensemble
from gpuboost._estimators.parameters import Rule, one_of
from gpuboost._estimators.stump import DecisionStumpClassifier
from gpuboost._estimators.tasks import Classifier, Regressor
from gpuboost._estimators.tree import DecisionTreeRegressor
from gpuboost._formulas.losses import SOFTMAX
from gpuboost._formulas.primitives import to_float
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.parts import checked_array, require
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest

_PARAMETERS = """n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1
        The factor on each member's weight.
    max_bin : int, default=256
        The most bins for each feature, if the members are gpuboost's stumps or trees.
    {shared}"""
_ATTRIBUTES = """estimators_ : list
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        As in scikit-learn, rounds that did not run have weight 0 and error 1.
    stop_reason_ : {"n_estimators", "perfect_learner", "no_better_than_chance"}"""


@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoost(Ensemble):
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_bin: int = 256

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round."""
        return (self._score(y, predicted, sample_weight) for predicted in self.staged_predict(X))

    def staged_sample_weights(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[Array]:
        """Given the arguments of `fit`, yield the weights that each round saw. They sum to 1."""
        kernels, train = self._training_again(X, y, sample_weight)
        rounds = replay_weights(
            kernels, train, self._decisions(kernels, train.X), self._says(), self._settings
        )
        for weight in stepwise(kernels, rounds):
            yield backend_of(X).asarray(with_dropped_rows(weight, train, 0.0).copy())

    def _says(self) -> np.ndarray:
        return self.estimator_weights_[: len(self._committee)]

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        self._settings = settings = AdaBoostSettings(
            classes=self._class_count,
            rounds=int(self.n_estimators),
            learning_rate=float(self.learning_rate),
            loss=getattr(self, "loss", "linear"),
            seed=self._seed,
        )
        learner = self._learner(kernels, train, settings.seed)
        self._committee, says, errors, self.stop_reason_ = adaboost(
            kernels, learner, train, settings
        )
        skipped = (0, settings.rounds - len(says))
        self.estimator_weights_ = np.pad(says, skipped)
        self.estimator_errors_ = np.pad(errors, skipped, constant_values=1.0)
        self._seat(says if self._class_count else None, kernels)

    def _blueprint(self) -> Blueprint:
        if self._class_count:
            return super()._blueprint()._replace(finish="softmax")
        return super()._blueprint()._replace(finish="median", says=self._says())

    def _state(self) -> dict[str, Any]:
        return {
            **super()._state(),
            "settings": asdict(self._settings),
            "weights": self.estimator_weights_,
            "errors": self.estimator_errors_,
            "stop_reason": self.stop_reason_,
        }

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        super()._restore_fit(forest, state)
        self._settings, self.stop_reason_ = (
            AdaBoostSettings(**state["settings"]),
            state["stop_reason"],
        )
        self.estimator_weights_, self.estimator_errors_ = (
            checked_array(state[name], name, np.float64, self._settings.rounds)
            for name in ("weights", "errors")
        )
        says = self._says()
        require(len(says) == len(forest) and np.isfinite(says).all(), "a weight for each tree")


@documented(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
class AdaBoostClassifier(Classifier, AdaBoost):
    """SAMME, which for two classes is classic AdaBoost.

    With two classes, a member that is worse than chance is flipped, and its weight is negative.

    Parameters
    ----------
    estimator : classifier, optional
        The default is a Gini stump. ``DecisionStumpClassifier()`` gives the textbook form.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
    {attributes}

    Examples
    --------
    >>> from gpuboost import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4]], ["out", "out", "in", "out", "out"]
    >>> model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> model.predict([[2], [4]]).tolist()
    ['in', 'out']
    """

    def decision_function(self, X: Any) -> Array:
        """Return margins as scikit-learn scales them: one for two classes, or one for each."""
        return self._from_outputs(X, lambda _, votes: _margins(votes, self._total_says()[-1]))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._from_votes(X, lambda *both, total: self._best_class(*both)))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return self._from_votes(X, lambda *both, total: self._probabilities(*both).T)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return self._from_votes(X, lambda _, votes, total: _margins(votes, total))

    def _template(self) -> Any:
        return (
            DecisionStumpClassifier(criterion="gini") if self.estimator is None else self.estimator
        )

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        return self._speakers.total(kernels, X)

    def _probabilities(self, kernels: Kernels, outputs: Array) -> Array:
        """The softmax of the votes minimises the exponential loss that SAMME descends."""
        return respond(kernels, SOFTMAX, outputs)

    def _decisions(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        for votes in self._committee.voting(np.ones(len(self._committee))).answers(kernels, X):
            yield to_float(self._best_class(kernels, votes))

    def _additive(self) -> Forest:
        """`_margins` is a multiple of the votes, plus a constant."""
        forest, total = super()._additive(), self._total_says()[-1]
        constant = _margins(np.zeros((self.n_classes_, 1)), total)[0]
        values = _margins(forest.value.reshape(-1, self.n_classes_).T, total) - constant
        scaled = forest.with_values(np.ascontiguousarray(values), constant.size)
        scaled.intercept[...] = constant
        return scaled

    def _total_says(self) -> list[float]:
        return np.cumsum(np.abs(self._says())).tolist()

    def _from_votes(self, X: Any, finish: Callable[..., Array]) -> Iterator[Array]:
        def stages(kernels: Kernels, features: Array) -> Iterator[Array]:
            running = accumulate(self._speakers.answers(kernels, features))
            for votes, total in zip(running, self._total_says(), strict=True):
                yield finish(kernels, votes, total=total)

        return self._staged(X, stages)


def _margins(votes: Array, total: float) -> Array:
    classes = votes.shape[0]
    if classes == 2:
        return (votes[1, :] - votes[0, :]) * (2.0 / total)
    return ((votes * (classes / total) - 1.0) / max(classes - 1, 1)).T


@documented(parameters=_PARAMETERS, attributes=_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoostRegressor(Regressor, AdaBoost):
    """AdaBoost.R2: members fitted to weighted resamples, and the weighted median of their values.

    Parameters
    ----------
    estimator : regressor, optional
        The default is ``DecisionTreeRegressor(max_depth=3)``.
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's miss, over the round's largest, becomes its loss.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gpuboost import AdaBoostRegressor
    >>> model = AdaBoostRegressor().fit([[0], [1], [2], [3]] * 10, [10, 10, 30, 30] * 10)
    >>> model.predict([[0.5], [2.5]]).tolist(), model.stop_reason_
    ([10.0, 30.0], 'perfect_learner')
    """

    loss: str = "linear"

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""

        def stages(kernels: Kernels, features: Array) -> Iterator[Array]:
            table, says = self._committee.table(kernels, features), self._says()
            for rounds in range(1, len(says) + 1):
                yield weighted_median(kernels, table[:rounds, :], says[:rounds])

        return self._staged(X, stages)

    @property
    def _rules(self) -> Mapping[str, Rule]:
        return {"loss": one_of(*LOSSES)}

    def _additive(self) -> Forest:
        raise ValueError("Contributions need a sum of trees, and AdaBoost.R2 takes their median.")

    def _template(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        says = self._says()
        medians = [
            weighted_median(kernels, self._committee.table(kernels, rows), says)
            for _, rows in row_chunks(X, kernels.binning_cells // 4 // len(says))
        ]
        return kernels.backend.xp.concat(medians)[None, :]

    def _decisions(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        return (values[0, :] for values in self._committee.answers(kernels, X))
