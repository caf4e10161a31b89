"""GBDT on Dask arrays and data frames, with the same bits as a fit on one machine.

These classes need the ``dask`` extra, and use the current ``distributed.Client``.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import dask
import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost._distributed.collections import chunks_of, map_rows
from gpuboost._distributed.fitting import Fit, require_distributable
from gpuboost._estimators import gbdt
from gpuboost._estimators.boosted_fit import BoostedTrees, for_each_set

__all__ = ["GBDTClassifier", "GBDTRegressor"]


class _OnDask(BoostedTrees):
    _local_kind: ClassVar[Any]

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        xgb_model: Any = None,
    ) -> Self:
        """Train on Dask collections. If this fails, the estimator stays as it was.

        The arguments are those of `gpuboost.GBDTRegressor.fit`.
        """
        parameters = self.get_params(deep=False)
        model = self._local_kind(**parameters)
        model._check_parameters()
        require_distributable(model)
        given = for_each_set(eval_set, sample_weight_eval_set=sample_weight_eval_set)
        sets = [chunks_of(X, y, sample_weight, "")]
        sets += [
            chunks_of(X, y, weight, f" of eval_set[{at}]")
            for at, (X, y, weight) in enumerate(given)
        ]
        earlier = xgb_model.to_local() if isinstance(xgb_model, _OnDask) else xgb_model
        self.__dict__ = vars(Fit(model, earlier, sets).run()) | parameters
        return self

    def to_local(self) -> Any:
        """Return the same model as an ordinary estimator, which needs no Dask to be unpickled."""
        model = self._local_kind()
        model.__dict__.update(vars(self))
        return model

    def predict(self, X: Any, **options: Any) -> Any:
        """Return a lazy Dask array, or for other input what the ordinary estimator returns."""
        return self._predict("predict", X, options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Bring the targets and the predictions to the client, and score them there."""
        return self.to_local()._score(*dask.compute(y, self.predict(X), sample_weight))

    def _predict(self, method: str, X: Any, options: dict[str, Any]) -> Any:
        check_is_fitted(self)
        predict = partial(getattr(self.to_local(), method), **options)
        if not dask.is_dask_collection(X):
            return predict(X)
        if options.get("base_margin") is not None:
            raise ValueError("base_margin is not available on Dask.")
        outputs = len(self.forest_.intercept)
        if method == "predict" and self._class_count:
            return map_rows(predict, X, (), self.classes_.dtype)
        columns = self._class_count if method.endswith("proba") else outputs
        return map_rows(predict, X, (columns,) if columns > 1 else (), np.float64)


class GBDTRegressor(_OnDask, gbdt.GBDTRegressor):
    """`gpuboost.GBDTRegressor` for Dask collections, with the same parameters."""

    _local_kind = gbdt.GBDTRegressor


class GBDTClassifier(_OnDask, gbdt.GBDTClassifier):
    """`gpuboost.GBDTClassifier` for Dask collections, with the same parameters."""

    _local_kind = gbdt.GBDTClassifier

    def predict_proba(self, X: Any, **options: Any) -> Any:
        return self._predict("predict_proba", X, options)

    def predict_log_proba(self, X: Any) -> Any:
        return self._predict("predict_log_proba", X, {})

    def decision_function(self, X: Any, **options: Any) -> Any:
        return self._predict("decision_function", X, options)
