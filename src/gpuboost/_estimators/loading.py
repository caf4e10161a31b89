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
from gpuboost._estimators.saving import built
from gpuboost._io import container

_ENSEMBLES = (
    *(AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor),
    *(ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor),
    *(GBDTClassifier, GBDTRegressor),
)
_KINDS = {**OWN_TREES, **{kind.__name__: kind for kind in _ENSEMBLES}}
# What a part of the wrong type or size raises as it is taken apart.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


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
    try:
        state = container.read(path)
    except ValueError as error:
        raise ValueError(f"The file {os.fspath(path)!r} {error}.") from error
    try:
        estimator = built(state, _KINDS)
        estimator._restore(state)
    except _MALFORMED as error:
        raise ValueError(
            f"The file {os.fspath(path)!r} is not a valid model: {error!r}."
        ) from error
    return estimator
