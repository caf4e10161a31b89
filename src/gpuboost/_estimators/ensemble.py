"""What AdaBoost, bagging and forests share: a committee of members, and the way to fit them."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpuboost._data.dataset import Dataset
from gpuboost._ensembles.committees import Committee, EstimatorCommittee, TreeCommittee
from gpuboost._ensembles.estimator_learner import EstimatorLearner
from gpuboost._ensembles.learners import Learner
from gpuboost._ensembles.tree_learner import TreeLearner, TreePlan
from gpuboost._estimators.explained import Explained
from gpuboost._estimators.saving import built, described
from gpuboost._estimators.stump import DecisionStumpClassifier, DecisionStumpRegressor
from gpuboost._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuboost._explain.importances import importances
from gpuboost._formulas.splits import BINS
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.parts import checked_array
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest

# A subclass may fit in its own way, so it counts as any other estimator.
OWN_TREES = {
    kind.__name__: kind
    for kind in (
        DecisionStumpClassifier,
        DecisionStumpRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
    )
}
_DERIVED = ("estimators_", "_speakers")


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


class Ensemble(Explained):
    n_estimators: int
    max_bin: int
    _committee: Committee

    @property
    def forest_(self) -> Forest:  # type: ignore[override]
        """The members as NumPy arrays, if they are gpuboost's stumps or trees."""
        check_is_fitted(self)
        if not isinstance(self._committee, TreeCommittee):
            raise AttributeError("forest_ needs members that are gpuboost's stumps or trees.")
        return self._committee.forest

    @cached_property
    def estimators_(self) -> list[Any]:
        """The fitted members."""
        check_is_fitted(self)
        if isinstance(self._committee, EstimatorCommittee):
            return [member.estimator for member in self._committee.members]
        return [self._tree(place) for place in range(len(self._committee))]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, averaged over the members."""
        check_is_fitted(self)
        says = self._says()
        if isinstance(self._committee, TreeCommittee):
            return importances(self.forest_, self.n_features_in_, says)
        sums = np.zeros(self.n_features_in_)
        for place, estimator in enumerate(self.estimators_):
            np.add.at(
                sums, self._features(place), estimator.feature_importances_ * abs(says[place])
            )
        return sums / (sums.sum() or 1.0)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _DERIVED}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        template = self._template()
        if _is_estimator(template):
            own = get_tags(template).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = own.allow_nan, own.sparse
        return tags

    def _template(self) -> Any:
        """Return the unfitted estimator of which the members are clones."""
        raise NotImplementedError

    def _blueprint(self) -> Blueprint:
        if not isinstance(self._speakers, TreeCommittee):
            raise ValueError("Only an ensemble of gpuboost's stumps or trees can be exported.")
        return super()._blueprint()._replace(forest=self._speakers.forest)

    def _additive(self) -> Forest:
        if not isinstance(self._speakers, TreeCommittee):
            raise ValueError("Contributions need an ensemble of gpuboost's stumps or trees.")
        return self._speakers.forest

    def _state(self) -> dict[str, Any]:
        if not isinstance(self._committee, TreeCommittee):
            raise ValueError(
                "Only an ensemble of gpuboost's stumps or trees has a model file. Use pickle."
            )
        return {
            **super()._state(),
            "member": described(self.estimator_),
            "votes": self._votes_by_member,
        }

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        self._committee, self.estimator_ = TreeCommittee(forest), built(state["member"], OWN_TREES)
        votes = state["votes"]
        self._seat(
            None if votes is None else checked_array(votes, "votes", np.float64, len(forest))
        )

    def _seat(self, votes: np.ndarray | None, kernels: Kernels | None = None) -> None:
        """Have the members vote with these weights, or else give their answers as they are."""
        self._votes_by_member = votes
        self._committee.prepare(kernels)
        self._speakers.prepare(kernels)

    @cached_property
    def _speakers(self) -> Committee:
        votes = self._votes_by_member
        return self._committee if votes is None else self._committee.voting(votes)

    def _training_again(self, X: Any, y: Any, weight: Any) -> tuple[Kernels, Dataset]:
        """Return the training set, and kernels that leave no thread running between stages."""
        backend = self._serving_backend(X)
        with open_kernels(backend, self.n_jobs) as kernels:
            return kernels.for_one_piece(), self._training_set_again(backend, X, y, weight)

    def _says(self) -> np.ndarray:
        """Return the members' weights."""
        return np.ones(len(self._committee))

    def _features(self, place: int) -> np.ndarray:
        """Return the columns that a member takes."""
        return np.arange(self.n_features_in_)

    def _learner(self, kernels: Kernels, train: Dataset, seed: int) -> Learner:
        template, classes = self._template(), getattr(self, "classes_", None)
        kind = get_tags(self).estimator_type
        if not (_is_estimator(template) and get_tags(template).estimator_type == kind):
            raise ValueError(f"estimator must be a scikit-learn {kind}, got {template!r}.")
        self.estimator_ = clone(template)
        if type(template) not in OWN_TREES.values():
            if self.max_bin != BINS:
                raise ValueError("max_bin needs an estimator that is gpuboost's stump or tree.")
            return EstimatorLearner(template, train, classes, self.n_jobs)
        template._check_parameters()
        if template.categorical_features is not None:
            raise ValueError("Pass categorical_features to the ensemble, not to its estimator.")
        return TreeLearner(kernels, train, self._class_count, self._member_plan(train), seed)

    def _member_plan(self, train: Dataset) -> TreePlan:
        plan = self.estimator_._plan(getattr(self, "classes_", None))
        return plan._replace(max_bin=min(plan.max_bin, int(self.max_bin)))

    def _tree(self, place: int) -> Any:
        tree, features = copy.copy(self.estimator_), self._features(place)
        forest = self.forest_.part(place, place + 1)
        own_numbers = np.searchsorted(features, forest.feature).astype(np.int32)
        tree.forest_ = replace(forest, feature=own_numbers)
        tree._adopt(self._schema.select(features.tolist()))
        if self._class_count:
            tree.classes_ = self.classes_
        return tree
