"""Export through Treelite's model builder."""

from typing import Any

import numpy as np

from gpuboost._io.blueprint import Blueprint
from gpuboost._trees.forest import Forest

_POSTPROCESSORS = {
    "sum": "identity",
    "mean": "identity",
    "exp": "exponential",
    "sigmoid": "sigmoid",
    "softmax": "softmax",
}


def to_treelite(model: Blueprint) -> Any:
    from treelite import model_builder

    if model.finish not in _POSTPROCESSORS:
        raise ValueError("Treelite cannot express a weighted median of trees. Use to_onnx.")
    forest, outputs = model.forest, len(model.forest.intercept)
    is_wide = forest.value.ndim == 2 and outputs > 1
    task = "kRegressor" if model.classes is None else "kMultiClf" if outputs > 1 else "kBinaryClf"
    targets = outputs if model.classes is None else 1
    classes = outputs // targets
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(
            num_feature=model.schema.width,
            task_type=task,
            average_tree_output=model.finish == "mean",
            num_target=targets,
            num_class=[classes] * targets,
            leaf_vector_shape=(1, outputs if is_wide else 1),
        ),
        tree_annotation=model_builder.TreeAnnotation(
            num_tree=len(forest),
            target_id=[tree % targets for tree in range(len(forest))],
            class_id=[-1 if is_wide else tree % classes for tree in range(len(forest))],
        ),
        postprocessor=model_builder.PostProcessorFunc(_POSTPROCESSORS[model.finish]),
        base_scores=forest.intercept.tolist(),
    )
    codes = model.right_codes()
    for root, stop in zip(forest.roots[:-1].tolist(), forest.roots[1:].tolist(), strict=True):
        builder.start_tree()
        for node in range(root, stop):
            builder.start_node(node - root)
            _describe(builder, forest, node, codes.get(node), is_wide)
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _describe(
    builder: Any, forest: Forest, node: int, codes: np.ndarray | None, is_wide: bool
) -> None:
    left = forest.left.item(node)
    if left == 0:
        builder.leaf(forest.value[node].tolist() if is_wide else forest.value.item(node))
        return
    common = {
        "feature_id": forest.feature.item(node),
        "default_left": bool(forest.missing_left[node]),
        "left_child_key": left,
        "right_child_key": left + 1,
    }
    if codes is None:
        builder.numerical_test(threshold=forest.threshold.item(node), opname="<=", **common)
    else:
        builder.categorical_test(
            category_list=codes.tolist(), category_list_right_child=True, **common
        )
