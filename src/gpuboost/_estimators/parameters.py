"""What each estimator parameter may be, in one table."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import BACKENDS
from gpuboost._data.targets import MAX_WEIGHT
from gpuboost._formulas.random import DRAWS
from gpuboost._formulas.splits import BINS


class _Rule(NamedTuple):
    description: str
    holds: Callable[[Any], bool]

    def or_none(self) -> "_Rule":
        return _Rule(f"None or {self.description}", lambda x: x is None or self.holds(x))


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _integer(low: int, high: float = math.inf) -> _Rule:
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return _Rule(f"an integer {span}", lambda x: _is(x, Integral) and low <= x <= high)


def _positive(high: float) -> _Rule:
    return _Rule(f"above 0 and at most {high:g}", lambda x: _is(x, Real) and 0 < x <= high)


def _is_names(value: Any) -> bool:
    names = value if isinstance(value, list | tuple) else [value]
    return len(names) > 0 and all(isinstance(name, str) for name in names)


_PENALTY = _Rule("a finite number of at least 0", lambda x: _is(x, Real) and 0 <= x < math.inf)
_SEED = _integer(0, DRAWS - 1)
_RULES = {
    "n_estimators": _integer(1),
    "learning_rate": _positive(1e6),
    "max_depth": _integer(0),
    "max_bin": _integer(2, BINS),
    "reg_lambda": _PENALTY,
    "reg_alpha": _PENALTY,
    "gamma": _PENALTY,
    "min_child_weight": _PENALTY,
    "subsample": _positive(1),
    "colsample_bytree": _positive(1),
    "colsample_bylevel": _positive(1),
    "colsample_bynode": _positive(1),
    "scale_pos_weight": _positive(MAX_WEIGHT),
    "base_score": _Rule(
        "a number within 1e100 of 0", lambda x: _is(x, Real) and abs(x) <= 1e100
    ).or_none(),
    "objective": _Rule("a name", lambda x: isinstance(x, str)).or_none(),
    "eval_metric": _Rule("a name or a list of names", _is_names).or_none(),
    "early_stopping_rounds": _integer(1).or_none(),
    "n_jobs": _Rule("an integer other than 0", lambda x: _is(x, Integral) and x != 0).or_none(),
    "random_state": _Rule(
        f"{_SEED.description} or a NumPy random generator",
        lambda x: _SEED.holds(x) or isinstance(x, np.random.RandomState | np.random.Generator),
    ).or_none(),
    "verbose": _Rule("a boolean or an integer", lambda x: isinstance(x, Integral | np.bool_)),
    "backend": _Rule(f"one of {BACKENDS}", lambda x: isinstance(x, str) and x in BACKENDS),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name].holds(value):
            raise ValueError(f"{name} must be {_RULES[name].description}, got {value!r}.")


def seed_of(random_state: Any) -> int:
    """Return the key from which all of a fit's random draws derive."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return int(random_state or 0)
