"""Plots of fitted models. They need matplotlib, which the ``plot`` extra installs.

Each function draws on ``ax``, or on a new figure, and returns the axes.
"""

import textwrap
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuboost._backend import HOST, backend_of, to_host

__all__ = [
    "adaboost_errors",
    "decision_boundary",
    "importances",
    "learning_curves",
    "oob_error",
    "sample_weights",
    "tree",
]

# Users' names and labels are text, and never mathematics.
_AS_TYPED = {"parse_math": False, "usetex": False}
_MEAN_MARKER_AREA, _LARGEST_MARKER_AREA = 12, 600


def learning_curves(model: Any, metric: str | None = None, ax: Any = None) -> Any:
    """Draw a GBDT's ``metric``, or its last, on each validation set, and mark the best round."""
    history = model.evals_result()
    if not history:
        raise ValueError("Learning curves need a fit with an eval_set or early stopping.")
    names = list(history["validation_0"])
    metric = names[-1] if metric is None else metric
    if metric not in names:
        raise ValueError(f"metric must be among {names}, got {metric!r}.")
    ax = _labelled(ax, "Round", metric)
    for name, curves in history.items():
        ax.plot(curves[metric], label=name)
    if hasattr(model, "best_iteration"):
        ax.axvline(
            model.best_iteration, color="grey", ls="--", label=f"best round, {model.best_iteration}"
        )
    ax.legend()
    return ax


def importances(
    model: Any, importance_type: str = "total_gain", max_features: int = 20, ax: Any = None
) -> Any:
    """Draw the highest of ``model.get_score(importance_type)`` as bars."""
    ranked = sorted(model.get_score(importance_type).items(), key=lambda item: -item[1])
    names, scores = zip(*ranked[:max_features][::-1], strict=True)
    ax = _labelled(ax, importance_type.replace("_", " ").capitalize(), "")
    ax.barh(range(len(names)), scores)
    ax.set_yticks(range(len(names)), list(map(str, names)), **_AS_TYPED)
    return ax


