"""From a GBDT estimator's parameters to the steps of its fit, and the defaults that it chooses."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._data.folds import hold_out
from gpuboost._ensembles.booster import Binned, BoostingSettings
from gpuboost._ensembles.boosting import Training, choose_rounds
from gpuboost._ensembles.metrics import Metric, find_metrics
from gpuboost._ensembles.monitor import Monitor, Stopping
from gpuboost._ensembles.objectives import Objective
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.constraints import Constraints
from gpuboost._trees.forest import Forest
from gpuboost._trees.newton import NewtonSettings
from gpuboost.callbacks import EarlyStopping

XGBOOST_DEFAULTS: dict[str, Any] = {
    "n_estimators": 100,
    "learning_rate": 0.3,
    "max_depth": 6,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
}
"""What None means for these parameters, unless the number of rounds is chosen from the data."""

_VALIDATION_FRACTION = 0.15
# With fewer, scores of held-out rows are mostly noise.
_LEAST_ROWS, _LEAST_QUERIES = 100, 20
# Small data gets more folds, until this many rows times outputs are held out.
_SCORED_VALUES = 2800
# Rounds times the learning rate, unless the data is large.
_FARTHEST = 100
_MOST_ROUNDS = 10_000


def chosen_defaults(train: Dataset) -> dict[str, Any]:
    """More rows take more boosting, so they get larger steps and deeper trees."""
    size, features = train.all_rows.bit_length(), train.X.shape[1]
    # A round has a tree for each output.
    haste = math.sqrt(max(train.targets.shape[0], 2) / 2)
    return {
        "learning_rate": min(round(min(max(size - 13, 3), 12) * haste), 20) / 100,
        "max_depth": min(max((size - 1) // 2, 4), 8),
        "reg_lambda": 3.0,
        # The penalty steadies light leaves, and a rare class needs them.
        "min_child_weight": 0.001,
        "subsample": 0.8,
        "colsample_bynode": min(max(0.4, 3 / features), 1.0),
    }


class Task(NamedTuple):
    """All of a fit but its parameters."""

    kernels: Kernels
    objective: Objective
    constraints: Constraints
    seed: int
    train: Dataset
    validation: Sequence[Dataset]
    earlier: Forest | None
    edges: np.ndarray | None  # if they are known


def run_task(
    task: Task, given: Mapping[str, Any], finish: Callable[[dict[str, Any], Forest, Monitor], Any]
) -> None:
    """Train, and hand ``finish`` the values that None took, the forest and its history.

    Callbacks may have ``finish`` called before, and the last call is for the whole fit.
    """
    stopping, fraction = _stopping(given), given["validation_fraction"]
    chooses = given["n_estimators"] is None and _can_choose(task, given, stopping)
    defaults = XGBOOST_DEFAULTS | (chosen_defaults(task.train) if chooses else {})
    if given["sampling_method"] == "goss":
        defaults["subsample"] = 1.0
    chosen = {name: value for name, value in defaults.items() if given[name] is None}
    settings = _settings(task, {**given, **chosen})
    metrics = find_metrics(given["eval_metric"], task.objective)
    holds_out = stopping is not None and (fraction is not None or not task.validation)
    if fraction is not None and not holds_out and given["n_estimators"] is not None:
        raise ValueError("validation_fraction needs early_stopping_rounds, or n_estimators=None.")
    fraction = float(fraction or _VALIDATION_FRACTION)
    held = _one_fold(task, fraction) if holds_out else None
    edges = task.edges
    if edges is None:
        edges = find_edges(task.kernels, task.train, int(given["max_bin"]), task.seed)
    train = Binned.of(task.kernels, task.train, edges)
    if chooses:
        farthest = max(_FARTHEST, math.sqrt(task.train.all_rows) / 2)
        chosen["n_estimators"] = min(math.ceil(farthest / settings.learning_rate), _MOST_ROUNDS)
        if stopping is None:
            *_, metric = (
                metrics if task.objective.function else find_metrics(None, task.objective)
            ).values()
            chosen["n_estimators"] = _best_rounds(
                train, settings, fraction, metric, chosen["n_estimators"]
            )
    rounds = int(given["n_estimators"] or chosen["n_estimators"])
    training = Training(
        train, task.validation, held, settings, task.earlier, lambda *both: finish(chosen, *both)
    )
    before = 0 if task.earlier is None else len(task.earlier) // len(task.earlier.intercept)
    sets, bar_rounds = (
        len(task.validation) + holds_out,
        before + rounds if given["verbose"] else None,
    )
    with closing(Monitor(metrics, sets, stopping, bar_rounds)) as monitor:
        training.run(rounds, monitor, given["callbacks"] or ())
    finish(chosen, training.forest(monitor.rounds_to_keep), monitor)


def _best_rounds(
    train: Binned, settings: BoostingSettings, fraction: float, metric: Metric, most: int
) -> int:
    outputs = max(train.data.targets.shape[0], 2)
    folds = hold_out(train.data, fraction, settings.seed, _SCORED_VALUES // outputs + 1)
    if not folds:
        return XGBOOST_DEFAULTS["n_estimators"]
    # All the rows bear more rounds than those that were not held out.
    return round(choose_rounds(train, settings, folds, metric, most) / (1 - fraction))


def _stopping(given: Mapping[str, Any]) -> Stopping | None:
    rules = [
        Stopping._make(getattr(callback, name) for name in Stopping._fields)
        for callback in given["callbacks"] or ()
        if isinstance(callback, EarlyStopping)
    ]
    if given["early_stopping_rounds"] is not None:
        rules.append(Stopping(int(given["early_stopping_rounds"])))
    if len(rules) > 1:
        raise ValueError("Pass early_stopping_rounds or one EarlyStopping callback, not more.")
    return rules[0] if rules else None


def _can_choose(task: Task, given: Mapping[str, Any], stopping: Stopping | None) -> bool:
    if stopping is not None:
        return True
    if task.earlier is not None:
        raise ValueError(
            "xgb_model needs n_estimators or early stopping, since it may have seen the rows "
            "that would be held out."
        )
    query = task.train.query
    has_score = task.objective.function is None or given["eval_metric"] is not None
    has_queries = query is None or len(np.unique(query)) >= _LEAST_QUERIES
    return has_score and has_queries and task.train.all_rows >= _LEAST_ROWS


def _one_fold(task: Task, fraction: float) -> np.ndarray:
    folds = hold_out(task.train, fraction, task.seed)
    if not folds:
        raise ValueError(
            f"A validation_fraction of {fraction:g} holds out nothing of so little data. Raise it, "
            "pass an eval_set, or leave out early_stopping_rounds."
        )
    return folds[0]


def _settings(task: Task, values: Mapping[str, Any]) -> BoostingSettings:
    if values["max_leaves"] == 1:
        raise ValueError("max_leaves must be at least 2, or 0 for no limit, got 1.")
    rates = {name: values[name] for name in ("top_rate", "other_rate")}
    if values["sampling_method"] != "goss":
        for name in (name for name in rates if rates[name] != getattr(NewtonSettings, name)):
            raise ValueError(f'{name} needs sampling_method="goss".')
    elif sum(rates.values()) > 1:
        raise ValueError(f"top_rate and other_rate must add up to at most 1, got {rates}.")
    names = {field.name for field in fields(NewtonSettings)} - {"constraints"}
    return BoostingSettings(
        objective=task.objective,
        learning_rate=float(values["learning_rate"]),
        base_score=values["base_score"],
        use_hessian=bool(values["use_hessian"]),
        negative_subsample=float(values.get("negative_subsample", 1.0)),
        seed=task.seed,
        tree=NewtonSettings(**{name: values[name] for name in names}, constraints=task.constraints),
    )
