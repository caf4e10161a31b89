"""Parameters as a model file holds them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from gpuboost._data.values import as_level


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
    return {
        "class": kind.__name__,
        "parameters": {name: _plain(x) for name, x in parameters.items()},
    }


def _plain(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        return described(value)
    if isinstance(value, Mapping):
        return {"pairs": [[as_level(label), weight] for label, weight in value.items()]}
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else value


def built(description: Mapping[str, Any], kinds: Mapping[str, Any]) -> Any:
    """Return an unfitted estimator, of one of the given classes, from what `described` gave."""

    def revived(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return dict(value["pairs"]) if "pairs" in value else built(value, kinds)

    parameters = {name: revived(value) for name, value in description["parameters"].items()}
    return kinds[description["class"]](**parameters)
