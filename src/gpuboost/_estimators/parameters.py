"""What each estimator parameter may be, in one table."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import BACKENDS
from gpuboost._data.limits import MAX_DEPTH, MAX_WEIGHT
from gpuboost._explain.importances import IMPORTANCE_TYPES
from gpuboost._formulas.random import DRAWS
from gpuboost._formulas.splits import BINS
from gpuboost.callbacks import TrainingCallback


class Rule(NamedTuple):
    description: str
    holds: Callable[[Any], bool]

    def or_none(self) -> "Rule":
        return Rule(f"None or {self.description}", lambda x: x is None or self.holds(x))

    def __or__(self, other: "Rule") -> "Rule":
        description = f"{self.description}, or {other.description}"
        return Rule(description, lambda x: self.holds(x) or other.holds(x))


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: float = math.inf) -> Rule:
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(f"an integer {span}", lambda x: _is(x, Integral) and low <= x <= high)


def _positive(high: float) -> Rule:
    return Rule(f"above 0 and at most {high:g}", lambda x: _is(x, Real) and 0 < x <= high)


def one_of(*names: str) -> Rule:
    return Rule(f"one of {names}", lambda x: isinstance(x, str) and x in names)


def count_or_share(least: int) -> Rule:
    share = Rule("a share above 0 and at most 1.0", lambda x: _is_fraction(x) and 0 < x <= 1)
    return integer(least) | share


def _is_fraction(value: Any) -> bool:
    return _is(value, Real) and not isinstance(value, Integral)


def _is_class_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(map(_positive(MAX_WEIGHT).holds, value.values()))


def _is_levels(value: Any) -> bool:
    levels = (
        list(value) if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) else [value]
    )
    return all(_is(x, Real) and 0 < x < 1 for x in levels) and len(set(levels)) == len(levels) > 0


def _is_metrics(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return len(items) > 0 and all(isinstance(item, str) or callable(item) for item in items)


def _is_callbacks(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(x, TrainingCallback) for x in value)


def _within(low: float, high: float) -> Rule:
    return Rule(f"from {low:g} to {high:g}", lambda x: _is(x, Real) and low <= x <= high)


_PENALTY = Rule("a finite number of at least 0", lambda x: _is(x, Real) and 0 <= x < math.inf)
_SEED = integer(0, DRAWS - 1)
_BOOLEAN = Rule("True or False", lambda x: isinstance(x, bool | np.bool_))
CLASS_WEIGHTS = Rule("a dict from labels to positive numbers", _is_class_weights)
_RULES = {
    "n_estimators": integer(1),
    "learning_rate": _positive(1e6),
    "max_depth": integer(1, MAX_DEPTH).or_none(),
    "max_leaf_nodes": integer(2).or_none(),
    "min_samples_split": count_or_share(2),
    "min_samples_leaf": count_or_share(1),
    "min_weight_fraction_leaf": _within(0, 0.5),
    "min_impurity_decrease": _PENALTY,
    "max_features": (count_or_share(1) | one_of("sqrt", "log2")).or_none(),
    "max_samples": count_or_share(1).or_none(),
    "splitter": one_of("best", "random"),
    "class_weight": (CLASS_WEIGHTS | one_of("balanced")).or_none(),
    "voting": one_of("hard", "soft"),
    "bootstrap": _BOOLEAN,
    "bootstrap_features": _BOOLEAN,
    "oob_score": _BOOLEAN | Rule("a function of (y_true, y_pred)", callable),
    "warm_start": _BOOLEAN,
    "max_bin": integer(2, BINS),
    "reg_lambda": _PENALTY,
    "reg_alpha": _PENALTY,
    "gamma": _PENALTY,
    "min_child_weight": _PENALTY,
    "subsample": _positive(1),
    "colsample_bytree": _positive(1),
    "colsample_bylevel": _positive(1),
    "colsample_bynode": _positive(1),
    "scale_pos_weight": _positive(MAX_WEIGHT),
    "base_score": Rule(
        "a number within 1e100 of 0", lambda x: _is(x, Real) and abs(x) <= 1e100
    ).or_none(),
    "huber_slope": _within(1e-100, 1e100),
    "quantile_alpha": Rule(
        "a level between 0 and 1, or a list of different ones", _is_levels
    ).or_none(),
    "tweedie_variance_power": Rule("above 1 and below 2", lambda x: _is(x, Real) and 1 < x < 2),
    "importance_type": one_of(*IMPORTANCE_TYPES),
    "use_hessian": _BOOLEAN,
    "objective": Rule(
        "a name or a function", lambda x: isinstance(x, str) or callable(x)
    ).or_none(),
    "eval_metric": Rule("a name, a function, or a list of them", _is_metrics).or_none(),
    "callbacks": Rule("a list of gpuboost.callbacks.TrainingCallback", _is_callbacks).or_none(),
    "validation_fraction": _within(0.001, 0.5).or_none(),
    "max_leaves": integer(0),
    "grow_policy": one_of("depthwise", "lossguide"),
    "min_child_samples": integer(0),
    "max_delta_step": _PENALTY,
    "sampling_method": one_of("uniform", "goss"),
    "top_rate": _within(0, 0.999),
    "other_rate": _within(0.001, 1),
    "negative_subsample": _within(1e-6, 1),
    "monotone_constraints": Rule(
        "a list, a dict or the text of a tuple",
        lambda x: isinstance(x, list | tuple | np.ndarray | Mapping | str),
    ).or_none(),
    "lambdarank_num_pair_per_sample": integer(1),
    "ndcg_exp_gain": _BOOLEAN,
    "early_stopping_rounds": integer(1).or_none(),
    "categorical_features": Rule(
        "a list of positions, names or flags",
        lambda x: isinstance(x, Collection) and not isinstance(x, str | bytes | Mapping),
    ).or_none(),
    "n_jobs": Rule("an integer other than 0", lambda x: _is(x, Integral) and x != 0).or_none(),
    "random_state": Rule(
        f"{_SEED.description} or a NumPy random generator",
        lambda x: _SEED.holds(x) or isinstance(x, np.random.RandomState | np.random.Generator),
    ).or_none(),
    "verbose": Rule("a boolean or an integer", lambda x: isinstance(x, Integral | np.bool_)),
    "backend": one_of(*BACKENDS),
}


def optional(*names: str) -> dict[str, Rule]:
    return {name: _RULES[name].or_none() for name in names}


def check_parameters(parameters: Mapping[str, Any], own: Mapping[str, Rule] | None = None) -> None:
    """An estimator's ``own`` rules replace those in the table."""
    for name, value in parameters.items():
        rule = (own or {}).get(name) or _RULES.get(name)
        if rule is not None and not rule.holds(value):
            raise ValueError(f"{name} must be {rule.description}, got {value!r}.")


def seed_of(random_state: Any) -> int:
    """Return the key from which all of a fit's random draws derive."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return int(random_state or 0)
