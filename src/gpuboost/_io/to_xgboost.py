"""Export GBDT as xgboost's JSON."""

import json
from itertools import accumulate
from typing import Any

import numpy as np

from gpuboost._data.schema import Schema
from gpuboost._io.blueprint import Blueprint
from gpuboost._trees.forest import Forest

_NO_PARENT = 2**31 - 1
_INT64_CATEGORIES = 15
_FORBIDDEN_IN_NAMES = "[]<"
_NEUTRAL_SCORES = {"sigmoid": 0.5, "exp": 1.0}
_LARGEST = float(np.finfo(np.float32).max)


def to_xgboost(model: Blueprint) -> Any:
    import xgboost

    forest, schema = model.forest, model.schema
    _check_expressible(model)
    outputs, codes = len(forest.intercept), model.right_codes()
    trees = [_tree(model, tree, codes) for tree in range(len(forest))]
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "tree_info": [tree % outputs for tree in range(len(trees))],
        "trees": trees,
        "cats": _categories(schema),
    }
    targets = outputs if model.classes is None else 1
    base_score = np.full(outputs, _NEUTRAL_SCORES.get(model.finish, forest.intercept))
    learner = {
        "attributes": {},
        "feature_names": [str(name) for name in schema.names or ()],
        "feature_types": ["c" if _levels(schema, at) else "float" for at in range(schema.width)],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": json.dumps(base_score.tolist(), separators=(",", ":")),
            "boost_from_average": "0",
            "num_class": str(outputs if model.finish == "softmax" else 0),
            "num_feature": str(schema.width),
            "num_target": str(targets),
        },
        "objective": _objective(model.finish, outputs),
    }
    version = [int(part) for part in xgboost.__version__.split(".")[:2]] + [0]
    text = json.dumps({"learner": learner, "version": version}, ensure_ascii=False)
    loaded = xgboost.Booster(model_file=bytearray(text.encode()))
    _check_text(schema, loaded)
    return loaded


def _check_text(schema: Schema, booster: Any) -> None:
    """An xgboost that does not keep categories as UTF-8 silently mixes up their codes."""
    levels = (str(level) for column in schema.columns.values() for level in column.levels)
    wide = next((level for level in levels if not level.isascii()), None)
    if wide is not None and b"utf8_bytes" not in booster.save_raw():
        raise ValueError(
            f"This xgboost misreads categories beyond ASCII, such as {wide!r}. Upgrade to 3.5."
        )


def _has_link(model: Blueprint) -> bool:
    """xgboost takes such an intercept after the link, losing digits, so a tree adds it."""
    return model.finish in _NEUTRAL_SCORES


def _check_expressible(model: Blueprint) -> None:
    forest, names = model.forest, model.schema.names
    used = forest.feature[forest.left != 0]
    for feature in np.intersect1d(used, model.schema.needs_float64).astype(int).tolist():
        raise ValueError(
            f"xgboost reads features as float32, which merges values of column "
            f"{feature if names is None else names[feature]!r}. Use to_onnx or to_treelite."
        )
    if not max(np.abs(forest.value).max(), np.abs(forest.intercept).max()) < _LARGEST:
        raise ValueError("xgboost holds leaves as float32, which these exceed. Use to_onnx.")
    for name in map(str, names or ()):
        if any(character in name for character in _FORBIDDEN_IN_NAMES):
            raise ValueError(f"xgboost allows none of {_FORBIDDEN_IN_NAMES} in the name {name!r}.")


def _objective(finish: str, outputs: int) -> dict[str, Any]:
    """Any objective with the right link predicts the same."""
    if finish == "softmax":
        return {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": str(outputs)}}
    name = {"sigmoid": "binary:logistic", "exp": "reg:gamma"}.get(finish, "reg:squarederror")
    return {"name": name, "reg_loss_param": {"scale_pos_weight": "1"}}


def _first_above(thresholds: np.ndarray) -> np.ndarray:
    """xgboost goes left if ``x < condition``, so take the lowest float32 above the threshold."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.inf))


def _tree(model: Blueprint, number: int, codes: dict[int, np.ndarray]) -> dict[str, Any]:
    root, tree = int(model.forest.roots[number]), model.forest.part(number, number + 1)
    is_split, nodes = tree.left != 0, len(tree.left)
    sets = {node: codes[root + node] for node in range(nodes) if root + node in codes}
    by_set = np.isin(np.arange(nodes), list(sets))
    sizes = [len(members) for members in sets.values()]
    adds_intercept = _has_link(model) and number < len(tree.intercept)
    value = tree.value + (tree.intercept[number] if adds_intercept else 0.0)
    conditions = np.where(is_split, _first_above(np.where(by_set, 0.0, tree.threshold)), value)
    return {
        "id": number,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(model.schema.width),
            "num_nodes": str(nodes),
            "size_leaf_vector": "1",
        },
        "left_children": np.where(is_split, tree.left, -1).tolist(),
        "right_children": np.where(is_split, tree.left + 1, -1).tolist(),
        "parents": [_NO_PARENT, *np.repeat(np.flatnonzero(is_split), 2).tolist()],
        "split_indices": tree.feature.tolist(),
        "split_conditions": conditions.tolist(),
        "split_type": by_set.astype(int).tolist(),
        "default_left": tree.missing_left.tolist(),
        "base_weights": value.tolist(),
        "loss_changes": tree.gain.tolist(),
        "sum_hessian": tree.cover.tolist(),
        "categories_nodes": list(sets),
        "categories_sizes": [max(size, 1) for size in sizes],
        "categories_segments": [0, *accumulate(max(size, 1) for size in sizes)][:-1],
        "categories": [code for node in sets for code in _members(model, tree, node, sets[node])],
    }


def _members(model: Blueprint, tree: Forest, node: int, codes: np.ndarray) -> list[int]:
    """xgboost takes no empty set, so one gets the code after the last."""
    return codes.tolist() or [len(_levels(model.schema, tree.feature.item(node)))]


def _levels(schema: Schema, place: int) -> tuple[Any, ...]:
    return schema.columns[place].levels if place in schema.columns else ()


def _categories(schema: Schema) -> dict[str, Any]:
    """With the levels, xgboost matches a table's categories by value."""
    columns = [_levels(schema, place) for place in range(schema.width)]
    if not any(columns):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    encoded: list[dict[str, Any]] = []
    order: list[int] = []
    for levels in columns:
        if levels and all(type(level) is int and abs(level) < 2**63 for level in levels):
            encoded.append({"type": _INT64_CATEGORIES, "values": list(levels)})
            order += range(len(levels))
            continue
        texts = [str(level).encode() for level in levels]
        offsets = [0, *accumulate(map(len, texts))] if levels else []
        utf8 = list(b"".join(texts))
        encoded.append({"offsets": offsets, "utf8_bytes": utf8, "values": utf8})
        order += sorted(range(len(texts)), key=texts.__getitem__)
    return {
        "enc": encoded,
        "feature_segments": [0, *accumulate(map(len, columns))],
        "sorted_idx": order,
    }
