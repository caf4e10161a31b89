"""Forests and schemas as a model file holds them, and the checks on what comes back.

Kernels check no bounds, so nothing from a file reaches them before it has passed here.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from gpuboost._data.limits import MAX_CLASSES, MAX_FEATURES
from gpuboost._data.schema import MAX_SET_LEVELS, Column, Schema
from gpuboost._data.values import CATEGORY, KINDS
from gpuboost._formulas.splits import SET_BYTES
from gpuboost._trees.forest import Forest


def require(condition: Any, expectation: str) -> None:
    if not condition:
        raise ValueError(f"expected {expectation}")


def checked_array(value: Any, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """A length of None stands for any."""
    is_right = isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape)
    is_right = is_right and all(n in (None, m) for n, m in zip(shape, value.shape, strict=True))
    require(is_right, f"{name} to be {np.dtype(dtype)} of shape {shape}")
    return value


def saved_classes(classes: np.ndarray) -> Any:
    return classes if classes.dtype.kind not in "OT" else classes.tolist()


def loaded_classes(saved: Any) -> np.ndarray:
    if isinstance(saved, list):
        require(all(isinstance(label, str) for label in saved), "labels in a list to be text")
        saved = np.array(saved, object)
    require(saved.ndim == 1 and 0 < len(saved) <= MAX_CLASSES, "a list of classes")
    return saved


def saved_schema(schema: Schema) -> dict[str, Any]:
    columns = [
        {"place": place, "kind": column.kind, "levels": column.levels, "scores": column.scores}
        for place, column in schema.columns.items()
    ]
    return {
        "width": schema.width,
        "names": schema.names,
        "special": columns,
        "needs_float64": schema.needs_float64,
    }


def loaded_schema(saved: dict[str, Any]) -> Schema:
    width, names = saved["width"], saved["names"]
    require(type(width) is int and 0 < width <= MAX_FEATURES, "a number of columns")
    require(names is None or len(_levels(names)) == width, "a name for each column")
    columns = {}
    for entry in saved["special"]:
        place, kind, levels = entry["place"], entry["kind"], _levels(entry["levels"])
        require(type(place) is int and 0 <= place < width and kind in KINDS, "a known column")
        require(kind == CATEGORY or not levels, "levels only for categories")
        scores = None
        if len(levels) > MAX_SET_LEVELS or entry["scores"] is not None:
            scores = checked_array(entry["scores"], "scores", np.float32, len(levels))
            require(levels, "scores only for levels")
        columns[place] = Column(kind, levels, scores)
    names = None if names is None else tuple(names)
    return Schema(width, names, columns, tuple(map(int, saved["needs_float64"])))


def _levels(saved: Any) -> tuple[Any, ...]:
    is_list = isinstance(saved, list) and all(isinstance(x, str | int | float) for x in saved)
    require(is_list, "names and levels to be text or numbers")
    return tuple(saved)


def saved_forest(forest: Forest) -> dict[str, np.ndarray]:
    return {field.name: getattr(forest, field.name) for field in fields(forest)}


def loaded_forest(saved: dict[str, Any], schema: Schema, outputs: int, is_wide: bool) -> Forest:
    """``is_wide`` says that a leaf holds a value for every output."""
    roots = checked_array(saved["roots"], "roots", np.int32, None)
    is_rising = len(roots) > 1 and roots[0] == 0 and (roots[1:] > roots[:-1]).all()
    require(is_rising, "roots to rise from 0")
    nodes = int(roots[-1])
    shapes: dict[str, tuple[Any, ...]] = {
        "intercept": (np.float64, outputs),
        **dict.fromkeys(("feature", "missing_left", "left"), (np.int32, nodes)),
        **dict.fromkeys(("threshold", "gain", "cover"), (np.float64, nodes)),
        "value": (np.float64, nodes, outputs) if is_wide else (np.float64, nodes),
        "sets": (np.uint8, nodes, SET_BYTES if schema.level_counts else 0),
    }
    arrays = {name: checked_array(saved[name], name, *shape) for name, shape in shapes.items()}
    forest = Forest(roots=roots, **arrays)
    require(is_wide or len(forest) % outputs == 0, "as many trees for each output")
    require(
        np.isfinite(forest.value).all() and np.isfinite(forest.intercept).all(), "finite values"
    )
    _check_links(forest)
    _check_splits(forest, schema)
    return forest


def _check_links(forest: Forest) -> None:
    """In breadth-first order, the k-th split of a tree has the children 2k + 1 and 2k + 2."""
    is_split = forest.left != 0
    before = np.concatenate([[0], np.cumsum(is_split)])
    splits = np.diff(before[forest.roots])
    require((np.diff(forest.roots) == 2 * splits + 1).all(), "two children for each split")
    expected = 2 * (before[:-1] - forest.per_node(before[forest.roots[:-1]])) + 1
    places = np.arange(len(is_split)) - forest.per_node(forest.roots[:-1])
    is_ordered = (forest.left == expected) & (forest.left > places)
    require((is_ordered | ~is_split).all(), "nodes in breadth-first order")


def _check_splits(forest: Forest, schema: Schema) -> None:
    require(((forest.feature >= 0) & (forest.feature < schema.width)).all(), "features in range")
    require(np.isin(forest.missing_left, (0, 1)).all(), "missing_left to be 0 or 1")
    by_set = np.isin(forest.feature, list(schema.level_counts)) & (forest.left != 0)
    require((np.isnan(forest.threshold) == by_set).all(), "sets just for categorical features")
    forest.prepare()
