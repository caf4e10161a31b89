"""Estimators and their parameters as a model file holds them."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from gpuboost._data.values import as_level
from gpuboost._io import container

# What a part of the wrong type or size raises as it is taken apart.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def described(estimator: Any, seed: int | None = None) -> dict[str, Any]:
    """Return an estimator's class and parameters. A random generator gives way to ``seed``."""
    kind = type(estimator)
    if not kind.__module__.startswith("gpuboost."):
        raise ValueError(
            f"A model file holds no code, so it cannot hold a {kind.__name__}. Use pickle."
        )
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        parameters["random_state"] = seed
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
    for name in parameters.keys() & {"objective", "eval_metric", "callbacks"}:
        parameters[name] = _without_code(parameters[name])
    return {
        "class": kind.__name__,
        "parameters": {name: _plain(x) for name, x in parameters.items()},
    }


def _without_code(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [item for item in value if isinstance(item, str)] or None
    return value if isinstance(value, str) else None


def _plain(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        return described(value)
    if isinstance(value, Mapping):
        return {"pairs": [[as_level(label), weight] for label, weight in value.items()]}
    is_list = isinstance(value, Collection) and not isinstance(value, str) and np.iterable(value)
    return [_plain(item) for item in value] if is_list else value


def built(description: Mapping[str, Any], kinds: Mapping[str, Any]) -> Any:
    """Return an unfitted estimator, of one of the given classes, from what `described` gave."""

    def revived(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return dict(value["pairs"]) if "pairs" in value else built(value, kinds)

    if description["class"] not in kinds:
        raise ValueError(f"expected one of {list(kinds)}, and found {description['class']!r}")
    parameters = {name: revived(value) for name, value in description["parameters"].items()}
    return kinds[description["class"]](**parameters)


def read_model(path: str | os.PathLike[str], kinds: Mapping[str, Any]) -> Any:
    try:
        state = container.read(path)
    except ValueError as error:
        raise ValueError(f"The file {os.fspath(path)!r} {error}.") from error
    try:
        estimator = built(state, kinds)
        estimator._restore(state)
    except _MALFORMED as error:
        raise ValueError(
            f"The file {os.fspath(path)!r} is not a valid model: {error!r}."
        ) from error
    return estimator
