"""What all estimators share: the ways in for training data and for rows to predict."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuboost._backend import HOST, Array, Backend, NoGPUError, backend_of, choose_backend, to_host
from gpuboost._data.dataset import Dataset, make_dataset
from gpuboost._data.features import check_features
from gpuboost._data.targets import (
    check_labels,
    check_target,
    check_weight,
    class_numbers,
    find_classes,
)
from gpuboost._estimators.parameters import Rule, check_parameters, one_of
from gpuboost._formulas.elementary import log
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels

SHARED_PARAMETERS = """n_jobs : int, optional
        CPU threads. The default is every core available. It never changes the model.
    random_state : int or NumPy generator, optional
        Seeds all sampling. None is the same as 0.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to run. "auto" follows `set_config`, then GPUBOOST_BACKEND, then the data."""


def documented(**sections: str) -> Callable[[Any], Any]:
    """Fill ``{name}`` in a class's docstring, so that shared parameters are described once."""

    def fill(estimator: Any) -> Any:
        for name, text in {**sections, "shared": SHARED_PARAMETERS}.items():
            estimator.__doc__ = (estimator.__doc__ or "").replace(f"{{{name}}}", text)
        return estimator

    return fill


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):
    n_jobs: int | None = None
    random_state: Any = None
    backend: str = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Numbers. NaN is a missing value.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 are dropped.
        """
        with self._fitting(X, y, sample_weight) as (draft, kernels, train):
            draft._train(kernels, train)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _rules(self) -> Mapping[str, Rule]:
        """The rules for parameters that mean something else here than in the common table."""
        return {}

    def _train(self, kernels: Kernels, train: Dataset) -> None:
        raise NotImplementedError

    def _outputs(self, kernels: Kernels, X: Array) -> Array:
        """Return float64 [output, row]: values, or a score for each class."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        criteria = ("gini", "entropy", "log_loss") if is_classifier(self) else ("squared_error",)
        rules = {"criterion": one_of(*criteria), **self._rules}
        check_parameters(self.get_params(deep=False), rules)

    @contextmanager
    def _fitting(self, X: Any, y: Any, weight: Any) -> Iterator[tuple[Self, Kernels, Dataset]]:
        """Yield a copy to train, which replaces this estimator if the block ends well."""
        self._check_parameters()
        backend = choose_backend(self.backend, X)
        draft = copy.copy(self)
        with open_kernels(backend, self.n_jobs) as kernels:
            train = draft._dataset(backend, X, y, weight, training=True)
            draft._check_training(train)
            yield draft, kernels, train
        self.__dict__ = draft.__dict__

    def _dataset(
        self, backend: Backend, X: Any, y: Any, weight: Any, training: bool, suffix: str = ""
    ) -> Dataset:
        with backend_of(X).activated():
            features = check_features(X, f"X{suffix}", training=training)
        validate_data(self, X, reset=training, skip_check_array=True)
        with backend_of(y).activated():
            targets = self._encode(y, f"y{suffix}", features.shape[0], training)
        with backend_of(weight).activated():
            weight = check_weight(weight, f"sample_weight{suffix}", features.shape[0])
        return make_dataset(backend, features, targets, weight)

    def _serving_backend(self, X: Any) -> Backend:
        check_is_fitted(self)
        check_parameters({"backend": self.backend, "n_jobs": self.n_jobs})
        try:
            return choose_backend(self.backend, X)
        except NoGPUError:
            # A model trained on a GPU serves on a laptop, with the same bits.
            return backend_of(X)

    @contextmanager
    def _serving(self, X: Any) -> Iterator[tuple[Kernels, Array]]:
        """Yield kernels and the checked rows, which may be on another backend."""
        backend = self._serving_backend(X)
        with backend_of(X).activated():
            features = check_features(X, "X", training=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        with open_kernels(backend, self.n_jobs) as kernels:
            yield kernels, features

    def _from_outputs(self, X: Any, finish: Callable[[Kernels, Array], Array]) -> Array:
        """Return ``finish(kernels, outputs)`` in the array type of ``X``."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(finish(kernels, self._outputs(kernels, features)))


def _host_score(metric: Any, y: Any, predicted: Array, weight: Any) -> float:
    y, weight = (item if backend_of(item) is HOST else to_host(item) for item in (y, weight))
    return float(metric(y, to_host(predicted), sample_weight=weight))


class Regressor(RegressorMixin, Estimator):
    _class_count = 0

    def predict(self, X: Any) -> Array:
        """Return float64 predictions, in the array type of ``X``."""
        return self._from_outputs(X, lambda _, outputs: outputs[0, :])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²."""
        return self._score(y, self.predict(X), sample_weight)

    def _score(self, y: Any, predicted: Array, weight: Any) -> float:
        return _host_score(r2_score, y, predicted, weight)

    def _encode(self, y: Any, name: str, rows: int, training: bool) -> Array:
        return check_target(y, name, rows)

    def _check_training(self, train: Dataset) -> None:
        """Any checked values will do."""


class Classifier(ClassifierMixin, Estimator):
    def predict(self, X: Any) -> Array:
        """Return labels: in the array type of ``X`` if they are numbers, and otherwise as NumPy."""
        return self._labels(self._from_outputs(X, self._best_class))

    def predict_proba(self, X: Any) -> Array:
        """Return float64 probabilities of shape (n_samples, n_classes)."""
        return self._from_outputs(X, lambda *both: self._probabilities(*both).T)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return self._from_outputs(X, self._log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        return self._score(y, self.predict(X), sample_weight)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def _class_count(self) -> int:
        return len(self.classes_)

    def _score(self, y: Any, predicted: Array, weight: Any) -> float:
        return _host_score(accuracy_score, y, predicted, weight)

    def _probabilities(self, kernels: Kernels, outputs: Array) -> Array:
        return outputs

    def _log_probabilities(self, kernels: Kernels, outputs: Array) -> Array:
        probabilities = self._probabilities(kernels, outputs)
        return kernels.backend.xp.where(
            probabilities > 0, kernels.apply(log, probabilities), -np.inf
        ).T

    def _best_class(self, kernels: Kernels, outputs: Array) -> Array:
        """Ties go to the first."""
        return kernels.backend.xp.argmax(outputs, axis=0)

    def _labels(self, numbers: Array) -> Array:
        home = backend_of(numbers) if self.classes_.dtype.kind in "biuf" else HOST
        with home.activated():
            return home.xp.take(home.asarray(self.classes_), home.asarray(numbers))

    def _encode(self, y: Any, name: str, rows: int, training: bool) -> Array:
        labels = check_labels(y, name, rows)
        if training:
            self.classes_ = find_classes(labels)
        return class_numbers(labels, self.classes_, name)

    def _check_training(self, train: Dataset) -> None:
        if train.kept is not None:
            present = to_host(backend_of(train.targets).xp.unique_values(train.targets))
            weightless = np.delete(self.classes_, present.astype(np.int64)).tolist()
            if weightless:
                raise ValueError(f"sample_weight is zero for all rows of class {weightless[0]!r}.")
