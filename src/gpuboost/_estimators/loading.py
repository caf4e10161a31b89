"""Open model files."""

import os
from typing import Any

from gpuboost._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuboost._estimators.bagging import BaggingClassifier, BaggingRegressor
from gpuboost._estimators.ensemble import OWN_TREES
from gpuboost._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuboost._estimators.gbdt import GBDTClassifier, GBDTRegressor
from gpuboost._estimators.ranker import GBDTRanker
from gpuboost._estimators.saving import read_model

_ENSEMBLES = (
    *(AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor),
    *(ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor),
    *(GBDTClassifier, GBDTRanker, GBDTRegressor),
)
_KINDS = {**OWN_TREES, **{kind.__name__: kind for kind in _ENSEMBLES}}


def load(path: str | os.PathLike[str]) -> Any:
    """Return the fitted estimator that ``save`` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is truncated, altered, of a newer format, or not a model.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import gpuboost as gb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.gpuboost")
    ...     gb.DecisionTreeRegressor().fit([[0], [1]], [10, 30]).save(path)
    ...     gb.load(path).predict([[1]]).tolist()
    [30.0]
    """
    return read_model(path, _KINDS)
