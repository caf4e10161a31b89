"""Export as an ONNX graph around the ``TreeEnsemble`` operator, in float64."""

import json
from typing import Any

import numpy as np

from gpuboost._data.sums import to_masses
from gpuboost._io.blueprint import Blueprint

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_AT_MOST, _MEMBER = 0, 6
_INT32 = 6
# Protocol buffers end at 2 GiB, and a node takes up to about this many bytes.
_MOST_NODES = 2**31 // 24


class _Graph:
    def __init__(self, onnx: Any) -> None:
        self._onnx = onnx
        self.nodes: list[Any] = []

    def add(
        self, operator: str, *inputs: Any, name: str = "", count: int = 1, **attributes: Any
    ) -> Any:
        """Return the name of the output, or a list of several. Arrays become constants."""
        inputs = tuple(
            x if isinstance(x, str) else self.add("Constant", value=np.asarray(x)) for x in inputs
        )
        tensor = self._onnx.numpy_helper.from_array
        attributes = {
            key: tensor(x) if isinstance(x, np.ndarray) else x for key, x in attributes.items()
        }
        outputs = [name or f"{operator}_{len(self.nodes)}_{place}" for place in range(count)]
        self.nodes.append(self._onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0] if count == 1 else outputs


def to_onnx(model: Blueprint) -> Any:
    import onnx

    helper, graph = onnx.helper, _Graph(onnx)
    result = _finish(
        graph, model, graph.add("TreeEnsemble", "X", domain="ai.onnx.ml", **_trees(model))
    )

    def described(name: str, dtype: Any, *shape: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    if model.classes is None:
        columns = [len(model.forest.intercept)] if len(model.forest.intercept) > 1 else []
        graph.add("Reshape", result, [-1, *columns], name="prediction")
        outputs = [described("prediction", np.float64, *columns)]
    else:
        labels = _labels(model.classes)
        graph.add("Identity", result, name="probabilities")
        graph.add("Gather", labels, graph.add("ArgMax", result, axis=1, keepdims=0), name="label")
        outputs = [
            described("label", labels.dtype),
            described("probabilities", np.float64, len(labels)),
        ]
    inputs = [described("X", np.float64, model.schema.width)]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "gpuboost", inputs, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="gpuboost",
    )
    levels = {
        place: column.levels for place, column in model.schema.columns.items() if column.levels
    }
    helper.set_model_props(
        exported, {"columns": json.dumps(model.schema.names), "categories": json.dumps(levels)}
    )
    return exported


def _labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "biuf":
        return classes
    return np.array(
        [label if isinstance(label, bytes) else str(label) for label in classes], object
    )


def _finish(graph: _Graph, model: Blueprint, sums: str) -> str:
    if model.says is not None:
        return _median(graph, sums, model.says)
    sums = graph.add("Add", sums, model.forest.intercept)
    if model.finish == "mean":
        return graph.add("Div", sums, float(len(model.forest)))
    if model.finish == "exp":
        return graph.add("Exp", sums)
    if model.finish == "sigmoid":
        sums = graph.add("Mul", sums, [0.0, 1.0])
    return sums if model.finish == "sum" else graph.add("Softmax", sums, axis=1)


def _median(graph: _Graph, values: str, says: np.ndarray) -> str:
    masses = to_masses(says)[0]
    ranked, order = graph.add("TopK", values, [len(says)], axis=1, largest=0, count=2)
    through = graph.add("CumSum", graph.add("Gather", masses, order), 1)
    has_half = graph.add("GreaterOrEqual", through, (int(masses.sum()) + 1) // 2)
    as_numbers = graph.add("Cast", has_half, to=_INT32)
    return graph.add("GatherElements", ranked, graph.add("ArgMax", as_numbers, axis=1), axis=1)


def _trees(model: Blueprint) -> dict[str, Any]:
    """A leaf adds to one output, so trees with a value for each are repeated for each."""
    forest, codes = model.forest, model.right_codes()
    values = forest.value.reshape(len(forest.left), -1)
    copies = values.shape[1]
    if values.size > _MOST_NODES:
        raise ValueError(f"ONNX holds about {_MOST_NODES:,} nodes, and this needs {values.size:,}.")
    outputs = len(forest) if model.says is not None else len(forest.intercept)
    is_leaf, root_of = forest.left == 0, forest.per_node(forest.roots[:-1])
    # A tree that is one leaf needs a branch, both of whose sides lead there.
    is_branch = ~is_leaf | (root_of == np.arange(len(is_leaf)))
    branches, leaves = np.flatnonzero(is_branch), np.flatnonzero(is_leaf)
    branch_number, leaf_number = np.cumsum(is_branch) - 1, np.cumsum(is_leaf) - 1

    def repeated(numbers: np.ndarray, step: Any = 0) -> list[int]:
        return (numbers + np.arange(copies)[:, None] * step).ravel().tolist()

    def side(name: str, children: np.ndarray) -> dict[str, list[int]]:
        ends = is_leaf[children]
        numbers = np.where(ends, leaf_number[children], branch_number[children])
        step = np.where(ends, len(leaves), len(branches))
        return {
            f"nodes_{name}leafs": repeated(ends),
            f"nodes_{name}nodeids": repeated(numbers, step),
        }

    # The true side of a set is the right, and that of a threshold the left.
    by_set, left = np.isin(branches, list(codes)), (root_of + forest.left)[branches]
    # ONNX takes no empty set, and no code is negative.
    members = [np.append(own if len(own) else -1.0, np.nan) for own in codes.values()]
    tree_of = forest.per_node(np.arange(len(forest)))
    return {
        "n_targets": outputs,
        "tree_roots": repeated(branch_number[forest.roots[:-1]], len(branches)),
        "nodes_featureids": repeated(forest.feature[branches]),
        "nodes_modes": np.tile(np.where(by_set, _MEMBER, _AT_MOST).astype(np.uint8), copies),
        "nodes_splits": np.tile(np.where(by_set, 0.0, forest.threshold[branches]), copies),
        "nodes_missing_value_tracks_true": repeated(forest.missing_left[branches] ^ by_set),
        **side("true", left + by_set),
        **side("false", left + (~by_set & ~is_leaf[branches])),
        "leaf_targetids": repeated(tree_of[leaves] * copies % outputs, 1),
        "leaf_weights": values[leaves].T.ravel(),
        **({"membership_values": np.tile(np.concatenate(members), copies)} if members else {}),
    }
