"""A fitted model in the terms that every export needs."""

from typing import Literal, NamedTuple

import numpy as np

from gpuboost._data.schema import Schema
from gpuboost._trees.forest import Forest

Finish = Literal["sum", "mean", "exp", "sigmoid", "softmax", "median"]
"""The step from the trees to the output."""


class Blueprint(NamedTuple):
    forest: Forest
    schema: Schema
    classes: np.ndarray | None
    finish: Finish
    says: np.ndarray | None = None  # the trees' weights in the median

    def right_codes(self) -> dict[int, np.ndarray]:
        """Return, for each split on a categorical column, the codes that go right."""
        forest, columns = self.forest, self.schema.columns
        coded = [place for place, column in columns.items() if column.levels]
        nodes = np.flatnonzero(np.isin(forest.feature, coded) & (forest.left != 0)).tolist()
        return {
            node: np.flatnonzero(forest.levels_sent_right(node, columns[forest.feature.item(node)]))
            for node in nodes
        }
