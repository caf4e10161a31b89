"""What all regressors share, and what all classifiers share: targets in, predictions out."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from gpuboost._backend import HOST, Array, backend_of, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.targets import (
    check_labels,
    check_target,
    class_numbers,
    find_classes,
)
from gpuboost._estimators.base import Estimator
from gpuboost._formulas.elementary import log
from gpuboost._kernels.contract import Kernels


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

    def _targets(self, y: Any, name: str, rows: int, training: bool) -> Array:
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

    def _targets(self, y: Any, name: str, rows: int, training: bool) -> Array:
        labels = check_labels(y, name, rows)
        if training:
            self.classes_ = find_classes(labels)
        return class_numbers(labels, self.classes_, name)

    def _check_training(self, train: Dataset) -> None:
        if train.kept is not None or train.shard is not None:
            own = to_host(backend_of(train.targets).xp.unique_values(train.targets))
            present = train.peers.combine(own, np.union1d)
            weightless = np.delete(self.classes_, present.astype(np.int64)).tolist()
            if weightless:
                raise ValueError(f"sample_weight is zero for all rows of class {weightless[0]!r}.")
