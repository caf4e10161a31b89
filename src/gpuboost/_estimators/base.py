"""What all estimators share: the ways in for data, and the ways out for models."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuboost._backend import Array, Backend, NoGPUError, backend_of, choose_backend
from gpuboost._data.dataset import Dataset, make_dataset
from gpuboost._data.level_scores import level_scores
from gpuboost._data.schema import Schema, spacing
from gpuboost._data.tables import Table, open_table
from gpuboost._data.targets import check_weight
from gpuboost._data.values import CATEGORY
from gpuboost._estimators.parameters import Rule, check_parameters, one_of, seed_of
from gpuboost._estimators.saving import described
from gpuboost._io import container, parts
from gpuboost._io.blueprint import Blueprint
from gpuboost._io.to_onnx import to_onnx
from gpuboost._io.to_treelite import to_treelite
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest

SHARED_PARAMETERS = """categorical_features : list, optional
        Positions, names or flags of columns to treat as categories. A table's category, enum and
        text columns are, in any case.
    n_jobs : int, optional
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


def stepwise(kernels: Kernels, steps: Iterator[Array]) -> Iterator[Array]:
    """Make the device current for each step, and not for the caller's code between them."""
    while True:
        with kernels.backend.activated():
            step = next(steps, None)
        if step is None:
            return
        yield step


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    backend: str = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 are dropped.
        """
        with self._fitting(X) as (draft, kernels):
            draft._train(kernels, draft._training_set(kernels.backend, X, y, sample_weight))
        return self

    def encode(self, X: Any) -> Array:
        """Return ``X`` as the floats that an exported model takes.

        Columns are in the order of training. A category is its place in ``categories_``, or NaN
        if it is not there, and a time is in seconds.
        """
        check_is_fitted(self)
        with backend_of(X).activated():
            return self._encoded(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `gpuboost.load` opens on any backend.

        The file holds no pickle. If writing fails, a file that was there stays as it was.
        """
        check_is_fitted(self)
        container.write(path, self._state())

    def to_onnx(self) -> Any:
        """Return an ``onnx.ModelProto`` that takes `encode`'s output as float64, named ``X``."""
        check_is_fitted(self)
        return to_onnx(self._blueprint())

    def to_treelite(self) -> Any:
        """Return a ``treelite.Model`` that takes `encode`'s output."""
        check_is_fitted(self)
        return to_treelite(self._blueprint())

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The sorted levels of each categorical column, by its name or position."""
        check_is_fitted(self)
        names = self._schema.names or range(self._schema.width)
        columns = self._schema.columns.items()
        return {names[at]: list(column.levels) for at, column in columns if column.kind == CATEGORY}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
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

    def _blueprint(self) -> Blueprint:
        return Blueprint(self.forest_, self._schema, getattr(self, "classes_", None), "sum")

    def _state(self) -> dict[str, Any]:
        """Return what a model file holds."""
        return {
            **described(self, getattr(self, "_seed", None)),
            "columns": parts.saved_schema(self._schema),
            "classes": parts.saved_classes(self.classes_) if self._class_count else None,
            "forest": parts.saved_forest(self.forest_),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._adopt(parts.loaded_schema(state["columns"]))
        if is_classifier(self):
            self.classes_ = parts.loaded_classes(state["classes"])
        shape = self._leaf_shape(len(state["forest"]["intercept"]))
        self._restore_fit(parts.loaded_forest(state["forest"], self._schema, *shape), state)

    def _leaf_shape(self, saved_outputs: int) -> tuple[int, bool]:
        """Return the number of outputs, and whether a leaf holds a value for each."""
        return max(self._class_count, 1), self._class_count > 1

    def _restore_fit(self, forest: Forest, state: dict[str, Any]) -> None:
        self.forest_ = forest

    def _check_parameters(self) -> None:
        criteria = ("gini", "entropy", "log_loss") if is_classifier(self) else ("squared_error",)
        rules = {"criterion": one_of(*criteria), **self._rules}
        check_parameters(self.get_params(deep=False), rules)

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[tuple[Self, Kernels]]:
        """Yield a copy to train, which replaces this estimator if the block ends well."""
        self._check_parameters()
        backend = choose_backend(self.backend, X)
        draft = copy.copy(self)
        draft._seed = seed_of(self.random_state)
        with open_kernels(backend, self.n_jobs) as kernels:
            yield draft, kernels
        self.__dict__ = draft.__dict__

    @cached_property
    def _schema(self) -> Schema:
        """`fit` sets it. A model pickled by 0.1 has none, and takes only numbers."""
        names = getattr(self, "feature_names_in_", None)
        return Schema(self.n_features_in_, None if names is None else tuple(names))

    def _adopt(self, schema: Schema) -> None:
        self._schema, self.n_features_in_ = schema, schema.width
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)

    def _training_set(self, backend: Backend, X: Any, y: Any, weight: Any) -> Dataset:
        table = open_table(X, "X")
        targets, weight = self._answers(table, y, weight, "", training=True)
        with backend_of(X).activated():
            schema, features = Schema.learn(table, self.categorical_features, weight)
        train = make_dataset(backend, features, targets, weight)
        self._check_training(train)
        scores = self._level_scores(train, schema.scored_levels(train.all_rows))
        self._adopt(schema.fitted(scores, train.X[:: spacing(train.all_rows), :]))
        return self._schema.for_training(train, scores)

    def _level_scores(self, train: Dataset, levels: Mapping[int, int]) -> dict[int, np.ndarray]:
        return {
            at: level_scores(train, at, count, self._class_count) for at, count in levels.items()
        }

    def _encoded_set(self, backend: Backend, X: Any, y: Any, weight: Any, suffix: str) -> Dataset:
        """Check more rows against the training set's columns and classes."""
        table = open_table(X, f"X{suffix}")
        with backend_of(X).activated():
            features = self._schema.encode(table, type(self).__name__)
        return make_dataset(backend, features, *self._answers(table, y, weight, suffix, False))

    def _training_set_again(self, backend: Backend, X: Any, y: Any, weight: Any) -> Dataset:
        train = self._encoded_set(backend, X, y, weight, "")
        return self._schema.for_training(
            train, self._level_scores(train, self._schema.scored_levels(None))
        )

    def _held_out(self, backend: Backend, X: Any, y: Any, weight: Any, suffix: str) -> Dataset:
        data = self._encoded_set(backend, X, y, weight, suffix)
        return data._replace(X=self._schema.for_prediction(data.X))

    def _answers(
        self, table: Table, y: Any, weight: Any, suffix: str, training: bool
    ) -> tuple[Array, Array | None]:
        with backend_of(y).activated():
            targets = self._targets(y, f"y{suffix}", table.shape[0], training)
        with backend_of(weight).activated():
            return targets, check_weight(weight, f"sample_weight{suffix}", table.shape[0])

    def _encoded(self, X: Any) -> Array:
        return self._schema.encode(open_table(X, "X"), type(self).__name__)

    def _serving_backend(self, X: Any) -> Backend:
        if "n_features_in_" not in self.__dict__:
            # It takes as long as a small prediction.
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
            features = self._schema.for_prediction(self._encoded(X))
        with open_kernels(backend, self.n_jobs) as kernels:
            yield kernels, features

    def _staged(
        self, X: Any, stages: Callable[[Kernels, Array], Iterator[Array]]
    ) -> Iterator[Array]:
        """Yield stages in the array type of ``X``. No thread runs while the caller holds one."""
        with self._serving(X) as (opened, features):
            kernels = opened.for_one_piece()
        return map(backend_of(X).asarray, stepwise(kernels, stages(kernels, features)))

    def _from_outputs(self, X: Any, finish: Callable[[Kernels, Array], Array]) -> Array:
        """Return ``finish(kernels, outputs)`` in the array type of ``X``."""
        with self._serving(X) as (kernels, features):
            return backend_of(X).asarray(finish(kernels, self._outputs(kernels, features)))