def tree(model: Any, index: int = 0, max_depth: int | None = 3, ax: Any = None) -> Any:
    """Draw one of a model's trees from left to right. A row takes the upper branch for yes."""
    nodes = model._nodes()
    walk = list(nodes.walk(index, max_depth))
    deepest, ends = max(depth for _, depth, _ in walk), sum(not is_opened for *_, is_opened in walk)
    ax = _labelled(ax, "", "", figsize=(2.4 * deepest + 2.4, 0.55 * ends + 1))
    # Backwards, a split comes after its two children, with the left one on top of the stack.
    heights: list[float] = []
    for node, depth, is_opened in reversed(walk):
        if is_opened:
            children = {"yes": heights.pop(), "no": heights.pop()}
            height = sum(children.values()) / 2
            for answer, end in children.items():
                ax.plot(
                    [depth, depth + 0.5, depth + 0.5, depth + 1],
                    [height, height, end, end],
                    color="grey",
                )
                ax.text(
                    depth + 0.48,
                    (height + 3 * end) / 4,
                    answer,
                    ha="right",
                    va="center",
                    size=8,
                    color="grey",
                )
        else:
            height = ends = ends - 1
        heights.append(height)
        box = {"boxstyle": "round", "fc": "aliceblue" if is_opened else "cornsilk", "ec": "grey"}
        label = textwrap.fill(nodes.label(node, is_opened), 20, max_lines=4, placeholder=" ...")
        ax.text(depth, height, label, ha="center", va="center", size=9, bbox=box, **_AS_TYPED)
    ax.set(xlim=(-0.5, deepest + 0.5), ylim=(sum(not each[2] for each in walk) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def decision_boundary(model: Any, X: Any, y: Any = None, ax: Any = None) -> Any:
    """Draw the predictions of a model of two numeric columns, and the rows coloured by ``y``.

    Unlike scikit-learn's ``DecisionBoundaryDisplay``, it takes missing values and CuPy arrays.
    """
    from matplotlib import colormaps
    from matplotlib.colors import Normalize

    ax, points = _plane(model, X, ax)
    spans = [np.ma.masked_invalid(column) for column in points.T]
    lines = [
        np.linspace(x.min() - x.ptp() / 20 - 1e-9, x.max() + x.ptp() / 20 + 1e-9, 300)
        for x in spans
    ]
    grid = np.meshgrid(*lines)
    predicted = _colour_values(model, model.predict(np.column_stack([x.ravel() for x in grid])))
    colours = _colours(model) or {
        "cmap": colormaps["viridis"],
        "norm": Normalize(predicted.min(), predicted.max()),
    }
    ax.pcolormesh(*grid, predicted.reshape(grid[0].shape), alpha=0.35, rasterized=True, **colours)
    if y is not None:
        _scatter(model, ax, points, y, _MEAN_MARKER_AREA, colours)
    return ax


def adaboost_errors(model: Any, X: Any = None, y: Any = None, ax: Any = None) -> Any:
    """Draw each member's weighted error, and 1 minus the ensemble's score on any given rows."""
    ax, rounds = _labelled(ax, "Round", "Error"), np.arange(len(model.estimators_))
    ax.plot(rounds, model.estimator_errors_[rounds], label="member, weighted")
    if X is not None:
        ax.plot(
            rounds,
            1 - np.array([*model.staged_score(X, y)]),
            label=f"ensemble, {_error_name(model)}",
        )
    ax.legend()
    return ax


def sample_weights(
    model: Any, X: Any, y: Any, round: int, sample_weight: Any = None, ax: Any = None
) -> Any:
    """Draw AdaBoost's training rows, of two columns, with areas by their weights in a round."""
    if not 0 <= round < len(model.estimators_):
        raise ValueError(f"round must be from 0 to {len(model.estimators_) - 1}, got {round!r}.")
    weight = to_host(next(islice(model.staged_sample_weights(X, y, sample_weight), round, None)))
    ax, points = _plane(model, X, ax)
    areas = weight * min(_MEAN_MARKER_AREA / weight.mean(), _LARGEST_MARKER_AREA / weight.max())
    _scatter(model, ax, points, y, areas, _colours(model))
    ax.set_title(f"Sample weights in round {round}")
    return ax


def oob_error(model: Any, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
    """Given the arguments of ``fit``, draw the out-of-bag error by the number of members."""
    errors = 1 - np.array([*model.staged_oob_score(X, y, sample_weight)])
    name = "1 - score" if callable(model.oob_score) else _error_name(model)
    ax = _labelled(ax, "Members", f"Out of bag, {name}")
    ax.plot(np.arange(len(errors)) + 1, errors)
    return ax


def _labelled(ax: Any, x_name: Any, y_name: Any, **figure: Any) -> Any:
    from matplotlib import pyplot

    ax = pyplot.subplots(layout="constrained", **figure)[1] if ax is None else ax
    ax.set_xlabel(str(x_name), **_AS_TYPED)
    ax.set_ylabel(str(y_name), **_AS_TYPED)
    return ax


def _error_name(model: Any) -> str:
    return "share wrong" if is_classifier(model) else "1 - R²"


def _plane(model: Any, X: Any, ax: Any) -> tuple[Any, np.ndarray]:
    points = to_host(model.encode(X))
    if points.shape[1] != 2 or model._schema.columns:
        raise ValueError("This plot needs a model of two numeric columns.")
    return _labelled(ax, *model._schema.labels), points


def _colour_values(model: Any, y: Any) -> np.ndarray:
    y = np.asarray(y if backend_of(y) is HOST else to_host(y))
    return np.searchsorted(model.classes_, y) if is_classifier(model) else y


def _colours(model: Any) -> dict[str, Any]:
    from matplotlib import colormaps
    from matplotlib.colors import Normalize

    if not is_classifier(model):
        return {}
    count = max(model.n_classes_, 10)
    return {
        "cmap": colormaps["tab10" if count == 10 else "turbo"],
        "norm": Normalize(-0.5, count - 0.5),
    }


def _scatter(
    model: Any, ax: Any, points: np.ndarray, y: Any, areas: Any, colours: dict[str, Any]
) -> None:
    shown = np.isfinite(points).all(axis=1)
    values, areas = _colour_values(model, y)[shown], np.broadcast_to(areas, len(points))[shown]
    dots = ax.scatter(
        *points[shown].T, areas, values, edgecolors="white", linewidths=0.3, **colours
    )
    if is_classifier(model):
        labels = map(str, model.classes_[np.unique(values)])
        for text in ax.legend(dots.legend_elements(num=None)[0], list(labels)).get_texts():
            text.set(**_AS_TYPED)
    else:
        ax.figure.colorbar(dots, ax=ax)
